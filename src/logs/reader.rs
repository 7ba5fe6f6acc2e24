//! The reading side: any range of the log, in either direction, at a cost that depends on the range.

use std::{borrow::Cow, collections::VecDeque, ops::Range, path::Path, sync::Arc};

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::watch;

use super::{
    Entry, Kind, Level, Position, Query, Source,
    entry::ResourceKey,
    shelf::{Segment, Shelf},
};
use crate::model::Name;

/// The most text that one read fetches for neighbouring entries.
const READ_AHEAD: usize = 128 << 10;

/// Cheap to clone.
#[derive(Clone)]
pub struct Reader {
    pub(super) shelf: Arc<Shelf>,
    pub(super) grown: watch::Receiver<()>,
}

/// Which entries to read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    /// Empty for all.
    pub resources: Vec<Name>,
    pub min_level: Level,
    pub source: Option<Source>,
    pub since: Option<Timestamp>,
    /// Empty for all.
    pub kinds: &'static [Kind],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// The next of `items`, going this way.
    pub fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        if self == Self::Forward { items.next() } else { items.next_back() }
    }
}

/// The lines of one entry that lie in the range asked for.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub at: Position,
    pub entry: Entry,
    name: Bytes,
    /// Each line with its newline.
    pub text: Bytes,
}

impl Chunk {
    pub fn name(&self) -> &str {
        str::from_utf8(&self.name).unwrap_or_default()
    }

    /// Each line without its newline.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = (Position, &[u8])> {
        memchr::memchr_iter(b'\n', &self.text).map(|end| {
            let start = memchr::memrchr(b'\n', &self.text[..end]).map_or(0, |before| before + 1);
            (Position { byte: self.at.byte + start as u32, ..self.at }, &self.text[start..end])
        })
    }

    /// A part of its text without colours, at no cost if it has none.
    pub fn unstyled<'a>(&self, part: &'a [u8]) -> Cow<'a, [u8]> {
        if self.entry.styled { super::unstyled(part) } else { part.into() }
    }
}

impl Reader {
    /// The same logs, for a follower that is to end when `grown` closes.
    pub fn with_signal(&self, grown: watch::Receiver<()>) -> Self {
        Self { shelf: self.shelf.clone(), grown }
    }

    pub fn dir(&self) -> &Path {
        &self.shelf.dir
    }

    /// One coalesced signal for all growth. It closes when the store does.
    pub fn grown(&self) -> watch::Receiver<()> {
        self.grown.clone()
    }

    /// All of one resource's lines so far, as plain text.
    pub fn text(&self, name: &str) -> String {
        let query = Query { resources: vec![name.into()], bare: true, ..Query::default() };
        let mut text = Vec::new();
        super::print(self, &query, &mut text).expect("memory takes every write");
        String::from_utf8_lossy(&text).into_owned()
    }

    pub fn has_lines_of(&self, name: &str) -> bool {
        let select = Select { resources: vec![name.into()], ..Select::default() };
        self.chunks(&select, Position::START..self.end(), Direction::Backward).next().is_some()
    }

    /// Just past all that has been written.
    pub fn end(&self) -> Position {
        let Some(segment) = self.shelf.numbers().next_back() else { return Position::START };
        let entry = self.shelf.open(segment).map_or(0, |segment| segment.entries());
        Position { segment, entry, byte: 0 }
    }

    /// The lines that start in `range`. What is damaged or gone is skipped.
    pub fn chunks(
        &self,
        select: &Select,
        range: Range<Position>,
        direction: Direction,
    ) -> impl Iterator<Item = Chunk> + use<> {
        let resources = select.resources.iter().map(|name| ResourceKey::of(name)).collect();
        let segments =
            range.start.segment..self.shelf.numbers().end.min(range.end.segment.saturating_add(1));
        Scan {
            shelf: self.shelf.clone(),
            select: select.clone(),
            resources,
            range,
            direction,
            segments,
            open: None,
            entries: VecDeque::new(),
            text: (0, Bytes::new()),
        }
    }
}

/// Walks segments, their blocks, and the entries of each.
struct Scan {
    shelf: Arc<Shelf>,
    select: Select,
    resources: Vec<ResourceKey>,
    range: Range<Position>,
    direction: Direction,
    segments: Range<u32>,
    /// A segment's number, its files, and the entries that are yet to be looked at.
    open: Option<(u32, Arc<Segment>, Range<u32>)>,
    /// The selected entries of one block, in the order in which they are due.
    entries: VecDeque<(Position, Entry)>,
    /// A part of the open segment's text, and its offset.
    text: (usize, Bytes),
}

