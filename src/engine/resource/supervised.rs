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
        /// The deploy, or the latest restart since.
        job: Job,
        deployed_by: RunId,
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
    pub restarts: u32,
    pub restart_at: Option<Uptime>,
}

impl Supervised {
    /// Takes on what a successful full update or restart leaves running.
    pub fn replace(&mut self, job: &Job, deployed: &Deployed) {
        let resource = &job.resource;
        let earlier = self.deployed_by().filter(|_| deployed.restarted.is_some());
        *self = match resource.kind {
            Kind::Local(_) => {
                let server = |_| Server {
                    job: job.clone(),
                    process: None,
                    exits: 0,
                    restarts: 0,
                    restart_at: None,
                };
                Self::Local { command: self.command(), server: resource.server().map(server) }
            }
            _ => Self::Deployed {
                job: job.clone(),
                deployed_by: earlier.unwrap_or(job.run),
                deployed: Arc::new(deployed.clone()),
                can_sync: resource.images.iter().any(|image| image.live_update.is_some())
                    && (earlier.is_none() || self.can_sync()),
            },
        };
    }

    /// The run whose server or deploy is being supervised.
    pub fn run(&self) -> Option<RunId> {
        self.job().map(|job| job.run)
    }

    pub fn job(&self) -> Option<&Job> {
        match self {
            Self::Deployed { job, .. } => Some(job),
            _ => self.server().map(|server| &server.job),
        }
    }

    /// The run that built and deployed what is running.
    pub fn deployed_by(&self) -> Option<RunId> {
        let Self::Deployed { deployed_by, .. } = self else { return None };
        Some(*deployed_by)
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
