//! Whether changed files can be synced, or need a rebuild.

use std::{path::Path, sync::Arc};

use super::resource::ResourceState;
use crate::{
    model::{Image, LiveUpdate, Resource, SyncSelector},
    support::graph::lineage,
};

/// Why changed files need more than a live update.
#[derive(Clone, Debug, PartialEq)]
pub enum Rebuild {
    NoLiveUpdate,
    /// There is a live update, which cannot carry them for this reason.
    Fallback(String),
}

/// Why these changes to the files of `image` need a rebuild, or `None` if all can be synced.
pub fn rebuild_for(resource: &Resource, image: &str, files: &[Arc<Path>]) -> Option<Rebuild> {
    let Some(updates) = live_updates_for(resource, image) else {
        return Some(Rebuild::NoLiveUpdate);
    };
    let refusal = |update: &Arc<LiveUpdate>| files.iter().find_map(|file| update.refusal(file));
    updates.iter().find_map(refusal).map(Rebuild::Fallback)
}

/// The live updates of all the running images that are built on `image`. `None` if one has none.
pub fn live_updates_for(resource: &Resource, image: &str) -> Option<Vec<Arc<LiveUpdate>>> {
    let is_built_on_it = |top: &&Image| lineage(resource, top).iter().any(|it| it.name == image);
    let affected = resource.running_images().filter(is_built_on_it);
    let updates: Option<Vec<_>> = affected.map(|top| top.live_update.clone()).collect();
    updates.filter(|updates| !updates.is_empty())
}

/// An image that has changed since the deploy, and that none of the resource's containers runs, as when
/// only an init container uses it. A sync would never reach it.
pub fn image_without_container(resource: &ResourceState) -> Option<&Image> {
    let progress = resource.progress();
    let (run, deployed) = progress.supervised.deployed_by().zip(progress.supervised.deployed())?;
    let containers = Some(&progress.readiness.workload.containers).filter(|it| !it.is_empty())?;
    resource.spec.running_images().find(|image| {
        lineage(&resource.spec, image).iter().any(|it| progress.good_since(it) > run)
            && SyncSelector::new(image, &deployed.built)
                .is_some_and(|selector| !containers.iter().any(|it| selector.matches(it)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Build, Kind, SyncStep};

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
            is_passed_on: false,
            watch: Default::default(),
            live_update: synced.map(update).map(Arc::new),
            entrypoint: None,
            container_args: None,
        })
    }

    fn verdict(images: &[Arc<Image>], image: &str, file: &str) -> Option<Rebuild> {
        let empty = Resource::new("web", Kind::Kubernetes(Box::default()));
        rebuild_for(
            &Resource { images: images.to_vec(), ..empty },
            image,
            &[Path::new(file).into()],
        )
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
