//! Enabling a resource, and taking one down: for a disable, a removal or quitting.

use std::mem;

use super::{
    Effect, Removal, State,
    resource::{Ending, Phase, ResourceState, Retirement, Teardown},
};
use crate::model::{Footprint, Kind, Name, Outcome, RunId};

/// Where a resource that is being taken down can be in the way of a new one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    LocalPorts,
    Cluster,
    Docker,
}

impl Platform {
    pub fn of(resource: &ResourceState) -> Option<Self> {
        match resource.spec.kind {
            _ if resource.object.is_some() => None,
            Kind::Kubernetes(_) => Some(Self::Cluster),
            Kind::Compose(_) => Some(Self::Docker),
            _ => resource.spec.server().map(|_| Self::LocalPorts),
        }
    }
}

impl State {
    /// Its dependencies are the caller's business.
    pub(super) fn enable(&mut self, name: &Name) {
        let (tick, now) = (self.tick(), self.now.wall);
        if !self.resources[name].is_enabled() {
            self.resource(name).enable(tick, now);
            self.rewatch(name);
            self.reconsider(name);
        }
    }

    /// They are taken down dependents first. `why` is what their cancelled runs will say.
    pub(super) fn retire(&mut self, retired: &[(Name, Retirement)], why: &str) {
        let quitting = self.stopping.is_some();
        for (name, retirement) in retired {
            let resource = self.resource(name);
            resource.retire(*retirement, !quitting);
            let platform = Platform::of(resource).filter(|_| !quitting);
            self.leaving.extend(platform.map(|platform| (name.clone(), platform)));
            self.rewatch(name);
        }
        for (name, _) in retired {
            if self.resources.contains_key(name) {
                self.interrupt(name, Ending::new(Outcome::Canceled, why));
                self.reconsider(name);
                self.take_down(name);
            }
        }
    }

    pub(super) fn quit(&mut self) {
        if self.stopping.is_some() {
            return;
        }
        self.effects.push(Effect::Abandon);
        let names = self.stopping.insert(self.resources.keys().cloned().collect());
        let retirement = |name| self.resources[name].retirement().unwrap_or(Retirement::Quit);
        let all: Vec<_> = names.iter().map(|name| (name.clone(), retirement(name))).collect();
        self.retire(&all, "kilter is quitting");
    }

    pub(super) fn removed(&mut self, name: &Name) {
        let Some(resource) = self.resources.get_mut(name) else { return };
        resource.phase.end_removal();
        self.reconsider(name);
        self.take_down(name);
    }

    /// Takes the next step, if any, in retiring this resource, and then those that waited for it.
    pub(super) fn take_down(&mut self, name: &Name) {
        let mut work = vec![name.clone()];
        while let Some(name) = work.pop() {
            let Some(resource) = self.resources.get(&name) else { continue };
            let Phase::AwaitingDependents(teardown) = resource.phase else { continue };
            let dependents = resource.links.dependents.iter();
            if dependents.filter_map(|it| self.resources.get(it)).any(|it| it.phase.is_retiring()) {
                continue;
            }
            if teardown.stop || teardown.undeploy && !resource.footprint.is_empty() {
                self.begin_removal(&name, teardown);
                continue;
            }
            work.extend(resource.links.deps.iter().map(|(dep, _)| dep.clone()));
            self.resource(&name).phase = Phase::Idle;
            if let Some(platform) = self.leaving.remove(&name)
                && self.leaving.values().all(|other| *other != platform)
            {
                self.reconsider_all();
            }
            if let Some(left) = &mut self.stopping {
                left.remove(&name);
            }
            self.reconsider(&name);
        }
    }

    fn begin_removal(&mut self, name: &Name, Teardown { stop, undeploy }: Teardown) {
        let resource = self.resource(name);
        resource.phase = Phase::TearingDown(Teardown::default());
        let footprint =
            if undeploy { mem::take(&mut resource.footprint) } else { Footprint::default() };
        let (job, footprint) = (self.job(RunId::default(), name), self.unclaimed(name, footprint));
        self.effects.push(Effect::Remove(Removal { job, stop, footprint }));
    }
}
