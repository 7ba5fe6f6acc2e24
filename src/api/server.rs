//! The instance's end of the socket.
//!
//! Each client has a task of its own, which sends only the latest of everything. So one that stops
//! reading, or talks nonsense, costs nothing but its own connection.

mod answers;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{mpsc, watch},
    task::{JoinHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_util::codec::{FramedRead, LinesCodec};

use self::answers::Answers;
use super::{
    Claim,
    objects::{self, Page},
    socket,
    wire::{ClientRequest, GREETING, MAX_REQUEST, ServerMessage, SnapshotDelta, send, send_reply},
};
use crate::{
    handle::Handle,
    logs::{Feed, archive},
    model::{Command, Details, Snapshot, v1alpha1::ObjectKind},
};

/// The pause between two updates to one client. Anything that comes meanwhile is merged into the next.
const PACE: Duration = Duration::from_millis(5);
/// An engine that is this busy does not keep a reader waiting.
const REFRESH_WITHIN: Duration = Duration::from_secs(1);
/// How long clients get to take the last snapshot.
const CLOSING_TIME: Duration = Duration::from_millis(200);

/// Answers clients until the instance has ended. API objects are made from `details`.
pub fn serve(
    mut claim: Claim,
    handle: Handle,
    details: watch::Receiver<Arc<Details>>,
) -> Result<JoinHandle<()>> {
    let (greeted, mut arrivals) = mpsc::unbounded_channel();
    for listener in claim.listeners.drain(..) {
        socket::greet(listener, greeted.clone()).context("cannot start a thread")?;
    }
    let answers = Arc::new(Answers::new(details));
    Ok(tokio::spawn(async move {
        let mut clients = JoinSet::new();
        loop {
            tokio::select! {
                Some(stream) = arrivals.recv() => if let Ok(stream) = UnixStream::from_std(stream) {
                    clients.spawn(attend(stream, handle.clone(), answers.clone()));
                },
                Some(_) = clients.join_next() => {}
                () = handle.ended() => break,
            }
        }
        drop((claim, arrivals));
        let _ = timeout(CLOSING_TIME, clients.join_all()).await;
    }))
}

async fn attend(stream: UnixStream, handle: Handle, answers: Arc<Answers>) {
    let (from, to) = stream.into_split();
    let lines = FramedRead::new(from, LinesCodec::new_with_max_length(MAX_REQUEST));
    let mut awaited = handle.snapshots.clone();
    awaited.mark_unchanged();
    let mut connection =
        Connection { awaited, to, handle, answers, pages: HashMap::new(), follower: None };
    if let Err(error) = connection.converse(lines).await {
        let _ = send(&mut connection.to, &ServerMessage::Reply(Err(format!("{error:#}")))).await;
    }
}

type RequestLines = FramedRead<OwnedReadHalf, LinesCodec>;

struct Connection {
    /// It has seen the snapshots up to the last `AwaitChange`.
    awaited: watch::Receiver<Arc<Snapshot>>,
    to: OwnedWriteHalf,
    handle: Handle,
    answers: Arc<Answers>,
    /// What it was last sent from, by watch number. Holding them also lets others share them.
    pages: HashMap<Option<usize>, Arc<Page>>,
    follower: Option<Follower>,
}

/// What a client that follows has been sent.
struct Follower {
    snapshot: Arc<Snapshot>,
    logs: Feed,
}

impl Connection {
    async fn converse(&mut self, mut lines: RequestLines) -> Result<()> {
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

    async fn answer(&mut self, line: &str, lines: &mut RequestLines) -> Result<()> {
        let request = serde_json::from_str(line).context("the request is malformed")?;
        let is_first_look = match &request {
            ClientRequest::Command(_) | ClientRequest::AwaitChange => false,
            ClientRequest::ListChanges { watch, .. } => !self.pages.contains_key(&Some(*watch)),
            _ => true,
        };
        if is_first_look {
            // Snapshots are paced. A script must see at least the state that started it.
            let _ = timeout(REFRESH_WITHIN, self.handle.send(Command::Refresh)).await;
        }
        let reply = match request {
            ClientRequest::Command(command) => {
                let mut answer = std::pin::pin!(self.handle.ask(command));
                // One that asks the cluster can be slow, and an attached UI must go on meanwhile.
                loop {
                    match timeout(PACE * 10, &mut answer).await {
                        Ok(answer) => break answer.map(Value::String),
                        Err(_) => self.send_news().await?,
                    }
                }
            }
            ClientRequest::List { kind, names } => return self.list(None, kind, &names).await,
            ClientRequest::ListChanges { watch, kind, names } => {
                return self.list(Some(watch), kind, &names).await;
            }
            ClientRequest::DumpEngine => Ok(objects::dump_engine(&self.answers.details())),
            ClientRequest::SaveSnapshot(file) => {
                let capture = archive::Capture::now(self.handle.snapshot());
                let logs = self.handle.logs.clone();
                let save = move || archive::save(&file, &capture, &logs, None);
                tokio::task::spawn_blocking(save).await?.map(|()| Value::Null)
            }
            ClientRequest::Write { kind, name, change, dir } => {
                let written =
                    objects::write(&self.handle, &self.answers.details, kind, &name, change, dir)
                        .await;
                written.map(|written| json!(written))
            }
            ClientRequest::AwaitChange => tokio::select! {
                changed = self.awaited.changed() => changed.map(|()| Value::Null).map_err(|_| anyhow!("kilter has stopped")),
                _ = lines.next() => bail!("the client did not wait for its answer"),
            },
            ClientRequest::Snapshot => {
                let all = SnapshotDelta::between(&Snapshot::default(), &self.handle.snapshot());
                send(&mut self.to, &ServerMessage::Snapshot(all)).await?;
                Ok(Value::Null)
            }
            ClientRequest::Follow => {
                let feed = Feed::new(self.handle.logs.clone());
                self.follower = Some(Follower { snapshot: Arc::default(), logs: feed });
                let logs = self.handle.logs.dir().to_owned();
                send(&mut self.to, &ServerMessage::Following { logs }).await?;
                Ok(Value::Null)
            }
        };
        self.send_news().await?;
        let reply = reply.map_err(|error| format!("{error:#}"));
        send(&mut self.to, &ServerMessage::Reply(reply)).await
    }

    async fn list(
        &mut self,
        watch: Option<usize>,
        kind: ObjectKind,
        names: &HashSet<String>,
    ) -> Result<()> {
        let page = self.answers.page(kind).await;
        let earlier = self.pages.insert(watch, page.clone()).filter(|_| watch.is_some());
        self.send_news().await?;
        send_reply(&mut self.to, &page.listing(&earlier.unwrap_or_default(), names)).await
    }

    /// The logs go first, so that a client has every line that came before its snapshot.
    async fn send_news(&mut self) -> Result<()> {
        let Some(follower) = &mut self.follower else { return Ok(()) };
        let latest = self.handle.snapshots.borrow_and_update().clone();
        for growth in follower.logs.catch_up() {
            send(&mut self.to, &ServerMessage::LogsGrew(growth)).await?;
        }
        if Arc::ptr_eq(&follower.snapshot, &latest) {
            return Ok(());
        }
        let delta = self.answers.delta(&follower.snapshot, &latest).await?;
        follower.snapshot = latest;
        Ok(self.to.write_all(&delta).await?)
    }
}
