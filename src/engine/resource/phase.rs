//! The one task that a resource can have: a run, or a removal.
//!
//! ```text
//!            Idle ⇄ Running ──▶ DeletingLeftovers ──▶ Idle
//! retire:     │        │                │
//!             │    Canceling            │
//!             ▼        ▼                ▼
//!           AwaitingDependents  ⇄  TearingDown
//!                    ▼
//!                   Idle
//! ```

use std::mem;

use super::Pending;
use crate::{
    engine::{Job, Loaded},
    model::{Outcome, RunId, Uptime},
};

#[derive(Default)]
pub enum Phase {
    #[default]
    Idle,
    Running(ActiveRun),
    /// A removal deletes what an earlier run deployed and the last one did not.
    DeletingLeftovers,
    /// It was retired during this run, and is taken down once the run has ended.
    Canceling(ActiveRun, Teardown),
    /// It is taken down once all that depends on it has been.
    AwaitingDependents(Teardown),
    /// A removal is under way. The teardown is what has been asked for since that began.
    TearingDown(Teardown),
}

/// What must be done before a retired resource is gone, or may run again.
#[derive(Clone, Copy, Default)]
pub struct Teardown {
    /// Stop what it keeps running.
    pub stop: bool,
    /// Delete its footprint.
    pub undeploy: bool,
}

pub struct ActiveRun {
    pub job: Job,
    pub mode: Mode,
    /// The reasons that it was started for.
    pub taken: Pending,
    pub deadline: Option<Uptime>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Load, run the command, or build and deploy.
    Full,
    /// Only build the images, while a dependency is not ready.
    BuildAhead,
    /// Sync files into the running containers.
    Live,
    /// Replace the server, pods or containers.
    Restart,
}

pub enum Stage {
    /// `image` is the position of the image that it is building.
    Working { image: Option<usize> },
    /// It has been told to stop, and ends like this whatever its task reports.
    Stopping(Ending),
    /// A load whose task is over. It would remove something, so it waits for its files to rest.
    AwaitingQuiet(Box<Loaded>),
}

/// How a run ends.
#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub message: String,
    /// Its work is still to be done, so its reasons go back to the resource.
    pub repeat: bool,
}

impl Ending {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: message.into(), repeat: false }
    }

    pub fn and_repeat(self) -> Self {
        Self { repeat: true, ..self }
    }
}

impl Phase {
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Idle)
    }

    pub fn is_retiring(&self) -> bool {
        matches!(self, Self::Canceling(..) | Self::AwaitingDependents(_) | Self::TearingDown(_))
    }

    pub fn run(&self) -> Option<&ActiveRun> {
        match self {
            Self::Running(run) | Self::Canceling(run, _) => Some(run),
            _ => None,
        }
    }

    pub fn run_mut(&mut self) -> Option<&mut ActiveRun> {
        match self {
            Self::Running(run) | Self::Canceling(run, _) => Some(run),
            _ => None,
        }
    }

    /// The run with that id, if its task has yet to end.
    pub fn task(&mut self, id: RunId) -> Option<&mut ActiveRun> {
        let run = self.run_mut().filter(|run| run.job.run == id);
        run.filter(|run| !matches!(run.stage, Stage::AwaitingQuiet(_)))
    }

    pub fn end_run(&mut self) -> Option<ActiveRun> {
        let (next, ended) = match mem::take(self) {
            Self::Running(run) => (Self::Idle, Some(run)),
            Self::Canceling(run, teardown) => (Self::AwaitingDependents(teardown), Some(run)),
            other => (other, None),
        };
        *self = next;
        ended
    }

    /// What an earlier retirement asked for is still seen through.
    pub fn retire(&mut self, more: Teardown) {
        let and = |earlier: Teardown| Teardown {
            stop: earlier.stop || more.stop,
            undeploy: earlier.undeploy || more.undeploy,
        };
        *self = match mem::take(self) {
            Self::Idle => Self::AwaitingDependents(more),
            Self::Running(run) => Self::Canceling(run, more),
            Self::DeletingLeftovers => Self::TearingDown(more),
            Self::Canceling(run, earlier) => Self::Canceling(run, and(earlier)),
            Self::AwaitingDependents(earlier) => Self::AwaitingDependents(and(earlier)),
            Self::TearingDown(earlier) => Self::TearingDown(and(earlier)),
        };
    }

    pub fn end_removal(&mut self) {
        match self {
            Self::DeletingLeftovers => *self = Self::Idle,
            Self::TearingDown(rest) => *self = Self::AwaitingDependents(*rest),
            _ => {}
        }
    }
}
