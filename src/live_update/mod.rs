//! Syncing files into running containers.

use std::{path::PathBuf, pin::Pin, sync::Arc};

use anyhow::Result;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{model::*, process::Scope};

/// A process that was started in a container. Dropping all of it closes the connection.
pub struct Pipes {
    pub stdin: Pin<Box<dyn AsyncWrite + Send>>,
    pub stdout: Pin<Box<dyn AsyncRead + Send>>,
    pub stderr: Pin<Box<dyn AsyncRead + Send>>,
    /// Its exit code.
    pub exit: BoxFuture<'static, Result<i32>>,
}

/// How a pod's or Compose's containers are reached.
pub trait Transport: Send + Sync {
    fn exec<'a>(
        &'a self,
        container: &'a Container,
        argv: &'a [String],
    ) -> BoxFuture<'a, Result<Pipes>>;
    fn restart<'a>(&'a self, container: &'a Container) -> BoxFuture<'a, Result<()>>;
}

/// The error of a sync that a full update can mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NeedsRebuild(pub String);

/// Keeps the containers of one deploy of one resource up to date.
pub struct Syncer;

impl Syncer {
    pub fn new(
        _resource: Arc<Resource>,
        _built: Vec<BuiltImage>,
        _transport: Arc<dyn Transport>,
    ) -> Self {
        todo!()
    }
    /// Notes the current containers and opens streams to them in the background. True if a running
    /// one lacks changes: it is new, has restarted, or an earlier kilter synced into it.
    pub fn track(&self, _containers: &[Container]) -> bool {
        todo!()
    }
    /// Brings every running container up to date with `changed` and with all earlier changes.
    pub async fn sync(&self, _changed: &[PathBuf], _scope: &Scope) -> Result<()> {
        todo!()
    }
}
