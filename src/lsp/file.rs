//! One file as an editor sees it: its text, and all that follows from that text alone.

use std::{
    collections::HashSet,
    ops::Range,
    path::{Path, PathBuf},
};

use lsp_types::Position;

use super::{
    outline::{Outline, outline},
    recover::{self, Problem, Recovered},
    tokens::Tokens,
};
use crate::tiltfile::dialect::byte_order_mark;

/// A Tiltfile is far smaller, and a larger file would keep every answer waiting.
pub const MAX_BYTES: usize = 1 << 20;

pub struct File {
    /// Empty for a document that is not on the disk.
    pub path: PathBuf,
    /// Every line ends in `\n`, as for a load.
    pub text: String,
    line_starts: Vec<usize>,
    /// Where each character outside ASCII ends, and how many UTF-16 units the text has up to there.
    wide: Vec<(usize, usize)>,
    pub tokens: Tokens,
    pub outline: Outline,
    pub syntax_problems: Vec<Problem>,
    /// The words of the broken statements, which the outline leaves out.
    pub lost_words: HashSet<String>,
}

impl File {
    pub fn new(path: &Path, text: &str) -> Self {
        let (mark, is_too_large) = (byte_order_mark(text.as_bytes()), text.len() > MAX_BYTES);
        let text = if is_too_large { "" } else { text.trim_start_matches('\u{feff}') };
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let tokens = Tokens::new(&text);
        let Recovered { parsed, mut problems, lost_words } = recover::parse(&text, &tokens);
        let too_large = format!("files over {} MiB are not checked", MAX_BYTES >> 20);
        let warnings = mark.into_iter().chain(is_too_large.then_some(too_large));
        problems.extend(warnings.map(|warning| Problem::warning(&(0..0), warning)));
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes());
        Self {
            path: path.into(),
            line_starts: [0].into_iter().chain(breaks.map(|at| at + 1)).collect(),
            wide: wide_characters(&text),
            tokens,
            outline: parsed.map(|parsed| outline(&parsed, &text)).unwrap_or_default(),
            syntax_problems: problems,
            lost_words,
            text,
        }
    }

    /// Empty if there is no such token.
    pub fn spelling(&self, token: usize) -> &str {
        self.tokens.all.get(token).map_or("", |token| &self.text[token.range.clone()])
    }

    /// What a token holds between its quotes, if it is a string.
    pub fn content(&self, token: usize) -> Option<&str> {
        let spelling = self.spelling(token);
        spelling.starts_with(['"', '\'']).then(|| spelling.trim_matches(['"', '\'']))
    }

    /// The number of an offset's line, from 0, and the text of that line before the offset.
    pub fn line_up_to(&self, offset: usize) -> (usize, &str) {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|start| *start <= offset) - 1;
        (line, &self.text[self.line_starts[line]..offset])
    }

    /// The protocol counts columns in UTF-16.
    pub fn span(&self, range: &Range<usize>) -> lsp_types::Range {
        let units = |offset| {
            let earlier = &self.wide[..self.wide.partition_point(|(end, _)| *end <= offset)];
            earlier.last().map_or(offset, |(end, units)| units + offset - end)
        };
        let position = |offset| {
            let (line, before) = self.line_up_to(offset);
            let start = self.line_starts[line];
            Position::new(line as u32, (units(start + before.len()) - units(start)) as u32)
        };
        lsp_types::Range::new(position(range.start), position(range.end))
    }

    /// A position past the end of its line, or of the file, stands for that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.line_starts.get(position.line as usize) else {
            return self.text.len();
        };
        let (line, mut units) = (self.text[start..].lines().next().unwrap_or_default(), 0);
        let is_past = |(_, c): &(usize, char)| {
            units += c.len_utf16();
            units > position.character as usize
        };
        start + line.char_indices().find(is_past).map_or(line.len(), |(at, _)| at)
    }
}

fn wide_characters(text: &str) -> Vec<(usize, usize)> {
    let mut surplus = 0;
    let measure = |(at, c): (usize, char)| {
        surplus += c.len_utf8() - c.len_utf16();
        (at + c.len_utf8(), at + c.len_utf8() - surplus)
    };
    text.char_indices().filter(|(_, c)| !c.is_ascii()).map(measure).collect()
}
