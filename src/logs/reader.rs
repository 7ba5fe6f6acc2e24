//! The reading side: any range of the log, in either direction, at a cost that depends on the range.

use std::{
    borrow::Cow,
    collections::VecDeque,
    ops::Range,
    path::Path,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::sync::watch;

use super::{
    IndexRecord, Kind, Level, Position, Query, Source,
    appender::Appender,
    lines::{Lines, plain},
    record::ResourceKey,
    secrets::Secrets,
    segments::{Segment, Segments},
    writer::Writer,
};
use crate::model::Name;

/// The most text that one read fetches for neighbouring records.
const READ_AHEAD: usize = 128 << 10;

/// Cheap to clone.
#[derive(Clone)]
pub struct Reader {
    pub(super) segments: Arc<Segments>,
    pub(super) grown: watch::Receiver<()>,
    /// It leads nowhere in a mirror, and once the store has been dropped.
    pub(super) writer: Weak<Writer>,
    /// Only the store's own process knows any.
    pub(super) secrets: Arc<RwLock<Secrets>>,
}

/// Which records to read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    /// Empty for all.
    pub resources: Vec<Name>,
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

/// The lines of one record that lie in the range asked for.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub at: Position,
    pub record: IndexRecord,
    name: Bytes,
    /// Each line with its newline.
    pub text: Bytes,
}

/// The name that is stored with a line: its resource's, and after a zero byte, its replica's.
pub(super) fn author(name: &str, replica: &str) -> String {
    if replica.is_empty() { name.into() } else { format!("{name}\0{}", plain(replica)) }
}

impl Chunk {
    pub fn name(&self) -> &str {
        self.author().0
    }

    /// Who wrote it: `pod/container`, or a Compose container's name. Empty for any other line.
    pub fn replica(&self) -> &str {
        self.author().1
    }

    fn author(&self) -> (&str, &str) {
        let both = str::from_utf8(&self.name).unwrap_or_default();
        both.split_once('\0').unwrap_or((both, ""))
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
        if self.record.styled { super::unstyled(part) } else { part.into() }
    }

    /// The level that kilter gave one of its lines, or that the line gives itself if that is worse.
    pub fn level_of(&self, line: &[u8]) -> Level {
        let stated = super::stated_level(self.unstyled(line).trim_ascii_end());
        self.record.level.max(stated.unwrap_or_default())
    }
}

impl Reader {
    /// A log in memory that holds only `text`, as if this resource had printed it.
    pub fn of_text(name: &Name, text: &str) -> Self {
        let segments = Segments::new("".into(), ());
        let mut appender = Appender::in_memory(segments.clone());
        let (resource, time, name) = (ResourceKey::of(name), Timestamp::now(), plain(name));
        let record = IndexRecord { resource, time, source: Source::Runtime, ..<_>::default() };
        let mut keep =
            |kind, text: &str| appender.append(IndexRecord { kind, ..record }, &name, text);
        let mut lines = Lines::new("".into());
        lines.feed(text.as_bytes(), &mut keep);
        lines.finish(&mut keep);
        Self::finished(segments)
    }

    /// For segments that nothing writes to any more.
    pub(super) fn finished(segments: Arc<Segments>) -> Self {
        let (_, grown) = watch::channel(());
        Self { segments, grown, writer: Weak::new(), secrets: Arc::default() }
    }

    /// The same logs, for a follower that is to end when `grown` closes.
    pub fn with_signal(&self, grown: watch::Receiver<()>) -> Self {
        Self { grown, ..self.clone() }
    }

    /// Blocks until all that has been logged so far can be read. A follower has no need of this.
    pub fn flush(&self) {
        self.writer.upgrade().inspect(|writer| writer.flush());
    }

    pub fn dir(&self) -> &Path {
        &self.segments.dir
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
        self.flush();
        let select = Select { resources: vec![name.into()], ..Select::default() };
        self.chunks(&select, Position::START..self.end(), Direction::Backward).next().is_some()
    }

    /// Just past all that has been written.
    pub fn end(&self) -> Position {
        let Some(segment) = self.segments.numbers().next_back() else { return Position::START };
        let record = self.segments.open(segment).map_or(0, |segment| segment.records());
        Position { segment, record, byte: 0 }
    }

    /// The lines that start in `range`. What is damaged or gone is skipped.
    pub fn chunks(
        &self,
        select: &Select,
        range: Range<Position>,
        direction: Direction,
    ) -> impl Iterator<Item = Chunk> + use<> {
        let resources = select.resources.iter().map(|name| ResourceKey::of(name)).collect();
        let numbers = range.start.segment
            ..self.segments.numbers().end.min(range.end.segment.saturating_add(1));
        Scan {
            segments: self.segments.clone(),
            select: select.clone(),
            resources,
            range,
            direction,
            numbers,
            open: None,
            records: VecDeque::new(),
            text: (0, Bytes::new()),
        }
    }
}

