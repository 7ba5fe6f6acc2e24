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
    sync::{mpsc, watch},
    task::{JoinHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::{
    Claim, objects, socket,
    wire::{Delta, GREETING, MAX_REQUEST, Message, Request, send},
};
use crate::{handle::Handle, logs::Feed, model::Snapshot};

/// Between two updates to one client. Anything that comes meanwhile is merged into the next.
const PACE: Duration = Duration::from_millis(5);
/// How long clients get to take the last snapshot.
const FAREWELL: Duration = Duration::from_millis(200);

/// The task ends when the instance has.
pub fn serve(mut claim: Claim, handle: Handle) -> Result<JoinHandle<()>> {
    let (greeted, mut arrivals) = mpsc::unbounded_channel();
    for listener in claim.listeners.drain(..) {
        socket::greet(listener, greeted.clone()).context("cannot start a thread")?;
    }
    Ok(tokio::spawn(async move {
        let mut clients = JoinSet::new();
        loop {
            tokio::select! {
                Some(stream) = arrivals.recv() => if let Ok(stream) = UnixStream::from_std(stream) {
                    clients.spawn(attend(stream, handle.clone()));
                },
                Some(_) = clients.join_next() => {}
                () = handle.ended() => break,
            }
        }
        drop((claim, arrivals));
        let _ = timeout(FAREWELL, clients.join_all()).await;
    }))
}

async fn attend(stream: UnixStream, handle: Handle) {
    let (from, to) = stream.into_split();
    let lines = FramedRead::new(from, LinesCodec::new_with_max_length(MAX_REQUEST));
    let mut awaited = handle.snapshots.clone();
    awaited.mark_unchanged();
    let mut session = Session { awaited, to, handle, follower: None };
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
    follower: Option<Follower>,
}

/// What a client that follows has been sent.
struct Follower {
    snapshot: Arc<Snapshot>,
    logs: Feed,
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
            let following = self.follower.is_some();
            tokio::select! {
                biased;
                line = lines.next() => match line.transpose().context("the request is malformed")? {
                    Some(line) => self.answer(&line, &mut lines).await?,
                    None => return Ok(()),
                },
                changed = async {
                    sleep(PACE).await;
                    tokio::select! {
                        changed = self.handle.snapshots.changed() => changed,
                        Ok(()) = grown.changed() => Ok(()),
                    }
                }, if following => {
                    self.send_news().await?;
                    if changed.is_err() {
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
            Request::Snapshot => {
                let all = Delta::between(&Snapshot::default(), &self.handle.snapshot());
                send(&mut self.to, &Message::Snapshot(all)).await?;
                Ok(Value::Null)
            }
            Request::Follow => {
                let feed = Feed::new(self.handle.logs.clone());
                self.follower = Some(Follower { snapshot: Arc::default(), logs: feed });
                let logs = self.handle.logs.dir().to_owned();
                send(&mut self.to, &Message::Following { logs }).await?;
                Ok(Value::Null)
            }
        };
        self.send_news().await?;
        let reply = reply.map_err(|error| format!("{error:#}"));
        send(&mut self.to, &Message::Reply(reply)).await
    }

    /// The logs go first, so that a client has every line that came before its snapshot.
    async fn send_news(&mut self) -> Result<()> {
        let Some(follower) = &mut self.follower else { return Ok(()) };
        let latest = self.handle.snapshots.borrow_and_update().clone();
        for growth in follower.logs.catch_up() {
            send(&mut self.to, &Message::LogsGrew(growth)).await?;
        }
        if Arc::ptr_eq(&follower.snapshot, &latest) {
            return Ok(());
        }
        let delta = Delta::between(&follower.snapshot, &latest);
        follower.snapshot = latest;
        send(&mut self.to, &Message::Snapshot(delta)).await
    }
}
