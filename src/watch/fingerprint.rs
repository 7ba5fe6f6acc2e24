use std::{collections::BTreeMap, io, os::unix::fs::MetadataExt};

use super::{dep::Dep, file};
use crate::{
    formats::patterns::{Ignores, walk},
    model::FileSet,
};

/// A hash of the names, modes and contents of a set's files. It blocks.
pub fn fingerprint(files: &FileSet) -> io::Result<blake3::Hash> {
    let ignores = Ignores::new(&files.ignores).map_err(io::Error::other)?;
    let mut all = BTreeMap::new();
    for dep in files.paths.iter().flat_map(|path| Dep::all_of(path)) {
        let found = match walk(&dep.root, &ignores) {
            Err(_) if !dep.root.exists() => continue,
            found => found?,
        };
        all.extend(found.into_iter().filter(|(path, _)| dep.includes(path)));
    }
    let mut hasher = blake3::Hasher::new();
    for (path, metadata) in all {
        hasher.update(path.as_os_str().as_encoded_bytes()).update(&[0]);
        hasher.update(&metadata.mode().to_le_bytes());
        hasher.update(file::hash(&path, &metadata)?.as_bytes());
    }
    Ok(hasher.finalize())
}
