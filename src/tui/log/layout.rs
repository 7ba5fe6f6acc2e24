//! How a stored line becomes rows on the screen.

use std::ops::Range;

use jiff::tz::TimeZone;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Line, json};
use crate::{
    logs::{Kind, Level, TextStyle, plain, spans, unstyled},
    tui::{config::Role, status::Status},
};

const TAB_STOP: usize = 8;
/// A row ends early by at most this many bytes to keep a word whole.
const LONGEST_WORD: usize = 20;

#[derive(Clone)]
pub struct Layout {
    /// The columns that are left for the text, beside the names and timestamps.
    pub width: usize,
    pub height: usize,
    pub wrap: bool,
    /// The columns scrolled off to the left, when not wrapping.
    pub shift: usize,
    pub timestamps: bool,
    pub json: bool,
    /// Lines of several resources are mixed.
    pub mixed: bool,
    pub ascii: bool,
    pub zone: TimeZone,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tint {
    Role(Role),
    /// The child's own colours.
    Own(TextStyle),
}

/// A line as it reads on the screen.
#[derive(Default)]
pub struct Dressed {
    pub text: String,
    /// Each tint, with the byte of `text` at which it starts.
    tints: Vec<(usize, Tint)>,
    /// The columns in `text` up to its last tab, and that tab's end.
    tabbed: (usize, usize),
}

impl Dressed {
    pub fn tint(&self, byte: usize) -> Tint {
        self.tints[self.tints.partition_point(|(start, _)| *start <= byte) - 1].1
    }

    fn add(&mut self, text: &str, role: Role) {
        self.push(&plain(text), Tint::Role(role));
    }

    fn push(&mut self, text: &str, tint: Tint) {
        self.tints.push((self.text.len(), tint));
        for (index, part) in text.split('\t').enumerate() {
            if index > 0 {
                let column = self.tabbed.0 + self.text[self.tabbed.1..].width();
                let stop = (column + 1).next_multiple_of(TAB_STOP);
                self.text.extend(std::iter::repeat_n(' ', stop - column));
                self.tabbed = (stop, self.text.len());
            }
            self.text.push_str(part);
        }
    }
}

impl Layout {
    pub fn new(ascii: bool, zone: TimeZone) -> Self {
        let (width, height, shift) = (80, 24, 0);
        let (wrap, timestamps, json, mixed) = (true, false, false, true);
        Self { width, height, wrap, shift, timestamps, json, mixed, ascii, zone }
    }

    pub fn clock(&self, time: jiff::Timestamp) -> String {
        self.zone.to_datetime(time).strftime("%H:%M:%S").to_string()
    }

    pub fn dress(&self, line: &Line) -> Dressed {
        let mut out = Dressed::default();
        let record = &line.record;
        let rule = if self.ascii { "--" } else { "──" };
        let status = match record.level {
            Level::Info => Status::Ok,
            Level::Warn => Status::Warning,
            Level::Error => Status::Failed,
        };
        match record.kind {
            Kind::RunStarted => {
                let (run, time) = (record.run, self.clock(record.time));
                out.add(&format!("{rule} run {run}, {time}, {} {rule}", line.text), Role::Boundary);
            }
            Kind::Heading => {
                let (rule, time) = (if self.ascii { "=" } else { "━" }, self.clock(record.time));
                let start = format!("{rule}{rule} {}, {time} ", line.text);
                let rest = rule.repeat(self.width.saturating_sub(start.width()));
                out.add(&(start + &rest), Role::Warning);
            }
            Kind::RunEnded => out.add(&format!("{rule} {} {rule}", line.text), status.role()),
            _ if record.level > Level::Info => {
                let glyph = if line.at.is_first() { status.glyph(self.ascii) } else { " " };
                out.add(&format!("{glyph} "), status.role());
                self.dress_text(&mut out, &line.text, Some(status.role()));
            }
            _ => self.dress_text(&mut out, &line.text, line.is_error.then_some(Role::Error)),
        }
        out
    }

    fn dress_text(&self, out: &mut Dressed, text: &str, role: Option<Role>) {
        let bare = if self.json { unstyled(text.as_bytes()) } else { Default::default() };
        let Some(record) = json::parse(&bare) else {
            for (own, text) in spans(text) {
                let tint =
                    role.filter(|_| own == TextStyle::default()).map_or(Tint::Own(own), Tint::Role);
                match text.split_once(" → ").filter(|_| self.ascii) {
                    Some((before, after)) => out.push(&format!("{before} > {after}"), tint),
                    None => out.push(text, tint),
                }
            }
            return;
        };
        out.add(record.prefix, Role::Text);
        if let Some((name, level)) = record.level {
            out.add(&format!("{name:5} "), [Role::Ok, Role::Warning, Role::Error][level as usize]);
        }
        out.add(&record.message, Role::Text);
        for (key, value) in record.fields {
            let gap = if out.text.is_empty() { "" } else { "  " };
            out.add(&format!("{gap}{key}="), Role::Muted);
            out.add(&value, Role::Text);
        }
    }

    /// The part of `text` on each row. There is at least one.
    pub fn rows(&self, line: &Line, text: &str) -> Vec<Range<usize>> {
        let mut rows = Vec::new();
        if line.record.kind == Kind::RunStarted && line.record.run > 1 && !self.mixed {
            rows.push(0..0);
        }
        let mut start = if self.wrap { 0 } else { fit(text, self.shift) };
        loop {
            let mut end = start + fit(&text[start..], self.width);
            if self.wrap && end < text.len() && !text[end..].starts_with(' ') {
                let space = text[start..end].rfind(' ').map(|space| start + space + 1);
                end = space
                    .filter(|space| end - space <= LONGEST_WORD.min(self.width / 2))
                    .unwrap_or(end);
                // A character that is wider than the pane still gets a row.
                end = end.max(text.ceil_char_boundary(start + 1));
            }
            rows.push(start..end);
            if !self.wrap || end >= text.len() || end == start {
                return rows;
            }
            start = end;
        }
    }

    pub fn height_of(&self, line: &Line) -> usize {
        self.rows(line, &self.dress(line).text).len()
    }
}

/// How many bytes of `text` fit in `columns`.
fn fit(text: &str, columns: usize) -> usize {
    // One more, as the next character could combine with the last.
    if text.as_bytes()[..text.len().min(columns + 1)].is_ascii() {
        return text.len().min(columns);
    }
    let mut used = 0;
    let overflows = |(_, grapheme): &(usize, &str)| {
        used += grapheme.width();
        used > columns
    };
    text.grapheme_indices(true).find(overflows).map_or(text.len(), |(at, _)| at)
}
