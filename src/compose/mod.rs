//! Docker Compose, through the real tool.

use std::path::PathBuf;

use anyhow::Result;

use crate::{logs::Log, model::*, process::Scope};

/// A project's services as Compose resolves them, dependencies first.
pub struct Config {
    /// `depends_on` holds service names, and `build_watch` is set for each with a `build:` section.
    pub services: Vec<(ComposeService, Vec<Link>)>,
    /// The Compose files and every env file.
    pub files: Vec<PathBuf>,
}

pub async fn config(_project: std::sync::Arc<ComposeProject>, _scope: &Scope) -> Result<Config> {
    todo!()
}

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
