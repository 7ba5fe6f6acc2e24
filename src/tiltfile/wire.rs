//! What kilter and a worker tell each other. kilter sends a [`LoadRequest`], and the worker sends
//! [`WorkerMessage`]s, of which the last holds the [`LoadResult`].

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use super::manifest::SecretValue;
use crate::model::*;

/// Starts a load.
#[derive(Serialize, Deserialize)]
pub struct LoadRequest {
    pub tiltfile: Tiltfile,
    pub subcommand: String,
    pub context: Option<KubeContext>,
    pub isolation: Option<Isolation>,
    pub vars: Vec<(String, String)>,
    /// The arguments of the kilter process, not of the worker.
    pub argv: Vec<String>,
    pub executable: String,
}

/// Where a message has an answer, kilter sends it as a `Result<_, String>`.
#[derive(Serialize, Deserialize)]
pub enum WorkerMessage {
    Info(String),
    Warning(String),
    Secrets(Vec<SecretValue>),
    DisableScrub(bool),
    Read(FileRead),
    /// Variables that the Tiltfile has set or removed.
    SetVars(BTreeMap<String, Option<String>>),
    /// Answered with [`Stdouts`].
    Run(CommandRequest),
    /// Answered with a [`crate::compose::Config`].
    Compose(Arc<ComposeProject>),
    /// Answered with the folder of a checkout that should hold this file.
    Checkout(ExtensionRepo, PathBuf),
    Finished(Box<LoadResult>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct CommandRequest {
    pub cmd: Cmd,
    /// The line that the log shows before the command starts.
    pub announcement: Option<String>,
    /// Whether the log shows the command's output.
    pub shown: bool,
    /// Whether the Tiltfile makes use of the command's stdout.
    pub is_result_used: bool,
    pub stdin: Option<ByteBuf>,
    /// The chart that it renders, if that may generate values. It is then rendered twice more alongside,
    /// with nothing shown.
    pub generating_chart: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Stdouts {
    pub own: Arc<ByteBuf>,
    /// Of a generating chart's second render, and of one with pinned generators, if they succeeded.
    pub again: Option<Arc<ByteBuf>>,
    pub pinned: Option<Arc<ByteBuf>>,
}

impl Stdouts {
    pub fn into_own(self) -> Vec<u8> {
        Arc::unwrap_or_clone(self.own).into_vec()
    }
}

#[derive(Serialize, Deserialize)]
pub struct LoadResult {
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

/// This fails if an upgrade has replaced the executable that workers are started from, as it can on
/// macOS.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    rmp_serde::from_slice(body)
        .context("kilter cannot understand its worker process. After an upgrade, start it again")
}
