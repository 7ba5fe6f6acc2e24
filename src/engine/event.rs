use std::{collections::HashMap, sync::Arc};

use crate::model::{
    ApiObject, Command, Deployed, Footprint, Load, Name, Notice, Object, Process, RunId, Settings,
    System, Workload,
};

#[derive(Debug)]
pub enum Event {
    /// One that [`super::State::check`] has accepted.
    Commanded(Command),
    /// By a script, once [`super::State::check_object`] has accepted it.
    ObjectStored(Arc<ApiObject>),
    FilesNoticed(Vec<Notice>),
    /// `image` is the position, among the resource's images, of the one that this step builds.
    StepStarted {
        row: Name,
        run: RunId,
        name: String,
        image: Option<usize>,
    },
    /// The run's last image has been through its Dockerfile. What is left is mostly waiting: for the
    /// image to be exported and pushed, and for the deploy.
    BuildsDone {
        row: Name,
        run: RunId,
    },
    /// What the run has deployed, whether or not it goes on to succeed.
    Deployed {
        row: Name,
        run: RunId,
        footprint: Footprint,
    },
    /// The run's task is over, and nothing of it is left. Every started run reports this once.
    RunEnded {
        row: Name,
        run: RunId,
        result: Result<Output, Failure>,
    },
    WorkloadChanged {
        row: Name,
        run: RunId,
        workload: Workload,
    },
    /// A local resource's command or server has started or ended.
    ProcessChanged {
        row: Name,
        run: RunId,
        process: Process,
    },
    ServerExited {
        row: Name,
        run: RunId,
        success: bool,
        message: String,
    },
    ContainerFellBehind {
        row: Name,
        run: RunId,
    },
    /// It holds files of a live update that no sync can put right. A full update replaces it.
    ContainerIsStale {
        row: Name,
        run: RunId,
        why: String,
    },
    /// A [`super::Removal`] is over.
    Removed {
        row: Name,
    },
    Connected {
        system: System,
        result: Result<(), String>,
    },
    /// The time that [`super::State::next_timer`] named has come.
    TimePassed,
}

/// What a run made.
#[derive(Debug)]
pub enum Output {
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
    /// The ConfigMaps and Secrets that each resource's pods read only when they start.
    pub configs: HashMap<Name, Vec<Arc<Object>>>,
}

#[derive(Clone, Debug)]
pub enum Failure {
    Error(String),
    TimedOut(String),
    /// By someone other than this kilter.
    Canceled(String),
    /// The run is repeated once the system is back.
    Unreachable(System, String),
    /// A live update gives way to a full one.
    NeedsRebuild(String),
}

impl Event {
    /// The text in it that may quote a command, a manifest or a program's output.
    pub fn message_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::RunEnded { result: Ok(Output::Loaded(loaded)), .. } => {
                loaded.load.plan.as_mut().err()
            }
            Self::RunEnded { result: Err(Failure::Error(message)), .. }
            | Self::WorkloadChanged { workload: Workload { message, .. }, .. }
            | Self::ServerExited { message, .. } => Some(message),
            _ => None,
        }
    }
}
