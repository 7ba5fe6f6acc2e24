//! Says, for each due row, either that it may start or why it is held.

use std::collections::hash_map;

use super::{
    Effect, State,
    entry::{Entry, Mode, Presence},
    queue::{Lane, Rank, Ticket},
    state::Reach,
};
use crate::model::{
    Build, ContainerState, Health, Hold, Kind, Name, Reason, Resource, RunId, System,
};

/// Tilt's default for `max_parallel_updates`.
const SLOTS: usize = 3;
/// With more runs under way than this, none gives up its slot, so a slow registry holds builds back.
const MAX_OVERLAP: usize = 12;

impl State {
    /// Why a due row cannot start now.
    pub(super) fn hold(&self, entry: &Entry) -> Option<Hold> {
        let mode = self.mode(entry);
        self.own_hold(entry, mode).or_else(|| {
            let shared = self.lane_hold(self.lane(&entry.resource, mode));
            // Building ahead is a bonus: what the row really waits for is its dependency.
            shared.map(|hold| self.unmet_dependency(entry).map_or(hold, Hold::Dependency))
        })
    }

    /// The kind of run that a row would get now.
    pub(super) fn mode(&self, entry: &Entry) -> Mode {
        let life = &entry.life;
        let can_sync = life.pending.can_sync() && !is_past_syncing(entry);
        if life.syncable && (can_sync || entry.is_only_refilling()) {
            Mode::Live
        } else if self.unmet_dependency(entry).is_some() && can_build_ahead(entry) {
            Mode::BuildAhead
        } else {
            Mode::Full
        }
    }

    fn own_hold(&self, entry: &Entry, mode: Mode) -> Option<Hold> {
        let life = &entry.life;
        if entry.is_busy() {
            Some(Hold::EarlierRun)
        } else if let Some(hold) = self.lasting_hold(entry, mode) {
            Some(hold)
        } else if !life.changing.is_empty() {
            Some(Hold::FilesChanging)
        } else if mode == Mode::Live {
            (!has_running_container(entry)).then_some(Hold::Container)
        } else if mode == Mode::BuildAhead {
            None
        } else if let Some(name) = self.predecessor(entry) {
            Some(Hold::Removal(name.clone()))
        } else if self.waits_for_uncategorized(entry) {
            Some(Hold::Uncategorized)
        } else {
            self.updating_dependency(entry).map(Hold::DependencyUpdating)
        }
    }

    /// A hold that may go on for a long time. Nobody else waits for a row that has one.
    fn lasting_hold(&self, entry: &Entry, mode: Mode) -> Option<Hold> {
        let pending = &entry.life.pending;
        if let Some(until) = pending.not_before.filter(|until| *until > self.now.uptime) {
            let file = entry.life.echo.file.clone().filter(|_| pending.retry == 0);
            return Some(Hold::Backoff { until, file });
        }
        if let Some(name) = self.unmet_dependency(entry).filter(|_| mode == Mode::Full) {
            return Some(Hold::Dependency(name));
        }
        self.systems_needed(&entry.resource).filter(|_| mode != Mode::Live).find_map(|system| {
            match self.systems.get(&system) {
                Some(Reach::Up) => None,
                Some(Reach::Down(error)) => {
                    Some(Hold::Unreachable { system, error: Some(error.clone()) })
                }
                _ => Some(Hold::Unreachable { system, error: None }),
            }
        })
    }

    fn lane(&self, resource: &Resource, mode: Mode) -> Lane {
        let (images, settings) = (&resource.images, &self.settings);
        let in_cluster =
            || !images.is_empty() && images.iter().all(|it| settings.shipwright(it).is_some());
        match &resource.kind {
            _ if mode == Mode::Live => Lane::Immediate,
            _ if self.object_rows.contains_key(&resource.name) => Lane::Immediate,
            Kind::Tiltfile(_) => Lane::Immediate,
            Kind::Local(local) if local.cmd.is_none() => Lane::Light,
            Kind::Local(local) if !local.allow_parallel => Lane::Exclusive,
            Kind::Compose(service)
                if resource.images.is_empty() && service.build_watch.is_none() =>
            {
                Lane::Light
            }
            // The cluster's cores do the work.
            _ if in_cluster() => Lane::Light,
            _ => Lane::Slot,
        }
    }

