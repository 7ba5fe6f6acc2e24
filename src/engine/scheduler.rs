//! Says, for each due resource, either that it may start or why it is held.

use std::collections::hash_map;

use super::{
    Effect, State,
    queue::{Lane, Rank, Ticket},
    rebuild::image_without_container,
    resource::{Mode, ResourceState},
    retire::Platform,
    state::Reach,
};
use crate::model::{
    Build, Condition, ContainerState, Health, Hold, Kind, Name, Reason, Resource, System,
};

/// Tilt's default for `max_parallel_updates`.
const SLOTS: usize = 3;
/// With more runs under way than this, none gives up its slot, so a slow registry holds builds back.
const MAX_OVERLAP: usize = 12;

impl State {
    /// Why a due resource cannot start now.
    pub(super) fn hold(&self, resource: &ResourceState) -> Option<Hold> {
        let mode = self.mode(resource);
        self.own_hold(resource, mode).or_else(|| {
            let shared = self.lane_hold(self.lane(&resource.spec, mode));
            // Building ahead is a bonus: what the resource really waits for is its dependency.
            shared.map(|hold| self.unmet_dependency(resource).map_or(hold, Hold::Dependency))
        })
    }

    /// The kind of run that a resource would get now.
    pub(super) fn mode(&self, resource: &ResourceState) -> Mode {
        let can_sync = resource.pending().can_sync()
            && !is_past_syncing(resource)
            && image_without_container(resource).is_none();
        let can_sync = can_sync && resource.progress().supervised.can_sync();
        // A sync goes second, since it may be waiting for the very container that a restart brings.
        if resource.pending().restart && (can_sync || !resource.wants_update()) {
            Mode::Restart
        } else if can_sync || resource.progress().supervised.can_sync() && !resource.wants_update()
        {
            Mode::Live
        } else if self.unmet_dependency(resource).is_some() && can_build_ahead(resource) {
            Mode::BuildAhead
        } else {
            Mode::Full
        }
    }

    fn own_hold(&self, resource: &ResourceState, mode: Mode) -> Option<Hold> {
        if !resource.phase.is_idle() {
            Some(Hold::EarlierRun)
        } else if let Some(hold) = self.lasting_hold(resource, mode) {
            Some(hold)
        } else if resource.progress().files.are_changing() {
            Some(Hold::FilesChanging)
        } else if mode == Mode::Live {
            (!has_running_container(resource)).then_some(Hold::Container)
        } else if matches!(mode, Mode::BuildAhead | Mode::Restart) {
            None
        } else if let Some(name) = self.predecessor(resource) {
            Some(Hold::Removal(name.clone()))
        } else if self.waits_for_uncategorized(resource) {
            Some(Hold::Uncategorized)
        } else {
            self.updating_dependency(resource).map(Hold::DependencyUpdating)
        }
    }

