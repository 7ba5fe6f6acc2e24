//! A command's end of the socket.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::process::Pid;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::unix::{OwnedReadHalf, OwnedWriteHalf},
    sync::{mpsc, watch},
};

use super::{
    InstanceRecord,
    objects::{Listing, Write},
    socket,
    wire::{ClientRequest, GREETING, ServerMessage, send},
};
use crate::{
    handle::{self, Handle},
    logs::Mirror,
    model::{Command, Snapshot, v1alpha1::ObjectKind},
};

const MIN_REST: Duration = Duration::from_millis(5);
const MAX_REST: Duration = Duration::from_millis(500);
const UNASKED: &str = "kilter gave an answer to no question";

pub struct Client {
    from: Lines<BufReader<OwnedReadHalf>>,
    to: OwnedWriteHalf,
    /// The time spent on listing objects since the last `await_change`.
    listing_took: Duration,
}

impl Client {
    pub async fn connect(instance: &InstanceRecord) -> Result<Self> {
        let (from, mut to) = socket::connect(instance).await?.into_split();
        to.write_all(format!("{GREETING}\n").as_bytes()).await?;
        Ok(Self {
            from: BufReader::with_capacity(64 << 10, from).lines(),
            to,
            listing_took: Duration::ZERO,
        })
    }

    /// The instance's process, as the kernel names it.
    pub fn pid(&self) -> Result<Pid> {
        self.to
            .as_ref()
            .peer_cred()?
            .pid()
            .and_then(Pid::from_raw)
            .context("cannot tell kilter's process")
    }

    pub async fn command(&mut self, command: Command) -> Result<()> {
        self.ask(&ClientRequest::Command(command)).await.map(drop)
    }

    /// With no names, every object of the kind.
    pub async fn list(&mut self, kind: ObjectKind, names: &[String]) -> Result<Listing> {
        self.listing(&ClientRequest::List { kind, names: names.iter().cloned().collect() }).await
    }

    /// What has changed since the last call with this `watch` number: at first, everything.
    pub async fn list_changes(
        &mut self,
        watch: usize,
        kind: ObjectKind,
        names: &[String],
    ) -> Result<Listing> {
        let names = names.iter().cloned().collect();
        self.listing(&ClientRequest::ListChanges { watch, kind, names }).await
    }

    async fn listing(&mut self, request: &ClientRequest) -> Result<Listing> {
        let began = Instant::now();
        let listing = serde_json::from_value(self.ask(request).await?)?;
        self.listing_took += began.elapsed();
        Ok(listing)
    }

    /// Sleeps first, in proportion to the last listings, which would otherwise take a whole core
    /// from the runs of a large plan.
    pub async fn await_change(&mut self) -> Result<()> {
        let rest = (std::mem::take(&mut self.listing_took) * 3).min(MAX_REST);
        if rest >= MIN_REST {
            tokio::time::sleep(rest).await;
        }
        self.ask(&ClientRequest::AwaitChange).await.map(drop)
    }

    /// The object and what happened to it, or `None` if there is no such object to change.
    pub async fn write(
        &mut self,
        kind: ObjectKind,
        name: &str,
        change: Write,
    ) -> Result<Option<(Value, String)>> {
        let (name, dir) = (name.into(), std::env::current_dir()?);
        Ok(serde_json::from_value(
            self.ask(&ClientRequest::Write { kind, name, change, dir }).await?,
        )?)
    }

    pub async fn dump_engine(&mut self) -> Result<Value> {
        self.ask(&ClientRequest::DumpEngine).await
    }

    pub async fn save_snapshot(&mut self, file: std::path::PathBuf) -> Result<()> {
        self.ask(&ClientRequest::SaveSnapshot(file)).await.map(drop)
    }

    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        match self.first_answer(&ClientRequest::Snapshot).await? {
            ServerMessage::Snapshot(all) => {
                self.receive().await.map(|_| all.apply(&Snapshot::default()))
            }
            _ => bail!(UNASKED),
        }
    }

    async fn ask(&mut self, request: &ClientRequest) -> Result<Value> {
        match self.first_answer(request).await? {
            ServerMessage::Reply(Ok(reply)) => Ok(reply),
            _ => bail!(UNASKED),
        }
    }

    async fn first_answer(&mut self, request: &ClientRequest) -> Result<ServerMessage> {
        // If the instance hung up, what it said before that tells why.
        if let Err(error) = send(&mut self.to, request).await
            && !error.is::<std::io::Error>()
        {
            return Err(error);
        }
        match self.receive().await? {
            ServerMessage::Reply(Err(refusal)) => bail!(refusal),
            message => Ok(message),
        }
    }

    async fn receive(&mut self) -> Result<ServerMessage> {
        let line = self.from.next_line().await.ok().flatten().context("kilter has stopped")?;
        serde_json::from_str(&line).context("kilter's answer is malformed")
    }

    /// A handle like the instance's own. The logs are read from its files, however large they are.
    pub async fn follow(mut self) -> Result<Handle> {
        let ServerMessage::Following { logs } = self.first_answer(&ClientRequest::Follow).await?
        else {
            bail!(UNASKED)
        };
        let (mirror, mut snapshot) = (Mirror::open(logs)?, Snapshot::default());
        loop {
            match self.receive().await? {
                ServerMessage::Snapshot(delta) => snapshot = delta.apply(&snapshot),
                ServerMessage::LogsGrew(growth) => mirror.apply(growth)?,
                _ => break,
            }
        }
        let (publisher, snapshots) = watch::channel(Arc::new(snapshot));
        let (requests, inbox) = mpsc::unbounded_channel();
        let logs = mirror.reader();
        tokio::spawn(self.relay(inbox, publisher, mirror));
        Ok(Handle { snapshots, logs, requests })
    }

    async fn relay(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<handle::PendingCommand>,
        publisher: watch::Sender<Arc<Snapshot>>,
        mirror: Mirror,
    ) -> Result<()> {
        let mut waiting = VecDeque::new();
        loop {
            tokio::select! {
                Some((command, reply)) = inbox.recv() => {
                    waiting.push_back(reply);
                    send(&mut self.to, &ClientRequest::Command(command)).await?;
                }
                message = self.receive() => match message? {
                    ServerMessage::Reply(reply) => {
                        let text = reply.map(|answer| answer.as_str().unwrap_or_default().to_owned());
                        drop(waiting.pop_front().map(|it| it.send(text)));
                    }
                    ServerMessage::Snapshot(delta) => publisher.send_modify(|old| *old = Arc::new(delta.apply(old))),
                    ServerMessage::LogsGrew(growth) => mirror.apply(growth)?,
                    ServerMessage::Following { .. } => {}
                },
            }
        }
    }
}
