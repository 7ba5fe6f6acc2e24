//! The `.gitignore` files around the watched trees, read when first needed.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
};

use ignore::gitignore::Gitignore;

use super::file::Stamp;

pub const FILE: &str = ".gitignore";

#[derive(Default)]
pub struct Gitignores(RefCell<HashMap<PathBuf, Folder>>);

struct Folder {
    rules: Option<Box<Gitignore>>,
    stamp: Option<Stamp>,
    is_repository: bool,
}

impl Gitignores {
    /// Whether Git ignores `path`, or a folder between it and `root`. A dep that is named outright
    /// is wanted whatever Git thinks of it.
    pub fn ignore(&self, root: &Path, path: &Path, is_dir: bool) -> bool {
        let mut names = path.ancestors().take_while(|name| *name != root);
        names.any(|name| self.match_exactly(name, is_dir || name != path))
    }

    pub fn are_stale(&self) -> bool {
        self.0.borrow().iter().any(|(dir, folder)| folder.stamp != stamp(dir))
    }

    /// The nearest file with a say decides.
    fn match_exactly(&self, path: &Path, is_dir: bool) -> bool {
        let mut folders = self.0.borrow_mut();
        for dir in path.ancestors().skip(1) {
            let folder = folders.entry(dir.into()).or_insert_with(|| Folder::read(dir));
            let verdict = folder.rules.as_ref().map(|rules| rules.matched(path, is_dir));
            match verdict.filter(|verdict| !verdict.is_none()) {
                Some(verdict) => return verdict.is_ignore(),
                None if folder.is_repository => break,
                None => {}
            }
        }
        false
    }
}

impl Folder {
    fn read(dir: &Path) -> Self {
        let stamp = stamp(dir);
        // Like Git, it passes over a malformed line.
        let rules = stamp.map(|_| Gitignore::new(dir.join(FILE)).0.into());
        Self { rules, stamp, is_repository: dir.join(".git").exists() }
    }
}

fn stamp(dir: &Path) -> Option<Stamp> {
    dir.join(FILE).metadata().ok().filter(|file| file.is_file()).as_ref().map(Stamp::of)
}
