//! The rules that keep files out of a watch or a build.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::paths;
use crate::{formats::patterns, model::IgnoreRules};

/// `None` for no patterns, since such a list would ignore `base` itself.
pub fn ignore_rules(base: &Path, patterns: Vec<String>) -> Result<Option<IgnoreRules>> {
    let rules = (!patterns.is_empty()).then(|| IgnoreRules { base: paths::clean(base), patterns });
    rules
        .map(|rules| patterns::Ignores::new(std::slice::from_ref(&rules)).map(|_| rules))
        .transpose()
}

/// Ignores the `.git` directly inside any of these paths. In a linked worktree it is a file, which
/// would make each checkout's image differ.
pub fn git_ignores<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<IgnoreRules> {
    let folders =
        paths.into_iter().unique().map(|path| path.join(".git")).filter(|git| git.exists());
    folders.map(|base| IgnoreRules { base, patterns: Vec::new() }).collect()
}
