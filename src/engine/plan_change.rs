//! Resources come, change and go in two moves: note each difference, then act on all at once.

use std::{collections::HashSet, mem, sync::Arc};

use super::{
    State,
    resource::{ResourceState, Retirement, Teardown},
};
use crate::model::{Kind, Name, Resource};

/// The differences that have been noted, and not yet acted on.
#[derive(Default)]
pub struct PlanChange {
    pub retired: Vec<(Name, Retirement)>,
    pub enabled: Vec<Name>,
    pub added: HashSet<Name>,
    /// Redeclared so that they must run again.
    changed: Vec<Name>,
}

impl State {
    /// Adds a resource, in place of any that had its name.
    pub(super) fn declare(
        &mut self,
        owner: Option<&Name>,
        spec: Arc<Resource>,
        change: &mut PlanChange,
    ) {
        let name = spec.name.clone();
        if self.resources.contains_key(&name) {
            self.forget_children(&name, change);
            change.retired.push((name.clone(), Retirement::Disabled));
        }
        change.added.insert(name.clone());
        let resource =
            self.resources.entry(name).or_insert_with(|| ResourceState::new(spec.clone()));
        (resource.spec, resource.owner, resource.trigger_mode) = (spec, owner.cloned(), None);
    }

    /// Gives a resource its new declaration.
    pub(super) fn redeclare(&mut self, new: Arc<Resource>, change: &mut PlanChange) {
        let tick = self.tick();
        let resource = self.resource(&new.name);
        let old = mem::replace(&mut resource.spec, new.clone());
        if old.trigger_mode != new.trigger_mode {
            resource.trigger_mode = None;
        }
        if !old.images.iter().map(|it| &it.watch).eq(new.images.iter().map(|it| &it.watch)) {
            resource.outdate_images(tick);
        }
        if let Some(progress) = resource.progress_mut().filter(|it| it.first_started.is_none()) {
            progress.pending.first = new.auto_init;
        }
        if !old.runs_like(&new) {
            resource.add_reason(|pending| match (&old.kind, &new.kind) {
                (Kind::Tiltfile(old), Kind::Tiltfile(new)) if old.args != new.args => {
                    pending.args = true;
                }
                _ => pending.config |= !pending.first,
            });
            change.changed.push(new.name.clone());
        }
    }

    pub(super) fn forget(&mut self, name: Name, change: &mut PlanChange) {
        self.forget_children(&name, change);
        change.retired.push((name, Retirement::Removed));
    }

    fn forget_children(&mut self, name: &Name, change: &mut PlanChange) {
        let Some(tiltfile) = self.loads.remove(name) else { return };
        self.declare_objects(name, &[]);
        tiltfile.resources.into_iter().for_each(|child| self.forget(child, change));
    }

    pub(super) fn carry_out(&mut self, mut change: PlanChange) {
        // Twice, since an extension that goes takes its objects with it.
        self.declare_object_resources(&mut change);
        self.declare_object_resources(&mut change);
        let PlanChange { mut retired, enabled, added, changed } = change;
        // A resource that moved from an extension to its parent is replaced, and not removed.
        retired.retain(|(name, why)| *why != Retirement::Removed || !added.contains(name));

        // Linking drops what was removed and is idle. These must stay, to be taken down in order.
        retired.iter().for_each(|(name, _)| self.resource(name).phase.retire(Teardown::default()));
        self.link();
        self.retire(&retired, "it was removed or disabled");
        self.with_dependencies(enabled).iter().for_each(|name| self.enable(name));
        self.obey_switches();
        changed.iter().for_each(|name| self.supersede(name, None));
        for name in self.order.clone() {
            self.rewatch(&name);
            self.requeue(&name);
        }
        // The edges have changed, so what waited for a dependent may be free.
        let retiring = self.resources.iter().filter(|(_, resource)| resource.phase.is_retiring());
        let retiring: Vec<_> = retiring.map(|(name, _)| name.clone()).collect();
        retiring.iter().for_each(|name| self.take_down(name));
    }
}
