//! What is remembered of an isolated checkout until it is taken down: enough to give it the same ports
//! again, and to find all that it made when its folder has gone.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::support::dirs;

const FILE: &str = "record.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub name: String,
    pub tiltfile: PathBuf,
    pub port_offset: u16,
    /// From each port as it was written, to the one that stands for it.
    pub ports: BTreeMap<u16, u16>,
    /// Where it has a namespace.
    pub clusters: BTreeSet<ClusterRef>,
    /// The addresses of the Docker engines on which it has Compose projects.
    pub engines: BTreeSet<String>,
    /// The image tags that are its alone.
    pub images: BTreeSet<String>,
    /// By the name of a custom deploy.
    pub commands: BTreeMap<String, CommandReach>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClusterRef {
    pub context: String,
    pub kubeconfigs: Vec<PathBuf>,
}

/// Where the objects were that an `apply_cmd` has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CommandReach {
    OwnNamespace,
    /// Other checkouts may use some of them.
    Beyond,
}

impl Record {
    pub(super) fn new(name: &str, tiltfile: &Path, port_offset: u16) -> Self {
        Self { name: name.into(), tiltfile: tiltfile.into(), port_offset, ..Self::default() }
    }

    /// It has a folder for each record.
    pub fn root() -> Result<PathBuf> {
        dirs::state(&format!("isolated-{:.8}", dirs::owner()))
    }

    /// By name.
    pub fn all() -> Vec<Self> {
        let entries = Self::root().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.sorted().filter_map(|name| Self::read(&name)).collect()
    }

    pub(super) fn read(name: &str) -> Option<Self> {
        let bytes = fs::read(Self::root().ok()?.join(name).join(FILE)).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|record: &Self| record.name == name)
    }

    /// Held while one is read and written back, and while offsets and ports are handed out.
    pub(super) fn lock() -> Result<Option<File>> {
        Ok(dirs::lock(&Self::root()?))
    }

    pub(super) fn save(&self) -> Result<()> {
        self.write_file(FILE, &serde_json::to_vec_pretty(self)?).map(drop)
    }

    /// Writes a file that lasts as long as the record does.
    pub fn write_file(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let dir = dirs::private(Self::root()?.join(&self.name))?;
        let path = dir.join(name);
        let write = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&dir)?;
            file.write_all(content)?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn forget(&self) -> Result<()> {
        let dir = Self::root()?.join(&self.name);
        match fs::remove_dir_all(&dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", dir.display())),
        }
    }
}
