//! Appends records to the newest segment, and keeps the store under its cap.

use std::{
    collections::{HashMap, VecDeque},
    io,
    path::PathBuf,
    sync::Arc,
};

use aho_corasick::AhoCorasick;
use jiff::Timestamp;

use super::{
    IndexRecord, Kind, Level, Position,
    history::tidy,
    record::ResourceKey,
    segments::{Segment, Segments},
};
use crate::model::Name;

const MIB: usize = 1 << 20;

/// How much the disk, or memory, may hold. Past that, its oldest segment is removed.
#[derive(Clone, Copy)]
pub struct Cap {
    pub segment_bytes: usize,
    pub segments: usize,
}

impl Cap {
    pub const DISK: Self = Self { segment_bytes: 64 * MIB, segments: 64 };
    pub const MEMORY: Self = Self { segment_bytes: 4 * MIB, segments: 32 };

    fn mebibytes(self) -> usize {
        self.segment_bytes * self.segments / MIB
    }
}

pub struct Appender {
    segments: Arc<Segments>,
    /// `None` if all stays in memory, and the caller sets the limit.
    cap: Option<Cap>,
    /// The folder of all starts, in which earlier ones make room for each new segment.
    pub history: Option<PathBuf>,
    /// `None` until the first write.
    head: Option<Head>,
    next_segment: u32,
    on_disk: VecDeque<u32>,
    in_memory: VecDeque<u32>,
    passed_cap: bool,
    /// The number of each resource's latest run, and where that begins.
    runs: HashMap<ResourceKey, (u32, Position)>,
    /// By stream: its unended line, which readers can see.
    drafts: HashMap<u32, Position>,
    buffer: Vec<u8>,
}

/// The segment being written.
struct Head {
    number: u32,
    segment: Arc<Segment>,
    limit: usize,
    text_len: usize,
    records: u32,
    seen: u64,
}

impl Appender {
    pub fn new(segments: Arc<Segments>, cap: Cap) -> Self {
        Self { cap: Some(cap), ..Self::in_memory(segments) }
    }

    pub fn in_memory(segments: Arc<Segments>) -> Self {
        Self {
            segments,
            cap: None,
            history: None,
            head: None,
            next_segment: 0,
            on_disk: VecDeque::new(),
            in_memory: VecDeque::new(),
            passed_cap: false,
            runs: HashMap::new(),
            drafts: HashMap::new(),
            buffer: Vec::new(),
        }
    }

    pub fn start_run(&mut self, resource: ResourceKey, number: u32) {
        let start = |head: &Head| Position { segment: head.number, record: head.records, byte: 0 };
        self.runs.insert(resource, (number, self.head.as_ref().map_or(Position::START, start)));
    }

    pub fn erase(&self, resource: ResourceKey, finder: &AhoCorasick) {
        let start = self.runs.get(&resource).map_or(Position::START, |(_, start)| *start);
        for number in start.segment..self.next_segment {
            if let Ok(segment) = self.segments.open(number) {
                let first = if number == start.segment { start.record } else { 0 };
                segment.erase(first, resource, finder);
            }
        }
    }

    /// `text` is whole lines, each with its newline. They replace their stream's draft.
    pub fn append(&mut self, record: IndexRecord, name: &str, text: &str) {
        self.hide_draft(record.stream);
        let position = loop {
            let full = |head: &Head| head.text_len + head.index_len() >= head.limit;
            if self.head.as_ref().is_none_or(full) {
                self.turn(record.time);
            }
            match self.write(record, name, text) {
                Ok(position) => break position,
                Err(error) => self.turn_to_memory(&error, record.time),
            }
        };
        if record.kind == Kind::Draft {
            self.drafts.insert(record.stream, position);
        }
    }

    pub fn hide_draft(&mut self, stream: u32) {
        if let Some(draft) = self.drafts.remove(&stream)
            && let Ok(segment) = self.segments.open(draft.segment)
        {
            segment.hide_draft(draft.record);
        }
    }

