//! The log store.

use std::path::{Path, PathBuf};

use crate::model::{Name, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Build,
    Runtime,
}

/// The writing side of one instance's logs. Cheap to clone.
#[derive(Clone)]
pub struct Store;

impl Store {
    /// A new store for this project in the user's state folder. Clears away old ones.
    pub fn create(_project: &Path) -> anyhow::Result<Self> {
        todo!()
    }
    /// A store that is deleted when it and its readers have been dropped.
    pub fn temporary() -> anyhow::Result<Self> {
        todo!()
    }
    pub fn log(&self, _name: &Name, _source: Source) -> Log {
        todo!()
    }
    pub fn reader(&self) -> Reader {
        todo!()
    }
    /// Nothing more will be written: followers end once they have read the rest.
    pub fn close(&self) {
        todo!()
    }
}

/// Where one resource's lines go. Cheap to clone. Writing never fails, and never waits for a reader.
#[derive(Clone)]
pub struct Log;

impl Log {
    pub fn info(&self, _text: impl AsRef<str>) {
        todo!()
    }
    pub fn warn(&self, _text: impl AsRef<str>) {
        todo!()
    }
    pub fn error(&self, _text: impl AsRef<str>) {
        todo!()
    }
    /// The boundary that opens a run.
    pub fn run_started(&self, _run: &Run) {
        todo!()
    }
    /// The boundary that closes a run, after its error message if it has one.
    pub fn run_ended(&self, _run: &Run) {
        todo!()
    }
    /// The same log, with this in front of each line: ` → `, `[sidecar] `.
    pub fn prefixed(&self, _prefix: &str) -> Log {
        todo!()
    }
    /// For one stream of bytes, which need not come in whole lines. Dropping it ends the last line.
    pub fn stream(&self) -> Stream {
        todo!()
    }
    /// From now on, replace `value` in every log with `[redacted secret <name>:<key>]`.
    pub fn add_secret(&self, _name: &str, _key: &str, _value: &[u8]) {
        todo!()
    }
}

pub struct Stream;

impl Stream {
    pub fn write(&mut self, _bytes: &[u8]) {
        todo!()
    }
}

/// The reading side. Cheap to clone.
#[derive(Clone)]
pub struct Reader;

impl Reader {
    /// Reads the store of another process, which says through `grown` when there is more to read.
    /// `grown` closes when that store does.
    pub fn open(_dir: PathBuf, _grown: tokio::sync::watch::Receiver<()>) -> anyhow::Result<Self> {
        todo!()
    }
    pub fn dir(&self) -> &Path {
        todo!()
    }
    /// One coalesced signal for all growth. It closes when the store does.
    pub fn grown(&self) -> tokio::sync::watch::Receiver<()> {
        todo!()
    }
    /// All of one resource's lines so far, as plain text.
    pub fn text(&self, _name: &str) -> String {
        todo!()
    }
}

/// What `ci`, `up --stream` and `logs` print.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for all.
    pub resources: Vec<Name>,
    pub min_level: Option<Level>,
    pub source: Option<Source>,
    pub since: Option<jiff::Timestamp>,
    pub tail: Option<usize>,
    /// Go on until the store closes.
    pub follow: bool,
    /// Tilt's JSON lines, instead of `name │ text`.
    pub json: bool,
    /// Keep colours.
    pub color: bool,
}

/// Prints in Tilt's stream format. It blocks, so give it a thread of its own.
pub fn print(_reader: &Reader, _query: &Query, _out: impl std::io::Write) -> std::io::Result<()> {
    todo!()
}
