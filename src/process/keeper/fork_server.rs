//! The process that keepers are forked from: kilter's executable, started once more.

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

/// Marks a process as the fork server. Its value is the descriptor limit that commands should get.
const MARKER: &str = "KILTER_FORK_SERVER";
/// What `ps` shows. It does not say "kilter", so that `pkill -9 kilter` leaves keepers to clean up.
const NAME: &CStr = c"tree-keeper";
/// The unit tests have no `main` of their own, so their executable runs the one test that serves.
const ARGUMENTS: &[&str] =
    if cfg!(test) { &["--exact", "process::keeper::fork_server::tests::serves"] } else { &[] };

static FORK_SERVER: Mutex<Option<(Child, UnixStream)>> = Mutex::new(None);

/// The limit that kilter was started with. Children keep it, since a high one breaks `select`.
static INHERITED_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Each child, connection and log costs kilter a descriptor or two.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = *INHERITED_LIMIT;
    // The second is macOS's OPEN_MAX, past which it may refuse whatever the hard limit says.
    let mut wishes = [maximum, Some(10240)].into_iter().filter(|wish| *wish > current);
    wishes.any(|current| setrlimit(Resource::Nofile, Rlimit { current, maximum }).is_ok());
}

/// The socket of a keeper that has no command yet.
pub fn new_keeper() -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    // macOS can lose a socket that its sender closes before it has arrived, so wait for an answer.
    let ask = |fork_server: &UnixStream| {
        wire::send(fork_server, &(), &[theirs.as_fd()])
            .and_then(|()| wire::receive::<()>(fork_server))
    };
    let mut fork_server = FORK_SERVER.lock();
    if let Some((process, socket)) = &mut *fork_server {
        if ask(socket).is_ok() {
            return Ok(ours);
        }
        process.try_wait()?;
    }
    ask(&fork_server.insert(start()?).1)?;
    Ok(ours)
}

fn start() -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let process = Command::new(os::own_executable()?)
        .args(ARGUMENTS)
        .arg0(OsStr::from_bytes(NAME.to_bytes()))
        .env(MARKER, INHERITED_LIMIT.current.unwrap_or(u64::MAX).to_string())
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((process, ours))
}

/// If this process was started as the fork server, it does that work and never returns. Call it
/// first in `main`, before any thread is started.
pub fn serve_if_fork_server() {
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
                // It takes the place of the fork server's socket, which must close with the fork server.
                rustix::stdio::dup2_stdin(socket)?;
                return serve::serve(kilter);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn serves() {
        super::serve_if_fork_server();
        super::new_keeper().expect("the fork server answers");
    }
}
