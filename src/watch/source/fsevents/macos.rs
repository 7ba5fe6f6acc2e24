//! The calls to macOS: FSEvents through the notify crate, kqueue, and the spelling of names.

use std::{
    any::Any,
    collections::BTreeSet,
    fs::{self, File},
    io::{self, PipeWriter},
    mem::MaybeUninit,
    os::{
        fd::AsRawFd,
        unix::fs::{DirEntryExt, MetadataExt, OpenOptionsExt},
    },
    path::PathBuf,
    ptr, thread,
    time::Duration,
};

use notify::{Config, EventKindMask, PathOp, RecommendedWatcher, Watcher};
use rustix::{
    event::kqueue::{Event, EventFilter, EventFlags, VnodeEvents, kevent, kqueue},
    io::retry_on_intr,
};

use super::{Deliver, Report, System, roots::Roots};

pub const SYSTEM: System = System { start, spell };

fn start(roots: &Roots, deliver: Deliver) -> io::Result<Box<dyn Any>> {
    let names = hear_names(&roots.folders, deliver.clone())?;
    let config = Config::default().with_event_kinds(EventKindMask::CORE);
    let watcher = RecommendedWatcher::new(move |event| deliver(Report::of(event)), config);
    let mut watcher = watcher.map_err(io::Error::other)?;
    let trees = roots.trees.iter().map(PathOp::watch_recursive).collect();
    watcher.update_paths(trees).map_err(|error| io::Error::other(error.source))?;
    Ok(Box::new((watcher, names)))
}

/// Closing the pipe ends the thread that waits for the queue.
fn hear_names(folders: &BTreeSet<PathBuf>, deliver: Deliver) -> io::Result<PipeWriter> {
    // One that is missing is heard of through the folder above it.
    let open = |dir| {
        File::options().read(true).custom_flags(libc::O_EVTONLY | libc::O_DIRECTORY).open(dir)
    };
    let folders: Vec<_> = folders.iter().flat_map(open).collect();
    let (queue, (closed, closer)) = (kqueue()?, io::pipe()?);
    let writes =
        |dir: &File| EventFilter::Vnode { vnode: dir.as_raw_fd(), flags: VnodeEvents::WRITE };
    let filters = folders.iter().map(writes).chain([EventFilter::Read(closed.as_raw_fd())]);
    let add = |filter| Event::new(filter, EventFlags::ADD | EventFlags::CLEAR, ptr::null_mut());
    let (changes, mut none): (Vec<_>, [Event; 0]) = (filters.map(add).collect(), []);
    // SAFETY: the thread keeps every descriptor open for as long as it uses the queue.
    unsafe { kevent(&queue, &changes, &mut none, Some(Duration::ZERO)) }?;
    thread::Builder::new().spawn(move || {
        let _kept_open = (folders, closed);
        let is_write = || {
            let mut next = [MaybeUninit::uninit()];
            // SAFETY: as above.
            let (events, _) = unsafe { kevent(&queue, &[], &mut next, None) }?;
            Ok(events.iter().all(|event| matches!(event.filter(), EventFilter::Vnode { .. })))
        };
        while retry_on_intr(is_write) == Ok(true) {
            deliver(Report::NamesChanged);
        }
    })?;
    Ok(closer)
}

/// `realpath` gives the names that are on the disk, but would follow a symlink.
fn spell(path: PathBuf) -> PathBuf {
    let name = || match path.symlink_metadata().ok()? {
        link if link.is_symlink() => {
            let mut entries = fs::read_dir(path.parent()?).ok()?.flatten();
            Some(entries.find(|entry| entry.ino() == link.ino())?.file_name())
        }
        _ => Some(path.canonicalize().ok()?.file_name()?.to_owned()),
    };
    match name() {
        Some(name) => path.with_file_name(name),
        None => path,
    }
}
