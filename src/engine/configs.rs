//! Pods that read a ConfigMap or Secret which another resource applies: its *owner*.
//!
//! A reader lets its owners go first where it can. Where it cannot, its deploy says which edits it
//! lacks, and it runs again once their owner has.

use std::collections::HashMap;

use super::{State, resource::Links};
use crate::{
    model::{Name, Outcome},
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

    /// This resource's full update has ended. That may have brought what its followers lack, or
    /// have been overtaken by an owner of its own configs.
    pub(super) fn catch_up_on_configs(&mut self, name: &Name) {
        let tick = self.tick();
        self.progress(name).into_iter().for_each(|progress| progress.updated_at = tick);
        for reader in self.resources[name].links.followers.clone().iter().chain([name]) {
            if let Some(owner) = self.overtaking_owner(reader) {
                self.resource(reader).add_reason(|pending| pending.dependency = Some(owner));
            }
        }
    }

    /// An owner that has run since the reader's deploy began, of a config that this deploy lacked.
    fn overtaking_owner(&self, reader: &Name) -> Option<Name> {
        let reader = &self.resources[reader];
        let progress = reader.progress();
        // A run that is under way is looked at when it ends.
        progress.last_run.filter(|it| it.outcome == Outcome::Succeeded && !reader.is_updating())?;
        let (deployed, began) =
            progress.supervised.deployed().zip(progress.supervised.deployed_by())?;
        let mut owners = reader.links.config_owners.iter();
        let (_, owner) = owners.find(|(config, owner)| {
            deployed.applied.late_configs.contains(config)
                && self.resources[owner].progress().updated_at > began.0
        })?;
        Some(owner.clone())
    }
}
