//! All that the engine knows of one row.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Job, Loaded, pending::Pending, queue::Ticket};
use crate::model::{
    ApiObject, Condition, Deployed, FileEvent, FileRead, Footprint, IgnoreRules, Kind, Moment,
    Name, Object, Outcome, Process, Resource, Run, RunId, TriggerMode, Uptime, WatchKey, WatchSpec,
    Workload,
};

pub struct Entry {
    pub resource: Arc<Resource>,
    /// The Tiltfile that declares it.
    pub owner: Option<Name>,
    /// What it runs for, if it is not shown.
    pub object: Option<Arc<ApiObject>>,
    pub presence: Presence,
    /// Set by the user, over what the Tiltfile says.
    pub trigger_mode: Option<TriggerMode>,
    /// The ConfigMaps and Secrets that its pods read only when they start.
    pub configs: Vec<Arc<Object>>,
    pub links: Links,
    pub watches: Arc<BTreeMap<WatchKey, WatchSpec>>,
    pub ticket: Option<Ticket>,
    pub active: Option<Active>,
    /// Oldest first.
    pub runs: Arc<Vec<Run>>,
    pub life: Life,
    pub footprint: Footprint,
    /// What must be taken down before it runs again.
    pub retiring: Option<Retiring>,
    /// A removal's task is under way.
    pub removing: bool,
    /// Only for a Tiltfile.
    pub declared: Declared,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Enabled,
    Disabled,
    /// No Tiltfile declares it any more.
    Gone,
    /// kilter is quitting.
    Stopped,
}

/// Where two rows can be in each other's way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    LocalPorts,
    Cluster,
    Docker,
}

/// Its place among the other rows.
#[derive(Default)]
pub struct Links {
    pub position: usize,
    pub deps: Vec<(Name, Condition)>,
    pub dependents: Vec<Name>,
    /// The other rows that apply its `configs`, and those whose `configs` it applies.
    pub config_owners: Vec<Name>,
    pub config_readers: Vec<Name>,
    /// A dependency, however indirect, runs a command on this machine.
    pub follows_command: bool,
}

/// What a disable forgets: an enabled row starts anew.
#[derive(Default)]
pub struct Life {
    pub pending: Pending,
    /// The watches that are in the middle of a burst.
    pub changing: BTreeSet<WatchKey>,
    pub last_change: Uptime,
    pub watch_trouble: BTreeMap<WatchKey, String>,
    pub file_events: Arc<Vec<FileEvent>>,
    pub echo: Echo,
    /// The logical time at which it was enabled, and at which each image last had to be built anew.
    pub born: u64,
    pub image_changed: HashMap<String, u64>,
    pub last_outcome: Option<Outcome>,
    /// The logical time at which its last finished run began.
    pub last_began: u64,
    pub last_ended: Uptime,
    /// It has got past its `resource_deps`.
    pub admitted: bool,
    /// Its last full update succeeded, so a live update has something to build on.
    pub syncable: bool,
    /// Its last run gave way to a change.
    pub superseded: bool,
    pub kept: Option<Kept>,
    pub command: Option<Process>,
    pub server: Option<Process>,
    pub workload: Workload,
    pub health_since: Moment,
    pub first_started: Option<Timestamp>,
    pub first_ready: Option<Timestamp>,
    pub was_running: bool,
    pub was_completed: bool,
}

/// Evidence that a row's runs cause its own changes.
#[derive(Default)]
pub struct Echo {
    /// How many runs in a row were caused by a change made during the run before.
    pub streak: u32,
    /// The current burst began during a run.
    pub suspect: bool,
    /// A file that changed during the last run.
    pub file: Option<String>,
}

/// The run whose task is under way.
pub struct Active {
    pub job: Job,
    pub mode: Mode,
    /// What it was started for.
    pub taken: Pending,
    pub deadline: Option<Uptime>,
    /// The position of the image that it is building.
    pub building: Option<usize>,
    /// It has been told to stop, and ends like this whatever its task reports.
    pub verdict: Option<Verdict>,
    /// A finished load that waits for quiet. Its task is over.
    pub held_back: Option<Box<Loaded>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Full,
    BuildAhead,
    Live,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub outcome: Outcome,
    pub message: String,
    /// What it was started for is still to be done.
    pub repeat: bool,
}

