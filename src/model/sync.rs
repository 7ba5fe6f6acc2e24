//! Which changes a live update can carry.

use std::{path::Path, sync::Arc};

use super::{Build, Image, LiveUpdate, Resource, SyncStep};

/// Why changed files need more than a live update.
#[derive(Clone, Debug, PartialEq)]
pub enum Rebuild {
    NoLiveUpdate,
    /// There is a live update, which cannot carry them for this reason.
    Fallback(String),
}

impl Resource {
    /// Why these changes to the files of `image` need a rebuild, or `None` if all can be synced.
    pub fn rebuild_for(&self, image: &str, files: &[Arc<Path>]) -> Option<Rebuild> {
        let Some(updates) = self.live_updates_for(image) else {
            return Some(Rebuild::NoLiveUpdate);
        };
        let refusal = |update: &Arc<LiveUpdate>| files.iter().find_map(|file| update.refusal(file));
        updates.iter().find_map(refusal).map(Rebuild::Fallback)
    }

    /// Those of all that runs on `image`, unless some of that has none.
    pub fn live_updates_for(&self, image: &str) -> Option<Vec<Arc<LiveUpdate>>> {
        let is_built_on_it = |top: &&Image| self.lineage(top).iter().any(|it| it.name == image);
        let affected = self.running_images().filter(is_built_on_it);
        let updates: Option<Vec<_>> = affected.map(|top| top.live_update.clone()).collect();
        updates.filter(|updates| !updates.is_empty())
    }

    /// The images that its containers run. Only their live update steps count, never a base's.
    pub fn running_images(&self) -> impl Iterator<Item = &Image> {
        let runs = |image: &&Image| image.deployed || matches!(image.build, Build::SyncOnly(_));
        self.images.iter().map(|image| &**image).filter(runs)
    }

    /// An image, then all that it is built on.
    pub fn lineage<'a>(&'a self, top: &'a Image) -> Vec<&'a Image> {
        let mut lineage = vec![top];
        for image in self.images.iter().rev() {
            if lineage.iter().any(|above| above.bases.contains(&image.name)) {
                lineage.push(image);
            }
        }
        lineage
    }
}

impl LiveUpdate {
    /// The step that maps a path: the first that covers it.
    pub fn sync_of(&self, path: &Path) -> Option<&SyncStep> {
        self.syncs.iter().find(|sync| path.starts_with(&sync.local))
    }

    /// Why a change to this file needs a rebuild.
    pub(super) fn refusal(&self, file: &Path) -> Option<String> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    fn image(name: &str, bases: &[&str], deployed: bool, synced: Option<&str>) -> Arc<Image> {
        let update = |local: &str| LiveUpdate {
            fall_back_on: vec!["/p/src/deps/lock".into()],
            syncs: vec![SyncStep { local: local.into(), remote: "/app".into() }],
            ..LiveUpdate::default()
        };
        Arc::new(Image {
            name: name.into(),
            build: Build::Docker(Box::default()),
            bases: bases.iter().map(|base| base.to_string()).collect(),
            deployed,
            watch: Default::default(),
            live_update: synced.map(update).map(Arc::new),
            entrypoint: None,
            container_args: None,
        })
    }

    fn verdict(images: &[Arc<Image>], image: &str, file: &str) -> Option<Rebuild> {
        let empty = Resource::new("web", Kind::Kubernetes(Box::default()));
        Resource { images: images.to_vec(), ..empty }.rebuild_for(image, &[Path::new(file).into()])
    }

    #[test]
    fn the_reason_names_the_file() {
        let images = [image("web", &[], true, Some("/p/src"))];
        let verdict = |file| verdict(&images, "web", file);
        assert_eq!(verdict("/p/src/a.js"), None);
        assert_eq!(
            verdict("/p/src2").unwrap(),
            Rebuild::Fallback("/p/src2 is outside every sync".into())
        );
        assert_eq!(
            verdict("/p/src/deps/lock").unwrap(),
            Rebuild::Fallback("/p/src/deps/lock matches fall_back_on".into())
        );
        assert_eq!(
            verdict("/p/src/deps").unwrap(),
            Rebuild::Fallback("/p/src/deps matches fall_back_on".into())
        );
    }

    #[test]
    fn a_base_is_judged_by_every_image_that_runs_on_it() {
        let mut images = vec![
            image("root", &[], false, Some("/p/other")),
            image("base", &["root"], false, None),
            image("web", &["base"], true, Some("/p/src")),
            image("unrelated", &[], true, None),
        ];
        assert_eq!(verdict(&images, "root", "/p/src/a.js"), None);
        assert!(verdict(&images, "root", "/p/other/a.js").is_some());
        images.push(image("worker", &["root"], true, None));
        assert_eq!(verdict(&images, "root", "/p/src/a.js"), Some(Rebuild::NoLiveUpdate));
        assert_eq!(verdict(&images, "base", "/p/src/a.js"), None);
    }
}
