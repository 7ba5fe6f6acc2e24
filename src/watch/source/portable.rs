//! Events from the notify crate: FSEvents on macOS, which watches whole trees at no cost per folder.

use std::{
    collections::BTreeSet,
    fs, io,
    ops::Bound::{Included, Unbounded},
    path::{Path, PathBuf},
    sync::mpsc,
    time::{Duration, Instant},
};

use notify::{
    Config, EventKind, EventKindMask, PathOp, RecommendedWatcher, Watcher, event::ModifyKind,
};
use tempfile::TempDir;

use super::{Detail, Event, PathEvent, Source, Wake};

/// How long `sync` waits for the system to deliver.
const SYNC_PATIENCE: Duration = Duration::from_secs(1);

pub struct Portable {
    wake: Wake,
    dirs: BTreeSet<PathBuf>,
    stream: Option<Stream>,
    events: Vec<Event>,
    /// The top of a tree has been replaced since the stream began.
    stale: bool,
}

struct Stream {
    _watcher: RecommendedWatcher,
    trees: Vec<PathBuf>,
    received: mpsc::Receiver<notify::Result<notify::Event>>,
    /// Events come in order, so that of a file made in here marks a point in time.
    marks: TempDir,
    marks_made: u64,
}

impl Portable {
    pub fn new(wake: Wake) -> Self {
        Self { wake, dirs: BTreeSet::new(), stream: None, events: Vec::new(), stale: false }
    }

    /// A stream cannot change without a gap, so a new one starts before the old one is emptied.
    fn restart(&mut self) -> notify::Result<()> {
        let mut trees: Vec<_> = self.dirs.iter().filter(|dir| dir.is_dir()).cloned().collect();
        trees.dedup_by(|dir, tree| dir.starts_with(tree));
        let marks = TempDir::new_in(std::env::temp_dir().canonicalize()?)?;
        let (sender, received) = mpsc::channel();
        let wake = self.wake.clone();
        let deliver = move |event| drop(sender.send(event).map(|()| wake()));
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(deliver, config.with_follow_symlinks(false))?;
        let all = trees.iter().map(PathBuf::as_path).chain([marks.path()]);
        watcher.update_paths(all.map(PathOp::watch_recursive).collect()).map_err(|it| it.source)?;
        self.sync();
        self.stale = false;
        self.stream = Some(Stream { _watcher: watcher, trees, received, marks, marks_made: 0 });
        Ok(())
    }

    fn keep(&mut self, event: notify::Result<notify::Event>) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return self.events.push(Event::Overflow);
        };
        let kinds: &[PathEvent] = match event.kind {
            EventKind::Modify(ModifyKind::Metadata(_)) => &[PathEvent::Attributes],
            EventKind::Modify(ModifyKind::Data(_)) => &[PathEvent::Changed],
            _ => &[PathEvent::Replaced, PathEvent::Changed],
        };
        for path in event.paths {
            let in_dir = path.parent().is_some_and(|dir| self.dirs.contains(dir));
            let mut from_here = self.dirs.range::<Path, _>((Included(&*path), Unbounded));
            let leads_to_dir = from_here.next().is_some_and(|dir| dir.starts_with(&path));
            if in_dir || leads_to_dir {
                self.stale |= !in_dir && kinds.contains(&PathEvent::Replaced);
                self.events.extend(kinds.iter().map(|what| Event::At(path.clone(), *what)));
            }
        }
    }
}

impl Source for Portable {
    fn subscribe(&mut self, dir: &Path, detail: Detail) -> io::Result<()> {
        // FSEvents reports by itself when the way to a tree changes, and `keep` sees it inside one.
        if detail == Detail::Names {
            return Ok(());
        }
        self.dirs.insert(dir.into());
        let mut trees = self.stream.iter().flat_map(|stream| &stream.trees);
        if !self.stale && trees.any(|tree| dir.starts_with(tree)) {
            return Ok(());
        }
        self.restart().map_err(io::Error::other)
    }

    fn unsubscribe(&mut self, dir: &Path) {
        self.dirs.remove(dir);
        if self.stream.iter().any(|stream| stream.trees.iter().any(|tree| tree == dir)) {
            // If it fails, the old stream still covers everything.
            let _ = self.restart();
        }
    }

    fn subscriptions(&self) -> Vec<PathBuf> {
        // Deepest first, so that ending a whole tree restarts the stream once.
        self.dirs.iter().rev().cloned().collect()
    }

    fn sync(&mut self) {
        let Some(mut stream) = self.stream.take() else { return };
        stream.marks_made += 1;
        let mark = stream.marks.path().join(stream.marks_made.to_string());
        let deadline = Instant::now() + SYNC_PATIENCE;
        let mut waiting = fs::write(&mark, "").is_ok();
        while waiting && let Ok(event) = stream.received.recv_timeout(deadline - Instant::now()) {
            waiting = !event.as_ref().is_ok_and(|event| event.paths.contains(&mark));
            self.keep(event);
        }
        let _ = fs::remove_file(mark);
        self.stream = Some(stream);
    }

    fn take(&mut self) -> Vec<Event> {
        while let Some(event) = self.stream.as_ref().and_then(|it| it.received.try_recv().ok()) {
            self.keep(event);
        }
        std::mem::take(&mut self.events)
    }
}
