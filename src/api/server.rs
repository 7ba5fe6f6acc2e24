//! The instance's end of the socket.
//!
//! Each client has a task of its own, which sends only the latest of everything. So one that stops
//! reading, or talks nonsense, costs nothing but its own connection.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::{
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::{
    Claim, objects,
    wire::{Delta, GREETING, MAX_REQUEST, Message, Request, send},
};
use crate::{handle::Handle, model::Snapshot};

/// Between two updates to one client. Anything that comes meanwhile is merged into the next.
const PACE: Duration = Duration::from_millis(5);
/// How long clients get to take the last snapshot.
const FAREWELL: Duration = Duration::from_millis(200);

/// Until the instance has ended.
pub async fn serve(claim: Claim, handle: Handle) {
    let mut clients = JoinSet::new();
    loop {
        tokio::select! {
            accepted = claim.listener.accept() => match accepted {
                Ok((stream, _)) => drop(clients.spawn(attend(stream, handle.clone()))),
                // Out of descriptors: the client stays queued, so wait for one to be freed.
                Err(_) => sleep(FAREWELL).await,
            },
            Some(_) = clients.join_next() => {}
            () = handle.ended() => break,
        }
    }
    let _ = std::fs::remove_file(&claim.socket);
    let _ = timeout(FAREWELL, clients.join_all()).await;
}

async fn attend(stream: UnixStream, handle: Handle) {
    let (from, to) = stream.into_split();
    let lines = FramedRead::new(from, LinesCodec::new_with_max_length(MAX_REQUEST));
    let mut awaited = handle.snapshots.clone();
    awaited.mark_unchanged();
    let mut session = Session { awaited, to, handle, sent: None };
    if let Err(error) = session.converse(lines).await {
        let _ = send(&mut session.to, &Message::Reply(Err(format!("{error:#}")))).await;
    }
}

type Requests = FramedRead<OwnedReadHalf, LinesCodec>;

struct Session {
    /// As of the last `AwaitChange`.
    awaited: watch::Receiver<Arc<Snapshot>>,
    to: OwnedWriteHalf,
    handle: Handle,
    /// The last snapshot sent, once the client follows.
    sent: Option<Arc<Snapshot>>,
}

impl Session {
    async fn converse(&mut self, mut lines: Requests) -> Result<()> {
        let Some(greeting) = lines.next().await.transpose()? else { return Ok(()) };
        ensure!(
            greeting == GREETING,
            "the running instance is {GREETING}, and this command is of another version. \
             Run `kilter stop`, then start it again."
        );
        let mut grown = self.handle.logs.grown();
        loop {
            let following = self.sent.is_some();
            tokio::select! {
                biased;
                line = lines.next() => match line.transpose().context("the request is malformed")? {
                    Some(line) => self.answer(&line, &mut lines).await?,
                    None => return Ok(()),
                },
                news = async {
                    sleep(PACE).await;
                    tokio::select! {
                        changed = self.handle.snapshots.changed() => changed.map(|()| false),
                        Ok(()) = grown.changed() => Ok(true),
                    }
                }, if following => {
                    if !matches!(news, Ok(false)) || grown.has_changed().unwrap_or(true) {
                        grown.mark_unchanged();
                        send(&mut self.to, &Message::LogsGrew).await?;
                    }
                    self.send_snapshot().await?;
                    if news.is_err() {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn answer(&mut self, line: &str, lines: &mut Requests) -> Result<()> {
        let reply = match serde_json::from_str(line).context("the request is malformed")? {
            Request::Command(command) => self.handle.send(command).await.map(|()| Value::Null),
            Request::List { kind, names } => {
                Ok(json!(objects::list(&self.handle.snapshot(), &kind, &names)))
            }
            Request::DumpEngine => Ok(objects::dump_engine(&self.handle.snapshot())),
            Request::Write { kind, name, change, dir } => {
                let written = objects::write(&self.handle, &kind, &name, change, dir).await;
                written.map(|written| json!(written))
            }
            Request::AwaitChange => tokio::select! {
                changed = self.awaited.changed() => changed.map(|()| Value::Null).map_err(|_| anyhow!("kilter has stopped")),
                _ = lines.next() => bail!("the client did not wait for its answer"),
            },
            Request::Follow => {
                let logs = self.handle.logs.dir().to_owned();
                self.sent.get_or_insert_default();
                send(&mut self.to, &Message::Following { logs }).await?;
                Ok(Value::Null)
            }
        };
        self.send_snapshot().await?;
        let reply = reply.map_err(|error| format!("{error:#}"));
        send(&mut self.to, &Message::Reply(reply)).await
    }

    async fn send_snapshot(&mut self) -> Result<()> {
        let latest = self.handle.snapshots.borrow_and_update().clone();
        let Some(sent) = self.sent.as_mut().filter(|sent| !Arc::ptr_eq(sent, &latest)) else {
            return Ok(());
        };
        let delta = Delta::between(sent, &latest);
        *sent = latest;
        send(&mut self.to, &Message::Snapshot(delta)).await
    }
}
