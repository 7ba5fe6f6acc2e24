//! Syncing files into running containers.
//!
//! A [`Syncer`] knows what each container lacks. It turns those paths into a patch, as they are on
//! disk at that moment, and sends it to a shell that it keeps open in the container.

mod journal;
mod patch;
mod replica;
mod shell;
mod syncer;
mod target;
#[cfg(test)]
mod tests;

use std::pin::Pin;

use anyhow::Result;
use futures::future::BoxFuture;
pub use syncer::Syncer;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::model::Container;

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