/// What the last successful update left running.
pub struct Kept {
    pub job: Job,
    pub deployed: Arc<Deployed>,
    /// Exits in a row of its server.
    pub restarts: u32,
    pub restart_at: Option<Uptime>,
}

#[derive(Default)]
pub struct Retiring {
    /// Its footprint is deleted.
    pub undeploy: bool,
    /// It keeps something running.
    pub stop: bool,
}

/// What a Tiltfile's loads have brought.
#[derive(Default)]
pub struct Declared {
    pub rows: Vec<Name>,
    /// Of the last good load.
    pub args: Option<Vec<String>>,
    pub ignores: Vec<IgnoreRules>,
    pub reads: Vec<FileRead>,
    /// Of the last load, good or not.
    pub warnings: Vec<String>,
}

impl Entry {
    pub fn new(resource: Arc<Resource>, owner: Option<Name>) -> Self {
        Self {
            resource,
            owner,
            object: None,
            presence: Presence::Disabled,
            trigger_mode: None,
            configs: Vec::new(),
            links: Links::default(),
            watches: Arc::default(),
            ticket: None,
            active: None,
            runs: Arc::default(),
            life: Life::default(),
            footprint: Footprint::default(),
            retiring: None,
            removing: false,
            declared: Declared::default(),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.presence == Presence::Enabled
    }

    pub fn is_tiltfile(&self) -> bool {
        matches!(self.resource.kind, Kind::Tiltfile(_))
    }

    pub fn trigger_mode(&self) -> TriggerMode {
        self.trigger_mode.unwrap_or(self.resource.trigger_mode)
    }

    pub fn is_automatic(&self) -> bool {
        self.trigger_mode() == TriggerMode::Auto
    }

    /// It will run as soon as nothing holds it.
    pub fn is_due(&self) -> bool {
        let refill = self.life.pending.new_container && self.life.syncable;
        self.is_enabled() && (refill || !self.is_only_refilling())
    }

    /// It is due, or will be unless the current burst turns out to change nothing.
    pub fn is_nearly_due(&self) -> bool {
        self.is_due() || self.is_automatic() && !self.life.changing.is_empty()
    }

    /// If it is due at all, then only because a new container must be filled.
    pub fn is_only_refilling(&self) -> bool {
        let pending = &self.life.pending;
        !(pending.is_demanded() || self.is_automatic() && pending.has_changes())
    }

    /// The reasons for the run that starts now. A manual row's changes wait for its trigger.
    pub fn take_pending(&mut self) -> Pending {
        if !self.is_only_refilling() {
            return std::mem::take(&mut self.life.pending);
        }
        let pending = &mut self.life.pending;
        pending.new_container = false;
        Pending { since: pending.since.take(), new_container: true, ..Pending::default() }
    }

    pub fn ground(&self) -> Option<Ground> {
        match self.resource.kind {
            _ if self.object.is_some() => None,
            Kind::Kubernetes(_) => Some(Ground::Cluster),
            Kind::Compose(_) => Some(Ground::Docker),
            _ => self.resource.server().map(|_| Ground::LocalPorts),
        }
    }

    pub fn begin_retiring(&mut self) {
        self.retiring.get_or_insert_default();
    }

    /// It runs, or waits to retry.
    pub fn is_trying(&self) -> bool {
        self.active.is_some() || self.life.pending.retry > 0
    }

    pub fn is_busy(&self) -> bool {
        self.active.is_some() || self.retiring.is_some() || self.removing
    }

    pub fn has_met(&self, condition: Condition) -> bool {
        match condition {
            Condition::Started => self.life.was_running,
            Condition::Ready => self.life.first_ready.is_some(),
            Condition::Completed => self.life.was_completed,
        }
    }

    /// No earlier build of any of its images will do.
    pub fn outdate_images(&mut self, tick: u64) {
        let names = self.resource.images.iter().map(|image| (image.name.clone(), tick));
        self.life.image_changed.extend(names);
    }

    pub fn keeps(&self, run: RunId) -> bool {
        self.life.kept.as_ref().is_some_and(|kept| kept.job.run == run)
    }
}
