//! What is at a path.

use std::{
    fs::{self, Metadata},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use blake3::Hash;
use jiff::Timestamp;
use rustix::fs::FileType;

/// A bigger file is not hashed, so every write to it is a change.
pub const MAX_HASHED: u64 = 64 << 20;
/// The coarsest clock that a file system keeps, in nanoseconds.
const COARSEST_CLOCK: i128 = 2_000_000_000;

/// What changes whenever a file does. No program can set `changed` back.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
    pub modified: Time,
    pub changed: Time,
}

/// Nanoseconds since 1970.
pub type Time = i64;

pub fn time(at: Timestamp) -> Time {
    at.as_nanosecond() as Time
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let time = |seconds: i64, nanos| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            mode: metadata.mode(),
            modified: time(metadata.mtime(), metadata.mtime_nsec()),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// Anything but a folder.
#[derive(Clone)]
pub struct File {
    pub stamp: Stamp,
    pub hash: Option<Hash>,
    /// It was stamped so soon after a change that another may leave the same stamp.
    pub fresh: bool,
    /// A `touch` sets both times. A write leaves the access time, unless it makes the file.
    pub looks_touched: bool,
}

impl File {
    pub fn unhashed(metadata: &Metadata) -> Self {
        let stamp = Stamp::of(metadata);
        let age = Timestamp::now().as_nanosecond() - i128::from(stamp.changed);
        let accessed = metadata.accessed().ok();
        let looks_touched =
            accessed == metadata.modified().ok() && accessed != metadata.created().ok();
        Self { stamp, hash: None, fresh: age.abs() < COARSEST_CLOCK, looks_touched }
    }

    pub fn hashed(path: &Path, metadata: &Metadata) -> Self {
        let unhashed = Self::unhashed(metadata);
        let hash = (metadata.len() <= MAX_HASHED).then(|| hash(path, metadata).ok()).flatten();
        Self { hash, ..unhashed }
    }

    pub fn is_symlink(&self) -> bool {
        FileType::from_raw_mode(self.stamp.mode as _) == FileType::Symlink
    }

    pub fn version(&self) -> Version {
        Version::File { hash: self.hash, mode: self.stamp.mode }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Missing,
    Folder,
    File { hash: Option<Hash>, mode: u32 },
}

impl Version {
    pub const UNKNOWN: Self = Self::File { hash: None, mode: 0 };

    /// A file that was not hashed counts as different from every other version.
    pub fn has_bytes_of(self, other: Self) -> bool {
        match (self, other) {
            (Self::File { hash, .. }, Self::File { hash: other, .. }) => {
                hash.is_some() && hash == other
            }
            _ => self == other,
        }
    }

    pub fn is_same_as(self, other: Self) -> bool {
        self == other && self.has_bytes_of(other)
    }
}

/// The hash of a file's bytes or a symlink's target. Anything else has no content.
pub fn hash(path: &Path, metadata: &Metadata) -> io::Result<Hash> {
    let mut hasher = blake3::Hasher::new();
    if metadata.is_symlink() {
        hasher.update(fs::read_link(path)?.as_os_str().as_encoded_bytes());
    } else if metadata.is_file() {
        // One byte more shows that it has grown, without chasing a writer for ever.
        hasher.update_reader(open(path)?.take(metadata.len() + 1))?;
    }
    Ok(hasher.finalize())
}

/// It never waits, even if the path has just become a pipe.
pub fn open(path: &Path) -> io::Result<fs::File> {
    fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}
