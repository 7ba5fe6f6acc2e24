//! Paths that wait for a look, and what was heard of each meanwhile.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    path::{Path, PathBuf},
};

use super::source::{PathEvent, Source};

#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub wrote: bool,
    pub attributes: bool,
    /// It may be another folder than before.
    pub replaced: bool,
    /// How many finished versions there have been. A look sees only the last.
    pub versions: u32,
    writer: Writer,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Writer {
    #[default]
    None,
    /// Its closing will be heard, if it really has the file open.
    Heard,
    Possible,
}

impl Activity {
    fn note(&mut self, what: PathEvent) {
        use PathEvent::*;
        self.wrote |= matches!(what, Created | Wrote | MovedIn | Changed | ChangedUnheard);
        self.attributes |= matches!(what, Attributes | Opened);
        self.replaced |= what.renames();
        self.versions += match what {
            Closed => u32::from(self.writer != Writer::None),
            MovedIn => 1,
            ChangedUnheard => 2,
            _ => 0,
        };
        self.writer = match what {
            Created | Wrote => Writer::Heard,
            Closed | MovedIn | Removed => Writer::None,
            Opened | Changed | ChangedUnheard if self.writer == Writer::None => Writer::Possible,
            _ => self.writer,
        };
    }
}

#[derive(Default)]
pub struct Backlog {
    /// No writer has these open, so they can be looked at, in the order of `queue`.
    closed: HashMap<PathBuf, Activity>,
    queue: VecDeque<PathBuf>,
    open: HashMap<PathBuf, Activity>,
    /// Logs and databases, which were waited for in vain and are not waited for again.
    always_open: HashSet<PathBuf>,
}

impl Backlog {
    /// `wait` says whether a look should wait for the file's writer.
    pub fn note(&mut self, path: &Path, what: PathEvent, wait: bool) {
        let earlier = self.closed.remove(path).or_else(|| self.open.remove(path));
        let mut activity = earlier.unwrap_or_default();
        activity.note(what);
        if what == PathEvent::Closed || what.renames() {
            self.always_open.remove(path);
        }
        if wait && activity.writer != Writer::None {
            self.open.insert(path.into(), activity);
        } else {
            self.put(path.into(), activity);
        }
    }

    /// Asks for a look although nothing was heard.
    pub fn recheck(&mut self, path: PathBuf) {
        if !self.has(&path) {
            self.put(path, Activity::default());
        }
    }

    fn put(&mut self, path: PathBuf, activity: Activity) {
        self.queue.push_back(path.clone());
        self.closed.insert(path, activity);
    }

    pub fn has(&self, path: &Path) -> bool {
        self.closed.contains_key(path) || self.open.contains_key(path)
    }

    /// At most this many are ready for a look.
    pub fn ready(&self) -> usize {
        self.queue.len()
    }

    /// `None` for a path that has been looked at or opened since it was queued.
    pub fn pop(&mut self) -> Option<(PathBuf, Activity)> {
        self.closed.remove_entry(&self.queue.pop_front()?)
    }

    pub fn open(&self) -> Vec<PathBuf> {
        self.open.keys().cloned().collect()
    }

    /// Makes an open file ready, unless it really has a writer that is worth waiting for.
    pub fn release(&mut self, path: &Path, patient: bool, source: &mut dyn Source) -> bool {
        let Some(activity) = self.open.get(path).copied() else { return true };
        if !source.has_writer(path).unwrap_or(activity.writer == Writer::Heard) {
            self.always_open.remove(path);
        } else if !patient {
            self.always_open.insert(path.into());
        } else if !self.always_open.contains(path) {
            return false;
        }
        self.open.remove(path);
        self.put(path.into(), Activity { writer: Writer::None, ..activity });
        true
    }
}
