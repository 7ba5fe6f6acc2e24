//! What kilter and a worker tell each other.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use crate::{model::*, tiltfile::manifest::SecretValue};

/// Starts a load.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub tiltfile: Tiltfile,
    pub subcommand: String,
    pub context: Option<KubeContext>,
    pub vars: Vec<(String, String)>,
    /// kilter's own.
    pub argv: Vec<String>,
    pub executable: String,
}

/// From the worker. Those with an answer get it as a `Result<_, String>`.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Info(String),
    Warning(String),
    Secrets(Vec<SecretValue>),
    DisableScrub(bool),
    Read(FileRead),
    /// Variables that the Tiltfile has set or removed.
    Put(BTreeMap<String, Option<String>>),
    /// Answered with [`Stdouts`].
    Run(Run),
    /// Answered with a [`crate::compose::Config`].
    Compose(Arc<ComposeProject>),
    /// Answered with the folder of a checkout that should hold this file.
    Checkout(ExtensionRepo, PathBuf),
    Finished(Box<Finished>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    pub cmd: Cmd,
    pub announcement: Option<String>,
    pub shown: bool,
    pub stdin: Option<ByteBuf>,
    /// Run it a second time meanwhile, in silence.
    pub twice: bool,
}

/// Of a command, and of its second run if that succeeded.
pub type Stdouts = (Arc<ByteBuf>, Option<ByteBuf>);

#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub plan: Result<Arc<Plan>, String>,
    pub watch_ignores: Vec<IgnoreRules>,
}

/// What comes before each message: its length.
pub type Header = [u8; size_of::<usize>()];

/// A header and then MessagePack, which unlike JSON carries bytes and deeply nested manifests.
pub fn frame(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut frame = Header::default().to_vec();
    rmp_serde::encode::write_named(&mut frame, message)?;
    let (header, body) = frame.split_at_mut(size_of::<Header>());
    header.copy_from_slice(&body.len().to_ne_bytes());
    Ok(frame)
}

/// A later worker is started from kilter's file, and on macOS that may since have been replaced.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    rmp_serde::from_slice(body)
        .context("kilter cannot understand its worker process. After an upgrade, start it again")
}
