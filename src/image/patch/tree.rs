//! File trees without their contents: of a context, of a layer, and of layers on top of one another.

use std::collections::BTreeMap;

use prost::{Enumeration, Message};

use crate::image::context::{ListedPath, PathKind};

/// A name that starts with this deletes the file of the layers below whose name follows.
pub const WHITEOUT: &str = ".wh.";
/// This name empties its folder of what the layers below put there.
const OPAQUE: &str = ".wh..wh..opq";
/// How many links one path may pass through, as on Linux.
const MAX_LINKS: usize = 40;

/// The paths are clean and have no leading slash. The root, which is the empty path, is left out.
pub type Tree = BTreeMap<String, Node>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Kind {
    File = 0,
    Folder = 1,
    Link = 2,
    Other = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(enumeration = "Kind", tag = 1)]
    pub kind: i32,
    #[prost(uint32, tag = 2)]
    pub mode: u32,
    #[prost(uint64, tag = 3)]
    pub uid: u64,
    #[prost(uint64, tag = 4)]
    pub gid: u64,
    /// In seconds.
    #[prost(uint64, tag = 5)]
    pub mtime: u64,
    #[prost(uint64, tag = 6)]
    pub size: u64,
    #[prost(string, tag = 7)]
    pub target: String,
    /// Only a regular file has one.
    #[prost(bytes = "vec", tag = 8)]
    pub hash: Vec<u8>,
    /// The path in the context that it was copied from, if it was.
    #[prost(string, tag = 9)]
    pub source: String,
    /// It has more to it than these fields say, such as extended attributes.
    #[prost(bool, tag = 10)]
    pub is_odd: bool,
}

impl Node {
    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as i32
    }

    /// The same in all that a layer's list of files shows, apart from the time.
    pub fn looks_like(&self, other: &Self) -> bool {
        (self.kind, self.mode, self.uid, self.gid, self.size, &self.target)
            == (other.kind, other.mode, other.uid, other.gid, other.size, &other.target)
    }
}

/// The same in all but time, or both missing.
pub fn are_same(one: Option<&Node>, other: Option<&Node>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.looks_like(other) && one.hash == other.hash,
        (one, other) => one.is_none() && other.is_none(),
    }
}

pub fn of_listing(listing: &[ListedPath]) -> Tree {
    let node = |ListedPath { path, mode, mtime, kind }: &ListedPath| {
        let node =
            Node { mode: *mode, mtime: (mtime / 1_000_000_000).max(0) as u64, ..Node::default() };
        let node = match kind {
            PathKind::Folder => Node { kind: Kind::Folder.into(), ..node },
            PathKind::Link(target) => {
                Node { kind: Kind::Link.into(), mode: 0o777, target: target.clone(), ..node }
            }
            PathKind::File { size, hash } => Node { size: *size, hash: hash.clone(), ..node },
        };
        (path.clone(), node)
    };
    listing.iter().map(node).collect()
}

/// The folder and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn join(folder: &str, rest: &str) -> String {
    if folder.is_empty() { rest.into() } else { [folder, rest].join("/") }
}

/// The path and the folders above it, nearest first, without the root.
pub fn way_to(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(split(path).0))
        .take_while(|path| !path.is_empty())
}

/// Whether it is this folder, or inside it.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// All that is inside a folder, each folder before its contents.
pub fn inside<'a>(
    tree: &'a Tree,
    folder: &str,
) -> impl Iterator<Item = (&'a String, &'a Node)> + use<'a> {
    let prefix = join(folder, "");
    tree.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix))
}

/// Puts a layer on top of the ones before it, as a container runtime does.
pub fn stack(tree: &mut Tree, layer: &Tree) {
    let empty = |tree: &mut Tree, folder: &str| {
        let paths: Vec<_> = inside(tree, folder).map(|(path, _)| path.clone()).collect();
        paths.iter().for_each(|path| drop(tree.remove(path)));
    };
    for (folder, name) in layer.keys().map(|path| split(path)) {
        if name == OPAQUE {
            empty(tree, folder);
        } else if let Some(name) = name.strip_prefix(WHITEOUT) {
            empty(tree, &join(folder, name));
            tree.remove(&join(folder, name));
        }
    }
    let plain = Node { kind: Kind::Folder.into(), mode: 0o755, ..Node::default() };
    for (path, node) in layer {
        let (folder, name) = split(path);
        // Runtimes differ on a folder that a layer only implies, unless it is as they would make it.
        for implied in way_to(folder).take_while(|folder| !layer.contains_key(*folder)) {
            let is_odd = tree.get(implied).is_some_and(|it| it.is_odd || !it.looks_like(&plain));
            tree.insert(implied.into(), Node { is_odd, ..plain.clone() });
        }
        if !name.starts_with(WHITEOUT) {
            let replaced = tree.insert(path.clone(), node.clone());
            if replaced.is_some_and(|it| it.is(Kind::Folder)) && !node.is(Kind::Folder) {
                empty(tree, path);
            }
        }
    }
}

/// A file system in the making: what the last steps have put on top of all before them.
#[derive(Clone)]
pub struct View<'a> {
    under: &'a Tree,
    pub own: Tree,
}

impl<'a> View<'a> {
    pub fn new(under: &'a Tree) -> Self {
        Self { under, own: Tree::new() }
    }

    pub fn get(&self, path: &str) -> Option<&Node> {
        self.own.get(path).or_else(|| self.under.get(path))
    }

    pub fn has(&self, kind: Kind, path: &str) -> bool {
        if path.is_empty() {
            kind == Kind::Folder
        } else {
            self.get(path).is_some_and(|node| node.is(kind))
        }
    }

    /// Where a path leads, through every link on its way. `None` if those loop.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let (mut reached, mut links) = (String::new(), 0);
        let mut rest: Vec<_> = path.rsplit('/').collect();
        while let Some(name) = rest.pop() {
            match name {
                "" | "." => {}
                ".." => reached.truncate(split(&reached).0.len()),
                _ => match self.get(&join(&reached, name)).filter(|node| node.is(Kind::Link)) {
                    None => reached = join(&reached, name),
                    Some(_) if links == MAX_LINKS => return None,
                    Some(link) => {
                        links += 1;
                        if link.target.starts_with('/') {
                            reached.clear();
                        }
                        rest.extend(link.target.rsplit('/'));
                    }
                },
            }
        }
        Some(reached)
    }

    /// The paths at which two views of the same lower layers differ.
    pub fn differences<'v>(&'v self, other: &'v Self) -> impl Iterator<Item = &'v str> {
        let both = itertools::merge_join_by(&self.own, &other.own, |one, other| one.0.cmp(other.0));
        both.filter_map(|pair| {
            let (one, other) = pair.left_and_right();
            let (path, _) = one.or(other)?;
            let node =
                |own: Option<(_, &'v Node)>| own.map(|it| it.1).or_else(|| self.under.get(path));
            (!are_same(node(one), node(other))).then_some(&**path)
        })
    }
}
