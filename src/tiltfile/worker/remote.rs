//! kilter's handles on workers: it starts them, exchanges messages with them, and explains why one
//! ended.

use std::{
    io,
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::Command,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rustix::{
    process::{Pid, WaitOptions, waitpid},
    stdio::{dup2_stderr, dup2_stdout},
};
use serde::Serialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{memory, serve};
use crate::{
    process::{EXECUTABLE_OUTLIVES_UPGRADE, own_executable},
    tiltfile::wire::{self, Header, LoadRequest, WorkerMessage},
};

/// How long a worker waits for a request before it ends, which gives all its memory back.
const MAX_IDLE: Duration = Duration::from_secs(1);

static FIRST: Mutex<Option<Process>> = Mutex::new(None);

/// Building Starlark's tables can be most of a load, so a worker starts on them while kilter is
/// still starting. A fork spares it the start of a program. If it fails, the first load starts one.
///
/// Call it before any thread is started.
pub fn warm_up() {
    let Ok((mut process, [stdout, stderr])) = Process::unstarted() else { return };
    // SAFETY: this process has one thread.
    match unsafe { libc::fork() } {
        -1 => {}
        0 => {
            let _ = (dup2_stdout(stdout), dup2_stderr(stderr));
            drop(process);
            serve::serve()
        }
        pid => {
            process.pid = Pid::from_raw(pid);
            *FIRST.lock() = Some(process);
        }
    }
}

#[derive(Default)]
pub struct Workers {
    /// kilter's executable, if that is not this program.
    program: Option<PathBuf>,
    idle: Arc<Mutex<Option<Idle>>>,
}

struct Idle {
    process: Process,
    _expiry: Option<AbortOnDropHandle<()>>,
}

impl Workers {
    pub fn of(program: PathBuf) -> Self {
        Self { program: Some(program), ..Self::default() }
    }

    /// Starts a worker unless one is idle. A failure is left for `start` to meet and report.
    pub fn prepare(&self) {
        if self.idle.lock().is_none()
            && let Ok(process) = self.spawn()
        {
            self.keep(process);
        }
    }

    pub async fn start(&self, request: &LoadRequest) -> Result<Worker> {
        let idle = self.idle.lock().take().map(|idle| idle.process).or_else(|| FIRST.lock().take());
        // Somebody may have killed an idle one.
        if let Some(idle) = idle
            && let Ok(worker) = Worker::start(idle, request).await
        {
            return Ok(worker);
        }
        Worker::start(self.spawn().context("cannot start a process for the load")?, request).await
    }

    pub fn release(&self, worker: Worker) {
        self.keep(worker.process);
    }

    /// Keeps the process idle until `MAX_IDLE` has passed. Where an upgrade could leave no way to
    /// start another, it is kept with no limit.
    fn keep(&self, process: Process) {
        let idle = Arc::downgrade(&self.idle);
        let expire = async move {
            sleep(MAX_IDLE).await;
            drop(idle.upgrade().and_then(|idle| idle.lock().take()));
        };
        let _expiry =
            EXECUTABLE_OUTLIVES_UPGRADE.then(|| AbortOnDropHandle::new(tokio::spawn(expire)));
        *self.idle.lock() = Some(Idle { process, _expiry });
    }

    fn spawn(&self) -> io::Result<Process> {
        let (mut process, [stdout, stderr]) = Process::unstarted()?;
        // The executable of the unit tests is not kilter.
        if cfg!(test) {
            return serve::serve_on_thread(stdout.into()).map(|()| process);
        }
        let mut command = Command::new(self.program.clone().map_or_else(own_executable, Ok)?);
        let child = command.arg(serve::FLAG).stdout(stdout).stderr(stderr).spawn()?;
        process.pid = Some(Pid::from_child(&child));
        Ok(process)
    }
}

/// Dropping this closes the sockets, which ends the process.
struct Process {
    stdout: UnixStream,
    stderr: UnixStream,
    pid: Option<Pid>,
}

impl Process {
    /// Also gives the process's own ends of its stdout and stderr.
    fn unstarted() -> io::Result<(Self, [OwnedFd; 2])> {
        let ((stdout, its_stdout), (stderr, its_stderr)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        Ok((Self { stdout, stderr, pid: None }, [its_stdout.into(), its_stderr.into()]))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let reap = move || waitpid(Some(pid), WaitOptions::empty());
            let _ = std::thread::Builder::new().spawn(reap);
        }
    }
}

/// A worker that has a request. Dropping it ends its process.
pub struct Worker {
    process: Process,
    socket: BufReader<tokio::net::UnixStream>,
}

impl Worker {
    async fn start(process: Process, request: &LoadRequest) -> Result<Self> {
        let mut worker = Self { socket: BufReader::new(for_tokio(&process.stdout)?), process };
        worker.send(request).await.map(|()| worker)
    }

    pub async fn send(&mut self, message: &(impl Serialize + Sync)) -> Result<()> {
        match self.socket.write_all(&wire::frame(message)?).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.cause_of_end().await),
        }
    }

    /// Its next message, and how many bytes that took.
    pub async fn receive(&mut self) -> Result<(WorkerMessage, usize)> {
        let read = async {
            let mut header = Header::default();
            self.socket.read_exact(&mut header).await?;
            let mut body = vec![0; usize::from_ne_bytes(header)];
            self.socket.read_exact(&mut body).await.map(|_| body)
        };
        match read.await {
            Ok(body) => Ok((wire::decode(&body)?, body.len())),
            Err(_) => Err(self.cause_of_end().await),
        }
    }

    async fn cause_of_end(&self) -> anyhow::Error {
        let _ = self.process.stderr.shutdown(Shutdown::Write);
        let mut said = String::new();
        if let Ok(mut stderr) = for_tokio(&self.process.stderr) {
            let _ = stderr.read_to_string(&mut said).await;
        }
        anyhow!(match said.trim() {
            "" => "the load's process was killed, perhaps because the machine ran out of memory"
                .into(),
            said @ (memory::PAST_LIMIT | memory::REFUSED) => said.into(),
            // These two are the words of Rust's own handlers.
            said if said.contains("overflowed its stack") => {
                "a value is nested too deeply: the load ran out of stack".into()
            }
            said if said.contains("capacity overflow") => memory::PAST_LIMIT.into(),
            // The `starlark` crate panics at a single value of 4 GiB.
            said if said.contains("u32::MAX") => memory::PAST_LIMIT.into(),
            said => format!("the load crashed: {said}"),
        })
    }
}

fn for_tokio(socket: &UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket.try_clone()?)
}
