//! Which deployed things a row owns, and which of them nobody wants any more.

use std::collections::{BTreeSet, HashMap};

use super::{
    Effect, Removal, State,
    entry::{Footprint, Presence},
};
use crate::model::{ComposeService, Deployed, Kind, KubeContext, Name, ObjectId, RunId};

/// The same object can be written under several versions of its API group.
type Identity<'a> = (&'a str, &'a str, &'a str);

fn identity(id: &ObjectId) -> Identity<'_> {
    (id.api_version.split_once('/').map_or("", |(group, _)| group), &id.kind, &id.name)
}

impl State {
    /// A run that fails or is cancelled may have deployed any part, so all of it counts from now.
    pub(super) fn record_footprint(&mut self, name: &Name) {
        let resource = self.entries[name].resource.clone();
        if matches!(resource.kind, Kind::Kubernetes(_) | Kind::Compose(_)) {
            let ids: Vec<_> = resource.objects().iter().map(|it| self.placed(&it.id)).collect();
            let entry = self.entry(name);
            let mut objects = entry.footprint.take().map(|it| it.objects).unwrap_or_default();
            objects.extend(ids);
            entry.footprint = Some(Footprint { resource, objects });
        }
    }

    /// Deletes what the row deployed earlier and no longer lists.
    pub(super) fn delete_leftovers(&mut self, name: &Name, deployed: &Deployed) {
        let Some(mut footprint) = self.entry(name).footprint.take() else { return };
        let listed = footprint.resource.objects().iter();
        let mut current: BTreeSet<_> = listed.map(|object| self.placed(&object.id)).collect();
        // A custom deploy's objects are left to its `delete_cmd`.
        if !current.is_empty() {
            current.extend(deployed.applied.objects.iter().map(|object| object.id.clone()));
        }
        let earlier = footprint.objects.difference(&current).cloned().collect();
        let applied: Vec<_> = deployed.applied.objects.iter().map(|object| &object.id).collect();
        let objects = self.unclaimed(name, earlier, &applied);
        footprint.objects = current;
        if !objects.is_empty() {
            let job = self.job(RunId::default(), footprint.resource.clone());
            self.effects.push(Effect::Remove(Removal {
                job,
                stop: false,
                undeploy: false,
                objects,
            }));
            self.entry(name).removing = true;
        }
        self.entry(name).footprint = Some(footprint);
    }

    /// Those of `objects` that are not among `kept`, and have not just moved to another row.
    pub(super) fn unclaimed(
        &self,
        name: &Name,
        objects: BTreeSet<ObjectId>,
        kept: &[&ObjectId],
    ) -> Vec<ObjectId> {
        if objects.is_empty() {
            return Vec::new();
        }
        // Rows that are disabled together must not each leave a shared object to the other.
        let disabling = self.entries[name].presence == Presence::Disabled;
        let others = self.order.iter().filter(|other| *other != name).map(|it| &self.entries[it]);
        let others = others.filter(|other| other.is_enabled() || !disabling);
        let declared = others.flat_map(|other| other.resource.objects()).map(|object| &object.id);
        let default = self.default_namespace();
        let mut claims: HashMap<Identity, Vec<Option<&str>>> = HashMap::new();
        for id in declared {
            let namespace = id.namespace.as_deref().unwrap_or(default);
            claims.entry(identity(id)).or_default().push(Some(namespace));
        }
        for id in kept {
            claims.entry(identity(id)).or_default().push(id.namespace.as_deref());
        }
        // Only the cluster knows which kinds have no namespace. It reports those with `None`.
        let global: BTreeSet<_> =
            objects.iter().filter(|id| id.namespace.is_none()).map(identity).collect();
        let is_claimed = |id: &ObjectId| {
            claims.get(&identity(id)).into_iter().flatten().any(|claim| {
                claim.is_none()
                    || global.contains(&identity(id))
                    || *claim == id.namespace.as_deref()
            })
        };
        let twin = |id: &ObjectId| id.namespace.is_some() && global.contains(&identity(id));
        objects.iter().filter(|id| !is_claimed(id) && !twin(id)).cloned().collect()
    }

    /// A renamed resource takes over the container of its old name.
    pub(super) fn is_service_declared(&self, service: &ComposeService) -> bool {
        let mut enabled =
            self.entries.values().filter(|it| it.is_enabled() && it.retiring.is_none());
        enabled.any(|entry| {
            matches!(&entry.resource.kind, Kind::Compose(other)
                if other.service == service.service && other.project.name == service.project.name)
        })
    }

    pub(super) fn placed(&self, id: &ObjectId) -> ObjectId {
        let namespace = id.namespace.clone().unwrap_or_else(|| self.default_namespace().into());
        ObjectId { namespace: Some(namespace), ..id.clone() }
    }

    fn default_namespace(&self) -> &str {
        self.launch.instance.context.as_ref().map_or("default", KubeContext::default_namespace)
    }
}
