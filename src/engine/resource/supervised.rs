//! What each kind of resource has running outside kilter.

use std::sync::Arc;

use crate::{
    engine::Job,
    model::{Deployed, Kind, Process, RunId, Uptime},
};

#[derive(Default)]
pub enum Supervised {
    /// A Tiltfile, or a resource that has yet to be deployed.
    #[default]
    None,
    Local {
        /// The latest process of its `cmd`.
        command: Option<Process>,
        server: Option<Server>,
    },
    /// On Kubernetes or Compose.
    Deployed {
        run: RunId,
        deployed: Arc<Deployed>,
        /// It has a live update, and no full update has begun since this one.
        can_sync: bool,
    },
}

pub struct Server {
    pub job: Job,
    pub process: Option<Process>,
    /// How often it has exited in a row.
    pub exits: u32,
    pub restart_at: Option<Uptime>,
}

impl Supervised {
    /// Takes on what a successful full update leaves running.
    pub fn replace(&mut self, job: &Job, deployed: &Deployed) {
        let resource = &job.resource;
        *self = match resource.kind {
            Kind::Local(_) => {
                let server =
                    |_| Server { job: job.clone(), process: None, exits: 0, restart_at: None };
                Self::Local { command: self.command(), server: resource.server().map(server) }
            }
            _ => Self::Deployed {
                run: job.run,
                deployed: Arc::new(deployed.clone()),
                can_sync: resource.images.iter().any(|image| image.live_update.is_some()),
            },
        };
    }

    /// The run whose server or deploy is being supervised.
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Deployed { run, .. } => Some(*run),
            _ => self.server().map(|server| server.job.run),
        }
    }

    pub fn can_sync(&self) -> bool {
        matches!(self, Self::Deployed { can_sync: true, .. })
    }

    pub fn deployed(&self) -> Option<&Arc<Deployed>> {
        let Self::Deployed { deployed, .. } = self else { return None };
        Some(deployed)
    }

    pub fn command(&self) -> Option<Process> {
        let Self::Local { command, .. } = self else { return None };
        *command
    }

    pub fn set_command(&mut self, process: Process) {
        match self {
            Self::Local { command, .. } => *command = Some(process),
            _ => *self = Self::Local { command: Some(process), server: None },
        }
    }

    pub fn server(&self) -> Option<&Server> {
        let Self::Local { server, .. } = self else { return None };
        server.as_ref()
    }

    pub fn server_mut(&mut self) -> Option<&mut Server> {
        let Self::Local { server, .. } = self else { return None };
        server.as_mut()
    }
}
