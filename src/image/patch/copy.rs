//! What a plain `COPY` puts where, as BuildKit does it. An error completes "line 3 ...".
//!
//! The folders on the way to the destination are left out. Versions of BuildKit make them
//! differently, so they are taken from the step's real layer.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{
    sources,
    tree::{self, Kind, Node, Tree, View},
};
use crate::formats::{dockerfile::Copying, patterns::clean};

pub type Placed = Vec<(String, Node)>;

/// The path of the image that a step's destination leads to. `written` is absolute.
pub fn destination(view: &View, written: &str, is_linked: bool) -> Result<String> {
    let written = clean(Path::new(written));
    let written = written.to_string_lossy();
    let dest = view.resolve(&written).context("has a destination whose links loop")?;
    // With `--link`, some engines follow a link and others replace it.
    ensure!(!is_linked || dest == written[1..], "has --link, and a link in its destination");
    Ok(dest)
}

/// What the step copies to `dest`, all of it owned by root. `None` if no source matches anything.
pub fn placed(
    copying: &Copying,
    sources: &[String],
    files: &Tree,
    view: &View,
    dest: &str,
) -> Result<Option<Placed>> {
    let matches = sources.iter().map(|source| sources::matches(source, files));
    let matches = matches.collect::<Result<Vec<_>>>()?.concat();
    let written = copying.dest.as_deref().unwrap_or_default();
    let is_folder = matches!(written.rsplit('/').next(), Some("" | "."))
        || (!copying.is_linked && view.has(Kind::Folder, dest));
    ensure!(is_folder || matches.len() <= 1, "copies several sources to what is no folder");

    let copy_of = |source: &str, node: &Node| {
        let mode = copying.mode.filter(|_| !node.is(Kind::Link)).unwrap_or(node.mode);
        Node { source: source.into(), mode, ..node.clone() }
    };
    let mut placed = Placed::new();
    for &source in &matches {
        if let Some(file) = files.get(source).filter(|node| node.is(Kind::File)) {
            ensure!(!copying.is_add, "would unpack {source} if that were an archive");
            let path =
                if is_folder { tree::join(dest, tree::split(source).1) } else { dest.into() };
            placed.push((path, copy_of(source, file)));
        } else {
            // This one stands for the demand that the destination be a folder.
            placed.push((dest.into(), Node { kind: Kind::Other.into(), ..Node::default() }));
            let start = tree::join(source, "").len();
            let copy = |(path, node): (&String, &Node)| {
                (tree::join(dest, &path[start..]), copy_of(path, node))
            };
            placed.extend(tree::inside(files, source).map(copy));
        }
    }
    Ok((!matches.is_empty()).then_some(placed))
}

/// Fails where the builder would, and where it might do something else.
pub fn put(view: &mut View, placed: Placed, (uid, gid): (u64, u64)) -> Result<()> {
    let mut known_folder = String::new();
    for (path, node) in placed {
        if node.is(Kind::Other) {
            ensure!(view.has(Kind::Folder, &path), "copies a folder to /{path}, which is none");
            continue;
        }
        let (folder, name) = tree::split(&path);
        ensure!(
            !name.starts_with(tree::WHITEOUT),
            "copies {}, a name that layers reserve",
            node.source
        );
        if folder != known_folder {
            ensure!(view.has(Kind::Folder, folder), "copies into /{folder}, which is no folder");
            folder.clone_into(&mut known_folder);
        }
        let (is_folder, there) = (node.is(Kind::Folder), view.get(&path));
        let fits =
            !path.is_empty() && there.is_none_or(|there| there.is(Kind::Folder) == is_folder);
        ensure!(fits, "copies {} over /{path}, and only one of them is a folder", node.source);
        // A folder stays, with whatever else it has.
        let is_odd = is_folder && there.is_some_and(|there| there.is_odd);
        view.own.insert(path, Node { uid, gid, is_odd, ..node });
    }
    Ok(())
}
