//! What every front end holds: snapshots and logs out, commands in. The far end is the runtime, or
//! a socket that leads to one, and a front end gets the same from both. Commands are obeyed in the
//! order in which they are sent.

use std::sync::Arc;

use anyhow::{Error, Result};
use futures::TryFutureExt;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{
    logs,
    model::{Command, Snapshot},
};

/// A command, and where to send its answer or why it was refused. Most answers are empty.
pub type PendingCommand = (Command, oneshot::Sender<Result<String, String>>);

pub const READ_ONLY: &str = "This is a snapshot: it is read-only, and opens no program or link";

#[derive(Clone)]
pub struct Handle {
    /// Closes once the instance has ended.
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub logs: logs::Reader,
    pub requests: mpsc::UnboundedSender<PendingCommand>,
}

impl Handle {
    /// For a snapshot file. It never changes, and refuses every command.
    pub fn frozen(state: Arc<Snapshot>, logs: logs::Reader) -> Self {
        let (publisher, snapshots) = watch::channel(state);
        let (requests, mut inbox) = mpsc::unbounded_channel::<PendingCommand>();
        tokio::spawn(async move {
            let _open = publisher;
            while let Some((_, reply)) = inbox.recv().await {
                let _ = reply.send(Err(READ_ONLY.into()));
            }
        });
        Self { snapshots, logs, requests }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    /// Returns once the instance has ended, or can no longer be reached.
    pub async fn ended(&self) {
        let _ = self.snapshots.clone().wait_for(|_| false).await;
    }

    /// Sends at once. The reply, which need not be awaited, comes when the snapshot shows it.
    pub fn send(&self, command: Command) -> impl Future<Output = Result<()>> + use<> {
        self.ask(command).map_ok(drop)
    }

    /// As [`Self::send`], for a command that has an answer.
    pub fn ask(&self, command: Command) -> impl Future<Output = Result<String>> + use<> {
        let (reply, replied) = oneshot::channel();
        // If the instance has ended, `reply` is dropped and `replied` says so.
        let _ = self.requests.send((command, reply));
        async {
            replied.await.unwrap_or_else(|_| Err("kilter has stopped".into())).map_err(Error::msg)
        }
    }
}
