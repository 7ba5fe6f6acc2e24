//! From events to changes.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    backlog::Activity,
    changes::{Change, Finding},
    file::{File, Version},
    gitignore,
    index::OnDisk,
    routes::Interest,
    service::Service,
    source::{Event, PathEvent},
};

/// How long the thread works on one job before it attends to events and orders again.
pub const SLICE: Duration = Duration::from_micros(500);

impl Service {
    pub(super) fn listen(&mut self) {
        let events = self.source.take();
        self.hear(events);
    }

    pub(super) fn hear(&mut self, events: Vec<Event>) {
        let (mut rerouted, mut overflow, mut gitignore) = (BTreeSet::new(), false, false);
        for event in events {
            let Event::At(path, what) = event else {
                overflow = true;
                continue;
            };
            if what.renames() {
                rerouted.extend(self.routes.through(&path));
            }
            gitignore |= path.ends_with(gitignore::FILE);
            self.note(&path, what);
        }
        if overflow {
            self.rescan(PathEvent::ChangedUnheard);
        }
        for id in rerouted {
            if self.follow(id) {
                let end = self.routes[id].resolution.end.clone();
                self.note(&end, PathEvent::Replaced);
            }
        }
        if gitignore && self.routes.gitignores.is_some() {
            self.read_gitignores(true);
        }
    }

    /// Stirs the watches that want `path`, and queues a look at it.
    pub(super) fn note(&mut self, path: &Path, what: PathEvent) {
        let wanted = self.stir(path, Interest::File);
        let entered = what == PathEvent::Replaced && self.stir(path, Interest::Contents);
        if wanted || entered || self.index.covers(path) {
            self.backlog.note(path, what, wanted);
        }
    }

    /// Says whether any watch wants the path.
    fn stir(&mut self, path: &Path, of: Interest) -> bool {
        let (now, mut wanted) = (Instant::now(), false);
        for route in self.routes.above(path) {
            // In a flood of events, this saves matching each one against every watch.
            let is_stirred = |then| self.watches.is_still_stirred(then, now);
            let can_skip = wanted && route.stirred.get().is_some_and(is_stirred);
            if !can_skip && self.routes.name(route, path, of).is_some() {
                self.watches.stir(&route.key, now);
                route.stirred.set(Some(now));
                wanted = true;
            }
        }
        wanted
    }

    /// Looks at everything that has no writer.
    pub(super) fn catch_up(&mut self) {
        for path in self.backlog.open() {
            self.backlog.release(&path, true, &mut *self.source);
        }
        self.look_at_all();
    }

    /// Looks at all that is ready now, and at the folders that this turns up.
    pub(super) fn look_at_all(&mut self) {
        let mut left = self.backlog.ready();
        while left > 0 && self.backlog.ready() > 0 {
            let (looked, turned_up) = self.look_at_some();
            left = (left + turned_up).saturating_sub(looked);
        }
    }

    /// Returns how many paths it took from the backlog, and how many it added by listing folders.
    pub(super) fn look_at_some(&mut self) -> (usize, usize) {
        let (began, ready) = (Instant::now(), self.backlog.ready());
        let mut looks = Vec::new();
        loop {
            if let Some((path, activity)) = self.backlog.pop() {
                let found = OnDisk::at(&path, self.routes.want(&path, Interest::File));
                looks.push((path, activity, found));
            }
            if self.backlog.ready() == 0 || began.elapsed() > SLICE {
                break;
            }
        }
        let left = self.backlog.ready();
        let events = self.source.take();
        let rewritten = rewritten(&events);
        for (path, mut activity, found) in looks {
            // The look may have seen the next version, and missed the one that it came for.
            activity.versions += u32::from(rewritten.contains(&*path));
            self.compare(&path, activity, found);
        }
        let turned_up = self.backlog.ready() - left;
        self.hear(events);
        (ready - left, turned_up)
    }

    fn compare(&mut self, path: &Path, activity: Activity, found: OnDisk) {
        let (before, now) = (self.index.version(path), found.version());
        let differed_meanwhile = activity.versions > u32::from(now != Version::Missing);
        let mut change =
            Change { differed_meanwhile, wrote: activity.wrote, ..Change::from_to(before, now) };
        let is_news = match &found {
            OnDisk::File(file) => self.is_news(path, file, activity, &mut change),
            OnDisk::Folder | OnDisk::Nothing => before != now,
        };
        if before == Version::Folder && now != Version::Folder {
            self.lose_tree(path);
        }
        if is_news && matches!(&found, OnDisk::File(file) if file.is_symlink()) {
            self.follow_globs_through(path);
        }
        self.index.put(path, found);
        if is_news {
            self.record(path, change);
        }
        if now == Version::Folder {
            self.enter(path, activity.replaced);
        }
    }

    fn is_news(&self, path: &Path, file: &File, activity: Activity, change: &mut Change) -> bool {
        let known = self.index.file(path);
        if let Some(known) = known.filter(|known| known.stamp.modified != file.stamp.modified) {
            // To a poll, every new stamp seems to be a write.
            let polled = self.next_poll.is_some() && known.stamp.inode == file.stamp.inode;
            change.wrote &= !(polled && file.looks_touched);
            change.touched = true;
        }
        let other_bytes =
            known.is_some_and(|known| known.hash.is_some() && known.hash != file.hash);
        activity.wrote || activity.attributes || other_bytes || !self.index.knows(path, &file.stamp)
    }

    fn lose_tree(&mut self, root: &Path) {
        for dir in self.index.listed_under(root).iter().rev() {
            let names = self.index.folder(dir).into_iter().flat_map(|folder| folder.names());
            for path in names.map(|name| dir.join(name)).collect::<Vec<_>>() {
                self.record(&path, Change::from_to(self.index.version(&path), Version::Missing));
            }
            self.index.remove_folder(dir);
            self.source.unsubscribe(dir);
        }
    }

    fn record(&mut self, path: &Path, change: Change) {
        let is_file =
            [change.before, change.now].iter().any(|it| matches!(it, Version::File { .. }));
        let interest = if is_file { Interest::File } else { Interest::Folder };
        // One for each name that the path has, through symlinks.
        let mut findings: Vec<Rc<Finding>> = Vec::new();
        for (route, name) in self.routes.wanting(path, interest) {
            let known = findings.iter().find(|it| it.path.as_os_str() == name.as_os_str()).cloned();
            let new = || findings.push_mut(Rc::new(Finding { path: name.into(), change })).clone();
            self.watches.record(&route.key, known.unwrap_or_else(new));
        }
    }
}

/// The paths whose bytes these events may have changed.
pub fn rewritten(events: &[Event]) -> HashSet<&Path> {
    let writes = events.iter().filter_map(|event| match event {
        Event::At(_, PathEvent::Closed | PathEvent::Attributes | PathEvent::Removed)
        | Event::Overflow => None,
        Event::At(path, _) => Some(&**path),
    });
    writes.collect()
}
