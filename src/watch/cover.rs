//! Starting and ending watches.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use jiff::Timestamp;

use super::{
    dep::{Dep, Resolution},
    file::{self, Stamp, Version},
    gitignore,
    index::OnDisk,
    routes::{Interest, RouteId, Routes},
    scan::{cannot_watch, is_trouble},
    service::Service,
    source::Detail,
    watches::Watch,
};
use crate::{
    formats::patterns::{self, Ignores},
    model::{FileRead, Seen, WatchKey, WatchSpec},
};

impl Service {
    pub(super) fn set(&mut self, key: WatchKey, spec: Option<WatchSpec>) {
        // What has happened so far belongs to the watches that there were.
        self.catch_up();
        let Some(WatchSpec { files, touches, debounce, reads, load }) = spec else {
            let old = self.watches.set(&key, None);
            return self.end(old);
        };
        // The load has refused malformed patterns. Like Tilt, go on without a list that has one.
        let valid = |list: &_| Ignores::new(std::slice::from_ref(list)).is_ok();
        let lists: Vec<_> = files.ignores.into_iter().filter(valid).collect();
        let ignores = Rc::new(Ignores::new(&lists).unwrap_or_default());
        let deps = files.paths.iter().flat_map(|path| Dep::all_of(path));
        let routes: Vec<_> =
            deps.map(|dep| self.routes.add(key.clone(), dep, ignores.clone())).collect();
        let watch = Watch { routes: routes.clone(), touches, debounce, load };
        let old = self.watches.set(&key, Some(watch));
        routes.iter().for_each(|id| _ = self.follow(*id));
        self.start_baseline(&routes);
        let watched: HashSet<_> = old.iter().map(|id| self.routes[*id].dep.root.clone()).collect();
        self.verify(&key, &reads, &ignores, &watched);
        self.end(old);
        self.watches.recover();
    }

    /// Extends the globs that match a symlink which has just appeared to its target.
    pub(super) fn follow_globs_through(&mut self, link: &Path) {
        let mut found = Vec::new();
        for (route, name) in self.routes.wanting(link, Interest::Contents) {
            let deps = route.dep.beyond(&name).into_iter();
            found.extend(deps.map(|dep| (route.key.clone(), dep, route.ignores.clone())));
        }
        for (key, dep, ignores) in found {
            let Some(ids) = self.watches.routes_of(&key) else { continue };
            if !ids.iter().any(|id| self.routes[*id].dep == dep) {
                let root = dep.root.clone();
                let id = self.routes.add(key.clone(), dep, ignores);
                ids.push(id);
                self.follow(id);
                self.watches.report(&key, root);
            }
        }
    }

    fn end(&mut self, routes: Vec<RouteId>) {
        self.needs_tidying |= !routes.is_empty();
        routes.into_iter().for_each(|id| self.routes.remove(id));
    }

    /// Finds where a route leads now, and covers that place. Says whether it is the same as before.
    pub(super) fn follow(&mut self, id: RouteId) -> bool {
        let route = &self.routes[id];
        let spell = self.source.spelling();
        let resolution = Resolution::to(&route.dep.root, spell, |dir, entry, is_end| {
            let detail = if is_end { Detail::Entry(entry) } else { Detail::Name(entry) };
            let rules = self.routes.gitignores.as_ref().map(|_| dir.join(gitignore::FILE));
            let rules = rules.as_deref().filter(|rules| is_end || rules.exists());
            for detail in rules.map(Detail::Entry).into_iter().chain([detail]) {
                if let Err(error) = self.source.subscribe(dir, detail)
                    && is_trouble(&error, is_end)
                {
                    self.watches.trouble(&route.key, || cannot_watch(&route.dep.root, &error));
                }
            }
        });
        let moved = resolution.end != route.resolution.end;
        if moved && route.live {
            self.watches.report(&route.key, route.dep.root.clone());
        }
        if resolution != route.resolution {
            self.needs_tidying |= route.live;
            self.routes.set_resolution(id, resolution);
        }
        if moved {
            self.cover(id);
        }
        !moved
    }

