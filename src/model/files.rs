use std::path::PathBuf;

use jiff::Timestamp;

/// Files and whole folders, less what is ignored. Paths are absolute and need not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileSet {
    pub paths: Vec<PathBuf>,
    /// A path is ignored if any one list matches it.
    pub ignores: Vec<IgnoreRules>,
}

/// One list of `.dockerignore` patterns, anchored at `base`. An empty list ignores `base` itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IgnoreRules {
    pub base: PathBuf,
    pub patterns: Vec<String>,
}

/// What a load saw at a path, so that an edit made before the watch began is not lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRead {
    pub path: PathBuf,
    pub seen: Seen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    Missing,
    /// The BLAKE3 hash of the bytes read.
    Content([u8; 32]),
    /// A file or whole folder that something else read, from this moment on.
    Since(Timestamp),
}
