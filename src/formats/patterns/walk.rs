//! Lists the files under a folder that are not ignored.

use std::{
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
};

use super::Ignores;

/// Every file, folder and symlink under `root` that is not ignored: depth first, names sorted.
/// An ignored folder is listed if something in it is. A `root` that is a file lists itself, and
/// `root` is the only symlink that is followed. An error names its path.
pub fn walk(root: &Path, ignores: &Ignores) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let metadata = fs::metadata(root).map_err(|error| at(root, error))?;
    let mut found = Vec::new();
    if metadata.is_dir() {
        enter(root, ignores, &mut found)?;
    } else if !ignores.ignores(root) {
        found.push((root.into(), metadata));
    }
    Ok(found)
}

fn enter(dir: &Path, ignores: &Ignores, found: &mut Vec<(PathBuf, Metadata)>) -> io::Result<()> {
    let listed = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = unless_gone(dir, listed)?.unwrap_or_default();
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let ignored = ignores.ignores(&path);
        if ignored && ignores.ignores_tree(&path) {
            continue;
        }
        let Some(metadata) = unless_gone(&path, entry.metadata())? else { continue };
        if metadata.is_dir() {
            let before = found.len();
            found.push((path.clone(), metadata));
            enter(&path, ignores, found)?;
            if ignored && found.len() == before + 1 {
                found.pop();
            }
        } else if !ignored && (metadata.is_file() || metadata.is_symlink()) {
            found.push((path, metadata));
        }
    }
    Ok(())
}

/// Gives `None` for a file that was deleted during the walk.
fn unless_gone<T>(path: &Path, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(|error| at(path, error)),
    }
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
