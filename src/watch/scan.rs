//! Finding changes without events: by listing folders and comparing them with the index.

use std::{
    collections::HashSet,
    fs::{self, DirEntry},
    io::{self, ErrorKind},
    os::unix::fs::DirEntryExt,
    path::Path,
};

use jiff::Timestamp;

use super::{
    file::{self, File, Version},
    gitignore::Gitignores,
    index::{KnownFile, OnDisk},
    routes::Interest,
    service::Service,
    source::{Detail, PathEvent},
};

impl Service {
    /// Subscribes to everything afresh. A file that differs is noted as `what`.
    pub(super) fn rescan(&mut self, what: PathEvent) {
        self.watches.forget_troubles();
        for id in self.routes.ids() {
            self.follow(id);
            let end = self.routes[id].resolution.end.clone();
            match end.symlink_metadata() {
                Ok(metadata) => self.check(&end, &metadata, what),
                Err(_) if self.index.version(&end) == Version::Missing => {}
                Err(_) => self.note(&end, PathEvent::Replaced),
            }
        }
        self.index.listed().iter().for_each(|dir| self.relist(dir, what));
        if self.routes.gitignores.as_ref().is_some_and(Gitignores::are_stale) {
            self.read_gitignores(true);
        }
        self.report_refused_gitignores();
        self.watches.recover();
    }

    /// Such a file is a trouble of each watch that it would have a say in.
    pub(super) fn report_refused_gitignores(&mut self) {
        for (dir, why) in self.routes.gitignores.iter().flat_map(Gitignores::refused) {
            for route in self.routes.ids().into_iter().map(|id| &self.routes[id]) {
                let is_below =
                    route.resolution.end.starts_with(&dir) && route.resolution.end.is_dir();
                if is_below || self.routes.name(route, &dir, Interest::Contents).is_some() {
                    self.watches.trouble(&route.key, || why.clone());
                }
            }
        }
    }

    /// Lists a folder that a look has found. If it was `replaced`, all that is known of it is in doubt.
    pub(super) fn enter(&mut self, dir: &Path, replaced: bool) {
        // One that seems empty may just have become readable.
        let seems_empty = self.index.folder(dir).is_none_or(|it| it.names().next().is_none());
        if !self.index.is_listed(dir) && self.routes.want(dir, Interest::Contents) {
            self.index.folder_mut(dir).listed = Some(file::time(Timestamp::now()));
        } else if !replaced && !seems_empty {
            return;
        }
        self.index.listed_under(dir).iter().for_each(|dir| self.relist(dir, PathEvent::Changed));
    }

    fn relist(&mut self, dir: &Path, what: PathEvent) {
        let entries = self.subscribe_and_list(dir);
        let names: HashSet<_> = entries.iter().map(DirEntry::file_name).collect();
        let known = self.index.folder(dir).into_iter().flat_map(|folder| folder.names());
        let gone = known.filter(|name| !names.contains(*name)).map(|name| dir.join(name));
        gone.collect::<Vec<_>>().iter().for_each(|path| self.note(path, PathEvent::Replaced));
        for entry in entries {
            if let Ok(metadata) = entry.metadata() {
                self.check(&entry.path(), &metadata, what);
            }
        }
    }

    fn check(&mut self, path: &Path, metadata: &fs::Metadata, what: PathEvent) {
        if metadata.is_dir() {
            if self.index.version(path) != Version::Folder {
                self.note(path, PathEvent::Replaced);
            }
            return;
        }
        let file = File::unhashed(metadata);
        if !self.index.knows(path, &file.stamp) {
            return self.note(path, what);
        }
        match self.index.file(path) {
            Some(known) if known.fresh && known.hash.is_some() => self.backlog.recheck(path.into()),
            Some(_) => {}
            None => self.index.put(path, OnDisk::File(file)),
        }
    }

    /// Subscribes before it lists, so that no change falls between the two. What cannot be read is empty.
    pub(super) fn subscribe_and_list(&mut self, dir: &Path) -> Vec<DirEntry> {
        let subscribed = self.source.subscribe(dir, Detail::Everything);
        let listed = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let error = subscribed.as_ref().err().or(listed.as_ref().err());
        self.index.folder_mut(dir).unsubscribed = error.is_some();
        if let Some(error) = error {
            for (route, name) in self.routes.wanting(dir, Interest::Contents) {
                if is_trouble(error, name == route.dep.root) {
                    self.watches.trouble(&route.key, || cannot_watch(&name, error));
                }
            }
        }
        listed.unwrap_or_default()
    }

    /// What a listing tells of a file. Polling needs its stamp too, as a mount's clock may be off.
    pub(super) fn entry(&self, listed: &DirEntry) -> KnownFile {
        match self.next_poll.and_then(|_| listed.metadata().ok()) {
            Some(metadata) => KnownFile::Seen(File::unhashed(&metadata).into()),
            None => KnownFile::Listed { inode: listed.ino() },
        }
    }
}

/// A folder that has just gone will be heard of. Another user's, such as a database's volume, is
/// passed over unless it is `essential`.
pub fn is_trouble(error: &io::Error, essential: bool) -> bool {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => false,
        ErrorKind::PermissionDenied => essential,
        _ => true,
    }
}

pub fn cannot_watch(dir: &Path, error: &io::Error) -> String {
    format!("cannot watch {}: {error}", dir.display())
}
