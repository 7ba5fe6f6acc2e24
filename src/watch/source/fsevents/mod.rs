//! macOS's events. Every decision is made here, where Linux can test it: `macos` only makes the calls.
//!
//! Subscriptions go in, and `roots` turns them into what the system is asked for. Its reports come
//! back vague, and `writes` works out from the disk what they mean.

#[cfg(target_os = "macos")]
pub mod macos;
pub mod roots;
pub mod writes;

use std::{
    any::Any,
    collections::HashMap,
    fs, io, mem,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use notify::{EventKind, event::ModifyKind};
use roots::Roots;
use tempfile::TempDir;
use writes::{Flags, Writes};

use super::{Detail, Event, PathEvent, Source, Spell, Wake};
use crate::watch::file::Stamp;

/// How long `sync` waits for the system to deliver.
const SYNC_PATIENCE: Duration = Duration::from_secs(1);

/// The calls that need a Mac.
#[derive(Clone, Copy)]
pub struct System {
    /// Delivers reports until its result is dropped.
    pub start: fn(&Roots, Deliver) -> io::Result<Box<dyn Any>>,
    pub spell: Spell,
}

pub type Deliver = Arc<dyn Fn(Report) + Send + Sync>;

#[derive(Debug, PartialEq)]
pub enum Report {
    At(PathBuf, Flags),
    /// This root, or a folder above it, has moved or gone.
    RootChanged(PathBuf),
    /// One of [`Roots::folders`] has gained or lost a name.
    NamesChanged,
    Dropped,
}

pub struct FsEvents {
    system: System,
    wake: Wake,
    folders: HashMap<PathBuf, Folder>,
    stream: Option<Stream>,
    state: State,
    writes: Writes,
    events: Vec<Event>,
}

/// What is wanted of one folder.
#[derive(Default)]
struct Folder {
    everything: bool,
    /// By path, with what was last known to be there.
    entries: HashMap<PathBuf, Found>,
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    Folder { inode: u64 },
    File(Stamp),
    Other(Stamp),
}

#[derive(PartialEq)]
enum State {
    Current,
    /// The stream has the wrong roots, until `apply`.
    Behind,
    /// No stream could be started. Each `subscribe` tries again, since it can report why.
    Failed,
}

struct Stream {
    _running: Box<dyn Any>,
    roots: Roots,
    received: mpsc::Receiver<Report>,
    /// Events come in order, so that of a file made in here marks a point in time.
    marks: TempDir,
    marks_made: u64,
}

impl Report {
    /// notify makes an event of each flag. `keep` joins them again.
    pub fn of(event: notify::Result<notify::Event>) -> Self {
        let event = event.ok().filter(|event| !event.need_rescan());
        let Some((Some(path), event)) = event.map(|mut event| (event.paths.pop(), event)) else {
            return Self::Dropped;
        };
        let flags = match event.kind {
            _ if event.info() == Some("root changed") => return Self::RootChanged(path),
            EventKind::Create(_) if event.info() == Some("is: clone") => Flags::RENAMED,
            EventKind::Create(_) => Flags::CREATED,
            EventKind::Remove(_) => Flags::REMOVED,
            EventKind::Modify(ModifyKind::Name(_)) => Flags::RENAMED,
            EventKind::Modify(ModifyKind::Data(_)) => Flags::CONTENT,
            _ => Flags::METADATA,
        };
        Self::At(path, flags)
    }
}

impl Found {
    fn at(path: &Path) -> Self {
        match path.symlink_metadata().map(|it| (it.file_type(), Stamp::of(&it))) {
            Err(_) => Self::Nothing,
            Ok((kind, Stamp { inode, .. })) if kind.is_dir() => Self::Folder { inode },
            Ok((kind, stamp)) if kind.is_file() => Self::File(stamp),
            Ok((_, stamp)) => Self::Other(stamp),
        }
    }
}

impl FsEvents {
    pub fn new(system: System, wake: Wake) -> Self {
        let (folders, stream, writes, events) = Default::default();
        Self { system, wake, folders, stream, state: State::Current, writes, events }
    }

    /// A stream cannot change without a gap, so a new one starts before the old one is emptied.
    fn restart(&mut self) -> io::Result<()> {
        self.state = State::Failed;
        let marks = TempDir::new_in(std::env::temp_dir().canonicalize()?)?;
        self.forget_vanished();
        let mut roots = self.roots();
        roots.trees.insert(marks.path().into());
        let ((sender, received), wake) = (mpsc::channel(), self.wake.clone());
        let deliver = move |report| drop(sender.send(report).map(|()| wake()));
        let _running = (self.system.start)(&roots, Arc::new(deliver))?;
        self.state = State::Current;
        self.sync();
        self.stream = Some(Stream { _running, roots, received, marks, marks_made: 0 });
        // The old stream's last events are yet to be taken.
        (self.wake)();
        Ok(())
    }

    /// A missing file cannot be a root. Its return must not pass for a save, which restarts nothing.
    fn forget_vanished(&mut self) {
        for (path, found) in self.folders.values_mut().flat_map(|folder| &mut folder.entries) {
            if matches!(found, Found::File(_)) && !path.is_file() {
                *found = Found::Nothing;
                self.events.push(Event::At(path.clone(), PathEvent::Replaced));
            }
        }
    }

    fn roots(&self) -> Roots {
        // FSEvents would report under only one of two spellings.
        let is_spelled_right = |path: &&PathBuf| (self.system.spell)(path.into()) == **path;
        let whole = self.folders.iter().filter(|(_, folder)| folder.everything).map(|it| it.0);
        let is_top = |dir: &&PathBuf| {
            !dir.parent().and_then(|above| self.folders.get(above)).is_some_and(|it| it.everything)
        };
        let trees = whole.filter(is_top).filter(|dir| dir.is_dir()).filter(is_spelled_right);
        let entries = self.folders.values().flat_map(|folder| &folder.entries);
        let (files, names): (Vec<_>, Vec<_>) =
            entries.partition(|(_, found)| matches!(found, Found::File(_)));
        let files = files.into_iter().map(|it| it.0).filter(is_spelled_right);
        let home = std::env::home_dir().unwrap_or_default();
        Roots::new(trees.chain(files).cloned(), names.into_iter().map(|it| &**it.0), &home)
    }

    fn hears(&self, path: &Path) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.roots.hear(path))
    }

    fn fall_behind(&mut self) {
        if self.state == State::Current {
            self.state = State::Behind;
            (self.wake)();
        }
    }

    fn keep(&mut self, reports: Vec<Report>) {
        let (mut reports, mut names_changed) = (reports.into_iter().peekable(), false);
        while let Some(report) = reports.next() {
            match report {
                Report::At(path, mut flags) => {
                    while let Some(Report::At(_, more)) =
                        reports.next_if(|next| matches!(next, Report::At(it, _) if *it == path))
                    {
                        flags = flags | more;
                    }
                    self.keep_at(path, flags);
                }
                Report::RootChanged(path) => {
                    self.events.push(Event::At(path, PathEvent::Replaced));
                }
                Report::NamesChanged => names_changed = true,
                Report::Dropped => {
                    self.writes = Writes::default();
                    self.events.push(Event::Overflow);
                }
            }
        }
        if names_changed {
            self.check_unheard();
        }
    }

    fn keep_at(&mut self, path: PathBuf, flags: Flags) {
        let Some(folder) = path.parent().and_then(|dir| self.folders.get_mut(dir)) else { return };
        if flags.renames() {
            // On most Macs, a new `src` is also the `Src` that was missing.
            let folded = |path: &Path| path.to_string_lossy().to_lowercase();
            let missing = folder.entries.iter().filter(|(_, found)| **found == Found::Nothing);
            let alike = missing.filter(|(it, _)| **it != path && folded(it) == folded(&path));
            self.events.extend(alike.map(|(it, _)| Event::At(it.clone(), PathEvent::Replaced)));
        }
        if let Some(known) = folder.entries.get_mut(&path) {
            let (before, now) = (*known, Found::at(&path));
            *known = now;
            let is_saved = matches!((before, now), (Found::File(_), Found::File(_)));
            if before != now && !is_saved && !path.parent().is_some_and(|dir| self.hears(dir)) {
                self.fall_behind();
            }
        } else if !folder.everything {
            return;
        }
        if flags.renames() {
            self.events.push(Event::At(path.clone(), PathEvent::Replaced));
        }
        let what = self.writes.hear(&path, flags);
        self.events.push(Event::At(path, what));
    }

    /// Looks at the entries that FSEvents does not report on, or not yet.
    fn check_unheard(&mut self) {
        let entries = self.folders.values().flat_map(|folder| &folder.entries);
        let changed =
            entries.filter(|(path, known)| !self.hears(path) && Found::at(path) != **known);
        for path in Vec::from_iter(changed.map(|(path, _)| path.clone())) {
            self.keep_at(path, Flags::REMOVED);
        }
    }
}

