//! What each running instance has deployed, so that another checkout does not replace it.
//!
//! An instance has a folder that it keeps locked, with an empty file for each thing that it holds.
//! The kernel drops the lock however the process ends, and from then on the folder counts for nothing.
//! A disk that refuses these files keeps nothing from running.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::Result;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{
    model::Name,
    support::dirs::{self, sweep},
};

const FOLDER: &str = "holdings";
/// The file that has the holder's Tiltfile.
const HOLDER: &str = "tiltfile";

/// Something that a resource is about to deploy.
pub struct Want {
    /// The same for every checkout that means the same thing.
    pub key: String,
    /// Its name in a message, if no other checkout may hold it too.
    pub exclusive: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{what} belongs to the kilter that runs {}. Start this checkout with --isolate to run both. Or \
     end that one with `kilter stop` in its folder, and trigger this resource",
    .holder.display()
)]
pub struct Conflict {
    what: String,
    holder: PathBuf,
}

#[derive(Default)]
pub struct Holdings {
    tiltfile: PathBuf,
    own: Mutex<Own>,
}

#[derive(Default)]
struct Own {
    folder: Option<(TempDir, File)>,
    by_resource: HashMap<Name, HashSet<String>>,
    /// How many resources hold each key.
    counts: HashMap<String, usize>,
}

impl Holdings {
    pub(super) fn of(tiltfile: &Path) -> Self {
        Self { tiltfile: tiltfile.to_owned(), own: Mutex::default() }
    }

    /// Takes all of these in place of what the resource held before, or else none.
    pub fn take(&self, resource: &Name, wants: &[Want]) -> Result<(), Conflict> {
        let mut own = self.own.lock();
        // Of two checkouts that start together, one looks only after the other has taken.
        let root = dirs::in_run_folder(|dir| dirs::private(dir.join(FOLDER))).ok();
        let _lock = root.as_deref().map(dirs::lock);
        let others = self.others();
        for Want { key, exclusive } in wants {
            if let Some(what) = exclusive
                && let Some(holder) = holder_among(&others, key)
            {
                return Err(Conflict { what: what.clone(), holder });
            }
        }
        if own.folder.is_none() {
            own.folder = root.and_then(|root| self.open_folder(&root).ok());
        }
        own.set(resource, wants.iter().map(|want| want.key.clone()).collect());
        Ok(())
    }

    pub fn release(&self, resource: &Name) {
        self.own.lock().set(resource, HashSet::new());
    }

    pub fn release_all(&self) {
        *self.own.lock() = Own::default();
    }

    /// The Tiltfile of another checkout whose running instance holds this.
    pub fn holder(&self, key: &str) -> Option<PathBuf> {
        holder_among(&self.others(), key)
    }

    /// The folder and the Tiltfile of each. One Tiltfile that runs twice is no other checkout.
    fn others(&self) -> Vec<(PathBuf, PathBuf)> {
        let folders = dirs::run_folders().flatten().flat_map(|dir| fs::read_dir(dir.join(FOLDER)));
        let other = |folder: PathBuf| {
            let lock = File::open(&folder).ok()?.try_lock_shared();
            let tiltfile = PathBuf::from(fs::read_to_string(folder.join(HOLDER)).ok()?);
            let runs = matches!(lock, Err(TryLockError::WouldBlock));
            (runs && tiltfile != self.tiltfile).then_some((folder, tiltfile))
        };
        folders.flatten().flatten().filter_map(|entry| other(entry.path())).collect()
    }

    fn open_folder(&self, root: &Path) -> Result<(TempDir, File)> {
        sweep::sweep(root);
        let folder = TempDir::new_in(root)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        fs::write(folder.path().join(HOLDER), self.tiltfile.as_os_str().as_encoded_bytes())?;
        Ok((folder, lock))
    }
}

fn holder_among(others: &[(PathBuf, PathBuf)], key: &str) -> Option<PathBuf> {
    others.iter().find(|(folder, _)| file(folder, key).exists()).map(|(_, holder)| holder.clone())
}

fn file(folder: &Path, key: &str) -> PathBuf {
    folder.join(dirs::key(key.as_ref()))
}

impl Own {
    fn set(&mut self, resource: &Name, keys: HashSet<String>) {
        let Some((folder, _)) = &self.folder else { return };
        let before = self.by_resource.remove(resource).unwrap_or_default();
        for key in keys.difference(&before) {
            *self.counts.entry(key.clone()).or_default() += 1;
            let _ = File::create(file(folder.path(), key));
        }
        for key in before.difference(&keys) {
            if let Some(count) = self.counts.remove(key).filter(|count| *count > 1) {
                self.counts.insert(key.clone(), count - 1);
            } else {
                let _ = fs::remove_file(file(folder.path(), key));
            }
        }
        self.by_resource.insert(resource.clone(), keys);
    }
}
