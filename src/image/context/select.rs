//! Finds the paths of a context that some `COPY` sources can reach. It may find more than they
//! match, but never less.

use std::{
    fs::{self, Metadata},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use crate::formats::patterns::{self, Ignores};

const WILDCARDS: [char; 4] = ['*', '?', '[', '\\'];

/// The paths are relative to `root`, in depth-first order, and each comes after its folder.
pub fn entries(
    root: &Path,
    ignores: &Ignores,
    sources: &[String],
) -> Result<Vec<(String, Metadata)>> {
    let tops: Option<Vec<_>> = sources.iter().map(|source| expand(root, ignores, source)).collect();
    let mut tops = tops.filter(|tops| !tops.is_empty()).map_or(vec![root.into()], |t| t.concat());
    tops.sort();
    tops.dedup_by(|later, earlier| later.starts_with(earlier));

    let mut found = Vec::new();
    for top in tops {
        let meta = if top == root { root.metadata() } else { top.symlink_metadata() };
        let Ok(meta) = meta else { continue };
        let inside = if meta.is_dir() { patterns::walk(&top, ignores)? } else { Vec::new() };
        let is_copyable = meta.is_dir() || meta.is_file() || meta.is_symlink();
        if is_copyable && !ignores.ignores(&top) {
            found.push((top, meta));
        }
        found.extend(inside);
    }

    // The folders above an entry come with it, even if they are ignored.
    let mut listed: Vec<(String, Metadata)> = Vec::with_capacity(found.len());
    let mut folder = PathBuf::new();
    for (path, meta) in found {
        let path = path.strip_prefix(root)?;
        let Some(parent) = path.parent() else { continue };
        while !parent.starts_with(&folder) {
            folder.pop();
        }
        for name in parent.iter().skip(folder.iter().count()) {
            folder.push(name);
            listed.push((text(&folder)?, root.join(&folder).symlink_metadata()?));
        }
        if meta.is_dir() {
            folder = path.into();
        }
        if meta.is_symlink()
            && let Ok(target) = fs::read_link(root.join(path))
        {
            text(&target).with_context(|| format!("the link {path:?}"))?;
        }
        listed.push((text(path)?, meta));
    }
    Ok(listed)
}

fn text(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| anyhow!("the name {path:?} is not UTF-8: rename it, or ignore it"))
}

/// False only if this part of a source cannot match this name.
pub fn may_match(part: &str, name: &str) -> bool {
    let Some((start, _)) = part.split_once(WILDCARDS) else { return part == name };
    let end = part.rsplit(['*', '?', ']', '\\']).next().unwrap_or_default();
    name.starts_with(start) && name.ends_with(end)
}

/// The files and whole folders that one source names. `None` if it may lead anywhere.
fn expand(root: &Path, ignores: &Ignores, source: &str) -> Option<Vec<PathBuf>> {
    let mut paths = vec![root.to_owned()];
    for part in Path::new(source).components() {
        let part = match part {
            Component::Normal(part) => part.to_str()?,
            Component::ParentDir => return None,
            _ => continue,
        };
        let step = |dir: &PathBuf| {
            if !part.contains(WILDCARDS) {
                return vec![dir.join(part)];
            }
            let entries = fs::read_dir(dir).into_iter().flatten().flatten();
            let found =
                entries.filter(|entry| may_match(part, &entry.file_name().to_string_lossy()));
            found.map(|entry| entry.path()).collect()
        };
        if part.contains("**") {
            break;
        }
        paths = paths.iter().flat_map(step).filter(|path| !ignores.ignores_tree(path)).collect();
        if paths.iter().any(|path| path.is_symlink()) {
            return None;
        }
    }
    Some(paths)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::model::IgnoreRules;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn all_that_a_source_matches_is_listed_in_order(
            files in vec("([ab]/){0,2}[ab][.-][ab]", 1..12),
            patterns in vec(r"!?[ab*](/[ab*])?(\.a)?", 1..3),
            sources in vec(r"([ab*?]|\[ab\])(/[ab*?])?([.*][ab]?)?", 1..3),
        ) {
            let dir = tempfile::tempdir().unwrap();
            let root = dir.path();
            for file in files {
                fs::create_dir_all(root.join(&file).parent().unwrap()).unwrap();
                fs::write(root.join(file), "").unwrap();
            }
            let ignores = Ignores::new(&[IgnoreRules { base: root.into(), patterns }]).unwrap();
            let list = |sources| -> Vec<PathBuf> {
                entries(root, &ignores, sources).unwrap().into_iter().map(|(path, _)| path.into()).collect()
            };
            let (all, some) = (list(&[]), list(&sources));
            prop_assert!(some.is_sorted_by(|a, b| a < b));
            for path in &some {
                let parent = path.parent().unwrap();
                prop_assert!(all.contains(path) && (parent == "" || some.contains(&parent.into())));
            }
            // An ignore pattern matches what the same `COPY` source does.
            let wanted = Ignores::new(&[IgnoreRules { base: root.into(), patterns: sources.clone() }]).unwrap();
            for path in all.iter().filter(|path| wanted.ignores(&root.join(path))) {
                prop_assert!(some.contains(path), "{path:?} is missing");
            }
        }
    }
}
