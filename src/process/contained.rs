//! Processes in containers.

use std::{path::PathBuf, pin::Pin};

use anyhow::Result;
use futures::future::BoxFuture;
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

/// What a live update leaves on a container, for whoever finds it next.
pub struct Mark {
    /// A writer's new mark takes the place of its earlier one.
    pub writer: String,
    pub digest: String,
    /// What was synced that no new container would undo, packed into a word. It may be empty.
    pub lasting_paths: String,
    /// Where in the container the live update writes.
    pub destinations: Vec<PathBuf>,
}

/// How a pod's or Compose's containers are reached.
pub trait Transport: Send + Sync {
    /// The context of the cluster that has the containers, if one does.
    fn context_name(&self) -> &str {
        ""
    }
    fn exec<'a>(
        &'a self,
        container: &'a Container,
        argv: &'a [String],
    ) -> BoxFuture<'a, Result<Pipes>>;
    fn restart<'a>(&'a self, container: &'a Container) -> BoxFuture<'a, Result<()>>;
    fn mark<'a>(&'a self, container: &'a Container, mark: &'a Mark) -> BoxFuture<'a, Result<()>>;
}
