use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{Host, Launch};
use crate::{
    logs::Log,
    model::{Cmd, Stop},
};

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
    pub fn command(&self, cmd: &Cmd) -> Launch {
        Launch::new(self.clone(), cmd.clone())
    }

    /// Drops `work` and fails with [`Canceled`] if the scope is cancelled first.
    pub async fn unless_canceled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Canceled.into()))
    }
}
