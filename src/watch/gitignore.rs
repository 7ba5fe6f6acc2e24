//! The `.gitignore` files around the watched trees, read when first needed.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::file::Stamp;
use crate::formats::patterns;

pub const FILE: &str = ".gitignore";

#[derive(Default)]
pub struct Gitignores {
    folders: RefCell<HashMap<PathBuf, Folder>>,
    refused: RefCell<Vec<(PathBuf, String)>>,
}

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
        self.folders.borrow().iter().any(|(dir, folder)| folder.stamp != stamp(dir))
    }

    /// The folders whose file cannot be used, each with the reason.
    pub fn refused(&self) -> Vec<(PathBuf, String)> {
        self.refused.borrow().clone()
    }

    /// The nearest file with a say decides.
    fn match_exactly(&self, path: &Path, is_dir: bool) -> bool {
        let mut folders = self.folders.borrow_mut();
        for dir in path.ancestors().skip(1) {
            let folder = folders.entry(dir.into()).or_insert_with(|| self.read(dir));
            let verdict = folder.rules.as_ref().map(|rules| rules.matched(path, is_dir));
            match verdict.filter(|verdict| !verdict.is_none()) {
                Some(verdict) => return verdict.is_ignore(),
                None if folder.is_repository => break,
                None => {}
            }
        }
        false
    }

    fn read(&self, dir: &Path) -> Folder {
        let stamp = stamp(dir);
        let refuse = |error| self.refused.borrow_mut().push((dir.into(), format!("{error:#}")));
        let rules = stamp.and_then(|_| rules(dir).map_err(refuse).ok()).map(Box::new);
        Folder { rules, stamp, is_repository: dir.join(".git").exists() }
    }
}

fn rules(dir: &Path) -> Result<Gitignore> {
    let (file, mut rules) = (dir.join(FILE), GitignoreBuilder::new(dir));
    let name = file.display().to_string();
    let bytes = fs::read(&file).with_context(|| format!("cannot read {name}"))?;
    // Like Git, it passes over a malformed line.
    patterns::decode(&bytes, &name)?.lines().for_each(|line| _ = rules.add_line(None, line));
    rules.build().context(name)
}

fn stamp(dir: &Path) -> Option<Stamp> {
    dir.join(FILE).metadata().ok().filter(|file| file.is_file()).as_ref().map(Stamp::of)
}
