//! The line under a child's cursor, as far as a log can follow a terminal: it can be rewritten and
//! edited, but a line that has ended never changes.

use super::TextStyle;

/// The furthest that one sequence moves the cursor.
const WIDEST: u16 = 256;

/// The two overrides of direction count too, as they make text read as something else.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202d}' | '\u{202e}')
}

#[derive(Default)]
pub struct Line {
    /// Up to the cursor, with its colours.
    text: String,
    /// From the end of the line back to the cursor.
    ahead: Vec<char>,
    /// What the child has asked for, which outlasts the line.
    pub style: TextStyle,
    /// What is in force at the end of `text`.
    written: TextStyle,
    /// The cursor is back at the start: the next character replaces the whole line.
    returned: bool,
    pub touched: bool,
}

impl Line {
    pub fn len(&self) -> usize {
        self.text.len() + self.ahead.len()
    }

    pub fn push(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if self.returned {
            self.clear();
        }
        if self.style != self.written {
            self.style.write(self.written, &mut self.text);
            self.written = self.style;
        }
        self.text.push_str(text);
        self.touched = true;
    }

    pub fn write_to(&self, out: &mut String) {
        out.push_str(&self.text);
        out.extend(self.ahead.iter().rev());
        if self.written != TextStyle::default() {
            out.push_str("\x1b[0m");
        }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.ahead.clear();
        (self.written, self.returned) = (TextStyle::default(), false);
    }

    fn left(&mut self) {
        // Sequences at the end of the text stay in force. The longest that `TextStyle` writes has 51 bytes.
        let mut end = self.text.len();
        while self.text[..end].ends_with('m') {
            let near = self.text.floor_char_boundary(end.saturating_sub(64));
            match self.text[near..end - 1].rfind(['\x1b', 'm']).map(|at| near + at) {
                Some(start) if self.text[start..].starts_with('\x1b') => end = start,
                _ => break,
            }
        }
        if let Some(character) = self.text[..end].chars().next_back() {
            let had_sequences = end < self.text.len();
            self.text.truncate(end - character.len_utf8());
            self.ahead.push(character);
            if had_sequences {
                self.text.push_str("\x1b[0m");
                self.written = TextStyle::default();
            }
        }
    }

    fn right(&mut self) {
        let passed = self.ahead.pop().unwrap_or(' ');
        self.push(passed.encode_utf8(&mut [0; 4]));
    }
}

impl vte::Perform for Line {
    fn print(&mut self, character: char) {
        if !is_control(character) {
            self.push(character.encode_utf8(&mut [0; 4]));
            self.ahead.pop();
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.push("\t"),
            b'\r' => self.returned = true,
            0x08 => self.left(),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, private: &[u8], _: bool, action: char) {
        let first = params.iter().next().map_or(0, |param| param[0]);
        let times = 0..first.clamp(1, WIDEST);
        match action {
            _ if !private.is_empty() => {}
            'm' => self.style.apply(params.iter().flat_map(|param| {
                // With colons, a colour may name its colour space, and an underline its shape.
                let (head, tail): (&[u16], &[u16]) = match param {
                    [_, 2, _, _, _, _] => (&param[..2], &param[3..]),
                    [4, 0] => (&[24], &[]),
                    [4, _] => (&[4], &[]),
                    _ => (param, &[]),
                };
                head.iter().chain(tail).copied()
            })),
            'G' if first <= 1 => self.returned = true,
            'K' if first > 0 => self.returned = true,
            'K' => self.ahead.clear(),
            'D' => times.for_each(|_| self.left()),
            'C' if !self.returned => times.for_each(|_| self.right()),
            'P' => self.ahead.truncate(self.ahead.len().saturating_sub(times.len())),
            '@' => self.ahead.extend(times.map(|_| ' ')),
            _ => {}
        }
    }
}
