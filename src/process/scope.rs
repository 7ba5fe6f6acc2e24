use std::{pin::pin, time::Duration};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{Host, Launch, answers::Answers};
use crate::{
    logs::Log,
    model::{Cmd, Stop, brief},
};

/// What a task needs to act: a machine, a log, and a way to be cancelled.
#[derive(Clone)]
pub struct Scope {
    pub host: Host,
    pub log: Log,
    pub cancel: CancellationToken,
    /// How its commands are ended on `cancel`.
    pub stop: Stop,
    pub answers: Answers,
}

/// The error of anything that ended because its scope was cancelled.
#[derive(Debug, thiserror::Error)]
#[error("canceled")]
pub struct Canceled;

/// The error of work that ran out of time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TimedOut(pub String);

impl Scope {
    pub fn new(host: Host, log: Log) -> Self {
        let (cancel, stop, answers) = Default::default();
        Self { host, log, cancel, stop, answers }
    }

    /// By default both output streams go to the log, and there is no input.
    pub fn command(&self, cmd: &Cmd) -> Launch {
        Launch::new(self.clone(), cmd.clone())
    }

    /// Drops `work` and fails with [`Canceled`] if the scope is cancelled first.
    pub async fn unless_canceled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Canceled.into()))
    }

    /// Runs `work` in a scope of its own, which is cancelled after `limit`. It then waits for `work`
    /// to end, so that nothing is left running, and fails with [`TimedOut`].
    pub async fn within<T, F: Future<Output = Result<T>>>(
        &self,
        limit: Duration,
        what: &str,
        work: impl FnOnce(Scope) -> F,
    ) -> Result<T> {
        let cancel = self.cancel.child_token();
        let mut work = pin!(work(Scope { cancel: cancel.clone(), ..self.clone() }));
        if let Ok(result) = tokio::time::timeout(limit, &mut work).await {
            return result;
        }
        cancel.cancel();
        let _ = work.await;
        Err(TimedOut(format!("{what} timed out after {}", brief(limit))).into())
    }
}
