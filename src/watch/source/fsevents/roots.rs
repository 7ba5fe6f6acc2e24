//! What macOS is asked for. FSEvents reports on all that is under a path, so it gets the wanted trees
//! and files themselves, and not the folders that hold them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use itertools::Itertools;

/// A folder with more roots than this under it becomes the root instead. Each new root restarts the
/// stream, and a process may have only some hundreds.
const MAX_UNDER_ONE: usize = 8;

pub struct Roots {
    /// For FSEvents: folders and files that exist, none inside another.
    pub trees: BTreeSet<PathBuf>,
    /// For kqueue, which hears names come and go in one folder alone.
    pub folders: BTreeSet<PathBuf>,
}

impl Roots {
    /// `names` are what cannot be a root: what is missing, a symlink, or a folder on the way.
    /// Neither `home` nor a folder above it becomes a root unless it is `wanted`.
    pub fn new<'a>(
        wanted: impl Iterator<Item = PathBuf>,
        names: impl Iterator<Item = &'a Path>,
        home: &Path,
    ) -> Self {
        let mut trees = Vec::from_iter(wanted.sorted());
        trees.dedup_by(|path, tree| path.starts_with(tree));
        let mut roots = Self { trees: trees.into_iter().collect(), folders: BTreeSet::new() };
        while let Some(crowded) = roots.deepest_crowded(home) {
            roots.trees.retain(|tree| !tree.starts_with(&crowded));
            roots.trees.insert(crowded);
        }
        let folders = names.filter_map(Path::parent).filter(|dir| !roots.hear(dir));
        Self { folders: folders.map(Path::to_owned).collect(), ..roots }
    }

    /// Whether FSEvents reports on `path`.
    pub fn hear(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.trees.contains(above))
    }

    fn deepest_crowded(&self, home: &Path) -> Option<PathBuf> {
        let counts = self.trees.iter().flat_map(|tree| tree.ancestors()).counts().into_iter();
        let crowded =
            counts.filter(|(dir, count)| *count > MAX_UNDER_ONE && !home.starts_with(dir));
        crowded.map(|(dir, _)| dir).max_by_key(|dir| dir.iter().count()).map(Path::to_owned)
    }
}
