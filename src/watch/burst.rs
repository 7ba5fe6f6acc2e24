//! One watch's changes, from the first event until all is quiet.

use std::{
    collections::BTreeMap,
    mem,
    path::Path,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use super::file::Version;
use crate::model::{ChangedPaths, Touches};

/// The most that a long burst adds to the quiet that ends it.
const MAX_GROWTH: Duration = Duration::from_millis(200);
/// A burst ends after this long whatever goes on, unless the debounce itself is longer.
const MAX_LENGTH: Duration = Duration::from_secs(10);
/// How often a file that holds a burst up is checked, in case its closing goes unheard.
const RECHECK: Duration = Duration::from_millis(100);
const LONG_HOLD: Duration = Duration::from_secs(2);

/// What one look found at a path, or several looks in a row.
#[derive(Clone, Copy)]
pub struct Change {
    pub before: Version,
    pub now: Version,
    /// In between it had other bytes, or may have had.
    pub differed_meanwhile: bool,
    pub wrote: bool,
    /// Its time was set.
    pub touched: bool,
}

impl Change {
    pub const CERTAIN: Self = Self::from_to(Version::UNKNOWN, Version::UNKNOWN);

    pub const fn from_to(before: Version, now: Version) -> Self {
        Self { before, now, differed_meanwhile: false, wrote: false, touched: false }
    }

    fn then(&mut self, next: Self) {
        // A file that is briefly missing is being replaced.
        let differed_meanwhile =
            self.now != Version::Missing && !self.now.has_bytes_of(self.before);
        self.differed_meanwhile |= differed_meanwhile || next.differed_meanwhile;
        self.wrote |= next.wrote;
        self.touched |= next.touched;
        self.now = next.now;
    }

    fn counts(&self, path: &Path, touches: &Touches) -> bool {
        // What came and went was a temporary file.
        !self.now.is_same_as(self.before)
            || (self.differed_meanwhile && self.before != Version::Missing)
            || (self.touched && !self.wrote && touches.count_at(path))
    }
}

pub struct Burst {
    debounce: Duration,
    began: Instant,
    stirred: Instant,
    held_until: Instant,
    pub was_held_long: bool,
    /// Shared with the other watches that saw them, since dozens may cover one large tree.
    changes: BTreeMap<Arc<Path>, Rc<Change>>,
}

impl Burst {
    pub fn new(debounce: Duration, now: Instant) -> Self {
        Self {
            debounce,
            began: now,
            stirred: now,
            held_until: now,
            was_held_long: false,
            changes: BTreeMap::new(),
        }
    }

    pub fn stir(&mut self, now: Instant) {
        (self.stirred, self.held_until) = (now, now);
    }

    /// One of its files is still being written. Says whether the wait has just become a long one.
    pub fn wait_for_writer(&mut self, now: Instant) -> bool {
        self.held_until = now + RECHECK;
        now - self.began > LONG_HOLD && !mem::replace(&mut self.was_held_long, true)
    }

    /// The longer events have kept coming, the longer a pause in them may be.
    pub fn due(&self) -> Instant {
        let quiet = self.debounce + (self.stirred - self.began).min(MAX_GROWTH);
        (self.stirred + quiet).max(self.held_until).min(self.limit())
    }

    pub fn limit(&self) -> Instant {
        self.began + MAX_LENGTH.max(self.debounce)
    }

    pub fn record(&mut self, path: Arc<Path>, change: Rc<Change>) {
        let follow_up = |earlier: &mut Rc<Change>| Rc::make_mut(earlier).then(*change);
        self.changes.entry(path).and_modify(follow_up).or_insert(change);
    }

    /// Its reader has seen the path as it is now.
    pub fn forget(&mut self, path: &Path) {
        self.changes.remove(path);
    }

    /// A run reads the files now: whatever differs stays a change, even if it is undone.
    pub fn pin(&mut self) {
        let differing = self.changes.values_mut().filter(|it| !it.now.is_same_as(it.before));
        differing.for_each(|change| Rc::make_mut(change).before = Version::UNKNOWN);
    }

    /// The paths that changed, sorted. A new folder is listed only if nothing in it is.
    pub fn finish(self, touches: &Touches) -> ChangedPaths {
        let mut changes =
            self.changes.into_iter().filter(|(path, it)| it.counts(path, touches)).peekable();
        let mut paths = Vec::new();
        while let Some((path, change)) = changes.next() {
            let is_new_folder = (change.before, change.now) == (Version::Missing, Version::Folder);
            if !(is_new_folder && changes.peek().is_some_and(|(next, _)| next.starts_with(&path))) {
                paths.push(path);
            }
        }
        paths.into()
    }
}