    fn lane_hold(&self, lane: Lane) -> Option<Hold> {
        if lane == Lane::Immediate {
            return None;
        }
        if let Some(name) = self.tiltfiles.iter().find(|name| self.is_reloading(name)) {
            return Some(Hold::Tiltfile(name.clone()));
        }
        let slots = self.options.max_parallel_updates.unwrap_or(SLOTS);
        let taken = || self.running.values().filter(|lane| **lane == Lane::Slot).count();
        match (self.running.first()?, lane) {
            ((name, Lane::Exclusive), _) => Some(Hold::Exclusive(name.clone())),
            ((name, _), Lane::Exclusive) => Some(Hold::NeedsSolitude(name.clone())),
            (_, Lane::Slot) if self.running.len() >= slots && taken() >= slots => {
                Some(Hold::Slots(slots))
            }
            _ => None,
        }
    }

    /// Lets the next build start while this run exports, pushes and deploys.
    pub(super) fn give_up_slot(&mut self, name: &Name, run: RunId) {
        if self.active(name, run).is_some()
            && self.options.max_parallel_updates.is_none()
            && self.running.len() < MAX_OVERLAP
            && let Some(lane @ Lane::Slot) = self.running.get_mut(name)
        {
            *lane = Lane::Light;
        }
    }

    /// A Tiltfile is about to bring a new plan, so starting anything from the old one is a waste.
    fn is_reloading(&self, name: &Name) -> bool {
        let entry = &self.entries[name];
        let edited = |reason: &Reason| matches!(reason, Reason::Files(_) | Reason::Args);
        let loading = entry.active.is_some()
            && entry.runs.last().is_some_and(|run| run.reasons.iter().any(edited));
        let soon = entry.life.pending.has_changes() || !entry.life.changing.is_empty();
        loading || soon && entry.is_automatic() && self.lasting_hold(entry, Mode::Full).is_none()
    }

    pub(super) fn unmet_dependency(&self, entry: &Entry) -> Option<Name> {
        let mut deps = entry.links.deps.iter().filter(|_| !entry.life.admitted);
        let unmet = deps.find(|(name, condition)| {
            let dep = &self.entries[name];
            dep.presence != Presence::Gone && !dep.has_met(*condition)
        });
        unmet.map(|(name, _)| name.clone())
    }

    fn predecessor(&self, entry: &Entry) -> Option<&Name> {
        let own = entry.ground().filter(|_| !entry.life.admitted)?;
        self.leaving.iter().find(|(_, ground)| **ground == own).map(|(name, _)| name)
    }

    fn waits_for_uncategorized(&self, entry: &Entry) -> bool {
        matches!(entry.resource.kind, Kind::Kubernetes(_))
            && &*entry.resource.name != Name::UNCATEGORIZED
            && self.entries.get(Name::UNCATEGORIZED).is_some_and(|other| {
                matches!(other.resource.kind, Kind::Kubernetes(_))
                    && other.links.deps.is_empty()
                    && self.is_ahead_of(other, entry)
            })
    }

    /// A row that makes something which this one reads, and is at it or about to be.
    fn updating_dependency(&self, entry: &Entry) -> Option<Name> {
        let deps = entry.links.deps.iter().map(|(name, _)| &self.entries[name]);
        let commands = deps.filter(|dep| dep.resource.cmd().is_some());
        let mut makers =
            commands.chain(entry.links.config_owners.iter().map(|it| &self.entries[it]));
        makers.find(|maker| self.is_ahead_of(maker, entry)).map(|maker| maker.resource.name.clone())
    }

    /// Whether `waiter` lets `other` finish first. It gives way to one new run only, so that a row
    /// which runs without pause starves nobody.
    fn is_ahead_of(&self, other: &Entry, waiter: &Entry) -> bool {
        let since = waiter.life.pending.since.map_or(u64::MAX, |(tick, _)| tick);
        other.active.is_some()
            || other.is_nearly_due()
                && other.life.last_began < since
                && self.mode(other) != Mode::Live
                && self.lasting_hold(other, Mode::Full).is_none()
    }

