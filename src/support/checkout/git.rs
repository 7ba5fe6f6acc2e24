//! What a folder's `.git` says of it. The files are read directly, so git need not be installed.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub struct Repository {
    /// The top of this working tree.
    pub root: PathBuf,
    /// If this one is a linked worktree, the main one, or the bare repository.
    pub main: Option<PathBuf>,
    git_dir: PathBuf,
}

impl Repository {
    pub fn around(dir: &Path) -> Option<Self> {
        let root = dir.ancestors().find(|it| it.join(".git").exists())?;
        let link = first_line(&root.join(".git"));
        let git_dir =
            root.join(link.as_ref().and_then(|it| it.strip_prefix("gitdir: ")).unwrap_or(".git"));
        // A submodule's `.git` is a link too, but to a whole repository.
        let common = first_line(&git_dir.join("commondir")).map(|it| git_dir.join(it));
        let main = common.and_then(|it| it.canonicalize().ok()).map(|mut common| {
            if common.ends_with(".git") {
                common.pop();
            }
            common
        });
        Some(Self { root: root.to_owned(), main, git_dir })
    }

    /// Or the start of the commit's id, if it is on none.
    pub fn branch(&self) -> Option<String> {
        let head = first_line(&self.git_dir.join("HEAD"))?;
        match head.strip_prefix("ref: refs/heads/") {
            // What the file says when the references are kept in a reftable.
            Some(".invalid") => None,
            Some(branch) => Some(branch.to_owned()),
            None => Some(format!("{head:.8}")),
        }
    }
}

/// The same folder in the main checkout, if this one is in a linked worktree.
pub fn in_main_checkout(dir: &Path) -> PathBuf {
    let moved = |it: Repository| Some(it.main?.join(dir.strip_prefix(it.root).ok()?));
    Repository::around(dir).and_then(moved).unwrap_or_else(|| dir.into())
}

fn first_line(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.lines().next()?.to_owned())
}
