//! `.dockerignore` patterns: reads them from a file's bytes, says whether they ignore a path, and
//! walks a folder without what they ignore.

mod list;
mod rule;
mod walk;

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use anyhow::ensure;
use list::List;
use rule::Rule;
pub use walk::walk;

use super::text;

/// One list of `.dockerignore` patterns, anchored at `base`. An empty list ignores `base` itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct IgnoreRules {
    pub base: PathBuf,
    pub patterns: Vec<String>,
}

/// Decodes an ignore file. It refuses a file that Docker and Git would silently read as matching
/// nothing.
pub fn decode(bytes: &[u8], source: &str) -> anyhow::Result<String> {
    let text = text::decode_commented(bytes, source)?;
    let ends_lines_in_cr = !text.contains('\n') && text.trim().contains('\r');
    ensure!(
        !ends_lines_in_cr,
        "{source}:1: lines end in CR alone: save it as UTF-8 with LF or CRLF"
    );
    Ok(text)
}

/// The patterns in a `.dockerignore` or `.tiltignore` file.
pub fn parse(text: &str) -> Vec<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    // In a file, a leading slash means the file's folder. In a Tiltfile it means the root.
    let anchored = |pattern: &str| match pattern.trim().trim_start_matches('/') {
        "" if !pattern.is_empty() => "/".to_owned(),
        relative => relative.to_owned(),
    };
    let pattern = |line: &str| match line.strip_prefix('!') {
        Some(rest) => format!("!{}", anchored(rest)),
        None => anchored(line),
    };
    // Docker gives `.` and `/` no effect.
    let is_void = |pattern: &String| clean(Path::new(pattern)).parent().is_none();
    lines.map(str::trim).map(pattern).filter(|pattern| !is_void(pattern)).collect()
}

/// Lists of patterns. A path is ignored if, in any one list, the last pattern to match it or a
/// folder above it has no `!`. Paths are absolute and clean.
#[derive(Clone, Debug, Default)]
pub struct Ignores(Vec<Arc<List>>);

impl Ignores {
    /// An error names the malformed pattern.
    pub fn new(rules: &[IgnoreRules]) -> anyhow::Result<Self> {
        rules.iter().map(List::shared).collect::<anyhow::Result<_>>().map(Self)
    }

    pub fn ignores(&self, path: &Path) -> bool {
        self.0.iter().any(|list| list.rules_after_ignoring(path).is_some())
    }

    /// Whether everything at or under this folder is ignored, so that a walk need not enter it.
    pub fn ignores_tree(&self, dir: &Path) -> bool {
        let reopens = |rule: &Rule| rule.is_exception && rule.may_match_below(dir);
        let mut later = self.0.iter().filter_map(|list| list.rules_after_ignoring(dir));
        later.any(|rules| !rules.iter().any(reopens))
    }
}

/// Drops `.` and resolves `..`, without looking at the disk.
pub fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.components() {
        match (component, cleaned.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(cleaned.pop()),
            _ => cleaned.push(component),
        }
    }
    cleaned
}

/// What follows the folder `dir` in `path`, without the slash. Both are absolute and clean, which
/// makes this much quicker than `Path::strip_prefix`.
pub fn below<'a>(dir: &Path, path: &'a Path) -> Option<&'a [u8]> {
    let dir = dir.as_os_str().as_encoded_bytes();
    match path.as_os_str().as_encoded_bytes().strip_prefix(dir)? {
        [b'/', rest @ ..] => Some(rest),
        rest => (rest.is_empty() || dir == b"/").then_some(rest),
    }
}

#[cfg(test)]
mod tests;
