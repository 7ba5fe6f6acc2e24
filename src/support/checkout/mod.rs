//! This checkout of a project, among the others on this machine.
//!
//! A Tiltfile's path and the `--isolate` flag come in. `holdings` says what the running instances of
//! other checkouts have deployed. An isolated checkout also has a `record`, which lasts until it is
//! taken down, and `ports` of its own. `reach` keeps its commands to what is its own.

pub mod git;
mod holdings;
mod ports;
mod reach;
mod record;

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

pub use self::{
    git::in_main_checkout,
    holdings::{Holdings, Want},
    reach::{calls_cluster, named_namespaces},
    record::{ClusterRef, CommandReach, Record},
};
use super::dirs;
use crate::model::{Isolation, Name, SharedList};

#[derive(Default)]
pub struct Checkout {
    /// With its symlinks resolved.
    pub tiltfile: PathBuf,
    pub isolation: Option<Isolation>,
    pub holdings: Holdings,
    /// It is `up` or `ci`. Any other command makes nothing, and leaves the record as it is.
    pub runs: bool,
    /// As `kilter.yaml` last had it, if the checkout is isolated.
    pub shared: Mutex<SharedList>,
    /// By resource: the shared objects that differ from its manifests, and were left as they are.
    pub unapplied: Mutex<HashMap<Name, Vec<String>>>,
    /// From the port as it was written. This process never moves one again.
    moved_ports: Mutex<BTreeMap<u16, u16>>,
}

impl Checkout {
    pub fn plain(tiltfile: &Path, runs: bool) -> Self {
        let tiltfile = resolved(tiltfile);
        Self { holdings: Holdings::of(&tiltfile), tiltfile, runs, ..Self::default() }
    }

    /// With no `name`, it takes one from its folder.
    pub fn isolated(tiltfile: &Path, name: Option<&str>, runs: bool) -> Result<Self> {
        let plain = Self::plain(tiltfile, runs);
        let (tiltfile, dir) = (&plain.tiltfile, plain.tiltfile.parent().unwrap_or(&plain.tiltfile));
        let repository = git::Repository::around(dir);
        let key =
            |name: &str| dirs::key(&Path::new(&dirs::owner()).join(dirs::key(tiltfile)).join(name));
        let name = name.map(str::to_owned).unwrap_or_else(|| {
            let root = repository.as_ref().map_or(dir, |it| &it.root);
            Isolation::name_for(&root.file_name().unwrap_or_default().to_string_lossy(), &key(""))
        });

        let _lock = Record::lock()?;
        let all = Record::all();
        let record = all.iter().find(|it| it.name == name).cloned();
        let record =
            record.unwrap_or_else(|| Record::new(&name, tiltfile, ports::free_offset(&all)));
        ensure!(
            record.tiltfile == *tiltfile,
            "the name {name} belongs to {}. Choose another, or take that checkout down with \
             `kilter ls --down {name}`",
            record.tiltfile.display()
        );
        if runs {
            record.save()?;
        }
        let worktree = repository.and_then(|it| Some((it.root, it.main?)));
        let isolation =
            Isolation { id: key(&name), name, port_offset: record.port_offset, worktree };
        Ok(Self { isolation: Some(isolation), ..plain })
    }

    /// What is on disk, or an empty one. `None` if it is not isolated.
    pub fn record(&self) -> Option<Record> {
        let Isolation { name, port_offset, .. } = self.isolation.as_ref()?;
        Some(Record::read(name).unwrap_or_else(|| Record::new(name, &self.tiltfile, *port_offset)))
    }

    /// Call it before making a thing, so that a crash leaves nothing that the record does not lead to.
    pub fn remember(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        if self.isolation.is_none() {
            return Ok(());
        }
        let _lock = Record::lock()?;
        let Some(before) = self.record() else { return Ok(()) };
        let mut record = before.clone();
        change(&mut record);
        if self.runs && record != before { record.save() } else { Ok(()) }
    }
}

/// The Tiltfile may not exist yet, but its folder does.
pub fn resolved(tiltfile: &Path) -> PathBuf {
    let dir = tiltfile.parent().and_then(|dir| dir.canonicalize().ok());
    dir.zip(tiltfile.file_name()).map_or_else(|| tiltfile.to_owned(), |(dir, name)| dir.join(name))
}
