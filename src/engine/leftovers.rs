//! Which of the things that a row has deployed nobody wants any more.

use std::collections::{HashMap, HashSet};

use super::{
    Effect, Job, Removal, State,
    entry::{Entry, Presence},
};
use crate::model::{
    ComposeFootprint, Deployed, Footprint, Identity, Kind, KubeContext, Name, ObjectRef, RunId,
};

impl State {
    pub(super) fn record_footprint(&mut self, name: &Name, run: RunId, footprint: Footprint) {
        if self.active(name, run).is_some() {
            self.entry(name).footprint.extend(footprint);
        }
    }

    /// Deletes what the row deployed earlier, and its latest deploy did not.
    pub(super) fn delete_leftovers(&mut self, name: &Name, job: &Job, deployed: &Deployed) {
        let applied = &deployed.applied.objects;
        let uids: HashSet<_> = applied.iter().map(|object| Some(&object.uid)).collect();
        let is_left = |object: &mut ObjectRef| !uids.contains(&object.uid.as_ref());
        let footprint = &mut self.entry(name).footprint;
        let mut left = Footprint::default();
        if job.resource.custom_deploy().is_none() {
            left.custom = footprint.custom.take();
        } else if applied.is_empty() {
            // A command that prints nothing may have applied the very objects that were listed before.
            return;
        }
        left.objects = footprint.objects.extract_if(.., is_left).collect();
        if let Some(custom) = &mut left.custom {
            custom.objects = custom.objects.extract_if(.., is_left).collect();
            custom.risk = Some("the resource now has manifests instead".into());
        }
        // The returned objects now belong to the `apply_cmd`.
        footprint.objects.retain(|_| job.resource.custom_deploy().is_none());
        let footprint = self.unclaimed(name, left);
        if !footprint.is_empty() {
            let job = self.job(RunId::default(), job.resource.clone());
            self.effects.push(Effect::Remove(Removal { job, stop: false, footprint }));
            self.entry(name).removing = true;
        }
    }

    /// The part of a row's footprint that no row wants. An object that has moved to another row goes
    /// into the footprint of that one.
    pub(super) fn unclaimed(&mut self, name: &Name, mut footprint: Footprint) -> Footprint {
        footprint.compose.take_if(|compose| self.is_service_declared(compose));
        if footprint.all_objects().next().is_none() {
            return footprint;
        }
        let claims = Claims::against(self, name);
        let mut moved: HashMap<Name, Footprint> = HashMap::new();
        let mut claimant = |object: &ObjectRef| {
            let row = claims.on(object)?;
            if row.retiring.is_none() && row.resource.custom_deploy().is_none() {
                moved.entry(row.resource.name.clone()).or_default().objects.push(object.clone());
            }
            Some(&row.resource.name)
        };
        footprint.objects.retain(|object| claimant(object).is_none());
        if let Some(custom) = &mut footprint.custom {
            custom.objects.retain(|object| {
                let risk = claimant(object).map(|row| format!("{row} deploys {} too", object.id));
                risk.map(|risk| custom.risk.get_or_insert(risk)).is_none()
            });
        }
        for (row, mut handed_over) in moved {
            // What that row has applied itself is the later word.
            let own = &mut self.entry(&row).footprint;
            handed_over.extend(std::mem::take(own));
            *own = handed_over;
        }
        footprint
    }

    /// A renamed resource takes over the container of its old name.
    fn is_service_declared(&self, compose: &ComposeFootprint) -> bool {
        let mut enabled =
            self.entries.values().filter(|it| it.is_enabled() && it.retiring.is_none());
        enabled.any(|entry| {
            matches!(&entry.resource.kind, Kind::Compose(other)
                if other.service == compose.service && other.project.name == compose.project)
        })
    }
}

/// The objects that rows declare, or have deployed.
#[derive(Default)]
struct Claims<'a> {
    /// By identity, each with the namespace that it goes to if its kind has one.
    declared: HashMap<Identity<'a>, Vec<(&'a str, &'a Entry)>>,
    deployed: HashMap<&'a Option<String>, &'a Entry>,
}

impl<'a> Claims<'a> {
    /// Those that keep `name` from deleting an object. Its own count unless it is being taken down.
    fn against(state: &'a State, name: &Name) -> Self {
        let context = state.launch.instance.context.as_ref();
        let default = context.map_or("default", KubeContext::default_namespace);
        let own = &state.entries[name];
        let mut claims = Self::default();
        for row in state.order.iter().map(|row| &state.entries[row]) {
            // Rows that are disabled together must not each leave a shared object to the other.
            let disabled_too = own.presence == Presence::Disabled && !row.is_enabled();
            if disabled_too || row.resource.name == *name && own.retiring.is_some() {
                continue;
            }
            for id in row.resource.objects().iter().map(|object| &object.id) {
                let namespace = id.namespace.as_deref().unwrap_or(default);
                claims.declared.entry(id.identity()).or_default().push((namespace, row));
            }
            if row.retiring.is_none() {
                claims.deployed.extend(row.footprint.all_objects().map(|it| (&it.uid, row)));
            }
        }
        claims
    }

    fn on(&self, object: &ObjectRef) -> Option<&'a Entry> {
        // The server has said whether the object has a namespace, which a manifest cannot.
        let namespace = object.id.namespace.as_deref();
        let mut declared = self.declared.get(&object.id.identity()).into_iter().flatten();
        let declared = declared.find(|(wanted, _)| namespace.is_none_or(|it| it == *wanted));
        declared.map(|(_, row)| *row).or(self.deployed.get(&object.uid).copied())
    }
}
