//! Turns whatever a child writes into lines that are safe to show: valid UTF-8, with no control
//! but tabs and colours. Each line sets its own colours and ends with none.

use std::{borrow::Cow, mem::take, sync::Arc};

use super::{
    Kind, TextStyle,
    line::{Line, is_control},
};

/// A longer line is stored in pieces, and a longer escape sequence is given up on.
pub const PIECE: usize = 32 << 10;
/// How much of a line shows before it has ended. Each change to it is stored anew.
const DRAFT: usize = 2 << 10;
/// A flood comes in reads of about 4 KiB, which then need no new buffer each.
const KEPT_ROOM: usize = 8 << 10;

/// A name, a path or a message, made safe to show on one line.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return text.into();
    }
    let mut lines = Lines::new("".into());
    let mut out = Vec::new();
    let mut keep = |_, text: &str| out.extend_from_slice(&super::unstyled(text.as_bytes()));
    lines.feed(text.replace(['\n', '\r', '\t'], " ").as_bytes(), &mut keep);
    lines.finish(&mut keep);
    String::from_utf8_lossy(&out).replace('\n', "").into()
}

pub struct Lines {
    prefix: Arc<str>,
    parser: vte::Parser,
    line: Line,
    /// Something has come since the last newline.
    open: bool,
    /// The start of this line has already gone out as a piece.
    continued: bool,
    /// Bytes that have come since the line last changed.
    swallowed: usize,
    /// Whole lines that have not gone out yet.
    ended: String,
}

impl Lines {
    pub fn new(prefix: Arc<str>) -> Self {
        Self {
            prefix,
            parser: vte::Parser::new(),
            line: Line::default(),
            open: false,
            continued: false,
            swallowed: 0,
            ended: String::new(),
        }
    }

    /// Emits the lines that `bytes` end.
    pub fn feed(&mut self, bytes: &[u8], emit: &mut impl FnMut(Kind, &str)) {
        for slice in bytes.chunks(PIECE) {
            let first = memchr::memchr(b'\n', slice).map_or(0, |at| at + 1);
            let last = memchr::memrchr(b'\n', slice).map_or(0, |at| at + 1);
            self.take_lines(&slice[..first]);
            self.take_lines(&slice[first..last]);
            self.take_part(&slice[last..]);
            if self.ended.len() > PIECE || self.line.len() > PIECE {
                self.flush(emit);
            }
            if self.line.len() > PIECE {
                self.end_line();
                self.continued = true;
                emit(Kind::Piece, &take(&mut self.ended));
            }
        }
    }

    /// Emits the whole lines that `feed` has gathered.
    pub fn flush(&mut self, emit: &mut impl FnMut(Kind, &str)) {
        if !self.ended.is_empty() {
            emit(Kind::Text, &self.ended);
            self.ended.clear();
            self.ended.shrink_to(KEPT_ROOM);
        }
    }

    /// Ends the last line, if there is one, and flushes.
    pub fn finish(&mut self, emit: &mut impl FnMut(Kind, &str)) {
        self.take_part(b"\n");
        if self.continued || self.line.len() > 0 {
            self.end_line();
        }
        self.flush(emit);
    }

    /// The line that has not ended yet.
    pub fn draft(&self) -> Option<String> {
        let mut text = String::new();
        self.line.write_to(&mut text);
        let mut shown = &text[..text.floor_char_boundary(DRAFT)];
        if let Some(escape) = shown.rfind('\x1b').filter(|&at| !shown[at..].contains('m')) {
            shown = &shown[..escape];
        }
        let reset = if shown.len() < text.len() && shown.contains('\x1b') { "\x1b[0m" } else { "" };
        let prefix = if self.continued { "" } else { &self.prefix };
        (!shown.is_empty()).then(|| format!("{prefix}{shown}{reset}\n"))
    }

    fn take_lines(&mut self, lines: &[u8]) {
        let fresh = !self.open && !self.continued && self.line.style == TextStyle::default();
        if fresh
            && self.prefix.is_empty()
            && let Some(text) = as_plain(lines)
        {
            return self.ended.push_str(text);
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', lines) {
            let line = &lines[start..end];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let taken = if self.open { 0 } else { self.take_simple(line) };
            if self.open || taken < line.len() {
                self.take_part(&lines[start + taken..=end]);
            }
            self.end_line();
            // An escape sequence that never ends takes only the rest of its line with it.
            if take(&mut self.open) {
                self.parser = vte::Parser::new();
            }
            start = end + 1;
        }
    }

    /// Takes plain text and colours several times faster than the parser. Returns how far it got.
    fn take_simple(&mut self, line: &[u8]) -> usize {
        let mut rest = line;
        loop {
            let (text, escape) = rest.split_at(memchr::memchr(0x1b, rest).unwrap_or(rest.len()));
            let Some(text) = as_plain(text) else { break };
            self.line.push(text);
            rest = escape;
            let Some(codes) = escape.strip_prefix(b"\x1b[") else { break };
            let is_code = |byte: &&u8| byte.is_ascii_digit() || **byte == b';';
            let length = codes.iter().take(30).take_while(is_code).count();
            let (codes, [b'm', after @ ..]) = codes.split_at(length) else { break };
            let digit =
                |sum: u16, byte: &u8| sum.saturating_mul(10).saturating_add((byte - b'0').into());
            self.line
                .style
                .apply(codes.split(|&byte| byte == b';').map(|code| code.iter().fold(0, digit)));
            rest = after;
        }
        line.len() - rest.len()
    }

    fn take_part(&mut self, part: &[u8]) {
        if part.is_empty() {
            return;
        }
        // vte can skip a character when it completes a split one from a longer slice.
        let continuing = part.iter().take_while(|&byte| byte & 0xc0 == 0x80).count();
        let (completion, rest) = part.split_at(continuing);
        for slice in completion.chunks(1).chain([rest]) {
            self.parser.advance(&mut self.line, slice);
        }
        self.open = true;
        self.swallowed = if take(&mut self.line.touched) { 0 } else { self.swallowed + part.len() };
        if self.swallowed > PIECE {
            (self.parser, self.swallowed) = (vte::Parser::new(), 0);
        }
    }

    fn end_line(&mut self) {
        if !take(&mut self.continued) {
            self.ended.push_str(&self.prefix);
        }
        self.line.write_to(&mut self.ended);
        self.ended.push('\n');
        self.line.clear();
    }
}

/// The bytes as text, if they need no cleaning. 0xC2 starts every C1 control.
fn as_plain(bytes: &[u8]) -> Option<&str> {
    let odd = |byte: u8| (byte < 9) | (byte > 10) & (byte < 0x20) | (byte == 0x7f) | (byte == 0xc2);
    // No early exit, so that it is vectorised.
    let any_odd = bytes.iter().fold(false, |any, &byte| any | odd(byte));
    let text = if any_odd { None } else { str::from_utf8(bytes).ok() };
    text.filter(|text| {
        text.is_ascii() || !text.contains(|it: char| !it.is_ascii() && is_control(it))
    })
}
