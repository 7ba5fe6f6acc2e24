//! One image's live update: which containers it is for, and where each file goes in them.

use std::{
    fs::Metadata,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;

use super::restart::WRAPPER;
use crate::{
    formats::patterns::{self, Ignores},
    model::*,
    support::graph::lineage,
};

pub struct ImageSync {
    pub image: String,
    pub steps: Arc<LiveUpdate>,
    selector: SyncSelector,
    /// Its last step makes the `restart_process` extension restart the process.
    pub restarts_process: bool,
    /// The watched paths of the image and of each base, with what they ignore.
    watches: Vec<(Vec<PathBuf>, Ignores)>,
    mounts: Vec<(PathBuf, Option<PathBuf>)>,
}

impl ImageSync {
    pub fn all(resource: &Resource, built: &[BuiltImage]) -> Vec<Self> {
        let target = |image: &Image| {
            // The Tiltfile would not have loaded with a malformed pattern.
            let ignores = |files: &FileSet| Ignores::new(&files.ignores).unwrap_or_default();
            let lineage = lineage(resource, image).into_iter();
            Some(Self {
                image: image.name.clone(),
                steps: image.live_update.clone()?,
                selector: SyncSelector::new(image, built)?,
                restarts_process: image
                    .entrypoint
                    .iter()
                    .flatten()
                    .next()
                    .is_some_and(|it| it == WRAPPER),
                mounts: match &resource.kind {
                    Kind::Compose(service) => service.mounts(),
                    _ => Vec::new(),
                },
                watches: lineage.map(|it| (it.watch.paths.clone(), ignores(&it.watch))).collect(),
            })
        };
        resource.running_images().filter_map(target).collect()
    }

    pub fn is_for(&self, container: &Container) -> bool {
        self.selector.matches(container)
    }

    /// The source of each `sync`.
    pub fn roots(&self) -> impl Iterator<Item = PathBuf> {
        self.steps.syncs.iter().map(|sync| sync.local.clone())
    }

    pub fn syncs(&self, path: &Path) -> bool {
        self.steps.sync_of(path).is_some() && self.ignores_at(path).any(|it| !it.ignores(path))
    }

    /// Whether a path from a journal is still these steps' to send.
    pub fn covers(&self, path: &Path) -> bool {
        self.syncs(path) || self.steps.syncs.iter().any(|sync| sync.local == path)
    }

    /// Whether the path's destination lies in one of these folders.
    pub fn lands_in(&self, folders: &[PathBuf], path: &Path) -> bool {
        let remote = self.steps.sync_of(path).map(|sync| destination(sync, path));
        remote.is_some_and(|remote| folders.iter().any(|folder| remote.starts_with(folder)))
    }

    /// The files and folders here that are synced into these folders of a container.
    pub fn sources_of(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        let source = |(sync, folder): (&SyncStep, &PathBuf)| {
            let remote = patterns::clean(Path::new(&sync.remote));
            match remote.starts_with(folder) {
                true => Some(sync.local.clone()),
                false => Some(sync.local.join(folder.strip_prefix(remote).ok()?)),
            }
        };
        let pairs = self.steps.syncs.iter().cartesian_product(folders);
        pairs.filter_map(source).sorted().dedup().collect()
    }

    /// Where a Compose service mounts anything.
    pub fn mount_points(&self) -> impl Iterator<Item = &PathBuf> {
        self.mounts.iter().map(|(place, _)| place)
    }

    /// Whether `remote` is `local` itself, seen through a bind mount. Writing it would replace the
    /// user's own file, perhaps with an older version.
    pub fn is_mounted(&self, local: &Path, remote: &Path) -> bool {
        let covering = self.mounts.iter().filter(|(place, _)| remote.starts_with(place));
        let Some((place, Some(source))) = covering.max_by_key(|(place, _)| place) else {
            return false;
        };
        let depth = remote.iter().count() - place.iter().count();
        let has_same_end = local.ends_with(remote.strip_prefix(place).unwrap_or(remote));
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        has_same_end && local.ancestors().nth(depth).is_some_and(|it| real(it) == real(source))
    }

    /// All that is under a folder and not ignored.
    pub fn walk(&self, folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let mut found = Vec::new();
        for ignores in self.ignores_at(folder) {
            found.extend(patterns::walk(folder, ignores)?);
        }
        Ok(found)
    }

    /// The ignores of each watch that covers the path, or else the image's own.
    fn ignores_at(&self, path: &Path) -> impl Iterator<Item = &Ignores> {
        let covers = |roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
        let covered = self.watches.iter().any(|(roots, _)| covers(roots));
        let watches = if covered { &self.watches[..] } else { &self.watches[..1] };
        watches.iter().filter(move |(roots, _)| !covered || covers(roots)).map(|(_, it)| it)
    }
}

/// The containers that the live update of `image` syncs files into.
pub fn synced_containers<'a>(
    image: &Image,
    built: &[BuiltImage],
    containers: &'a [Container],
) -> impl Iterator<Item = &'a Container> + use<'a> {
    let selector = SyncSelector::new(image, built);
    containers.iter().filter(move |it| selector.as_ref().is_some_and(|own| own.matches(it)))
}

/// Where a path under `sync.local` goes, or `sync.local` itself if that is a file. Such a single
/// file keeps its name if the destination ends in `/`.
pub fn destination(sync: &SyncStep, path: &Path) -> PathBuf {
    let keeps_name = path == sync.local && sync.remote.ends_with('/');
    let base = sync.local.parent().filter(|_| keeps_name).unwrap_or(&sync.local);
    patterns::clean(&Path::new(&sync.remote).join(path.strip_prefix(base).unwrap_or(path)))
}
