//! The shared file watcher.

use std::{path::PathBuf, time::Duration};

use crate::model::{FileRead, FileSet, Name, WatchSettings};

/// One of a row's watches: its own files, or those of one of its images.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub row: Name,
    pub image: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    /// A path with glob characters is a glob, unless a path of that very name exists.
    pub files: FileSet,
    /// A plain `touch` does not count, as for an image.
    pub by_content: bool,
    /// Overrides the watcher's own.
    pub debounce: Option<Duration>,
    /// Whatever no longer matches these, once the watch is live, is reported as changed.
    pub reads: Vec<FileRead>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// A burst has begun. `Settled` always follows, unless the watch is removed.
    Changing(Key),
    /// A burst is over. No files means that nothing really changed.
    Settled(Key, Vec<PathBuf>),
    /// The watch is broken, and will be retried; `None` once it works again.
    Trouble(Key, Option<String>),
}

/// Cheap to clone. No method blocks; they take effect in the order called.
#[derive(Clone)]
pub struct Watcher;

impl Watcher {
    /// Watches that one burst touches are reported in one call of `notify`.
    pub fn new(_notify: impl Fn(Vec<Notice>) + Send + 'static) -> Self {
        todo!()
    }
    pub fn configure(&self, _settings: WatchSettings) {
        todo!()
    }
    /// Adds, replaces or removes a watch. Nothing is missed while one replaces another.
    pub fn set(&self, _key: Key, _spec: Option<Spec>) {
        todo!()
    }
    /// A run of this row is about to read its files: later writes are compared with what is there now.
    pub fn run_begins(&self, _row: &Name) {
        todo!()
    }
    /// Returns once every earlier `set` is live, and every earlier write has been reported, at
    /// least as `Changing`. It never waits for a burst to end.
    pub async fn flush(&self) {
        todo!()
    }
}

/// A hash of the names, modes and contents of a set's files. It blocks.
pub fn fingerprint(_files: &FileSet) -> std::io::Result<blake3::Hash> {
    todo!()
}
