//! The main loop of a worker, which serves one request at a time.
//!
//! It talks to kilter over its stdout. Its stderr is a socket too, which carries the message of a
//! crash. The worker exits when that socket closes, however kilter ended and whatever the Tiltfile
//! is doing.

use std::{
    convert::Infallible,
    ffi::CStr,
    io,
    os::{fd::FromRawFd, unix::net::UnixStream},
    rc::Rc,
};

use anyhow::Result;
use rustix::{
    io::{read, retry_on_intr},
    process::{Resource, Rlimit, getrlimit, setrlimit, setsid},
    stdio::stderr,
};

use super::{evaluate::evaluate, memory};
use crate::{
    process::{Host, rename_process},
    tiltfile::{
        connection::{Connection, receive},
        language::{self, STACK_BYTES},
        wire::LoadRequest,
    },
};

/// The only argument of a worker that is started from kilter's file.
pub const FLAG: &str = "--tiltfile-worker";
/// What `ps` shows.
const NAME: &CStr = c"tiltfile-worker";

/// If this process was started as a worker, it does that job and never returns.
pub fn serve_if_worker() {
    if std::env::args_os().nth(1).is_some_and(|first| first == FLAG) {
        serve();
    }
}

pub fn serve() -> ! {
    // Ctrl-C is for kilter, and an overflowing stack is no reason for a core file.
    let _ = setsid();
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) });
    rename_process(NAME);
    // kilter reads stderr only after the end, so a long message or a backtrace would block for good.
    std::panic::set_hook(Box::new(|panic| eprintln!("{:.1000}", panic.to_string())));
    language::warm_up();
    // SAFETY: nothing else in this process uses standard output.
    match serve_on_thread(unsafe { UnixStream::from_raw_fd(libc::STDOUT_FILENO) }) {
        Ok(()) => _ = retry_on_intr(|| read(stderr(), &mut [0])),
        Err(error) => eprintln!("cannot start a thread: {error}"),
    }
    // SAFETY: it ends the process, which has nothing to flush.
    unsafe { libc::_exit(0) }
}

pub fn serve_on_thread(socket: UnixStream) -> io::Result<()> {
    let thread = std::thread::Builder::new().name("tiltfile".into()).stack_size(STACK_BYTES);
    let serve = move || {
        // The socket stays open until the error is printed, since kilter ends this process once the
        // socket has closed.
        let socket = Rc::new(socket);
        let Err(error) = serve_requests(&socket);
        if !error.is::<io::Error>() {
            eprintln!("{error:#}");
        }
    };
    thread.spawn(serve).map(drop)
}

fn serve_requests(socket: &Rc<UnixStream>) -> Result<Infallible> {
    loop {
        let mut request: LoadRequest = receive(socket)?;
        memory::start_counting();
        let kilter =
            Connection::new(socket.clone(), Host::with_vars(std::mem::take(&mut request.vars)));
        evaluate(request, &kilter)?;
    }
}