impl Source for FsEvents {
    /// A tree is heard at once, since it is about to be listed. Entries come by the dozen, so they
    /// share one restart, which finds what has happened to them meanwhile.
    fn subscribe(&mut self, dir: &Path, detail: Detail) -> io::Result<()> {
        let is_heard = self.hears(dir);
        let folder = self.folders.entry(dir.into()).or_default();
        match detail {
            Detail::Everything => folder.everything = true,
            Detail::Name(path) | Detail::Entry(path) if !folder.entries.contains_key(path) => {
                folder.entries.insert(path.into(), Found::at(path));
                if !is_heard {
                    self.fall_behind();
                }
            }
            _ => {}
        }
        let is_urgent = self.state == State::Failed || (detail == Detail::Everything && !is_heard);
        if is_urgent { self.restart() } else { Ok(()) }
    }

    fn unsubscribe(&mut self, dir: &Path) {
        if self.folders.remove(dir).is_some() && !dir.parent().is_some_and(|it| self.hears(it)) {
            self.fall_behind();
        }
    }

    fn subscriptions(&self) -> Vec<PathBuf> {
        self.folders.keys().cloned().collect()
    }

    fn apply(&mut self) {
        if self.state == State::Behind && self.restart().is_err() {
            // A rescan subscribes again, and so gets the error.
            self.events.push(Event::Overflow);
            (self.wake)();
        }
    }

    fn sync(&mut self) {
        let reports = self.stream.as_mut().map(Stream::until_now);
        self.keep(reports.unwrap_or_default());
        self.check_unheard();
    }

    fn take(&mut self) -> Vec<Event> {
        let reports = self.stream.iter().flat_map(|stream| stream.received.try_iter()).collect();
        self.keep(reports);
        mem::take(&mut self.events)
    }

    fn has_writer(&mut self, path: &Path) -> Option<bool> {
        Some(self.writes.has_writer(path))
    }

    fn spelling(&self) -> Spell {
        self.system.spell
    }
}

impl Stream {
    fn until_now(&mut self) -> Vec<Report> {
        self.marks_made += 1;
        let mark = self.marks.path().join(self.marks_made.to_string());
        let (deadline, mut reports) = (Instant::now() + SYNC_PATIENCE, Vec::new());
        let mut waiting = fs::write(&mark, "").is_ok();
        while waiting && let Ok(report) = self.received.recv_timeout(deadline - Instant::now()) {
            waiting = !matches!(&report, Report::At(path, _) if *path == mark);
            reports.push(report);
        }
        let _ = fs::remove_file(mark);
        reports
    }
}
