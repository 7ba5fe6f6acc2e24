//! The index record that describes one write.

use bytes::{Buf, BufMut};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Build,
    Runtime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Whole lines.
    #[default]
    Text,
    /// A piece of a very long line, which goes on in its stream's next record.
    Piece,
    /// A line that has not ended yet. Its stream's next record replaces it.
    Draft,
    /// A draft that has been replaced. Readers never see one.
    Replaced,
    /// Why a run starts, in Tilt's words.
    Heading,
    /// Why a run starts, in kilter's words.
    RunStarted,
    /// A run's result and duration.
    RunEnded,
}

/// Where a line starts. Later lines have greater positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub(super) segment: u32,
    pub(super) record: u32,
    pub(super) byte: u32,
}

impl Position {
    pub const START: Self = Self { segment: 0, record: 0, byte: 0 };
    pub const END: Self = Self { segment: u32::MAX, record: 0, byte: 0 };

    /// Whether this line is the first of its write.
    pub fn is_first(self) -> bool {
        self.byte == 0
    }

    /// A place at which no line starts: before this record, and after every line of the earlier ones.
    pub fn gap_before(self) -> Self {
        const LAST: u32 = u32::MAX - 1;
        match (self.record.checked_sub(1), self.segment.checked_sub(1)) {
            (Some(record), _) => Self { record, byte: LAST, ..self },
            (None, Some(segment)) => Self { segment, record: LAST, byte: 0 },
            (None, None) => self,
        }
    }

    /// After the line that starts here, and no later than the start of the next.
    pub fn after(self) -> Self {
        Self { byte: self.byte + 1, ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IndexRecord {
    pub kind: Kind,
    pub level: Level,
    pub source: Source,
    /// Its text has colours.
    pub styled: bool,
    pub time: Timestamp,
    /// The number of its resource's latest run, or 0 before the first.
    pub run: u32,
    pub stream: u32,
    pub(super) resource: ResourceKey,
    /// The [`ResourceKey::bit`] of every record so far in this block, so that a reader who looks
    /// for a quiet resource can skip a block on seeing its last record.
    pub(super) seen: u64,
    /// Where the resource's name starts in the text file. The lines follow the name.
    pub(super) offset: u32,
    pub(super) name_len: u32,
    pub(super) text_len: u32,
}

impl IndexRecord {
    pub(super) const SIZE: usize = 48;
    /// How many records make a block.
    pub(super) const BLOCK: u32 = 1024;

    /// The kind comes first, so that a draft is replaced by writing one byte.
    pub(super) fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut out = &mut bytes[..];
        out.put_slice(&[self.kind as u8, self.level as u8, self.source as u8, self.styled as u8]);
        out.put_i64_le(self.time.as_microsecond());
        out.put_u64_le(self.resource.0);
        out.put_u64_le(self.seen);
        for number in [self.run, self.stream, self.offset, self.name_len, self.text_len] {
            out.put_u32_le(number);
        }
        bytes
    }

    /// `None` if it is damaged.
    pub(super) fn decode(bytes: &[u8; Self::SIZE]) -> Option<Self> {
        use Kind::*;
        let mut bytes = &bytes[..];
        let kinds = [Text, Piece, Draft, Replaced, Heading, RunStarted, RunEnded];
        Some(Self {
            kind: *kinds.get(usize::from(bytes.get_u8()))?,
            level: *[Level::Info, Level::Warn, Level::Error].get(usize::from(bytes.get_u8()))?,
            source: *[Source::Build, Source::Runtime].get(usize::from(bytes.get_u8()))?,
            styled: bytes.get_u8() != 0,
            time: Timestamp::from_microsecond(bytes.get_i64_le()).ok()?,
            resource: ResourceKey(bytes.get_u64_le()),
            seen: bytes.get_u64_le(),
            run: bytes.get_u32_le(),
            stream: bytes.get_u32_le(),
            offset: bytes.get_u32_le(),
            name_len: bytes.get_u32_le(),
            text_len: bytes.get_u32_le(),
        })
    }

    /// The part of the text file that holds the name and the lines.
    pub(super) fn extent(&self) -> std::ops::Range<usize> {
        let start = self.offset as usize;
        start..start + self.name_len as usize + self.text_len as usize
    }
}

/// A hash of a resource's name, which spares the store a table of names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ResourceKey(u64);

impl ResourceKey {
    pub fn of(name: &str) -> Self {
        Self((&blake3::hash(name.as_bytes()).as_bytes()[..]).get_u64_le())
    }

    pub fn bit(self) -> u64 {
        1 << (self.0 % 64)
    }
}