/// Walks segments, their blocks, and the records of each.
struct Scan {
    segments: Arc<Segments>,
    select: Select,
    resources: Vec<ResourceKey>,
    range: Range<Position>,
    direction: Direction,
    numbers: Range<u32>,
    /// A segment's number, its files, and the records that are yet to be looked at.
    open: Option<(u32, Arc<Segment>, Range<u32>)>,
    /// The selected records of one block, in the order in which they are due.
    records: VecDeque<(Position, IndexRecord)>,
    /// A part of the open segment's text, and its offset.
    text: (usize, Bytes),
}

impl Iterator for Scan {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        loop {
            if let Some((at, record)) = self.records.pop_front() {
                if let Some(chunk) = self.read_chunk(at, record) {
                    return Some(chunk);
                }
            } else if self.open.as_ref().is_some_and(|(_, _, unread)| !unread.is_empty()) {
                self.read_block();
            } else {
                let number = self.direction.next(&mut self.numbers)?;
                self.open_segment(number);
            }
        }
    }
}

impl Scan {
    fn open_segment(&mut self, number: u32) {
        let Range { start, end } = self.range;
        let first = if number == start.segment { start.record } else { 0 };
        let last = if number == end.segment { end.record + end.byte.min(1) } else { u32::MAX };
        let segment = self.segments.open(number).ok();
        self.open = segment.map(|open| (number, open.clone(), first..last.min(open.records())));
        self.text = (0, Bytes::new());
    }

    fn read_block(&mut self) -> Option<()> {
        let (number, segment, unread) = self.open.as_mut()?;
        let block = if self.direction == Direction::Forward {
            let end = (unread.start + 1).next_multiple_of(IndexRecord::BLOCK).min(unread.end);
            std::mem::replace(&mut unread.start, end)..end
        } else {
            let start =
                ((unread.end - 1) / IndexRecord::BLOCK * IndexRecord::BLOCK).max(unread.start);
            start..std::mem::replace(&mut unread.end, start)
        };
        let read = |from: u32| {
            segment
                .index
                .read(from as usize * IndexRecord::SIZE..block.end as usize * IndexRecord::SIZE)
        };
        if !self.resources.is_empty() {
            let seen = IndexRecord::decode(read(block.end - 1)?.first_chunk()?)?.seen;
            self.resources.iter().find(|resource| seen & resource.bit() != 0)?;
        }
        let (bytes, segment) = (read(block.start)?, *number);
        for (record, bytes) in block.zip(bytes.as_chunks().0) {
            let at = Position { segment, record, byte: 0 };
            match (IndexRecord::decode(bytes).filter(|record| self.selects(record)), self.direction)
            {
                (None, _) => {}
                (Some(record), Direction::Forward) => self.records.push_back((at, record)),
                (Some(record), Direction::Backward) => self.records.push_front((at, record)),
            }
        }
        Some(())
    }

    fn selects(&self, record: &IndexRecord) -> bool {
        let select = &self.select;
        record.kind != Kind::Replaced
            && (self.resources.is_empty() || self.resources.contains(&record.resource))
            && (select.kinds.is_empty() || select.kinds.contains(&record.kind))
            && select.source.is_none_or(|source| source == record.source)
            && select.since.is_none_or(|since| record.time >= since)
    }

    fn read_chunk(&mut self, mut at: Position, record: IndexRecord) -> Option<Chunk> {
        let extent = record.extent();
        if extent.start < self.text.0 || extent.end > self.text.0 + self.text.1.len() {
            let mut span = extent.clone();
            for next in self.records.iter().map(|(_, record)| record.extent()) {
                let wider = span.start.min(next.start)..span.end.max(next.end);
                if wider.len() > READ_AHEAD {
                    break;
                }
                span = wider;
            }
            self.text = (span.start, self.open.as_ref()?.1.text.read(span)?.into());
        }
        let mut text = self.text.1.slice(extent.start - self.text.0..extent.end - self.text.0);
        let name = text.split_to(record.name_len as usize);
        let within = |bound: Position| (Position { byte: 0, ..bound } == at).then_some(bound.byte);
        let start = within(self.range.start).map_or(0, |byte| line_start(&text, byte));
        let end = within(self.range.end).map_or(text.len(), |byte| line_start(&text, byte));
        at.byte = start as u32;
        (start < end).then(|| Chunk { at, record, name, text: text.slice(start..end) })
    }
}

/// The start of the first line at or after `byte`.
fn line_start(text: &[u8], byte: u32) -> usize {
    let Some(before) = (byte as usize).checked_sub(1) else { return 0 };
    let newline = text.get(before..).and_then(|rest| memchr::memchr(b'\n', rest));
    newline.map_or(text.len(), |found| before + found + 1)
}
