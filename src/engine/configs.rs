//! Pods that read a ConfigMap or Secret which another resource applies: its *owner*.
//!
//! A reader lets its owners go first where it can. Where it cannot, its deploy says which edits it
//! lacks, and it runs again once their owner has. So it does when the owner renews a generated value.

use std::collections::HashMap;

use super::{State, resource::Links};
use crate::{
    model::{Footprint, Name, RunId},
    support::graph::closure,
};

impl State {
    /// A wait that would close a circle is left out. So is one for `uncategorized`, which all wait for.
    pub(super) fn link_configs(&self, links: &mut HashMap<Name, Links>) {
        let resources = || self.order.iter().map(|name| (name, &self.resources[name]));
        let mut owners = HashMap::new();
        for (name, resource) in resources() {
            owners.extend(resource.spec.objects().iter().map(|object| (&object.id, name)));
        }
        for (name, resource) in resources() {
            for config in resource.spec.configs_read_at_start() {
                let Some(&owner) = owners.get(&config.id).filter(|it| **it != name) else {
                    continue;
                };
                let awaited = closure(vec![owner.clone()], |it| links[it].awaited_owners.clone());
                let waits = !awaited.contains(name) && &**owner != Name::UNCATEGORIZED;
                let reader = links.entry(name.clone()).or_default();
                reader.config_owners.push((config.id.clone(), owner.clone()));
                reader.awaited_owners.extend(waits.then(|| owner.clone()));
                links.entry(owner.clone()).or_default().followers.push(name.clone());
            }
        }
    }

    pub(super) fn note_applied_configs(&mut self, name: &Name, footprint: &Footprint) {
        let tick = self.tick();
        let ids = footprint.objects.iter().map(|object| &object.id).filter(|id| id.is_config());
        if let Some(progress) = self.progress(name) {
            progress.configs_applied.extend(ids.map(|id| (id.to_string(), tick)));
        }
    }

    /// This resource's full update has ended. That may have brought what its followers lack, or
    /// have been overtaken by an owner of its own configs.
    pub(super) fn catch_up_on_configs(&mut self, name: &Name, run: RunId) {
        self.progress(name).into_iter().for_each(|progress| progress.last_update = run);
        for reader in self.resources[name].links.followers.clone().iter().chain([name]) {
            if let Some(owner) = self.overtaking_owner(reader) {
                self.resource(reader).add_reason(|pending| pending.dependency = Some(owner));
            }
        }
    }

    /// An owner that has applied a config which the reader's pods lack, since its last update began.
    fn overtaking_owner(&self, reader: &Name) -> Option<Name> {
        // An update that is under way is looked at when it ends.
        let reader = Some(&self.resources[reader]).filter(|it| !it.is_updating())?;
        let (progress, mut owners) = (reader.progress(), reader.links.config_owners.iter());
        let read = &progress.supervised.deployed()?.applied;
        let (_, owner) = owners.find(|(config, owner)| {
            let owner = self.resources[owner].progress();
            let applied = owner.supervised.deployed().map(|it| &it.applied.generated_configs);
            let digests =
                read.generated_configs.get(config).zip(applied.and_then(|it| it.get(config)));
            let is_renewed = digests.is_some_and(|(read, applied)| read != applied);
            (read.late_configs.contains(config) || is_renewed)
                && owner.configs_applied.get(&config.to_string()) > Some(&progress.last_update.0)
        })?;
        Some(owner.clone())
    }
}
