//! Exactly the part of a context that a Dockerfile reads, to be sent away.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::{Context, ListedPath, Listing, PathKind, digest, links};
use crate::{
    formats::{dockerfile::ContextRead, patterns::Ignores},
    model::IgnoreRules,
};

/// A part holds only folders and files: each symlink has become a copy of its target.
#[derive(Default)]
pub struct ContextPart {
    /// Each folder or file, with the path that it is to have in the archive.
    pub(super) entries: Vec<(String, ListedPath)>,
    /// The secret files that the Dockerfile would have read along with others.
    pub withheld: Vec<String>,
}

impl ContextPart {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(path, _)| &**path)
    }

    pub fn digest(&self) -> String {
        let moved = |(path, entry): &(String, ListedPath)| ListedPath {
            path: path.clone(),
            ..entry.clone()
        };
        digest(&self.entries.iter().map(moved).collect_vec())
    }
}

impl Context {
    /// A file among `secrets` is in the part only if a source names that very file. It blocks.
    pub fn part(&self, reads: &[ContextRead], secrets: &[PathBuf]) -> Result<ContextPart> {
        let (wanted, root) = (SourceRules::new(reads)?, self.0.root.canonicalize()?);
        let secrets = secrets.iter().filter_map(|file| file.canonicalize().ok()).collect_vec();
        let listing = self.listing_for(reads)?;
        let mut part = ContextPart::default();
        // Backwards, so that a folder is judged after what is in it.
        for (path, entry) in links::replace(&listing, &wanted)?.into_iter().rev() {
            let is_needed = wanted.has(&path)
                || part.entries.last().is_some_and(|(next, _)| Path::new(next).starts_with(&path));
            let is_withheld = secrets.contains(&root.join(&entry.path))
                && reads.iter().all(|read| read.pattern != path);
            match (is_needed, is_withheld) {
                (false, _) => {}
                (true, true) => part.withheld.push(path),
                (true, false) => part.entries.push((path, entry.clone())),
            }
        }
        part.entries.reverse();
        Ok(part)
    }

    fn listing_for(&self, reads: &[ContextRead]) -> Result<Listing> {
        if reads.is_empty() {
            return Ok(Listing::default());
        }
        let listing = self.list(&reads.iter().map(|read| read.pattern.clone()).collect_vec())?;
        // A symlink's target may be anywhere.
        let has_links = listing.iter().any(|entry| matches!(entry.kind, PathKind::Link(_)));
        if has_links { self.list(&[]) } else { Ok(listing) }
    }
}

/// For each source, the rules that ignore everything else.
pub struct SourceRules(Vec<Ignores>);

impl SourceRules {
    fn new(reads: &[ContextRead]) -> Result<Self> {
        let rules = |ContextRead { pattern, except }: &ContextRead| {
            let only = format!("!{}", if pattern.is_empty() { "**" } else { pattern });
            let except = except.iter().map(|cut| format!("/{pattern}/{cut}"));
            let patterns = ["**".into(), only].into_iter().chain(except).collect();
            Ignores::new(&[IgnoreRules { base: "/".into(), patterns }])
        };
        reads.iter().map(rules).try_collect().map(Self)
    }

    pub fn has(&self, path: &str) -> bool {
        let path = Path::new("/").join(path);
        self.0.iter().any(|rules| !rules.ignores(&path))
    }

    /// Whether a source matches this path, or may match one below it.
    pub fn reaches(&self, path: &str) -> bool {
        let path = Path::new("/").join(path);
        self.0.iter().any(|rules| !rules.ignores_tree(&path))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink, sync::Arc};

    use super::{super::Shared, *};

    fn packed(lines: &str) -> String {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().to_owned();
        for file in
            [".env", "a.txt", "ab.txt", "docs/x", "lib/m", "lib/n", "web/p.json", "web/token"]
        {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        for (link, target) in [("web/m", "../lib/m"), ("via", "lib"), ("docs/broken", "/none")] {
            symlink(target, root.join(link)).unwrap();
        }
        let secret = root.join("web/token");
        // No record can be saved under this key.
        let shared = Shared { root, key: "no/record".into(), ..Shared::default() };
        let reads = crate::formats::dockerfile::BuildOptions::default()
            .reads(&format!("FROM scratch\n{lines}"));
        let part = Context(Arc::new(shared)).part(&reads.unwrap(), &[secret]);
        part.map_or_else(|error| error.to_string(), |part| part.paths().join(" "))
    }

    #[test]
    fn a_part_holds_what_is_read_and_nothing_beside_it() {
        for (lines, expected) in [
            ("RUN true", ""),
            ("COPY ?.txt /", "a.txt"),
            ("COPY [a-c]* /", "a.txt ab.txt"),
            ("COPY */p.json /", "web web/p.json"),
            ("COPY via/n /", "via via/n"),
            ("COPY web /", "web web/m web/p.json"),
            ("COPY web/token /", "web web/token"),
            ("COPY --exclude=.env --exclude=docs --exclude=[lvw]* . /", "a.txt ab.txt"),
            (
                "COPY docs /",
                "the symlink docs/broken leads to /none, which is not in the build context",
            ),
        ] {
            assert_eq!(packed(lines), expected, "{lines}");
        }
    }
}
