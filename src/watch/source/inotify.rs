//! Linux's events, read directly: only an empty kernel queue proves that nothing is under way, which
//! a flush and every trusted hash depend on.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    io::{self, PipeWriter},
    mem::{self, MaybeUninit},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags},
    io::Errno,
};

use super::{Detail, Event, PathEvent, Source, Wake};
use crate::support::diagnostics::crash;

/// Past this many unhandled events a rescan is cheaper than keeping more.
const MAX_QUEUED: usize = 1 << 20;

pub struct Inotify {
    wake: Wake,
    /// Opened on first use. Closing the pipe ends the thread that reads the queue.
    open: Option<(Arc<Queue>, PipeWriter)>,
    watches: HashMap<Arc<Path>, i32>,
    /// A folder that has just moved, or is mounted twice, has several paths.
    paths: HashMap<i32, Vec<Arc<Path>>>,
}

/// A thread of its own empties the kernel's short queue into this one, however busy the watcher is.
struct Queue {
    kernel: OwnedFd,
    events: Mutex<Vec<(i32, ReadFlags, OsString)>>,
}

impl Inotify {
    pub fn new(wake: Wake) -> Self {
        Self { wake, open: None, watches: HashMap::new(), paths: HashMap::new() }
    }

    fn queue(&mut self) -> io::Result<&Queue> {
        let open = match self.open.take() {
            Some(open) => open,
            None => Queue::open(self.wake.clone())?,
        };
        Ok(&self.open.insert(open).0)
    }
}

impl Source for Inotify {
    fn subscribe(&mut self, dir: &Path, detail: Detail) -> io::Result<()> {
        use WatchFlags as F;
        let mut flags = F::CREATE | F::DELETE | F::MOVE;
        if !matches!(detail, Detail::Name(_)) {
            flags |= F::MODIFY | F::CLOSE_WRITE | F::ATTRIB;
        }
        flags |= F::MASK_ADD | F::ONLYDIR | F::DONT_FOLLOW | F::EXCL_UNLINK;
        let added = inotify::add_watch(&self.queue()?.kernel, dir, flags);
        let watch = added.map_err(|error| at_limit(error, Errno::NOSPC, "watches"))?;
        if self.watches.get(dir) != Some(&watch) {
            self.unsubscribe(dir);
            let dir = Arc::<Path>::from(dir);
            self.paths.entry(watch).or_insert_with(|| Vec::with_capacity(1)).push(dir.clone());
            self.watches.insert(dir, watch);
        }
        Ok(())
    }

    fn unsubscribe(&mut self, dir: &Path) {
        let Some(watch) = self.watches.remove(dir) else { return };
        let paths = self.paths.entry(watch).or_default();
        paths.retain(|path| **path != *dir);
        if let (true, Some((queue, _))) = (paths.is_empty(), &self.open) {
            self.paths.remove(&watch);
            // The kernel has dropped it already if the folder was deleted.
            let _ = inotify::remove_watch(&queue.kernel, watch);
        }
    }

    fn subscriptions(&self) -> Vec<PathBuf> {
        self.watches.keys().map(|dir| dir.to_path_buf()).collect()
    }

    fn take(&mut self) -> Vec<Event> {
        let Some((queue, _)) = &self.open else { return Vec::new() };
        queue.fill();
        let queued = mem::take(&mut *queue.events.lock());
        let mut events = Vec::with_capacity(queued.len());
        for (watch, flags, name) in queued {
            if flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
                events.push(Event::Overflow);
            } else if !name.is_empty() {
                let dirs = self.paths.get(&watch).into_iter().flatten();
                events.extend(dirs.map(|dir| Event::At(dir.join(&name), what(flags))));
            }
        }
        events
    }
}

impl Queue {
    fn open(wake: Wake) -> io::Result<(Arc<Self>, PipeWriter)> {
        let kernel = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let kernel = kernel.map_err(|error| at_limit(error, Errno::MFILE, "instances"))?;
        let queue = Arc::new(Self { kernel, events: Mutex::default() });
        let (closed, closer) = io::pipe()?;
        let shared = queue.clone();
        thread::Builder::new().spawn(crash::vital_thread(move || {
            let (events, closed) = (&shared.kernel, &closed);
            let mut fds = [PollFd::new(events, PollFlags::IN), PollFd::new(closed, PollFlags::IN)];
            while fds[1].revents().is_empty() {
                let _interrupted = poll(&mut fds, None);
                if shared.fill() {
                    wake();
                }
            }
        }))?;
        Ok((queue, closer))
    }

    /// Says whether these are the first events since the last were taken.
    fn fill(&self) -> bool {
        let mut events = self.events.lock();
        let was_empty = events.is_empty();
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut reader = Reader::new(&self.kernel, &mut buffer);
        while let Ok(event) = reader.next() {
            let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
            events.push((event.wd(), event.events(), name.into()));
            if events.len() > MAX_QUEUED {
                *events = vec![(0, ReadFlags::QUEUE_OVERFLOW, OsString::new())];
            }
        }
        was_empty && !events.is_empty()
    }
}

fn what(flags: ReadFlags) -> PathEvent {
    let meanings = [
        (ReadFlags::ATTRIB, PathEvent::Attributes),
        (ReadFlags::MODIFY, PathEvent::Wrote),
        (ReadFlags::ISDIR, PathEvent::Replaced),
        (ReadFlags::CREATE, PathEvent::Created),
        (ReadFlags::CLOSE_WRITE, PathEvent::Closed),
        (ReadFlags::MOVED_TO, PathEvent::MovedIn),
    ];
    // A folder is only "modified" by setting its time.
    if flags.contains(ReadFlags::ISDIR | ReadFlags::MODIFY) {
        return PathEvent::Attributes;
    }
    meanings
        .into_iter()
        .find(|(flag, _)| flags.contains(*flag))
        .map_or(PathEvent::Removed, |it| it.1)
}

fn at_limit(error: Errno, limit: Errno, of: &str) -> io::Error {
    if error != limit {
        return error.into();
    }
    io::Error::other(format!(
        "out of inotify {of}. Raise the setting fs.inotify.max_user_{of} with sysctl, \
         or put `watch: {{poll: true}}` in kilter.yaml"
    ))
}