    fn systems_needed(&self, resource: &Resource) -> impl Iterator<Item = System> + use<> {
        self.settings.systems_needed(resource, self.launch.instance.context.as_ref())
    }

    /// Something about this row changed: it, and those that wait for it, get another look.
    pub(super) fn reconsider(&mut self, name: &Name) {
        if &**name == Name::UNCATEGORIZED {
            self.reconsider_all();
        }
        let Some(entry) = self.entries.get(name) else { return };
        let near = entry.links.dependents.iter().chain(&entry.links.config_readers);
        let names: Vec<Name> = [name].into_iter().chain(near).cloned().collect();
        names.iter().for_each(|name| self.requeue(name));
    }

    pub(super) fn reconsider_all(&mut self) {
        self.order.clone().iter().for_each(|name| self.requeue(name));
    }

    pub(super) fn requeue(&mut self, name: &Name) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        if let Some(ticket) = entry.ticket.take() {
            self.queue.remove(&ticket);
        }
        if !entry.is_due() {
            return;
        }
        if entry.life.pending.since.is_none() {
            self.entry(name).life.pending.since = Some((self.tick(), self.now.wall));
        }
        let entry = &self.entries[name];
        let lane = self.lane(&entry.resource, self.mode(entry));
        let ticket = Ticket { rank: rank(entry), lane, name: name.clone() };
        for system in self.systems_needed(&entry.resource) {
            if let hash_map::Entry::Vacant(unknown) = self.systems.entry(system) {
                unknown.insert(Reach::Connecting);
                self.effects.push(Effect::Connect(system));
            }
        }
        self.queue.insert(ticket.clone());
        self.entry(name).ticket = Some(ticket);
    }

    pub(super) fn start_what_is_free(&mut self) {
        loop {
            let open = Lane::ALL.into_iter().filter(|lane| self.lane_hold(*lane).is_none());
            let Some(ticket) = self.queue.first(open).cloned() else { return };
            self.queue.remove(&ticket);
            self.entry(&ticket.name).ticket = None;
            let entry = &self.entries[&ticket.name];
            let mode = self.mode(entry);
            match self.own_hold(entry, mode) {
                None => self.start(&ticket.name, mode, ticket.lane),
                // A run that was asked for does not wait for quiet. It takes the changes so far along,
                // or they would cause a second run that finds nothing new.
                Some(Hold::FilesChanging) if entry.life.pending.is_demanded() => {
                    self.effects.push(Effect::EndBursts { row: ticket.name });
                }
                Some(_) => {}
            }
        }
    }
}

fn rank(entry: &Entry) -> Rank {
    let (pending, position) = (&entry.life.pending, entry.links.position);
    let since = pending.since.map_or(0, |(tick, _)| tick);
    match entry.resource.kind {
        Kind::Tiltfile(_) => Rank::Load(position),
        _ if !pending.first && pending.trigger => Rank::Triggered(since),
        _ if !pending.first => Rank::Changed(since),
        Kind::Local(_) => Rank::FirstLocal(position),
        _ if &*entry.resource.name == Name::UNCATEGORIZED => Rank::FirstUncategorized,
        Kind::Kubernetes(_) if entry.resource.images.is_empty() => {
            Rank::FirstWithoutImages(position)
        }
        _ => Rank::First(position),
    }
}

/// Commands often write into a build context, so only a row that follows none builds early.
fn can_build_ahead(entry: &Entry) -> bool {
    let images = &entry.resource.images;
    !entry.links.follows_command
        && !entry.life.pending.built_ahead
        && !images.is_empty()
        && images.iter().all(|image| matches!(image.build, Build::Docker(_)))
}

fn has_running_container(entry: &Entry) -> bool {
    let mut containers = entry.life.workload.containers.iter();
    containers.any(|container| container.state == ContainerState::Running)
}

/// No container runs, and none is on its way.
fn is_past_syncing(entry: &Entry) -> bool {
    let workload = &entry.life.workload;
    // With `pod_readiness='ignore'` it is ready before its pod is.
    let unjudged = workload.health == Health::Ready && !workload.containers.is_empty();
    let coming = (unjudged || matches!(workload.health, Health::Pending | Health::Starting))
        && workload.containers.iter().all(|container| container.state != ContainerState::Ended);
    !has_running_container(entry) && !coming
}
