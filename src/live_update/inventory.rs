//! Which files have changed since a volume was last up to date.
//!
//! A new image brings nothing to a volume. So an edit that a rebuild carried, or one that was made
//! while kilter was not running, would never arrive there.

use std::{
    collections::BTreeSet,
    io::ErrorKind::NotFound,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{journal::Journals, target::ImageSync};
use crate::{model::Container, support::dirs};

/// A file's path, with its version as one more component.
type Entry = PathBuf;

pub struct Inventory {
    journals: Journals,
    pub name: String,
    /// The parts of the `sync` sources whose destination is in a volume.
    sources: Vec<PathBuf>,
    /// What each container that is found with these volumes must be sent.
    pub changed: Vec<PathBuf>,
    stored: BTreeSet<Entry>,
    /// It takes the place of `stored` once the volumes have been sent `changed`.
    found: Option<BTreeSet<Entry>>,
}

impl Inventory {
    /// `None` if nothing is synced into a volume of this container.
    pub fn name(
        cluster: &str,
        resource: &str,
        target: &ImageSync,
        container: &Container,
    ) -> Option<String> {
        let sources = target.sources_of(&container.volumes);
        let namespace = container.pod.as_ref().map_or("", |(namespace, _)| namespace);
        let words = ["volumes", cluster, resource, namespace, &container.name, &target.image];
        let mut key = PathBuf::from(words.join(" ")).into_os_string();
        sources.iter().for_each(|source| key.push(source));
        (!sources.is_empty()).then(|| dirs::key(Path::new(&key)))
    }

    /// The first time, nothing counts as changed: what a volume held before is not kilter's to replace.
    pub fn take(journals: Journals, name: String, target: &ImageSync, volumes: &[PathBuf]) -> Self {
        let sources = target.sources_of(volumes);
        let stored = journals.read(&name).unwrap_or_default();
        let walks: Vec<_> = sources.iter().map(|source| target.walk(source)).collect();
        // Files that cannot be listed are not gone, so the comparison is left to the next deploy.
        if walks.iter().any(|it| it.as_ref().is_err_and(|error| error.kind() != NotFound)) {
            return Self { journals, name, sources, changed: Vec::new(), stored, found: None };
        }
        let files = walks.into_iter().flatten().flatten();
        let entries = files.filter(|(_, it)| !it.is_dir()).map(|(path, it)| {
            path.join(format!("{} {}.{}", it.len(), it.ctime(), it.ctime_nsec()))
        });
        // The root is no file's entry. It tells an empty inventory from none.
        let found: BTreeSet<_> = entries.chain(["/".into()]).collect();
        let differing = stored.symmetric_difference(&found).filter_map(|entry| entry.parent());
        let changed = differing.filter(|path| !stored.is_empty() && target.covers(path));
        let changed = changed.map(Path::to_owned).collect();
        let mut inventory = Self { journals, name, sources, changed, stored, found: Some(found) };
        if inventory.changed.is_empty() {
            inventory.settle();
        }
        inventory
    }

    /// These are about to be synced. One that is gone by the next deploy must go from the volume too.
    pub fn note(&mut self, paths: &[&PathBuf]) {
        let own = paths.iter().filter(|path| self.sources.iter().any(|it| path.starts_with(it)));
        let entries = own.map(|path| path.join("synced"));
        self.found.iter_mut().for_each(|found| found.extend(entries.clone()));
        let known = self.stored.len();
        self.stored.extend(entries);
        if self.stored.len() != known {
            self.store();
        }
    }

    /// The volumes have been sent all that had changed.
    pub fn settle(&mut self) {
        if let Some(found) = self.found.take().filter(|found| *found != self.stored) {
            self.stored = found;
            self.store();
        }
    }

    /// A sync's journal is in the same folder, and warns if that cannot be written.
    fn store(&self) {
        self.journals.write(&self.name, &self.stored).ok();
    }
}
