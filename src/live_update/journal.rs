//! Which paths were ever synced into a container, kept on disk.
//!
//! A container can outlive the syncer that changed it: kilter restarts, or a rebuild gives the same
//! image. Then its image matches the files, but it may still hold an edit that was undone since.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    io::{ErrorKind, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;

use crate::dirs;

/// Then each path, followed by a zero byte.
const HEADER: &[u8] = b"kilter synced paths 1\n";
/// A journal that nobody has read for this long is of a container that is gone.
const LIFETIME: Duration = Duration::from_hours(90 * 24);

#[derive(Clone)]
pub struct Journals(PathBuf);

pub struct Journal {
    file: PathBuf,
    paths: BTreeSet<PathBuf>,
}

impl Journals {
    pub fn in_state_folder() -> Result<Self> {
        let journals = Self(dirs::state("synced")?);
        static PRUNED: std::sync::Once = std::sync::Once::new();
        PRUNED.call_once(|| journals.prune());
        Ok(journals)
    }

    #[cfg(test)]
    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    /// A damaged journal is taken to list `everything`.
    pub fn open(&self, container: &str, everything: impl Iterator<Item = PathBuf>) -> Journal {
        let file = self.0.join(dirs::key(Path::new(container)));
        let paths = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => BTreeSet::new(),
            bytes => {
                fs::File::open(&file).and_then(|it| it.set_modified(SystemTime::now())).ok();
                bytes.ok().as_deref().and_then(parse).unwrap_or_else(|| everything.collect())
            }
        };
        Journal { file, paths }
    }

    fn prune(&self) {
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if age(&entry) > Some(LIFETIME) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }
}

fn parse(bytes: &[u8]) -> Option<BTreeSet<PathBuf>> {
    let paths = bytes.strip_prefix(HEADER)?.strip_suffix(b"\0")?.split(|byte| *byte == 0);
    Some(paths.map(|path| OsStr::from_bytes(path).into()).collect())
}

impl Journal {
    pub fn paths(&self) -> &BTreeSet<PathBuf> {
        &self.paths
    }

    /// Call it before the container is touched.
    pub fn record(&mut self, paths: &BTreeSet<PathBuf>) -> Result<()> {
        if paths.is_subset(&self.paths) {
            return Ok(());
        }
        let mut bytes = HEADER.to_vec();
        for path in self.paths.union(paths) {
            bytes.extend(path.as_os_str().as_bytes());
            bytes.push(0);
        }
        let mut draft = tempfile::NamedTempFile::new_in(self.file.with_file_name(""))?;
        draft.write_all(&bytes)?;
        draft.persist(&self.file)?;
        self.paths.extend(paths.iter().cloned());
        Ok(())
    }
}
