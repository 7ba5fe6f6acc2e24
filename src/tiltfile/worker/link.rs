//! kilter, as a worker sees it.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
    rc::Rc,
};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use super::wire::{self, Header, Message};
use crate::{process::Host, tiltfile::manifest::SecretValue};

/// Cheap to clone.
#[derive(Clone)]
pub struct Link {
    socket: Rc<UnixStream>,
    /// A copy of kilter's. Its changes go ahead of the next message.
    host: Host,
}

impl Link {
    pub(super) fn new(socket: Rc<UnixStream>, host: Host) -> Self {
        Self { socket, host }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// If kilter no longer listens, this process is about to end.
    pub fn tell(&self, message: Message) {
        let _ = self.send(&message);
    }

    pub fn ask<T: DeserializeOwned>(&self, message: Message) -> Result<T> {
        self.send(&message)?;
        receive::<Result<T, String>>(&self.socket)?.map_err(|error| anyhow!(error))
    }

    pub(super) fn send(&self, message: &Message) -> Result<()> {
        let put = self.host.take_put_vars();
        let put = (!put.is_empty()).then_some(Message::Put(put));
        for message in put.iter().chain([message]) {
            (&*self.socket).write_all(&wire::frame(message)?)?;
        }
        Ok(())
    }
}

pub(super) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> Result<T> {
    let mut header = Header::default();
    socket.read_exact(&mut header)?;
    let mut body = vec![0; usize::from_ne_bytes(header)];
    socket.read_exact(&mut body)?;
    wire::decode(&body)
}

/// The way to the load's output, which kilter holds.
pub struct Printer(pub Link);

impl Printer {
    pub fn info(&self, text: impl Into<String>) {
        self.0.tell(Message::Info(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.0.tell(Message::Warning(text.into()));
    }

    pub fn add_secrets(&self, secrets: impl IntoIterator<Item = SecretValue>) {
        self.0.tell(Message::Secrets(secrets.into_iter().collect()));
    }

    pub fn disable_scrub(&self, disabled: bool) {
        self.0.tell(Message::DisableScrub(disabled));
    }
}
