//! A worker's end of its socket to kilter. Messages arrive in the order in which they are sent, and
//! a question blocks until its answer comes.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
    rc::Rc,
};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use super::{
    manifest::SecretValue,
    wire::{self, Header, WorkerMessage},
};
use crate::process::Host;

/// Cheap to clone.
#[derive(Clone)]
pub struct Connection {
    socket: Rc<UnixStream>,
    /// A copy of kilter's environment. Changes to it are sent ahead of the next message.
    host: Host,
}

impl Connection {
    pub fn new(socket: Rc<UnixStream>, host: Host) -> Self {
        Self { socket, host }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Sends a message that has no answer. A failure is ignored, since a worker ends as soon as
    /// kilter stops listening.
    pub fn tell(&self, message: WorkerMessage) {
        let _ = self.send(&message);
    }

    pub fn ask<T: DeserializeOwned>(&self, message: WorkerMessage) -> Result<T> {
        self.send(&message)?;
        receive::<Result<T, String>>(&self.socket)?.map_err(|error| anyhow!(error))
    }

    pub fn send(&self, message: &WorkerMessage) -> Result<()> {
        let put = self.host.take_put_vars();
        let put = (!put.is_empty()).then_some(WorkerMessage::SetVars(put));
        for message in put.iter().chain([message]) {
            (&*self.socket).write_all(&wire::frame(message)?)?;
        }
        Ok(())
    }
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> Result<T> {
    let mut header = Header::default();
    socket.read_exact(&mut header)?;
    let mut body = vec![0; usize::from_ne_bytes(header)];
    socket.read_exact(&mut body)?;
    wire::decode(&body)
}

/// Sends what a load prints to kilter, which delays it until the load's secrets are known.
pub struct RemoteOutput(pub Connection);

impl RemoteOutput {
    pub fn info(&self, text: impl Into<String>) {
        self.0.tell(WorkerMessage::Info(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.0.tell(WorkerMessage::Warning(text.into()));
    }

    pub fn add_secrets(&self, secrets: impl IntoIterator<Item = SecretValue>) {
        self.0.tell(WorkerMessage::Secrets(secrets.into_iter().collect()));
    }

    pub fn disable_scrub(&self, disabled: bool) {
        self.0.tell(WorkerMessage::DisableScrub(disabled));
    }
}
