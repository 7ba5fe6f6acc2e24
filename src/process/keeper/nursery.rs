//! The process that keepers are forked from.

use std::{
    convert::Infallible,
    env,
    ffi::{CStr, OsStr},
    io,
    os::{
        fd::{AsFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, setsid};

use super::{serve, wire};
use crate::process::os;

/// Marks a process as the nursery. Its value is the descriptor limit that commands should get.
const MARKER: &str = "KILTER_NURSERY";
/// What `ps` shows. It does not say "kilter", so that `pkill -9 kilter` leaves keepers to clean up.
const NAME: &CStr = c"tree-keeper";

static NURSERY: Mutex<Option<(Child, UnixStream)>> = Mutex::new(None);

/// The limit that kilter was started with. Children keep it, since a high one breaks `select`.
static INHERITED_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Each child, connection and log costs kilter a descriptor or two.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = *INHERITED_LIMIT;
    // The second is macOS's OPEN_MAX, past which it may refuse whatever the hard limit says.
    let mut wishes = [maximum, Some(10240)].into_iter().filter(|wish| *wish > current);
    wishes.any(|current| setrlimit(Resource::Nofile, Rlimit { current, maximum }).is_ok());
}

/// The socket of a keeper that has no job yet.
pub fn new_keeper() -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    // macOS can lose a socket that its sender closes before it has arrived, so wait for a receipt.
    let ask = |nursery: &UnixStream| {
        wire::send(nursery, &(), &[theirs.as_fd()]).and_then(|()| wire::receive::<()>(nursery))
    };
    let mut nursery = NURSERY.lock();
    if let Some((process, socket)) = &mut *nursery {
        if ask(socket).is_ok() {
            return Ok(ours);
        }
        process.try_wait()?;
    }
    ask(&nursery.insert(start()?).1)?;
    Ok(ours)
}

fn start() -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let process = Command::new(os::own_executable()?)
        .arg0(OsStr::from_bytes(NAME.to_bytes()))
        .env(MARKER, INHERITED_LIMIT.current.unwrap_or(u64::MAX).to_string())
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((process, ours))
}

/// Runs before `main`, so that any executable that links this library can be its own nursery.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = run_if_nursery;

/// If this process was started as the nursery, it does that job and never returns.
extern "C" fn run_if_nursery() {
    if let Some(limit) = env::var(MARKER).ok().and_then(|limit| limit.parse().ok()) {
        let Err(_kilter_has_gone) = fork_keepers(limit);
        // SAFETY: it ends the process, which has nothing to flush.
        unsafe { libc::_exit(0) }
    }
}

fn fork_keepers(descriptor_limit: u64) -> io::Result<Infallible> {
    setsid()?;
    os::rename_process(NAME);
    let limit = Rlimit { current: Some(descriptor_limit), ..getrlimit(Resource::Nofile) };
    let _ = setrlimit(Resource::Nofile, limit);
    // SAFETY: nothing else in this process uses standard input, or waits for children.
    let kilter = unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        UnixStream::from_raw_fd(libc::STDIN_FILENO)
    };
    loop {
        let ((), sockets) = wire::receive(&kilter)?;
        wire::send(&kilter, &(), &[])?;
        for socket in sockets {
            // SAFETY: this process has one thread. If the fork fails, kilter sees the socket close.
            if unsafe { libc::fork() } == 0 {
                // It takes the place of the nursery's socket, which must close with the nursery.
                rustix::stdio::dup2_stdin(socket)?;
                return serve::serve(kilter);
            }
        }
    }
}
