//! Which paths of a context the sources of a step stand for.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::tree::{self, Kind, Node, Tree};
use crate::{formats::dockerfile::Step, image::context::may_match};

/// A step that no patch can stand in for reads a file that has changed.
#[derive(Debug, thiserror::Error)]
#[error("line {line} reads {path}, and only a plain COPY after the last RUN can be patched")]
pub struct ReadsChange {
    line: usize,
    path: String,
}

/// What differs between two listings of a context.
pub struct Changes<'a> {
    /// Each path, with what it was and what it is.
    changed: Vec<(&'a str, [Option<&'a Node>; 2])>,
    links: Vec<&'a str>,
}

impl<'a> Changes<'a> {
    pub fn between(old: &'a Tree, new: &'a Tree) -> Self {
        let mut changes = Self { changed: Vec::new(), links: Vec::new() };
        for pair in itertools::merge_join_by(old, new, |old, new| old.0.cmp(new.0)) {
            let (old, new) = pair.left_and_right();
            let Some((path, _)) = old.or(new) else { continue };
            let nodes = [old, new].map(|entry| entry.map(|(_, node)| node));
            if !tree::are_same(nodes[0], nodes[1]) {
                changes.changed.push((path, nodes));
            }
            if nodes.iter().flatten().any(|node| node.is(Kind::Link)) {
                changes.links.push(path);
            }
        }
        changes
    }

    pub fn check_unread_by(&self, step: &Step) -> Result<()> {
        match self.read_by(step).next() {
            Some((path, _)) => Err(ReadsChange { line: step.line, path: path.to_string() }.into()),
            None => Ok(()),
        }
    }

    /// A path that these steps read, and that is gone or has become something else.
    pub fn deleted_from(&self, steps: &[Step]) -> Option<&'a str> {
        let mut read = steps.iter().flat_map(|step| self.read_by(step));
        let found = read.find(|(_, [old, new])| {
            old.is_some_and(|old| new.is_none_or(|new| new.kind != old.kind))
        });
        found.map(|(path, _)| *path)
    }

    /// It may name too many, but never too few.
    fn read_by(&self, step: &Step) -> impl Iterator<Item = &(&'a str, [Option<&'a Node>; 2])> {
        // A link that a source names, or passes through, is followed, and may lead anywhere.
        let follows_link = |source: &String| {
            self.links.iter().any(|link| matches!(reach(source, link), Reach::Above | Reach::At))
        };
        let reads_all = step.reads.iter().any(follows_link);
        self.changed.iter().filter(move |(path, nodes)| {
            let is_read = |source: &String| match reach(source, path) {
                Reach::Apart => false,
                Reach::Above => nodes.iter().flatten().any(|node| !node.is(Kind::File)),
                Reach::At | Reach::Inside => true,
            };
            reads_all || step.reads.iter().any(is_read)
        })
    }
}

/// Where a path may lie, seen from what a source matches.
enum Reach {
    Apart,
    Above,
    At,
    Inside,
}

fn reach(source: &str, path: &str) -> Reach {
    let mut names = path.split('/');
    for part in source.split_terminator('/') {
        match names.next() {
            None => return Reach::Above,
            Some(_) if part.contains("**") => return Reach::At,
            Some(name) if !may_match(part, name) => return Reach::Apart,
            Some(_) => {}
        }
    }
    if names.next().is_some() { Reach::Inside } else { Reach::At }
}

/// Exactly the files and folders that a plain source names, in the order in which they are copied.
pub fn matches<'a>(source: &'a str, files: &'a Tree) -> Result<Vec<&'a str>> {
    let mut found = vec![""];
    for part in source.split_terminator('/') {
        let children = |folder: &'a str| -> Vec<(&'a String, &'a Node)> {
            if !part.contains('*') {
                return Vec::from_iter(files.get_key_value(&tree::join(folder, part)));
            }
            let is_match = |(path, _): &(&String, &Node)| {
                let (parent, name) = tree::split(path);
                parent == folder && fits(part, name)
            };
            tree::inside(files, folder).filter(is_match).collect()
        };
        let next: Vec<_> = found.into_iter().flat_map(children).collect();
        if let Some((link, _)) = next.iter().find(|(_, node)| node.is(Kind::Link)) {
            bail!("follows the link {link}");
        }
        found = next.into_iter().map(|(path, _)| &**path).collect();
    }
    ensure!(!found.is_empty() || source.contains('*'), "names {source}, which is missing");
    found.sort_by_key(|path| Path::new(*path));
    Ok(found)
}

/// Whether a name fits a pattern whose only wildcard is `*`.
fn fits(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_star_stands_for_any_run_of_characters(pattern in r"[aé*]{0,3}\*[aé*]{0,3}", name in "[aé]{0,6}") {
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(fits(&pattern, &name), regex.is_match(&name));
            prop_assert!(may_match(&pattern, &name) || !fits(&pattern, &name));
        }
    }
}
