//! Where file events come from.

#[cfg(any(test, target_os = "macos"))]
pub mod fsevents;
#[cfg(target_os = "linux")]
pub mod inotify;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::os;

/// Tells the watcher's thread that there are events to take.
pub type Wake = Arc<dyn Fn() + Send + Sync>;
pub type Open = fn(Wake) -> Box<dyn Source>;
/// Gives a path whose last name is written as it is on the disk, and so in events.
pub type Spell = fn(PathBuf) -> PathBuf;

/// Paths are free of symlinks.
pub trait Source {
    /// Hears of the entries of the folder that is at `dir` now, in at least this detail.
    fn subscribe(&mut self, dir: &Path, detail: Detail) -> io::Result<()>;
    fn unsubscribe(&mut self, dir: &Path);
    fn subscriptions(&self) -> Vec<PathBuf>;
    /// Finishes what `subscribe` and `unsubscribe` have put off. Nothing is missed until then.
    fn apply(&mut self) {}
    /// Makes sure that the next `take` has the events of everything done so far.
    fn sync(&mut self) {}
    fn take(&mut self) -> Vec<Event>;
    /// Whether a file is still being written, if that can be told.
    fn has_writer(&mut self, path: &Path) -> Option<bool> {
        os::has_writer(path)
    }
    fn spelling(&self) -> Spell {
        |path| path
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail<'a> {
    /// Whether this entry comes or goes: enough for a folder on the way to a dep.
    Name(&'a Path),
    /// All that happens to this one entry.
    Entry(&'a Path),
    Everything,
}

pub enum Event {
    At(PathBuf, PathEvent),
    /// Events were dropped.
    Overflow,
}

#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "neither system tells of all of these")]
pub enum PathEvent {
    /// A new file, most likely still open.
    Created,
    Wrote,
    /// By a process that had it open for writing.
    Closed,
    /// A whole file took this name.
    MovedIn,
    /// A file went.
    Removed,
    /// A folder may have come or gone.
    Replaced,
    Attributes,
    /// Either its attributes changed, or a write began.
    Opened,
    /// It was written, and no word of its closing will follow.
    Changed,
    /// As `Changed`, and there may have been versions that nobody saw.
    ChangedUnheard,
}

impl PathEvent {
    /// The name may now lead somewhere else.
    pub fn renames(self) -> bool {
        matches!(self, Self::Created | Self::MovedIn | Self::Removed | Self::Replaced)
    }
}

/// No events at all, for when the watcher polls.
pub struct NoEvents;

impl Source for NoEvents {
    fn subscribe(&mut self, _: &Path, _: Detail) -> io::Result<()> {
        Ok(())
    }

    fn unsubscribe(&mut self, _: &Path) {}

    fn subscriptions(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn take(&mut self) -> Vec<Event> {
        Vec::new()
    }
}
