//! The hash of each file in a context, kept for as long as the file has certainly not changed.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    thread,
};

use parking_lot::Mutex;
use prost::Message;

use super::{ListedPath, Listing, PathKind};

const SECOND: i64 = 1_000_000_000;
const MILLISECOND: i64 = 1_000_000;
/// Fewer files than this are hashed sooner than another thread starts.
const FEW_FILES: usize = 32;
const FEW_BYTES: u64 = 1 << 20;
const FILES_PER_THREAD: usize = 16;

pub type FileVersions = BTreeMap<String, FileVersion>;

#[derive(Clone, PartialEq, Message)]
pub struct FileVersion {
    /// The file's times, size and inode. It is empty if the file could change and keep all those.
    #[prost(int64, repeated, tag = 1)]
    stamp: Vec<i64>,
    #[prost(bytes = "vec", tag = 2)]
    hash: Vec<u8>,
    /// BuildKit fetches a file again only if its size, mode or mtime differ. So each version is
    /// shown with its mtime moved by this many nanoseconds, within its millisecond.
    #[prost(int64, tag = 3)]
    mtime_offset: i64,
}

/// One look at the files. It begins before the first of them is examined.
pub struct Scan {
    began: i64,
    mtime_offset: i64,
}

impl Scan {
    pub fn begin() -> Self {
        let began = jiff::Timestamp::now().as_nanosecond() as i64;
        Self { began, mtime_offset: fastrand::i64(0..MILLISECOND) }
    }

    /// Hashes the files that may have changed, and returns whether that took longer than saving the
    /// record would.
    pub fn refresh(
        &self,
        files: &mut FileVersions,
        root: &Path,
        found: &[(String, Metadata)],
    ) -> bool {
        let is_stale = |(path, meta): &&(String, Metadata)| {
            meta.is_file() && files.get(path).is_none_or(|known| known.stamp != stamp(meta))
        };
        let stale: Vec<_> = found.iter().filter(is_stale).collect();
        let (queue, files) = (Mutex::new(stale.iter()), Mutex::new(files));
        let work = || {
            while let Some((path, meta)) = { queue.lock().next() } {
                let version = self.read(&root.join(path), meta);
                files.lock().insert(path.clone(), version);
            }
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|threads| {
            for _ in 1..cores.min(stale.len() / FILES_PER_THREAD) {
                threads.spawn(work);
            }
            work()
        });
        stale.len() > FEW_FILES || stale.iter().map(|(_, it)| it.len()).sum::<u64>() > FEW_BYTES
    }

    fn read(&self, path: &Path, meta: &Metadata) -> FileVersion {
        let mut hasher = blake3::Hasher::new();
        let read = File::open(path).and_then(|file| hasher.update_reader(file));
        let hash = read.map(|hasher| hasher.finalize().as_bytes().to_vec()).unwrap_or_default();
        // Two writes in one tick of the file system's clock leave the same stamp.
        let tick = if meta.ctime_nsec() == 0 { 2 * SECOND } else { 20 * MILLISECOND };
        let settled = nanoseconds(meta.ctime(), meta.ctime_nsec()) < self.began - tick;
        let stamp = if settled && !hash.is_empty() { stamp(meta).into() } else { Vec::new() };
        FileVersion { stamp, hash, mtime_offset: self.mtime_offset }
    }
}

/// The stamp includes the ctime, since no program can write a file and keep that.
fn stamp(meta: &Metadata) -> [i64; 4] {
    let mtime = nanoseconds(meta.mtime(), meta.mtime_nsec());
    [nanoseconds(meta.ctime(), meta.ctime_nsec()), mtime, meta.size() as i64, meta.ino() as i64]
}

fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(fraction)
}

/// `files` must have been refreshed with `found`.
pub fn describe(files: &FileVersions, root: &Path, found: Vec<(String, Metadata)>) -> Listing {
    let describe = |(path, meta): (String, Metadata)| {
        let mut fraction = meta.mtime_nsec();
        let kind = if meta.is_dir() {
            PathKind::Folder
        } else if meta.is_symlink() {
            PathKind::Link(fs::read_link(root.join(&path)).ok()?.to_str()?.to_owned())
        } else {
            let version = files.get(&path)?;
            fraction += (fraction + version.mtime_offset) % MILLISECOND - fraction % MILLISECOND;
            PathKind::File { size: meta.size(), hash: version.hash.clone() }
        };
        let mtime = nanoseconds(meta.mtime(), fraction);
        Some(ListedPath { path, mode: meta.mode() & 0o7777, mtime, kind })
    };
    found.into_iter().filter_map(describe).collect()
}