    /// Takes what a route wants into the index, without calling any of it a change.
    fn cover(&mut self, id: RouteId) {
        self.routes.set_live(id, false);
        let root = self.routes[id].resolution.end.clone();
        // What a live route wants and the index lacks is new, and its event is on the way.
        let is_awaited = |routes: &Routes, path: &Path, of| {
            routes.wanting(path, of).any(|(route, _)| route.live)
        };
        if !self.index.covers(&root) && !is_awaited(&self.routes, &root, Interest::File) {
            self.index.put(&root, OnDisk::at(&root, false));
        }
        let is_folder = self.index.version(&root) == Version::Folder;
        let mut open = Vec::from_iter(is_folder.then_some(root));
        while let Some(dir) = open.pop() {
            if self.routes.name(&self.routes[id], &dir, Interest::Contents).is_none() {
                continue;
            }
            match self.index.folder(&dir).filter(|folder| folder.listed.is_some()) {
                Some(folder) if folder.unsubscribed => drop(self.subscribe_and_list(&dir)),
                Some(_) => {}
                None if is_awaited(&self.routes, &dir, Interest::Contents) => {
                    self.enter(&dir, true)
                }
                None => self.list(&dir),
            }
            open.extend(self.index.subfolders(&dir));
        }
        self.routes.set_live(id, true);
    }

    fn list(&mut self, dir: &Path) {
        let listed = file::time(Timestamp::now());
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for entry in self.subscribe_and_list(dir) {
            let name = entry.file_name().into_boxed_os_str();
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => folders.push(name),
                false => files.push((name, self.entry(&entry))),
            }
        }
        let folder = self.index.folder_mut(dir);
        folder.listed = Some(listed);
        folder.folders.extend(folders);
        // What is known already may be awaiting a comparison.
        let known = std::mem::replace(&mut folder.files, files.into_iter().collect());
        folder.files.extend(known);
    }

    /// Compares what a load read with what is there now. Events have told of all that happened
    /// under the `watched` paths, but not whether the load came before or after.
    fn verify(
        &mut self,
        key: &WatchKey,
        reads: &[FileRead],
        ignores: &Ignores,
        watched: &HashSet<PathBuf>,
    ) {
        let mut changed = Vec::new();
        for FileRead { path, seen } in reads.iter().filter(|read| !ignores.ignores(&read.path)) {
            let same = match seen {
                Seen::Missing => !path.exists(),
                Seen::Content(read) => {
                    // A pipe or a device cannot be read twice.
                    let is_same = |it| file::hash(path, &it).is_ok_and(|hash| hash == *read);
                    path.metadata().is_ok_and(|it| !it.is_file() || is_same(it))
                }
                Seen::Since(_) if watched.contains(path) => continue,
                Seen::Since(since) => {
                    changed.extend(changed_since(path, *since, ignores));
                    continue;
                }
            };
            match same {
                true => self.watches.forget(key, path),
                false => changed.push(path.clone()),
            }
        }
        changed.into_iter().for_each(|path| self.watches.report(key, path));
    }

    pub(super) fn read_gitignores(&mut self, wanted: bool) {
        self.routes.gitignores = wanted.then(Default::default);
        let all = self.routes.ids();
        all.iter().for_each(|id| self.routes.set_live(*id, false));
        for id in all {
            if self.follow(id) {
                self.cover(id);
            }
        }
        self.needs_tidying = true;
    }

    /// Lets go of what no route wants any more.
    pub(super) fn tidy(&mut self) {
        let routes = &self.routes;
        let is_dep = |path: &Path| routes.through(path).next().is_some();
        self.index.retain(|dir| routes.want(dir, Interest::Contents), is_dep);
        let looked_in: HashSet<_> = routes.folders_looked_in().collect();
        for dir in self.source.subscriptions() {
            if !self.index.is_listed(&dir) && !looked_in.contains(&*dir) {
                self.source.unsubscribe(&dir);
            }
        }
    }
}

/// A folder is among them if it has gained or lost an entry.
fn changed_since(root: &Path, since: Timestamp, ignores: &Ignores) -> Vec<PathBuf> {
    let Ok(metadata) = root.metadata() else { return vec![root.into()] };
    let all = patterns::walk(root, ignores).unwrap_or_default().into_iter();
    let all = all.chain([(root.to_owned(), metadata)]);
    all.filter(|(_, it)| Stamp::of(it).changed >= file::time(since)).map(|(path, _)| path).collect()
}
