use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{LiveUpdate, Name};
pub use crate::formats::patterns::IgnoreRules;

/// Files and whole folders, less what is ignored. Paths are absolute and need not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSet {
    pub paths: Vec<PathBuf>,
    /// A path is ignored if any one list matches it.
    pub ignores: Vec<IgnoreRules>,
}

/// What a load saw at a path, so that an edit made before the watch began is not lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRead {
    pub path: PathBuf,
    pub seen: Seen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seen {
    Missing,
    /// The BLAKE3 hash of the bytes read.
    Content([u8; 32]),
    /// A file or whole folder that something else read, from this moment on.
    Since(Timestamp),
}

/// One of a resource's watches: its own files, or those of one of its images.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchKey {
    pub resource: Name,
    pub image: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchSpec {
    /// A path with glob characters is a glob, unless a path of that very name exists.
    pub files: FileSet,
    pub touches: Touches,
    /// Overrides the watcher's own.
    pub debounce: Option<Duration>,
    /// Whatever no longer matches these, once the watch is live, is reported as changed.
    pub reads: Vec<FileRead>,
    /// The number of the load that made those reads.
    pub load: u32,
}

/// When a plain `touch` counts as a change.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Touches {
    #[default]
    Always,
    /// It would change nothing in an image.
    Never,
    /// Only of a file that each of these syncs, since it must not cause a rebuild.
    IfSyncedBy(Vec<Arc<LiveUpdate>>),
}

impl Touches {
    pub fn count_at(&self, path: &Path) -> bool {
        match self {
            Self::Always => true,
            Self::Never => false,
            Self::IfSyncedBy(updates) => updates.iter().all(|it| it.refusal(path).is_none()),
        }
    }
}

/// Watches that saw the same burst share the list, and those that saw the same file share its path.
pub type ChangedPaths = Arc<[Arc<Path>]>;

/// What the watcher has to say.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// A burst has begun. `Settled` always follows, unless the watch is removed.
    Changing(WatchKey),
    /// A burst is over. No files means that nothing really changed. The number is the `load` that
    /// the watch had then.
    Settled(WatchKey, ChangedPaths, u32),
    /// The watch is broken, and will be retried; `None` once it works again.
    Trouble(WatchKey, Option<String>),
}
