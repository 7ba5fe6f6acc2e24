//! What Linux and macOS do differently.

pub use system::*;

#[cfg(target_os = "linux")]
mod system {
    use std::{
        io,
        os::{fd::AsRawFd, unix::fs::MetadataExt},
        path::Path,
    };

    use crate::watch::{
        file,
        source::{Source, Wake, inotify::Inotify},
    };

    const F_SETSIG: i32 = 10;

    pub fn native_source(wake: Wake) -> Box<dyn Source> {
        Box::new(Inotify::new(wake))
    }

    /// Whether any process has the file open for writing, if the system will say. It grants a read
    /// lease only when none has, and only to the file's owner.
    pub fn has_writer(path: &Path) -> Option<bool> {
        let Some(metadata) = path.symlink_metadata().ok().filter(|it| it.is_file()) else {
            return Some(false);
        };
        let file = file::open(path).ok()?;
        // SAFETY: both take numbers. A writer that comes before the file is closed again raises a
        // signal, which the first call changes from a fatal one to one that is ignored.
        let leased = unsafe {
            libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
                && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
        };
        if !leased && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock {
            return Some(true);
        }
        // A hard link is created without being opened.
        (leased || metadata.nlink() > 1).then_some(false)
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::path::Path;

    use crate::watch::source::{
        Source, Wake,
        fsevents::{FsEvents, macos},
    };

    pub fn native_source(wake: Wake) -> Box<dyn Source> {
        Box::new(FsEvents::new(macos::SYSTEM, wake))
    }

    pub fn has_writer(_: &Path) -> Option<bool> {
        None
    }
}
