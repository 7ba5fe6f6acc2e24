//! The recent builds of one image, from every folder on this machine.
//!
//! A build is known by its recipe and by what it read, and neither holds a folder or a time. So a
//! second checkout finds the builds of the first.

use itertools::Itertools;
use prost::Message;

use crate::{image::store, support::dirs};

/// Beyond this many, only the latest build of each folder is kept.
const RECENT: usize = 32;
const MOST: usize = 128;
/// How many full builds can be patched, besides the one that each folder uses.
const SPARE_BASES: usize = 2;

/// What a build or a patch made.
#[derive(Clone, PartialEq, Message)]
pub struct Made {
    #[prost(string, tag = 1)]
    pub image: String,
    /// The image of the last full build. Unless it was patched, that is `image`.
    #[prost(string, tag = 2)]
    pub full: String,
    /// The name of the record that says how to patch `full`, or empty.
    #[prost(string, tag = 3)]
    pub basis: String,
    /// A file that has left the context is still in a lower layer.
    #[prost(bool, tag = 4)]
    pub hides_files: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct RecordedBuild {
    #[prost(string, tag = 1)]
    pub folder: String,
    /// A digest of all but the context.
    #[prost(string, tag = 2)]
    pub recipe: String,
    #[prost(message, repeated, tag = 3)]
    pub reads: Vec<RecordedRead>,
    #[prost(message, required, tag = 4)]
    pub made: Made,
}

#[derive(Clone, PartialEq, Message)]
pub struct RecordedRead {
    #[prost(string, repeated, tag = 1)]
    pub paths: Vec<String>,
    #[prost(string, tag = 2)]
    pub digest: String,
}

#[derive(Message)]
struct History {
    /// The newest is first.
    #[prost(message, repeated, tag = 1)]
    builds: Vec<RecordedBuild>,
}

impl Made {
    pub fn in_full(image: String) -> Self {
        Self { full: image.clone(), image, ..Self::default() }
    }

    pub fn is_patch(&self) -> bool {
        self.image != self.full
    }
}

fn record(image: &str) -> String {
    format!("{}.builds", dirs::key(image.as_ref()))
}

/// The builds of this folder come first, and within each group the newest.
pub fn load(image: &str, folder: &str) -> Vec<RecordedBuild> {
    let History { mut builds } = store::load(&record(image));
    builds.sort_by_key(|build| build.folder != folder);
    builds
}

/// Two instances that add at once may lose a record, which costs a build.
pub fn add(image: &str, new: RecordedBuild) {
    let History { mut builds } = store::load(&record(image));
    let known_bases = builds.iter().map(|build| build.made.basis.clone()).unique().collect_vec();
    builds.retain(|old| {
        (&old.folder, &old.recipe, &old.reads) != (&new.folder, &new.recipe, &new.reads)
    });
    builds.insert(0, new);
    let latest = builds.iter().unique_by(|build| &build.folder).cloned().collect_vec();
    let older = builds.split_off(builds.len().min(RECENT));
    builds.extend(older.into_iter().filter(|build| latest.contains(build)).take(MOST - RECENT));

    let recent = builds.iter().map(|build| &build.made.basis).unique().take(1 + SPARE_BASES);
    let kept = recent.chain(latest.iter().map(|build| &build.made.basis)).collect_vec();
    for basis in known_bases.iter().filter(|basis| !basis.is_empty() && !kept.contains(basis)) {
        store::remove(basis);
    }
    store::save(&record(image), &History { builds });
}
