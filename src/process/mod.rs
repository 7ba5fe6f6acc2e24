//! Child processes.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::{
    logs::Log,
    model::{Cmd, Probe, Stop},
};

/// Call first thing in `main`. If this process was started as one of the supervisor's helpers, it
/// does that job and never returns.
pub fn run_if_helper() {}

/// This machine, as kilter's children see it. Cheap to clone.
#[derive(Clone)]
pub struct Host;

impl Host {
    /// kilter's own environment, plus `LINES`, `COLUMNS`, `PYTHONUNBUFFERED` and
    /// `TILT_DISABLE_ANALYTICS` where unset.
    pub fn from_env() -> Self {
        todo!()
    }
    /// The environment of later children. `os.putenv` changes this, never the real one.
    pub fn set_var(&self, _key: &str, _value: Option<&str>) {
        todo!()
    }
    pub fn var(&self, _key: &str) -> Option<String> {
        todo!()
    }
    pub fn vars(&self) -> Vec<(String, String)> {
        todo!()
    }
    /// A folder that stays first on every child's `PATH`, whatever `PATH` is set to.
    pub fn lead_path_with(&self, _dir: &std::path::Path) {
        todo!()
    }
    /// Ends every grace period, now and later, with SIGKILL.
    pub fn hurry(&self) {
        todo!()
    }
}

/// What a task needs to act: a machine, a log, and a way to be cancelled.
#[derive(Clone)]
pub struct Scope {
    pub host: Host,
    pub log: Log,
    pub cancel: CancellationToken,
    /// How its commands are ended on `cancel`.
    pub stop: Stop,
}

/// The error of anything that ended because its scope was cancelled.
#[derive(Debug, thiserror::Error)]
#[error("canceled")]
pub struct Canceled;

impl Scope {
    pub fn new(host: Host, log: Log) -> Self {
        Self { host, log, cancel: CancellationToken::new(), stop: Stop::default() }
    }
    /// By default both output streams go to the log, and there is no input.
    pub fn command(&self, _cmd: &Cmd) -> Launch {
        todo!()
    }
    /// Drops `work` and fails with [`Canceled`] if the scope is cancelled first.
    pub async fn unless_canceled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Canceled.into()))
    }
}

/// Where one output stream goes.
pub enum Sink {
    Log,
    /// Into [`Exit`].
    Capture,
    /// To a callback, as it comes.
    With(Box<dyn FnMut(&[u8]) + Send>),
}

pub struct Launch;

impl Launch {
    pub fn stdin(self, _bytes: Vec<u8>) -> Self {
        todo!()
    }
    pub fn stdout(self, _sink: Sink) -> Self {
        todo!()
    }
    pub fn stderr(self, _sink: Sink) -> Self {
        todo!()
    }
    /// A pseudo-terminal instead of pipes.
    pub fn tty(self, _tty: bool) -> Self {
        todo!()
    }
    /// A server: when it ends, for any reason, so does all that it started, daemons too.
    pub fn server(self) -> Self {
        todo!()
    }
    pub fn spawn(self) -> Result<Child> {
        todo!()
    }
    /// Spawns and waits. Fails with `Command "exit 3" failed: exit status 3` (and any captured
    /// stderr), or with [`Canceled`].
    pub async fn run(self) -> Result<Exit> {
        todo!()
    }
}

/// Dropping it kills its tree.
pub struct Child;

impl Child {
    pub fn pid(&self) -> u32 {
        todo!()
    }
    pub fn keyboard(&self) -> Option<Keyboard> {
        todo!()
    }
    /// Until it has exited and its output has been delivered. If the scope is cancelled first, the
    /// whole tree is stopped gracefully, and this returns once none of it is left.
    pub async fn wait(self) -> Exit {
        todo!()
    }
}

/// The input side of a pseudo-terminal. Never blocks.
#[derive(Clone)]
pub struct Keyboard;

impl Keyboard {
    pub fn send(&self, _bytes: Vec<u8>) {
        todo!()
    }
    pub fn resize(&self, _columns: u16, _rows: u16) {
        todo!()
    }
}

#[derive(Debug)]
pub struct Exit {
    pub status: std::process::ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Probes until dropped, and reports each change of readiness. It starts out not ready.
pub async fn probe(
    _probe: &Probe,
    _scope: &Scope,
    _ready: impl FnMut(bool) + Send,
) -> std::convert::Infallible {
    todo!()
}
