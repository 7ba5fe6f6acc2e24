//! Which changes a live update can carry.

use std::path::Path;

use super::{Build, Image, LiveUpdate, Resource, SyncStep};

impl Resource {
    /// The images that its containers run. Only their live update steps count, never a base's.
    pub fn running_images(&self) -> impl Iterator<Item = &Image> {
        let runs = |image: &&Image| image.deployed || matches!(image.build, Build::SyncOnly(_));
        self.images.iter().map(|image| &**image).filter(runs)
    }
}

impl LiveUpdate {
    /// The step that maps a path: the first that covers it.
    pub fn sync_of(&self, path: &Path) -> Option<&SyncStep> {
        self.syncs.iter().find(|sync| path.starts_with(&sync.local))
    }

    /// Why a change to this file needs a rebuild.
    pub fn refusal(&self, file: &Path) -> Option<String> {
        let shown = file.display();
        if self.fall_back_on.iter().any(|path| overlap(path, file)) {
            return Some(format!("{shown} matches fall_back_on"));
        }
        self.sync_of(file).is_none().then(|| format!("{shown} is outside every sync"))
    }
}

/// One lies at or under the other. A changed folder stands for all that is or was in it.
fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}
