//! What the engine is told.

use std::sync::Arc;

use crate::model::{
    ApiObject, Command, Deployed, Footprint, Load, Name, Notice, Process, RunId, Settings, System,
    Workload,
};

#[derive(Debug)]
pub enum Event {
    /// A command that [`super::State::check`] has accepted.
    Commanded(Command),
    /// A script stored an object that [`super::State::check_object`] has accepted.
    ObjectStored(Arc<ApiObject>),
    FilesNoticed(Vec<Notice>),
    /// From the task of an [`super::Effect::Run`].
    Run {
        resource: Name,
        run: RunId,
        report: RunReport,
    },
    /// From the task of an [`super::Effect::Supervise`].
    Workload {
        resource: Name,
        run: RunId,
        report: WorkloadReport,
    },
    /// A [`super::Removal`] is over.
    Removed {
        resource: Name,
    },
    Connected {
        system: System,
        result: Result<(), String>,
    },
    /// The time that [`super::State::next_timer`] named has come.
    TimePassed,
}

#[derive(Debug)]
pub enum RunReport {
    /// `image` is the position, among the resource's images, of the one that this step builds.
    StepStarted { name: String, image: Option<usize> },
    /// A local resource's command has started or ended.
    CommandChanged(Process),
    /// The last image has been through its Dockerfile. What is left is mostly waiting: for the image
    /// to be exported and pushed, and for the deploy.
    BuildsDone,
    /// What the run has deployed, whether or not it goes on to succeed.
    Deployed(Footprint),
    /// The task is over, and nothing of it is left. Every started run reports this once, and last.
    Ended(Result<RunResult, Failure>),
}

#[derive(Debug)]
pub enum WorkloadReport {
    Changed(Workload),
    /// A local server's process has started or ended.
    ServerChanged(Process),
    /// The server ended by itself, or could not start.
    ServerExited {
        success: bool,
        message: String,
    },
    /// A container lacks changes that were made since its image was built.
    ContainerFellBehind,
    /// A container must be replaced for this reason, such as files that no sync can put right.
    ContainerIsStale(String),
    /// A live update has restarted the process of the container with this id.
    RestartBegan(String),
    /// The new process answers, or has been restarted in its turn.
    RestartEnded(String),
}

/// What a run made.
#[derive(Debug)]
pub enum RunResult {
    Nothing,
    /// A load, even one that failed: what it read is watched either way.
    Loaded(Box<Loaded>),
    Deployed(Deployed),
}

#[derive(Debug)]
pub struct Loaded {
    pub load: Load,
    /// `kilter.yaml`, which is read with the main Tiltfile.
    pub settings: Option<Arc<Settings>>,
}

#[derive(Clone, Debug)]
pub enum Failure {
    Error(String),
    TimedOut(String),
    /// Someone other than this kilter cancelled it.
    Canceled(String),
    /// The run is repeated once the system is back.
    Unreachable(System, String),
    /// A live update gives way to a full one.
    NeedsRebuild(String),
}

impl Event {
    /// The text in it that may quote a command, a manifest or a program's output.
    pub fn message_mut(&mut self) -> Option<&mut String> {
        use {RunReport::Ended, WorkloadReport::*};
        match self {
            Self::Run { report: Ended(Ok(RunResult::Loaded(it))), .. } => {
                it.load.plan.as_mut().err()
            }
            Self::Run { report: Ended(Err(Failure::Error(message))), .. }
            | Self::Workload { report: Changed(Workload { message, .. }), .. }
            | Self::Workload { report: ServerExited { message, .. }, .. } => Some(message),
            _ => None,
        }
    }
}