impl Iterator for Scan {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        loop {
            if let Some((at, entry)) = self.entries.pop_front() {
                if let Some(chunk) = self.read_chunk(at, entry) {
                    return Some(chunk);
                }
            } else if self.open.as_ref().is_some_and(|(_, _, unread)| !unread.is_empty()) {
                self.read_block();
            } else {
                let number = self.direction.next(&mut self.segments)?;
                self.open_segment(number);
            }
        }
    }
}

impl Scan {
    fn open_segment(&mut self, number: u32) {
        let Range { start, end } = self.range;
        let first = if number == start.segment { start.entry } else { 0 };
        let last = if number == end.segment { end.entry + end.byte.min(1) } else { u32::MAX };
        let segment = self.shelf.open(number).ok();
        self.open = segment.map(|open| (number, open.clone(), first..last.min(open.entries())));
        self.text = (0, Bytes::new());
    }

    fn read_block(&mut self) -> Option<()> {
        let (number, segment, unread) = self.open.as_mut()?;
        let block = if self.direction == Direction::Forward {
            let end = (unread.start + 1).next_multiple_of(Entry::BLOCK).min(unread.end);
            std::mem::replace(&mut unread.start, end)..end
        } else {
            let start = ((unread.end - 1) / Entry::BLOCK * Entry::BLOCK).max(unread.start);
            start..std::mem::replace(&mut unread.end, start)
        };
        let read = |from: u32| {
            segment.index.read(from as usize * Entry::SIZE..block.end as usize * Entry::SIZE)
        };
        if !self.resources.is_empty() {
            let seen = Entry::decode(read(block.end - 1)?.first_chunk()?)?.seen;
            self.resources.iter().find(|resource| seen & resource.bit() != 0)?;
        }
        let (bytes, segment) = (read(block.start)?, *number);
        for (entry, bytes) in block.zip(bytes.as_chunks().0) {
            let at = Position { segment, entry, byte: 0 };
            match (Entry::decode(bytes).filter(|entry| self.selects(entry)), self.direction) {
                (None, _) => {}
                (Some(entry), Direction::Forward) => self.entries.push_back((at, entry)),
                (Some(entry), Direction::Backward) => self.entries.push_front((at, entry)),
            }
        }
        Some(())
    }

    fn selects(&self, entry: &Entry) -> bool {
        let select = &self.select;
        entry.kind != Kind::Replaced
            && (self.resources.is_empty() || self.resources.contains(&entry.resource))
            && (select.kinds.is_empty() || select.kinds.contains(&entry.kind))
            && entry.level >= select.min_level
            && select.source.is_none_or(|source| source == entry.source)
            && select.since.is_none_or(|since| entry.time >= since)
    }

    fn read_chunk(&mut self, mut at: Position, entry: Entry) -> Option<Chunk> {
        let extent = entry.extent();
        if extent.start < self.text.0 || extent.end > self.text.0 + self.text.1.len() {
            let mut span = extent.clone();
            for next in self.entries.iter().map(|(_, entry)| entry.extent()) {
                let wider = span.start.min(next.start)..span.end.max(next.end);
                if wider.len() > READ_AHEAD {
                    break;
                }
                span = wider;
            }
            self.text = (span.start, self.open.as_ref()?.1.text.read(span)?.into());
        }
        let mut text = self.text.1.slice(extent.start - self.text.0..extent.end - self.text.0);
        let name = text.split_to(entry.name_len as usize);
        let within = |bound: Position| (Position { byte: 0, ..bound } == at).then_some(bound.byte);
        let start = within(self.range.start).map_or(0, |byte| line_start(&text, byte));
        let end = within(self.range.end).map_or(text.len(), |byte| line_start(&text, byte));
        at.byte = start as u32;
        (start < end).then(|| Chunk { at, entry, name, text: text.slice(start..end) })
    }
}

/// The start of the first line at or after `byte`.
fn line_start(text: &[u8], byte: u32) -> usize {
    let Some(before) = (byte as usize).checked_sub(1) else { return 0 };
    let newline = text.get(before..).and_then(|rest| memchr::memchr(b'\n', rest));
    newline.map_or(text.len(), |found| before + found + 1)
}
