//! The logs of earlier starts. An instance makes its store's folder a [`Start`], which outlasts it.
//! Later processes find it by its [`Owner`] and read it, until `tidy` needs the room.
//!
//! A folder is named `VERSION-OWNER-TIME-RANDOM`, so the starts of one owner sort in their order.
//! Beside the segments, it holds the three files that are named below.

#[cfg(test)]
mod tests;
pub(super) mod tidy;

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Mirror, Reader, store::VERSION};
use crate::{
    model::{ResourceStatus, Snapshot},
    support::{checkout::resolved, dirs},
};

/// The [`Owner`] in JSON. A folder without it is not kept.
const OWNER: &str = "owner.json";
/// Each resource's name and labels.
const LABELS: &str = "labels.json";
/// The instance keeps it locked, and removes it when it ends cleanly.
const RUNNING: &str = "running";

/// Whose history a start belongs to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Owner {
    /// This path and `started_in` have their symlinks resolved.
    pub tiltfile: PathBuf,
    pub port: u16,
    /// The name of an isolated instance.
    pub isolated: Option<String>,
    /// It only helps to find a start, and may differ within one history.
    pub started_in: PathBuf,
}

impl Owner {
    pub fn new(tiltfile: &Path, port: u16, isolated: Option<String>) -> Self {
        let started_in = std::env::current_dir().ok().filter(|dir| dir.to_str().is_some());
        let (tiltfile, started_in) = (resolved(tiltfile), started_in.unwrap_or_default());
        Self { tiltfile, port, isolated, started_in }
    }

    /// The folder for a start that begins now.
    pub(super) fn next_folder(&self, root: &Path) -> PathBuf {
        let identity = format!("{:?} {} {:?}", self.tiltfile, self.port, self.isolated);
        let prefix = format!("{VERSION}{}-", dirs::key(identity.as_ref()));
        // The clock may have been set back.
        let last = folders(root, &prefix).last().and_then(|dir| parse_name(dir)).map(|it| it.1);
        let time = Timestamp::now().as_microsecond().max(last.map_or(0, |last| last + 1));
        root.join(format!("{prefix}{time:018}-{:08x}", fastrand::u32(..)))
    }
}

/// The part of a folder's name that all of its history share, and its time in microseconds.
fn parse_name(dir: &Path) -> Option<(&str, i64)> {
    let name = dir.file_name()?.to_str().filter(|name| name.starts_with(VERSION))?;
    let (history, time) = name.rsplit_once('-')?.0.rsplit_once('-')?;
    Some((history, time.parse().ok().filter(|&time| Timestamp::from_microsecond(time).is_ok())?))
}

/// Sorted by name.
fn folders(root: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let named = entries.filter(|it| it.file_name().to_string_lossy().starts_with(prefix));
    named.map(|entry| entry.path()).sorted().collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Running,
    Ended,
    /// It was killed, it crashed, or the machine went down.
    CutOff,
}

pub struct Start {
    dir: PathBuf,
    pub owner: Owner,
    pub at: Timestamp,
}

impl Start {
    fn in_folder(dir: PathBuf) -> Option<Self> {
        let at = Timestamp::from_microsecond(parse_name(&dir)?.1).ok()?;
        let owner = serde_json::from_slice(&fs::read(dir.join(OWNER)).ok()?).ok()?;
        Some(Self { dir, owner, at })
    }

    /// Those of every project.
    pub fn all() -> Vec<Self> {
        let all = dirs::state("logs").map(|root| folders(&root, VERSION));
        all.into_iter().flatten().filter_map(Self::in_folder).collect()
    }

    /// The start before the one that has these logs, in the same history.
    pub fn before(logs: &Reader) -> Option<Self> {
        let dir = logs.dir();
        let history = folders(dir.parent()?, parse_name(dir)?.0);
        history.into_iter().rev().filter(|other| **other < *dir).find_map(Self::in_folder)
    }

    pub fn fate(&self) -> Fate {
        match File::open(self.dir.join(RUNNING)).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => Fate::Running,
            Ok(_) => Fate::CutOff,
            Err(_) => Fate::Ended,
        }
    }

    /// All that is in its files now. They are not cleared away while this is kept.
    pub fn logs(&self) -> Result<Reader> {
        let logs = Mirror::open(self.dir.clone())?.reader();
        logs.segments.reach(logs.segments.on_disk().last_key_value().map_or(0, |it| it.0 + 1));
        Ok(logs)
    }

    /// Its resources, with nothing but their names and labels.
    pub fn resources(&self) -> Snapshot {
        let saved = fs::read(self.dir.join(LABELS)).unwrap_or_default();
        let saved: Vec<(String, Vec<String>)> = serde_json::from_slice(&saved).unwrap_or_default();
        let resource = |(name, labels): (String, _)| {
            Arc::new(ResourceStatus { name: name.into(), labels, ..ResourceStatus::default() })
        };
        Snapshot { resources: saved.into_iter().map(resource).collect(), ..Snapshot::default() }
    }
}

/// This process's own start. Unless it is told of its [`Self::end`], it has been cut off.
pub struct OwnStart {
    dir: PathBuf,
    _running: File,
}

impl OwnStart {
    pub fn begin(logs: &Reader, owner: &Owner) -> Result<Self> {
        let dir = logs.dir().to_owned();
        let running = File::create(dir.join(RUNNING))?;
        running.lock()?;
        fs::write(dir.join(OWNER), serde_json::to_vec(owner)?)?;
        Ok(Self { dir, _running: running })
    }

    /// If this fails, `logs -l` will know no labels.
    pub fn save_labels(&self, snapshot: &Snapshot) {
        let labels = snapshot.resources.iter().map(|it| (&it.name, &it.labels)).collect_vec();
        let _ = serde_json::to_vec(&labels).map(|json| fs::write(self.dir.join(LABELS), json));
    }

    pub fn end(&self) {
        let _ = fs::remove_file(self.dir.join(RUNNING));
    }
}
