//! Appends entries to the newest segment, and keeps the store under its cap.

use std::{
    collections::{HashMap, VecDeque},
    io,
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Entry, Level, Position,
    entry::ResourceKey,
    shelf::{Segment, Shelf},
};
use crate::model::Name;

const MIB: usize = 1 << 20;

/// How much one medium holds. Past that, its oldest segment goes.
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

pub struct Journal {
    shelf: Arc<Shelf>,
    cap: Cap,
    /// `None` until the first write.
    head: Option<Head>,
    next_segment: u32,
    on_disk: VecDeque<u32>,
    in_memory: VecDeque<u32>,
    passed_cap: bool,
    pub runs: HashMap<ResourceKey, u32>,
    buffer: Vec<u8>,
}

/// The segment being written.
struct Head {
    number: u32,
    segment: Arc<Segment>,
    limit: usize,
    text_len: usize,
    entries: u32,
    seen: u64,
}

impl Journal {
    pub fn new(shelf: Arc<Shelf>, cap: Cap) -> Self {
        Self {
            shelf,
            cap,
            head: None,
            next_segment: 0,
            on_disk: VecDeque::new(),
            in_memory: VecDeque::new(),
            passed_cap: false,
            runs: HashMap::new(),
            buffer: Vec::new(),
        }
    }

    /// `text` is whole lines, each with its newline.
    pub fn append(&mut self, entry: Entry, name: &str, text: &str) -> Position {
        loop {
            let full = |head: &Head| head.text_len + head.index_len() >= head.limit;
            if self.head.as_ref().is_none_or(full) {
                self.turn_to_disk(entry.time);
            }
            match self.write(entry, name, text) {
                Ok(position) => return position,
                Err(error) => self.turn_to_memory(&error, entry.time),
            }
        }
    }

    /// Hides a draft.
    pub fn replace(&self, draft: Position) {
        if let Ok(segment) = self.shelf.open(draft.segment) {
            segment.replace(draft.entry);
        }
    }

    /// The text goes first, so that a reader never finds an entry without it.
    fn write(&mut self, entry: Entry, name: &str, text: &str) -> io::Result<Position> {
        let head = self.head.as_mut().ok_or(io::ErrorKind::NotFound)?;
        let earlier = if head.entries.is_multiple_of(Entry::BLOCK) { 0 } else { head.seen };
        let entry = Entry {
            styled: memchr::memchr(0x1b, text.as_bytes()).is_some(),
            run: self.runs.get(&entry.resource).copied().unwrap_or(0),
            seen: earlier | entry.resource.bit(),
            offset: head.text_len as u32,
            name_len: name.len() as u32,
            text_len: text.len() as u32,
            ..entry
        };
        self.buffer.clear();
        self.buffer.extend_from_slice(name.as_bytes());
        self.buffer.extend_from_slice(text.as_bytes());
        head.segment.text.write(head.text_len, &self.buffer)?;
        head.segment.index.write(head.index_len(), &entry.encode())?;
        let position = Position { segment: head.number, entry: head.entries, byte: 0 };
        head.text_len += self.buffer.len();
        head.entries += 1;
        head.seen = entry.seen;
        Ok(position)
    }

    fn turn_to_disk(&mut self, now: Timestamp) {
        let segment = match self.shelf.create(self.next_segment) {
            Ok(segment) => segment,
            Err(error) => return self.turn_to_memory(&error, now),
        };
        self.on_disk.push_back(self.next_segment);
        self.start(segment, self.cap);
        if self.on_disk.len() > self.cap.segments
            && let Some(oldest) = self.on_disk.pop_front()
        {
            self.shelf.remove(oldest);
            if !std::mem::replace(&mut self.passed_cap, true) {
                let cap = self.cap.mebibytes();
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
        if let Some(head) = self.head.take_if(|head| head.entries == 0) {
            self.on_disk.pop_back();
            self.shelf.remove(head.number);
            self.next_segment = head.number;
        }
        let is_news = self.in_memory.back().is_none_or(|last| last + 1 != self.next_segment);
        self.in_memory.push_back(self.next_segment);
        self.start(self.shelf.create_in_memory(self.next_segment), Cap::MEMORY);
        if self.in_memory.len() > Cap::MEMORY.segments
            && let Some(oldest) = self.in_memory.pop_front()
        {
            self.shelf.remove(oldest);
        }
        if is_news {
            let (dir, cap) = (self.shelf.dir.display(), Cap::MEMORY.mebibytes());
            let message = format!(
                "Cannot write logs to {dir}: {error}. The latest {cap} MiB are kept in memory"
            );
            self.warn(now, message);
        }
    }

    fn start(&mut self, segment: Arc<Segment>, cap: Cap) {
        let (number, limit) = (self.next_segment, cap.segment_bytes);
        self.head = Some(Head { number, segment, limit, text_len: 0, entries: 0, seen: 0 });
        self.next_segment += 1;
    }

    fn warn(&mut self, time: Timestamp, message: String) {
        let name = Name::tiltfile();
        let resource = ResourceKey::of(&name);
        let entry = Entry { level: Level::Warn, time, resource, ..Entry::default() };
        self.append(entry, &name, &format!("{}\n", super::plain(&message)));
    }
}

impl Head {
    fn index_len(&self) -> usize {
        self.entries as usize * Entry::SIZE
    }
}
