//! A file as the user wrote it, and how offsets in its translated program map back to it.

use std::{ops::Range, sync::OnceLock};

/// Why a text cannot run, and at which of its bytes.
pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

pub struct Source {
    /// How messages name the file.
    pub name: String,
    /// False for an extension's file, which the user did not write.
    pub is_users: bool,
    pub text: String,
    translation: OnceLock<(SourceMap, Edits)>,
}

impl Source {
    pub fn new(name: String, is_users: bool, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Self { name, is_users, text, translation: OnceLock::new() }
    }

    /// Records how the program was made from `text`.
    pub fn set_translation(&self, edits: Edits, source_map: SourceMap) {
        self.translation.get_or_init(|| (source_map, edits));
    }

    /// The offset in `text` that an offset in the program came from.
    pub fn original_offset(&self, offset: usize) -> usize {
        let back = |(source_map, edits): &(SourceMap, Edits)| {
            edits.offset_before(source_map.origin(offset))
        };
        self.text.floor_char_boundary(self.translation.get().map_or(0, back))
    }
}

/// The scanner's replacements. They are in order, and do not overlap.
pub struct Edits {
    edits: Vec<(Range<usize>, String)>,
    /// Where each replacement starts in the edited text.
    starts: Vec<usize>,
}

impl Edits {
    pub fn new(edits: Vec<(Range<usize>, String)>) -> Self {
        let (mut copied, mut written) = (0, 0);
        let start = |(range, replacement): &(Range<usize>, String)| {
            let start = written + range.start - copied;
            (copied, written) = (range.end, start + replacement.len());
            start
        };
        Self { starts: edits.iter().map(start).collect(), edits }
    }

    pub fn apply(&self, text: &str) -> String {
        let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
        for (range, replacement) in &self.edits {
            out.extend([&text[copied..range.start], replacement]);
            copied = range.end;
        }
        out + &text[copied..]
    }

    /// Where an offset in the edited text came from.
    pub fn offset_before(&self, edited: usize) -> usize {
        let before = self.starts.partition_point(|start| *start <= edited);
        let Some(last) = before.checked_sub(1) else { return edited };
        let (range, replacement) = &self.edits[last];
        let past = edited.checked_sub(self.starts[last] + replacement.len());
        past.map_or(range.start, |past| range.end + past)
    }
}

/// Offsets in the program, rising, each with the offset that the text from there on came from.
#[derive(Default)]
pub struct SourceMap(pub Vec<(u32, u32)>);

impl SourceMap {
    pub fn origin(&self, offset: usize) -> usize {
        let before = &self.0[..self.0.partition_point(|(start, _)| *start as usize <= offset)];
        before.last().map_or(0, |(_, origin)| *origin as usize)
    }
}
