//! Lists the files that belong to the project, and reads them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use ignore::{DirEntry, WalkBuilder};
use serde_json::Value;

use super::names::is_among;
use crate::{
    formats::{text, yaml},
    process::{Canceled, Scope},
};

const MAX_FILES: usize = 200_000;
const MAX_DEPTH: usize = 8;
const MAX_BYTES: u64 = 4 << 20;

/// These hold other people's code, or things that are not the running project.
const SKIPPED: &str = "node_modules vendor third_party tilt_modules venv site-packages target test \
    tests testdata e2e fixtures example examples sample samples doc docs";
const HIDDEN_BUT_READ: &str = ".k8s .kubernetes .deploy .helm .docker";

pub struct Survey {
    pub root: PathBuf,
    /// Regular files, by absolute paths that are valid UTF-8.
    files: BTreeSet<PathBuf>,
}

impl Survey {
    /// It leaves out what `.gitignore` lists, and follows no symlink.
    pub fn take(root: &Path, scope: &Scope) -> Result<Self> {
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(false).git_ignore(true).require_git(false);
        let mut files = BTreeSet::new();
        for entry in walk.max_depth(Some(MAX_DEPTH)).filter_entry(is_wanted).build().flatten() {
            ensure!(!scope.cancel.is_cancelled(), Canceled);
            ensure!(
                files.len() < MAX_FILES,
                "there are over {MAX_FILES} files here. Run `kilter init` in one project's folder"
            );
            if entry.file_type().is_some_and(|kind| kind.is_file()) {
                files.insert(entry.into_path());
            }
        }
        Ok(Self { root: root.to_owned(), files })
    }

    pub fn named(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path).filter(move |file| is_wanted(name(file)))
    }

    pub fn has(&self, file: &Path) -> bool {
        self.files.contains(file)
    }

    pub fn under<'a>(&'a self, dir: &'a Path) -> impl Iterator<Item = &'a Path> {
        let from = self.files.range(dir.to_owned()..).map(PathBuf::as_path);
        from.take_while(move |file| file.starts_with(dir))
    }

    /// The folders that hold this file, from its own up to the root.
    pub fn above<'a>(&'a self, file: &'a Path) -> impl Iterator<Item = &'a Path> {
        file.ancestors().skip(1).take_while(|dir| dir.starts_with(&self.root))
    }

    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

fn is_wanted(entry: &DirEntry) -> bool {
    let Some(name) = entry.file_name().to_str() else { return false };
    let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
    // Kustomize would take a folder that starts with a dash for a flag.
    !is_dir
        || is_among(name, HIDDEN_BUT_READ)
        || !(name.starts_with(['.', '-']) || is_among(name, SKIPPED))
}

/// `None` for what is not a text file of a size worth reading.
pub fn read(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_BYTES)?;
    text::decode_commented(&std::fs::read(file).ok()?, "").ok()
}

/// The first document of a YAML file, or null.
pub fn read_yaml(file: &Path) -> Value {
    let documents = read(file).and_then(|text| yaml::decode_stream(&text).ok());
    documents.into_iter().flatten().next().unwrap_or_default()
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// The name of a YAML file, without its extension.
pub fn yaml_stem(name: &str) -> Option<&str> {
    name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))
}
