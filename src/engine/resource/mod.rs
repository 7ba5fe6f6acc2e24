//! All that the engine knows of one resource.
//!
//! Two things vary apart. Its [`Presence`] says whether it is wanted, and its [`Phase`] says what
//! task it has. So a resource can be enabled again while it is still being taken down.

mod pending;
mod phase;
mod progress;
mod supervised;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use jiff::Timestamp;
pub use pending::{Pending, Trigger, shown};
pub use phase::{ActiveRun, Ending, Mode, Phase, Stage, Teardown};
pub use progress::{LastRun, Progress};
pub use supervised::Supervised;

use super::queue::Ticket;
use crate::model::{
    ApiObject, Condition, Footprint, Kind, Name, ObjectId, Resource, ResourceStatus, Run,
    TriggerMode, WatchKey, WatchSpec,
};

pub struct ResourceState {
    pub spec: Arc<Resource>,
    /// The Tiltfile that declares it.
    pub owner: Option<Name>,
    /// The API object that this hidden resource carries out. `None` for a resource that is shown.
    pub object: Option<Arc<ApiObject>>,
    /// Set by the user, over what the Tiltfile says.
    pub trigger_mode: Option<TriggerMode>,
    pub links: Links,
    pub watches: Arc<BTreeMap<WatchKey, WatchSpec>>,
    /// Its place in the queue, while it has one.
    pub ticket: Option<Ticket>,
    /// Oldest first.
    pub runs: Arc<Vec<Run>>,
    pub footprint: Footprint,
    pub phase: Phase,
    presence: Presence,
}

enum Presence {
    Enabled(Box<Progress>),
    Retired(Retirement),
}

/// Why a resource is not enabled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retirement {
    Disabled,
    /// No Tiltfile declares it any more.
    Removed,
    /// kilter is quitting.
    Quit,
}

/// Its place among the other resources.
#[derive(Default)]
pub struct Links {
    pub position: usize,
    pub deps: Vec<(Name, Condition)>,
    pub dependents: Vec<Name>,
    /// The ConfigMaps and Secrets that its pods read at their start, each with the other resource that
    /// applies it.
    pub config_owners: Vec<(ObjectId, Name)>,
    /// Those of them that it lets go first.
    pub awaited_owners: Vec<Name>,
    /// The resources that have this one among their `config_owners`, or in their `helm_order`.
    pub followers: Vec<Name>,
    /// A dependency, however indirect, runs a command on this machine.
    pub follows_command: bool,
}

impl ResourceState {
    /// It starts out disabled.
    pub fn new(spec: Arc<Resource>) -> Self {
        Self {
            spec,
            owner: None,
            object: None,
            trigger_mode: None,
            links: Links::default(),
            watches: Arc::default(),
            ticket: None,
            runs: Arc::default(),
            footprint: Footprint::default(),
            phase: Phase::Idle,
            presence: Presence::Retired(Retirement::Disabled),
        }
    }

    pub fn enable(&mut self, tick: u64, now: Timestamp) {
        self.presence = Presence::Enabled(Box::new(Progress::new(&self.spec, tick, now)));
    }

    /// Forgets its progress, and notes what must be taken down.
    pub fn retire(&mut self, why: Retirement, undeploy: bool) {
        self.phase.retire(Teardown { stop: self.progress().supervised.run().is_some(), undeploy });
        self.presence = Presence::Retired(why);
    }

    /// `None` while it is enabled.
    pub fn retirement(&self) -> Option<Retirement> {
        match self.presence {
            Presence::Enabled(_) => None,
            Presence::Retired(why) => Some(why),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.retirement().is_none()
    }

    pub fn is_disabled(&self) -> bool {
        self.retirement() == Some(Retirement::Disabled)
    }

    pub fn is_removed(&self) -> bool {
        self.retirement() == Some(Retirement::Removed)
    }

    /// A resource that is not enabled has made no progress, and has nothing pending.
    pub fn progress(&self) -> &Progress {
        static NONE: LazyLock<Progress> = LazyLock::new(Progress::default);
        match &self.presence {
            Presence::Enabled(progress) => progress,
            Presence::Retired(_) => &NONE,
        }
    }

    pub fn progress_mut(&mut self) -> Option<&mut Progress> {
        match &mut self.presence {
            Presence::Enabled(progress) => Some(progress),
            Presence::Retired(_) => None,
        }
    }

    pub fn pending(&self) -> &Pending {
        &self.progress().pending
    }

    /// Gives an enabled resource a reason to run. Unless the reason only waits for a trigger, it ends
    /// any backoff and starts the count of retries anew.
    pub fn add_reason(&mut self, add: impl FnOnce(&mut Pending)) {
        let automatic = self.is_automatic();
        let Some(Progress { pending, .. }) = self.progress_mut() else { return };
        add(pending);
        pending.built_ahead = false;
        if automatic || pending.trigger.is_some() {
            (pending.retry, pending.not_before) = (0, None);
        }
    }

    /// No earlier build of any of its images will do.
    pub fn outdate_images(&mut self, tick: u64) {
        let outdated: Vec<_> = self.spec.images.iter().map(|it| (it.name.clone(), tick)).collect();
        if let Some(progress) = self.progress_mut() {
            progress.files.image_changed.extend(outdated);
        }
    }

    /// Adds a run to its history, from which the oldest drops out.
    pub fn record_run(&mut self, run: Run) {
        let runs = Arc::make_mut(&mut self.runs);
        runs.drain(..(runs.len() + 1).saturating_sub(ResourceStatus::HISTORY));
        runs.push(run);
    }

    pub fn latest_run(&mut self) -> Option<&mut Run> {
        Arc::make_mut(&mut self.runs).last_mut()
    }

    pub fn is_tiltfile(&self) -> bool {
        matches!(self.spec.kind, Kind::Tiltfile(_))
    }

    pub fn trigger_mode(&self) -> TriggerMode {
        self.trigger_mode.unwrap_or(self.spec.trigger_mode)
    }

    pub fn is_automatic(&self) -> bool {
        self.trigger_mode() == TriggerMode::Auto
    }

    /// Something was asked of it, or it has changes and runs by itself.
    pub fn wants_update(&self) -> bool {
        self.pending().is_demanded() || self.is_automatic() && self.pending().has_changes()
    }

    /// It will run as soon as nothing holds it, if only to restart or to fill a new container.
    pub fn is_due(&self) -> bool {
        self.wants_update()
            || self.pending().restart
            || self.pending().new_container && self.progress().supervised.can_sync()
    }

    /// It is due, or will be unless the current burst turns out to change nothing.
    pub fn is_nearly_due(&self) -> bool {
        self.is_due() || self.is_automatic() && self.progress().files.are_changing()
    }

    /// A full update is under way.
    pub fn is_updating(&self) -> bool {
        self.phase.run().is_some_and(|run| run.mode == Mode::Full)
    }

    /// It runs, or waits to retry.
    pub fn is_trying(&self) -> bool {
        self.phase.run().is_some() || self.pending().retry > 0
    }
}
