//! Where file events come from.

#[cfg(target_os = "linux")]
pub mod inotify;
#[cfg(any(test, not(target_os = "linux")))]
pub mod portable;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Tells the watcher's thread that there are events to take.
pub type Wake = Arc<dyn Fn() + Send + Sync>;
pub type Open = fn(Wake) -> Box<dyn Source>;

/// Paths are free of symlinks.
pub trait Source {
    /// Hears of the entries of the folder that is at `dir` now, in at least this detail.
    fn subscribe(&mut self, dir: &Path, detail: Detail) -> io::Result<()>;
    fn unsubscribe(&mut self, dir: &Path);
    fn subscriptions(&self) -> Vec<PathBuf>;
    /// Makes sure that the next `take` has the events of everything done so far.
    fn sync(&mut self) {}
    fn take(&mut self) -> Vec<Event>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Names that come and go: enough for a folder on the way to a dep.
    Names,
    Everything,
}

pub enum Event {
    At(PathBuf, PathEvent),
    /// Events were dropped.
    Overflow,
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only inotify says this much"))]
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
