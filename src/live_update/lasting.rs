//! The synced paths that no new container would undo: those in a volume, or in a pod that kilter may not
//! replace. A mark carries them, so that they can be put right even without the journal.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Component, PathBuf},
};

use base64::prelude::*;
use flate2::{
    Compression,
    read::{DeflateDecoder, DeflateEncoder},
};

use super::target::{ImageSync, destination};
use crate::model::Container;

/// All annotations of a pod together must fit in 256 KiB. This holds about 10,000 paths.
const MAX_PACKED_BYTES: usize = 64 << 10;
const MAX_UNPACKED_BYTES: u64 = 16 << 20;

/// It has their places in the container, since another machine has the files elsewhere. Empty if there
/// are none, or too many.
pub fn pack(synced: &BTreeSet<PathBuf>, target: &ImageSync, container: &Container) -> String {
    let lasts = |place: &PathBuf| {
        container.is_borrowed() || container.volumes.iter().any(|it| place.starts_with(it))
    };
    let places = synced.iter().filter_map(|it| Some(destination(target.steps.sync_of(it)?, it)));
    let places: Vec<_> =
        places.filter(lasts).map(|it| it.as_os_str().as_bytes().to_vec()).collect();
    let mut packed = Vec::new();
    if !places.is_empty() {
        _ = DeflateEncoder::new(&*places.join(&0), Compression::default()).read_to_end(&mut packed);
    }
    Some(BASE64_STANDARD.encode(packed))
        .filter(|it| it.len() <= MAX_PACKED_BYTES)
        .unwrap_or_default()
}

/// The files here that these steps would sync to the lasting paths of the container's marks.
pub fn sources(container: &Container, target: &ImageSync) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for (_, packed) in &container.marks {
        let (packed, mut bytes) = (BASE64_STANDARD.decode(packed).unwrap_or_default(), Vec::new());
        if DeflateDecoder::new(&*packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes).is_ok() {
            places.extend(bytes.split(|byte| *byte == 0).map(OsStr::from_bytes).map(PathBuf::from));
        }
    }
    // Anyone who may annotate the pod can write a mark, so it must not lead out of a `sync`.
    places.retain(|it| it.is_absolute() && it.components().all(|it| it != Component::ParentDir));
    target.sources_of(&places).into_iter().filter(|path| target.covers(path)).collect()
}