    /// A hold that may go on for a long time. Nobody else waits for a resource that has one.
    fn lasting_hold(&self, resource: &ResourceState, mode: Mode) -> Option<Hold> {
        let pending = resource.pending();
        if let Some(until) = pending.not_before.filter(|until| *until > self.now.uptime) {
            let file =
                resource.progress().self_triggering.file.clone().filter(|_| pending.retry == 0);
            return Some(Hold::Backoff { until, file });
        }
        if let Some(name) = self.unmet_dependency(resource).filter(|_| mode == Mode::Full) {
            return Some(Hold::Dependency(name));
        }
        self.systems_needed(&resource.spec).filter(|_| mode != Mode::Live).find_map(|system| {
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
            || !images.is_empty() && images.iter().all(|it| settings.builder(it).is_in_cluster());
        match &resource.kind {
            _ if matches!(mode, Mode::Live | Mode::Restart) => Lane::Immediate,
            _ if self.object_resources.contains_key(&resource.name) => Lane::Immediate,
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
    pub(super) fn give_up_slot(&mut self, name: &Name) {
        if self.options.max_parallel_updates.is_none()
            && self.running.len() < MAX_OVERLAP
            && let Some(lane @ Lane::Slot) = self.running.get_mut(name)
        {
            *lane = Lane::Light;
        }
    }

    /// A Tiltfile is about to bring a new plan, so starting anything from the old one is a waste.
    fn is_reloading(&self, name: &Name) -> bool {
        let resource = &self.resources[name];
        let edited = |reason: &Reason| matches!(reason, Reason::Files(_) | Reason::Args);
        let loading = resource.phase.run().is_some()
            && resource.runs.last().is_some_and(|run| run.reasons.iter().any(edited));
        let soon = resource.pending().has_changes() || resource.progress().files.are_changing();
        loading
            || soon && resource.is_automatic() && self.lasting_hold(resource, Mode::Full).is_none()
    }

    pub(super) fn unmet_dependency(&self, resource: &ResourceState) -> Option<Name> {
        let mut deps = resource.links.deps.iter();
        let unmet = deps.find(|(name, condition)| self.is_unmet(resource, name, *condition));
        unmet.map(|(name, _)| name.clone()).or_else(|| self.earlier_in_chart(resource))
    }

    /// Whether this dependency holds the resource's first run.
    pub(super) fn is_unmet(
        &self,
        resource: &ResourceState,
        dep: &Name,
        condition: Condition,
    ) -> bool {
        let is_met =
            |dep: &ResourceState| dep.is_removed() || dep.progress().readiness.has_met(condition);
        !resource.progress().admitted && !is_met(&self.resources[dep])
    }

    fn predecessor(&self, resource: &ResourceState) -> Option<&Name> {
        let own = Platform::of(resource).filter(|_| !resource.progress().admitted)?;
        self.leaving.iter().find(|(_, platform)| **platform == own).map(|(name, _)| name)
    }

    fn waits_for_uncategorized(&self, resource: &ResourceState) -> bool {
        matches!(resource.spec.kind, Kind::Kubernetes(_))
            && &*resource.spec.name != Name::UNCATEGORIZED
            && self.resources.get(Name::UNCATEGORIZED).is_some_and(|other| {
                matches!(other.spec.kind, Kind::Kubernetes(_))
                    && other.links.deps.is_empty()
                    && self.is_ahead_of(other, resource)
            })
    }

    /// A resource that makes something which this one reads, and is at it or about to be.
    fn updating_dependency(&self, resource: &ResourceState) -> Option<Name> {
        let deps = resource.links.deps.iter().map(|(name, _)| &self.resources[name]);
        let commands =
            deps.filter(|dep| dep.spec.cmd().is_some() || joins(&resource.spec, &dep.spec));
        let mut makers =
            commands.chain(resource.links.awaited_owners.iter().map(|it| &self.resources[it]));
        makers.find(|maker| self.is_ahead_of(maker, resource)).map(|maker| maker.spec.name.clone())
    }

    /// Whether `waiter` lets `other` finish first. It gives way to one new run only, so that a resource
    /// which runs without pause starves nobody.
    fn is_ahead_of(&self, other: &ResourceState, waiter: &ResourceState) -> bool {
        let since = waiter.pending().since.map_or(u64::MAX, |(tick, _)| tick);
        other.phase.run().is_some()
            || other.is_nearly_due()
                && other.progress().last_run.is_none_or(|last| last.id.0 < since)
                && self.mode(other) != Mode::Live
                && self.lasting_hold(other, Mode::Full).is_none()
    }

    fn systems_needed(&self, resource: &Resource) -> impl Iterator<Item = System> + use<> {
        self.settings.systems_needed(resource, self.launch.instance.context.as_ref())
    }

    /// Something about this resource changed: it, and those that wait for it, get another look.
    pub(super) fn reconsider(&mut self, name: &Name) {
        if &**name == Name::UNCATEGORIZED {
            self.reconsider_all();
        }
        let Some(resource) = self.resources.get(name) else { return };
        let near = resource.links.dependents.iter().chain(&resource.links.followers);
        let names: Vec<Name> = [name].into_iter().chain(near).cloned().collect();
        names.iter().for_each(|name| self.requeue(name));
    }

    pub(super) fn reconsider_all(&mut self) {
        self.order.clone().iter().for_each(|name| self.requeue(name));
    }

    pub(super) fn requeue(&mut self, name: &Name) {
        let Some(resource) = self.resources.get_mut(name) else { return };
        if let Some(ticket) = resource.ticket.take() {
            self.queue.remove(&ticket);
        }
        if !resource.is_due() {
            return;
        }
        if resource.pending().since.is_none() {
            let since = Some((self.tick(), self.now.wall));
            self.progress(name).into_iter().for_each(|progress| progress.pending.since = since);
        }
        let resource = &self.resources[name];
        let lane = self.lane(&resource.spec, self.mode(resource));
        let ticket = Ticket { rank: rank(resource), lane, name: name.clone() };
        for system in self.systems_needed(&resource.spec) {
            if let hash_map::Entry::Vacant(unknown) = self.systems.entry(system) {
                unknown.insert(Reach::Connecting);
                self.effects.push(Effect::Connect(system));
            }
        }
        self.queue.insert(ticket.clone());
        self.resource(name).ticket = Some(ticket);
    }

    pub(super) fn start_what_is_free(&mut self) {
        loop {
            let open = Lane::ALL.into_iter().filter(|lane| self.lane_hold(*lane).is_none());
            let Some(ticket) = self.queue.first(open).cloned() else { return };
            self.queue.remove(&ticket);
            self.resource(&ticket.name).ticket = None;
            let resource = &self.resources[&ticket.name];
            let mode = self.mode(resource);
            match self.own_hold(resource, mode) {
                None => self.start(&ticket.name, mode, ticket.lane),
                // A run that was asked for does not wait for quiet. It takes the changes so far along,
                // or they would cause a second run that finds nothing new.
                Some(Hold::FilesChanging) if resource.pending().is_demanded() => {
                    self.effects.push(Effect::EndBursts(ticket.name));
                }
                Some(_) => self.time_chart_waits(&ticket.name),
            }
        }
    }
}

fn rank(resource: &ResourceState) -> Rank {
    let (pending, position) = (resource.pending(), resource.links.position);
    let since = pending.since.map_or(0, |(tick, _)| tick);
    match resource.spec.kind {
        Kind::Tiltfile(_) => Rank::Load(position),
        _ if !pending.first && pending.trigger.is_some() => Rank::Triggered(since),
        _ if !pending.first => Rank::Changed(since),
        Kind::Local(_) => Rank::FirstLocal(position),
        _ if &*resource.spec.name == Name::UNCATEGORIZED => Rank::FirstUncategorized,
        Kind::Kubernetes(_) if resource.spec.images.is_empty() => {
            Rank::FirstWithoutImages(position)
        }
        _ => Rank::First(position),
    }
}

/// Commands often write into a build context, so only a resource that follows none builds early.
fn can_build_ahead(resource: &ResourceState) -> bool {
    let images = &resource.spec.images;
    !resource.links.follows_command
        && !resource.pending().built_ahead
        && !images.is_empty()
        && images.iter().all(|image| matches!(image.build, Build::Docker(_)))
}

fn has_running_container(resource: &ResourceState) -> bool {
    let mut containers = resource.progress().readiness.workload.containers.iter();
    containers.any(|container| container.state == ContainerState::Running)
}

/// No container runs, and none is on its way.
fn is_past_syncing(resource: &ResourceState) -> bool {
    let workload = &resource.progress().readiness.workload;
    // With `pod_readiness='ignore'` it is ready before its pod is.
    let unjudged = workload.health == Health::Ready && !workload.containers.is_empty();
    let coming = (unjudged || matches!(workload.health, Health::Pending | Health::Starting))
        && workload.containers.iter().all(|container| container.state != ContainerState::Ended);
    !has_running_container(resource) && !coming
}

/// Whether one's container shares the network, or another part, of the other's.
fn joins(resource: &Resource, other: &Resource) -> bool {
    let (Kind::Compose(own), Kind::Compose(other)) = (&resource.kind, &other.kind) else {
        return false;
    };
    own.project == other.project && own.shares().any(|(name, _)| name == other.service)
}