    /// The text goes first, so that a reader never finds a record without it.
    fn write(&mut self, record: IndexRecord, name: &str, text: &str) -> io::Result<Position> {
        let head = self.head.as_mut().ok_or(io::ErrorKind::NotFound)?;
        let earlier = if head.records.is_multiple_of(IndexRecord::BLOCK) { 0 } else { head.seen };
        let record = IndexRecord {
            styled: memchr::memchr(0x1b, text.as_bytes()).is_some(),
            run: self.runs.get(&record.resource).map_or(0, |(number, _)| *number),
            seen: earlier | record.resource.bit(),
            offset: head.text_len as u32,
            name_len: name.len() as u32,
            text_len: text.len() as u32,
            ..record
        };
        self.buffer.clear();
        self.buffer.extend_from_slice(name.as_bytes());
        self.buffer.extend_from_slice(text.as_bytes());
        head.segment.text.write(head.text_len, &self.buffer)?;
        head.segment.index.write(head.index_len(), &record.encode())?;
        let position = Position { segment: head.number, record: head.records, byte: 0 };
        head.text_len += self.buffer.len();
        head.records += 1;
        head.seen = record.seen;
        Ok(position)
    }

    /// Starts the next segment, on the disk if it can.
    fn turn(&mut self, now: Timestamp) {
        let Some(cap) = self.cap else {
            return self.start(self.segments.create_in_memory(self.next_segment), Cap::MEMORY);
        };
        self.history.iter().for_each(|root| tidy::in_background(root.clone(), cap));
        let segment = match self.segments.create(self.next_segment) {
            Ok(segment) => segment,
            Err(error) => return self.turn_to_memory(&error, now),
        };
        self.on_disk.push_back(self.next_segment);
        self.start(segment, cap);
        if self.on_disk.len() > cap.segments
            && let Some(oldest) = self.on_disk.pop_front()
        {
            self.segments.remove(oldest);
            if !std::mem::replace(&mut self.passed_cap, true) {
                let cap = cap.mebibytes();
                self.warn(
                    now,
                    format!("The logs passed {cap} MiB: the oldest lines now make room"),
                );
            }
        }
    }

    /// The disk is tried again when this segment is full.
    fn turn_to_memory(&mut self, error: &io::Error, now: Timestamp) {
        // An empty segment would count against the cap, and push out a full one.
        if let Some(head) = self.head.take_if(|head| head.records == 0) {
            self.on_disk.pop_back();
            self.segments.remove(head.number);
            self.next_segment = head.number;
        }
        let is_news = self.in_memory.back().is_none_or(|last| last + 1 != self.next_segment);
        self.in_memory.push_back(self.next_segment);
        self.start(self.segments.create_in_memory(self.next_segment), Cap::MEMORY);
        if self.in_memory.len() > Cap::MEMORY.segments
            && let Some(oldest) = self.in_memory.pop_front()
        {
            self.segments.remove(oldest);
        }
        if is_news {
            let (dir, cap) = (self.segments.dir.display(), Cap::MEMORY.mebibytes());
            let message = format!(
                "Cannot write logs to {dir}: {error}. The latest {cap} MiB are kept in memory"
            );
            self.warn(now, message);
        }
    }

    fn start(&mut self, segment: Arc<Segment>, cap: Cap) {
        let (number, limit) = (self.next_segment, cap.segment_bytes);
        self.head = Some(Head { number, segment, limit, text_len: 0, records: 0, seen: 0 });
        self.next_segment += 1;
    }

    fn warn(&mut self, time: Timestamp, message: String) {
        let name = Name::tiltfile();
        let resource = ResourceKey::of(&name);
        let record = IndexRecord { level: Level::Warn, time, resource, ..IndexRecord::default() };
        self.append(record, &name, &format!("{}\n", super::plain(&message)));
    }
}

impl Head {
    fn index_len(&self) -> usize {
        self.records as usize * IndexRecord::SIZE
    }
}
