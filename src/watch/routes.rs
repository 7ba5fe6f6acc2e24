//! Which watches care about a path. The cost of asking grows with the path's depth, not with the
//! number of watches.

use std::{
    borrow::Cow,
    cell::Cell,
    collections::{BTreeSet, HashMap},
    ffi::{OsStr, OsString},
    mem,
    os::unix::ffi::OsStrExt,
    path::Path,
    rc::Rc,
    time::Instant,
};

use super::{
    dep::{Dep, Resolution},
    gitignore::Gitignores,
};
use crate::{
    formats::patterns::{Ignores, below},
    model::WatchKey,
};

pub type RouteId = u64;

/// One dep of one watch.
pub struct Route {
    pub key: WatchKey,
    pub dep: Dep,
    pub ignores: Rc<Ignores>,
    pub resolution: Resolution,
    /// All that it covers is in the index, so whatever else turns up there is new.
    pub live: bool,
    /// When an event last stirred its watch.
    pub stirred: Cell<Option<Instant>>,
}

/// What is asked of a path.
#[derive(Clone, Copy)]
pub enum Interest {
    File,
    Folder,
    /// What may be in this folder.
    Contents,
}

#[derive(Default)]
pub struct Routes {
    routes: HashMap<RouteId, Route>,
    added: RouteId,
    by_end: ByPath,
    by_step: ByPath,
    pub gitignores: Option<Gitignores>,
}

impl Routes {
    pub fn add(&mut self, key: WatchKey, dep: Dep, ignores: Rc<Ignores>) -> RouteId {
        self.added += 1;
        let (resolution, stirred) = Default::default();
        let route = Route { key, dep, ignores, resolution, live: false, stirred };
        self.routes.insert(self.added, route);
        self.added
    }

    pub fn remove(&mut self, id: RouteId) {
        self.unfile(id);
        self.routes.remove(&id);
    }

    pub fn ids(&self) -> Vec<RouteId> {
        self.routes.keys().copied().collect()
    }

    pub fn set_live(&mut self, id: RouteId, live: bool) {
        self.routes.entry(id).and_modify(|route| route.live = live);
    }

    pub fn set_resolution(&mut self, id: RouteId, resolution: Resolution) {
        self.unfile(id);
        self.by_end.insert(&resolution.end, id);
        resolution.steps.iter().for_each(|step| self.by_step.insert(step, id));
        self.routes.entry(id).and_modify(|route| route.resolution = resolution);
    }

    fn unfile(&mut self, id: RouteId) {
        let Some(resolution) = self.routes.get_mut(&id).map(|it| mem::take(&mut it.resolution))
        else {
            return;
        };
        self.by_end.remove(&resolution.end, id);
        resolution.steps.iter().for_each(|step| self.by_step.remove(step, id));
    }

    /// The routes whose resolution leads through `path`.
    pub fn through(&self, path: &Path) -> impl Iterator<Item = RouteId> {
        self.by_step.get(path)
    }

    /// The folders in which some resolution looks up a name.
    pub fn folders_looked_in(&self) -> impl Iterator<Item = &Path> {
        self.by_step.0.keys().filter_map(|step| Path::new(step).parent())
    }

    /// The routes that end at this real path or above it.
    pub fn above(&self, path: &Path) -> impl Iterator<Item = &Route> {
        path.ancestors().flat_map(|root| self.by_end.get(root)).map(|id| &self[id])
    }

    /// The routes that want this real path, each with the name that it knows it by.
    pub fn wanting<'a>(
        &self,
        path: &'a Path,
        of: Interest,
    ) -> impl Iterator<Item = (&Route, Cow<'a, Path>)> {
        self.above(path).filter_map(move |route| Some((route, self.name(route, path, of)?)))
    }

    pub fn want(&self, path: &Path, of: Interest) -> bool {
        self.wanting(path, of).next().is_some()
    }

    /// What `route` calls this real path, if it wants it.
    pub fn name<'a>(&self, route: &Route, path: &'a Path, of: Interest) -> Option<Cow<'a, Path>> {
        let Route { dep, ignores, resolution, .. } = route;
        let name: Cow<Path> = match below(&resolution.end, path)? {
            _ if resolution.end.as_os_str() == dep.root.as_os_str() => path.into(),
            [] => dep.root.clone().into(),
            rest => dep.root.join(OsStr::from_bytes(rest)).into(),
        };
        let wanted = match of {
            Interest::File | Interest::Folder => dep.includes(&name) && !ignores.ignores(&name),
            Interest::Contents => dep.enters(&name) && !ignores.ignores_tree(&name),
        };
        let by_git =
            |git: &Gitignores| git.ignore(&resolution.end, path, !matches!(of, Interest::File));
        (wanted && !self.gitignores.as_ref().is_some_and(by_git)).then_some(name)
    }
}

impl std::ops::Index<RouteId> for Routes {
    type Output = Route;

    fn index(&self, id: RouteId) -> &Route {
        &self.routes[&id]
    }
}

/// Keyed by bytes, which hash much faster than a path's components.
#[derive(Default)]
struct ByPath(HashMap<OsString, BTreeSet<RouteId>>);

impl ByPath {
    fn get(&self, path: &Path) -> impl Iterator<Item = RouteId> + use<'_> {
        self.0.get(path.as_os_str()).into_iter().flatten().copied()
    }

    fn insert(&mut self, path: &Path, id: RouteId) {
        self.0.entry(path.into()).or_default().insert(id);
    }

    fn remove(&mut self, path: &Path, id: RouteId) {
        if self.0.get_mut(path.as_os_str()).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.0.remove(path.as_os_str());
        }
    }
}
