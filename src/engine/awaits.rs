//! Which other resources must get further before one can be ready: those of its `resource_deps` that
//! hold its first run, and those through which an edit may still reach it.

use std::{collections::HashSet, iter::successors};

use super::{State, resource::ResourceState};
use crate::{
    model::{Name, Outcome},
    support::graph::closure,
};

impl State {
    /// The resources that an edit may still reach through their `resource_deps`, however indirect.
    pub(super) fn behind(&self) -> HashSet<&Name> {
        let is_behind = |name: &&Name| {
            let resource = &self.resources[*name];
            let mut deps = resource.links.deps.iter();
            is_active(resource) && deps.any(|(dep, _)| self.feeds(&self.resources[dep], resource))
        };
        let behind = closure(self.order.iter().filter(is_behind).collect(), |name| {
            let dependents = self.resources[*name].links.dependents.iter();
            dependents.filter(|it| is_active(&self.resources[*it])).collect()
        });
        behind.into_iter().collect()
    }

    pub(super) fn awaits(&self, resource: &ResourceState, behind: &HashSet<&Name>) -> Vec<Name> {
        let owner = |it: &ResourceState| self.resources.get(it.owner.as_ref()?);
        let tiltfiles = successors(owner(resource), |it| owner(it));
        let unloaded = tiltfiles.filter(|it| self.owes_update(it)).map(|it| &it.spec.name);
        let has_work = resource.is_due() || resource.phase.run().is_some();
        let deps = resource.links.deps.iter().filter(|(dep, condition)| {
            has_work && self.is_unmet(resource, dep, *condition)
                || self.feeds(&self.resources[dep], resource)
                || behind.contains(dep)
        });
        let deps = deps.filter(|_| is_active(resource)).map(|(dep, _)| dep);
        let mut awaits: Vec<Name> = unloaded.chain(deps).cloned().collect();
        // What the scheduler holds it for need not be among its `resource_deps`.
        let held_for = has_work.then(|| self.unmet_dependency(resource)).flatten();
        awaits.extend(held_for.filter(|name| !awaits.contains(name)));
        awaits
    }

    /// The dependency owes an update that may cause one of `resource`.
    fn feeds(&self, dep: &ResourceState, resource: &ResourceState) -> bool {
        self.owes_update(dep)
            && (dep.spec.cmd().is_some() || self.settings_of(resource).rerun_with_deps)
    }

    /// Its update is coming, is under way, or did not succeed.
    fn owes_update(&self, resource: &ResourceState) -> bool {
        resource.is_enabled() && resource.phase.run().is_some()
            || resource.is_nearly_due() && self.unmet_dependency(resource).is_none()
            || resource.progress().last_run.is_some_and(|last| last.outcome != Outcome::Succeeded)
    }
}

/// It is enabled, and has run or is about to.
fn is_active(resource: &ResourceState) -> bool {
    resource.is_due() || resource.progress().first_started.is_some()
}
