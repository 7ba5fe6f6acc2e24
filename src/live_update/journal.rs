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

use anyhow::{Result, anyhow};
use itertools::Itertools;

use crate::{
    model::{Container, SyncStep},
    process::Mark,
    support::dirs,
};

/// A journal is this header, and then each path followed by a zero byte.
const HEADER: &[u8] = b"kilter synced paths 1\n";
/// A journal that nobody has read for this long is of a container that is gone.
const LIFETIME: Duration = Duration::from_hours(90 * 24);

/// The folder of all journals, or why there is none.
#[derive(Clone)]
pub struct Journals(Result<PathBuf, String>);

pub struct Journal {
    folder: Journals,
    name: String,
    paths: BTreeSet<PathBuf>,
    pub is_damaged: bool,
}

impl Journals {
    pub fn in_state_folder() -> Self {
        let journals = Self(dirs::state("synced").map_err(|error| format!("{error:#}")));
        static PRUNED: std::sync::Once = std::sync::Once::new();
        PRUNED.call_once(|| journals.prune());
        journals
    }

    #[cfg(test)]
    pub fn at(dir: PathBuf) -> Self {
        Self(Ok(dir))
    }

    /// A pod's container may have a journal under its id too, which is read along with its own.
    pub fn open(&self, container: &Container, image: &str) -> Journal {
        let name_for = |key: &str| dirs::key(Path::new(&format!("{key} {image}")));
        let name = name_for(&container.lasting_id());
        let names = [name.clone(), name_for(&container.id)];
        let found = names.iter().dedup().map(|name| self.read(name)).collect_vec();
        let is_damaged = found.contains(&None);
        let paths = found.into_iter().flatten().flatten().collect();
        Journal { folder: self.clone(), name, paths, is_damaged }
    }

    /// `None` if it is damaged.
    pub fn read(&self, name: &str) -> Option<BTreeSet<PathBuf>> {
        let Ok(folder) = &self.0 else { return Some(BTreeSet::new()) };
        let file = folder.join(name);
        match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Some(BTreeSet::new()),
            bytes => {
                fs::File::open(&file).and_then(|it| it.set_modified(SystemTime::now())).ok();
                parse(&bytes.ok()?)
            }
        }
    }

    pub fn write(&self, name: &str, paths: &BTreeSet<PathBuf>) -> Result<()> {
        let folder = self.0.as_ref().map_err(|why| anyhow!("{why}"))?;
        let mut draft = tempfile::NamedTempFile::new_in(dirs::private(folder.clone())?)?;
        draft.write_all(&bytes(paths))?;
        draft.persist(folder.join(name))?;
        Ok(())
    }

    fn prune(&self) {
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        for entry in self.0.iter().flat_map(fs::read_dir).flatten().flatten() {
            if age(&entry) > Some(LIFETIME) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }
}

fn bytes(paths: &BTreeSet<PathBuf>) -> Vec<u8> {
    let mut bytes = HEADER.to_vec();
    for path in paths {
        bytes.extend(path.as_os_str().as_bytes());
        bytes.push(0);
    }
    bytes
}

fn parse(bytes: &[u8]) -> Option<BTreeSet<PathBuf>> {
    let paths = bytes.strip_prefix(HEADER)?.strip_suffix(b"\0")?.split(|byte| *byte == 0);
    Some(paths.map(|path| OsStr::from_bytes(path).into()).collect())
}

impl Journal {
    pub fn paths(&self) -> &BTreeSet<PathBuf> {
        &self.paths
    }

    /// Call it before the container is touched. If it fails, the paths still count for the mark.
    pub fn record<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let known = self.paths.len();
        self.paths.extend(paths.into_iter().cloned());
        if self.paths.len() == known {
            return Ok(());
        }
        self.folder.write(&self.name, &self.paths)
    }

    /// What a container carries once these paths have been synced into it by these steps.
    pub fn mark(&self, syncs: &[SyncStep]) -> Mark {
        let mut digest = blake3::Hasher::new();
        for SyncStep { local, remote } in syncs {
            digest.update(&[local.as_os_str().as_bytes(), remote.as_bytes(), b""].join(&0));
        }
        let machine =
            PathBuf::from(OsStr::from_bytes(rustix::system::uname().nodename().to_bytes()));
        let folder = self.folder.0.clone().unwrap_or_default();
        Mark {
            writer: dirs::key(&folder.join(&self.name).join(machine)),
            digest: digest.update(&bytes(&self.paths)).finalize().to_hex()[..32].to_owned(),
            lasting_paths: String::new(),
            destinations: syncs.iter().map(|sync| sync.remote.clone().into()).collect(),
        }
    }
}
