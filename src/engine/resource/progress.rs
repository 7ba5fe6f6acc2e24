//! What a resource has done, and has yet to do, since it was enabled. A disable forgets all of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    sync::Arc,
};

use jiff::Timestamp;

use super::{Mode, Pending, Supervised};
use crate::model::{
    ChangedFiles, Condition, ContainerState, FileEvent, Health, Image, Moment, Outcome, Resource,
    RunId, Uptime, WatchKey, Workload,
};

/// How many file events each resource keeps, as in Tilt.
const FILE_EVENTS: usize = 20;

#[derive(Default)]
pub struct Progress {
    /// The logical time at which it was enabled.
    pub enabled_at: u64,
    pub enabled: Option<Timestamp>,
    pub pending: Pending,
    pub files: FileActivity,
    pub self_triggering: SelfTriggering,
    pub first_started: Option<Timestamp>,
    /// A full update has begun, so it has got past its `resource_deps`.
    pub admitted: bool,
    /// The latest full update that has ended.
    pub last_update: RunId,
    /// By `Kind/name`, the logical time at which it last applied each ConfigMap and Secret.
    pub configs_applied: HashMap<String, u64>,
    pub last_run: Option<LastRun>,
    pub supervised: Supervised,
    pub readiness: Readiness,
}

#[derive(Default)]
pub struct FileActivity {
    /// The watches that are in the middle of a burst.
    pub changing: BTreeSet<WatchKey>,
    pub last_change: Uptime,
    /// Why each broken watch is broken.
    pub trouble: BTreeMap<WatchKey, String>,
    pub events: Arc<Vec<FileEvent>>,
    /// The logical time at which each image last had to be built anew.
    pub image_changed: HashMap<String, u64>,
}

/// Evidence that a resource's runs cause its own changes.
#[derive(Default)]
pub struct SelfTriggering {
    /// How many runs in a row were caused by a change made during the run before.
    pub streak: u32,
    /// The current burst began while the resource could have been writing.
    pub suspect: bool,
    /// A file that changed during the last run.
    pub file: Option<String>,
}

/// The latest run that has ended.
#[derive(Clone, Copy)]
pub struct LastRun {
    pub id: RunId,
    pub outcome: Outcome,
    pub ended: Uptime,
    /// It gave way to a change.
    pub superseded: bool,
}

/// How its workload is, and the best that it has been.
#[derive(Default)]
pub struct Readiness {
    pub workload: Workload,
    /// The containers whose process a live update is restarting, by id, once for each restart.
    pub restarts: Vec<String>,
    /// When `workload.health` last changed, other than between starting and failing.
    pub since: Moment,
    pub first_ready: Option<Timestamp>,
    has_started: bool,
    has_completed: bool,
}

impl Progress {
    pub(super) fn new(spec: &Resource, tick: u64, now: Timestamp) -> Self {
        let pending = Pending { first: spec.auto_init, ..Pending::default() };
        Self { enabled_at: tick, enabled: Some(now), pending, ..Self::default() }
    }

    /// Returns the reasons for the run that starts now. A restart, or a run that only fills a new
    /// container, leaves a manual resource's changes for its trigger.
    pub fn begin_run(&mut self, mode: Mode, only_fills: bool, now: Timestamp) -> Pending {
        let SelfTriggering { streak, file, .. } = &mut self.self_triggering;
        *streak = if file.take().is_some() { *streak + 1 } else { 0 };
        self.first_started.get_or_insert(now);
        self.admitted |= mode == Mode::Full;
        if let (Mode::Full, Supervised::Deployed { can_sync, .. }) = (mode, &mut self.supervised) {
            *can_sync = false;
        }
        let restart = mem::take(&mut self.pending.restart);
        if mode == Mode::Restart {
            return Pending { since: self.pending.since.take(), restart, ..Pending::default() };
        }
        if !only_fills {
            return mem::replace(&mut self.pending, Pending { restart, ..Pending::default() });
        }
        self.pending.new_container = false;
        Pending { since: self.pending.since.take(), new_container: true, ..Pending::default() }
    }

    /// The first run whose build of this image would still be good.
    pub fn good_since(&self, image: &Image) -> RunId {
        RunId(*self.files.image_changed.get(&image.name).unwrap_or(&self.enabled_at))
    }
}

impl FileActivity {
    pub fn are_changing(&self) -> bool {
        !self.changing.is_empty()
    }

    pub fn record(&mut self, event: FileEvent) {
        let events = Arc::make_mut(&mut self.events);
        events.drain(..(events.len() + 1).saturating_sub(FILE_EVENTS));
        if let Some(last) = events.last_mut() {
            last.files = last.files.iter().take(ChangedFiles::LISTED).cloned().collect();
        }
        events.push(event);
    }
}

impl Readiness {
    pub fn set(&mut self, workload: Workload, now: Moment) {
        let health = workload.health;
        let earlier = mem::replace(&mut self.workload, workload).health;
        let is_trying = |health| matches!(health, Health::Starting | Health::Failing);
        if health != earlier && !(is_trying(health) && is_trying(earlier)) {
            self.since = now;
        }
        self.has_started |= is_trying(health);
        self.has_completed |= health == Health::Completed;
        if self.workload.admits_dependents() {
            self.mark_ready(now);
        }
    }

    /// The workload as front ends get it. No probe notices the restart of a process in time.
    pub fn shown(&self) -> Workload {
        let mut workload = self.workload.summary();
        let mut running =
            self.workload.containers.iter().filter(|it| it.state == ContainerState::Running);
        if let Some(container) = running.find(|it| self.restarts.contains(&it.id))
            && workload.health == Health::Ready
        {
            workload.health = Health::Starting;
            workload.message = format!("{} is restarting", container.full_name());
        }
        workload
    }

    pub fn mark_ready(&mut self, now: Moment) {
        self.first_ready.get_or_insert(now.wall);
        self.has_started = true;
    }

    pub fn has_met(&self, condition: Condition) -> bool {
        match condition {
            Condition::Started => self.has_started,
            Condition::Ready => self.first_ready.is_some(),
            Condition::Completed => self.has_completed,
        }
    }
}
