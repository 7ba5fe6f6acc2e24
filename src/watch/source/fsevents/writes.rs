//! What a report of FSEvents means for a file, and whether that file is still being written.
//!
//! FSEvents reports a creation or a truncation at once, and sets the content flag only when a writer
//! closes the file. But for up to 30 s, each report also repeats the flags of the path's earlier
//! ones. So the flags are weighed against the file's times, and against the report before.

use std::{
    collections::HashMap,
    ops::BitOr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::watch::{
    file::{File, Stamp},
    source::PathEvent,
};

/// Longer than FSEvents repeats a flag, and than a burst lasts.
const REMEMBERED: Duration = Duration::from_secs(35);
/// How long a file that may have a writer is waited for. An empty one gets no content flag, ever.
const DOUBT: Duration = Duration::from_secs(1);
/// A file of this size is no editor's save, which must not be made to wait.
const LARGE: u64 = 1 << 20;
/// A write sets a file's two times no further apart than this many nanoseconds.
const ONE_WRITE: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flags(u8);

impl Flags {
    /// Any report may be of this, so it needs no bit.
    pub const METADATA: Self = Self(0);
    pub const CREATED: Self = Self(1);
    pub const REMOVED: Self = Self(2);
    /// Or cloned: a whole file took the name.
    pub const RENAMED: Self = Self(4);
    pub const CONTENT: Self = Self(8);

    pub fn renames(self) -> bool {
        self.has(Self::CREATED | Self::REMOVED | Self::RENAMED)
    }

    fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    None,
    /// It is waited for until [`DOUBT`] has passed.
    Possible,
    /// It is waited for as long as a burst may last.
    Certain,
}

#[derive(Clone, Copy)]
struct Heard {
    at: Instant,
    flags: Flags,
    stamp: Stamp,
    writer: Writer,
}

/// The last report of each file.
#[derive(Default)]
pub struct Writes {
    heard: HashMap<PathBuf, Heard>,
    swept: Option<Instant>,
}

impl Writes {
    pub fn hear(&mut self, path: &Path, flags: Flags) -> PathEvent {
        let at = Instant::now();
        if self.swept.is_none_or(|swept| at - swept > REMEMBERED) {
            self.heard.retain(|_, heard| at - heard.at < REMEMBERED);
            self.swept = Some(at);
        }
        let Some(metadata) = path.symlink_metadata().ok().filter(|it| it.is_file()) else {
            // The next file of this name inherits the flags.
            if let Some(heard) = self.heard.get_mut(path) {
                (heard.at, heard.stamp.inode) = (at, 0);
            }
            return if flags.renames() { PathEvent::Changed } else { PathEvent::Attributes };
        };
        let file = File::unhashed(&metadata);
        let earlier = self.heard.get(path).copied().filter(|heard| at - heard.at < REMEMBERED);
        let (what, writer) = judge(flags, &file, metadata.nlink() > 1, earlier);
        self.heard.insert(path.into(), Heard { at, flags, stamp: file.stamp, writer });
        what
    }

    pub fn has_writer(&mut self, path: &Path) -> bool {
        let now = path.symlink_metadata().ok().map(|metadata| Stamp::of(&metadata));
        let both = self.heard.get_mut(path).zip(now);
        let Some((heard, now)) = both.filter(|(heard, now)| heard.stamp.inode == now.inode) else {
            return false;
        };
        // A write with no report is one to a file that is still open.
        if is_written(heard.stamp, now) {
            let was_awaited = heard.writer != Writer::None;
            let writer = if was_awaited { Writer::Certain } else { Writer::Possible };
            *heard = Heard { at: Instant::now(), stamp: now, writer, ..*heard };
        }
        match heard.writer {
            Writer::None => false,
            Writer::Possible => heard.at.elapsed() < DOUBT,
            Writer::Certain => true,
        }
    }
}

fn judge(
    flags: Flags,
    file: &File,
    is_hard_link: bool,
    earlier: Option<Heard>,
) -> (PathEvent, Writer) {
    use PathEvent::{Attributes, Changed, Opened};
    let stamp = file.stamp;
    let same_file = earlier.filter(|heard| heard.stamp.inode == stamp.inode);
    let writer = same_file.map_or(Writer::None, |heard| heard.writer);
    let is_unwritten = same_file.is_some_and(|heard| !is_written(heard.stamp, stamp));
    let may_be_old = |flag| earlier.is_some_and(|heard| heard.flags.has(flag));
    let is_moved_in =
        flags.has(Flags::RENAMED) && (same_file.is_none() || !may_be_old(Flags::RENAMED));
    let is_created = flags.has(Flags::CREATED) && !is_hard_link;

    if file.looks_touched && (same_file.is_some() || earlier.is_none()) {
        (Attributes, Writer::None)
    } else if is_moved_in {
        (Changed, Writer::None)
    } else if is_unwritten && (writer == Writer::None || !flags.has(Flags::CONTENT)) {
        (Attributes, writer)
    } else if flags.has(Flags::CONTENT) {
        let may_be_start = may_be_old(Flags::CONTENT) && writer == Writer::None;
        let is_in_doubt = stamp.size == 0 || (may_be_start && stamp.size >= LARGE);
        (Changed, if is_in_doubt { Writer::Possible } else { Writer::None })
    } else if is_created && stamp.size > 0 {
        (Changed, Writer::Certain)
    } else if is_created || (!is_hard_link && stamp.changed.abs_diff(stamp.modified) < ONE_WRITE) {
        (Opened, Writer::Possible)
    } else {
        (Attributes, Writer::None)
    }
}

fn is_written(before: Stamp, now: Stamp) -> bool {
    (before.size, before.modified) != (now.size, now.modified)
}
