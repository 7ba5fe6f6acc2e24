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
    Found,
    objects::{Listing, Write},
    socket,
    wire::{GREETING, Message, Request, send},
};
use crate::{
    handle::{self, Handle},
    logs::Mirror,
    model::{Command, Snapshot},
};

const MIN_REST: Duration = Duration::from_millis(5);
const MAX_REST: Duration = Duration::from_millis(500);
const UNASKED: &str = "kilter gave an answer to no question";

pub struct Client {
    from: Lines<BufReader<OwnedReadHalf>>,
    to: OwnedWriteHalf,
    /// Since the last `await_change`.
    listing_took: Duration,
}

impl Client {
    pub async fn connect(instance: &Found) -> Result<Self> {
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
        self.ask(&Request::Command(command)).await.map(drop)
    }

    /// With no names, every object of the kind.
    pub async fn list(&mut self, kind: &str, names: &[String]) -> Result<Listing> {
        let began = Instant::now();
        let request = Request::List { kind: kind.into(), names: names.iter().cloned().collect() };
        let listing = serde_json::from_value(self.ask(&request).await?)?;
        self.listing_took += began.elapsed();
        Ok(listing)
    }

    /// It first rests from listing, which would otherwise take a core from a large plan's runs.
    pub async fn await_change(&mut self) -> Result<()> {
        let rest = (std::mem::take(&mut self.listing_took) * 3).min(MAX_REST);
        if rest >= MIN_REST {
            tokio::time::sleep(rest).await;
        }
        self.ask(&Request::AwaitChange).await.map(drop)
    }

    /// The object and what happened to it, or `None` if there is no such object to change.
    pub async fn write(
        &mut self,
        kind: &str,
        name: &str,
        change: Write,
    ) -> Result<Option<(Value, String)>> {
        let (kind, name, dir) = (kind.into(), name.into(), std::env::current_dir()?);
        Ok(serde_json::from_value(self.ask(&Request::Write { kind, name, change, dir }).await?)?)
    }

    pub async fn dump_engine(&mut self) -> Result<Value> {
        self.ask(&Request::DumpEngine).await
    }

    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        match self.first_answer(&Request::Snapshot).await? {
            Message::Snapshot(all) => self.receive().await.map(|_| all.apply(&Snapshot::default())),
            _ => bail!(UNASKED),
        }
    }

    async fn ask(&mut self, request: &Request) -> Result<Value> {
        match self.first_answer(request).await? {
            Message::Reply(Ok(reply)) => Ok(reply),
            _ => bail!(UNASKED),
        }
    }

    async fn first_answer(&mut self, request: &Request) -> Result<Message> {
        // If the instance hung up, what it said before that tells why.
        if let Err(error) = send(&mut self.to, request).await
            && !error.is::<std::io::Error>()
        {
            return Err(error);
        }
        match self.receive().await? {
            Message::Reply(Err(refusal)) => bail!(refusal),
            message => Ok(message),
        }
    }

    async fn receive(&mut self) -> Result<Message> {
        let line = self.from.next_line().await.ok().flatten().context("kilter has stopped")?;
        serde_json::from_str(&line).context("kilter's answer is malformed")
    }

    /// A handle like the instance's own. The logs are read from its files, however large they are.
    pub async fn follow(mut self) -> Result<Handle> {
        let Message::Following { logs } = self.first_answer(&Request::Follow).await? else {
            bail!(UNASKED)
        };
        let (mirror, mut snapshot) = (Mirror::open(logs)?, Snapshot::default());
        loop {
            match self.receive().await? {
                Message::Snapshot(delta) => snapshot = delta.apply(&snapshot),
                Message::LogsGrew(growth) => mirror.apply(growth)?,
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
        mut inbox: mpsc::UnboundedReceiver<handle::Request>,
        publisher: watch::Sender<Arc<Snapshot>>,
        mirror: Mirror,
    ) -> Result<()> {
        let mut waiting = VecDeque::new();
        loop {
            tokio::select! {
                Some((command, reply)) = inbox.recv() => {
                    waiting.push_back(reply);
                    send(&mut self.to, &Request::Command(command)).await?;
                }
                message = self.receive() => match message? {
                    Message::Reply(reply) => drop(waiting.pop_front().map(|it| it.send(reply.map(drop)))),
                    Message::Snapshot(delta) => publisher.send_modify(|old| *old = Arc::new(delta.apply(old))),
                    Message::LogsGrew(growth) => mirror.apply(growth)?,
                    Message::Following { .. } => {}
                },
            }
        }
    }
}
