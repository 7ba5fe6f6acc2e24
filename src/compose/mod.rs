//! Docker Compose, through the real tool.

mod config;
mod sources;
mod tool;

use anyhow::Result;
pub use config::{Config, config};

use crate::{logs::Log, model::*, process::Scope};

/// Cheap to clone.
#[derive(Clone)]
pub struct Compose;

impl Compose {
    pub fn new(_docker: bollard::Docker) -> Self {
        todo!()
    }
    /// Builds if Compose does that, then starts the service. `image` is what the Tiltfile built for
    /// it. `force` recreates the container, with its volumes.
    pub async fn up(
        &self,
        _service: &ComposeService,
        _image: Option<&BuiltImage>,
        _force: bool,
        _scope: &Scope,
    ) -> Result<()> {
        todo!()
    }
    /// For a disable or a removal. No volume is deleted.
    pub async fn remove(&self, _service: &ComposeService, _scope: &Scope) -> Result<()> {
        todo!()
    }
    pub async fn down(
        &self,
        _project: &ComposeProject,
        _delete_volumes: bool,
        _scope: &Scope,
    ) -> Result<()> {
        todo!()
    }
    /// Until dropped: reports the service's state and streams its log. After each `up`, `run`
    /// changes, and the state is read again and reported under the new id.
    pub async fn follow(
        &self,
        _service: &ComposeService,
        _run: tokio::sync::watch::Receiver<RunId>,
        _log: Log,
        _report: impl Fn(RunId, Workload) + Send + Sync + 'static,
    ) {
        todo!()
    }
    pub fn transport(&self) -> std::sync::Arc<dyn crate::live_update::Transport> {
        todo!()
    }
}
