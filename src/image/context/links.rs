//! Replacing a context's symlinks with copies of their targets.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{ListedPath, PathKind, part::SourceRules};

/// How many links one path may pass through, as on Linux.
const MAX_LINKS: usize = 40;
/// Links to folders can multiply one another's contents.
const MAX_COPIES: usize = 1_000_000;

/// The folders and files that `wanted` reaches, each with the path that it is to have.
pub fn replace<'a>(
    listing: &'a [ListedPath],
    wanted: &'a SourceRules,
) -> Result<Vec<(String, &'a ListedPath)>> {
    let positions =
        listing.iter().enumerate().map(|(position, entry)| (Path::new(&entry.path), position));
    let mut replacer =
        LinkReplacer { listing, wanted, positions: positions.collect(), out: Vec::new() };
    replacer.add(listing, "", "", &[])?;
    Ok(replacer.out)
}

struct LinkReplacer<'a> {
    listing: &'a [ListedPath],
    wanted: &'a SourceRules,
    positions: HashMap<&'a Path, usize>,
    out: Vec<(String, &'a ListedPath)>,
}

impl<'a> LinkReplacer<'a> {
    /// Adds entries that lie at `from` as if they lay at `to`, having come `through` some links.
    fn add(
        &mut self,
        entries: &'a [ListedPath],
        from: &str,
        to: &str,
        through: &[&str],
    ) -> Result<()> {
        for entry in entries {
            let path = format!("{to}{}", &entry.path[from.len()..]);
            if !self.wanted.reaches(&path) {
                continue;
            }
            let PathKind::Link(target) = &entry.kind else {
                self.out.push((path, entry));
                continue;
            };
            let link = &*entry.path;
            let found = self.resolve(PathBuf::new(), Path::new(link), &mut 0);
            let position = found.and_then(|found| self.positions.get(&*found));
            if position.is_none() && !self.wanted.has(&path) {
                continue;
            }
            let position = position.with_context(|| {
                format!("the symlink {link} leads to {target}, which is not in the build context")
            })?;
            let loops = through.contains(&link) || through.len() > MAX_LINKS;
            ensure!(!loops, "the symlink {link} leads to a folder that contains it");
            ensure!(
                self.out.len() < self.listing.len() + MAX_COPIES,
                "symlinks such as {link} stand for more than {MAX_COPIES} files"
            );
            let rest = &self.listing[*position..];
            let top = &rest[0].path;
            let size = rest.iter().take_while(|e| Path::new(&e.path).starts_with(top)).count();
            self.add(&rest[..size], top, &path, &[through, &[link]].concat())?;
        }
        Ok(())
    }

    fn resolve(&self, mut at: PathBuf, path: &Path, links: &mut usize) -> Option<PathBuf> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => at.pop().then_some(())?,
                Component::Normal(name) => {
                    let next = at.join(name);
                    at = match &self.listing[*self.positions.get(&*next)?].kind {
                        PathKind::Link(target) => {
                            *links += 1;
                            (*links <= MAX_LINKS)
                                .then(|| self.resolve(at, target.as_ref(), links))??
                        }
                        _ => next,
                    };
                }
                Component::RootDir | Component::Prefix(_) => return None,
            }
        }
        Some(at)
    }
}
