//! `.dockerignore` patterns.

use std::path::Path;

use crate::model::IgnoreRules;

/// The patterns in a `.dockerignore` or `.tiltignore` file.
pub fn parse(_text: &str) -> Vec<String> {
    todo!()
}

#[derive(Clone, Debug, Default)]
pub struct Ignores;

impl Ignores {
    /// An error names the malformed pattern.
    pub fn new(_rules: &[IgnoreRules]) -> anyhow::Result<Self> {
        todo!()
    }
    pub fn ignores(&self, _path: &Path) -> bool {
        todo!()
    }
    /// Nothing at or under this folder can be included, so a walk need not enter it.
    pub fn ignores_tree(&self, _dir: &Path) -> bool {
        todo!()
    }
}

/// Every file, folder and symlink under `root` that is not ignored: depth first, names sorted.
pub fn walk(
    _root: &Path,
    _ignores: &Ignores,
) -> std::io::Result<Vec<(std::path::PathBuf, std::fs::Metadata)>> {
    todo!()
}
