//! Which of the things that a resource has deployed nobody wants any more.

use std::collections::{HashMap, HashSet};

use super::{
    Effect, Job, Removal, State,
    resource::{Phase, ResourceState},
};
use crate::model::{
    ComposeFootprint, CustomFootprint, Deployed, Footprint, Identity, Kind, KubeContext, Name,
    ObjectRef,
};

impl State {
    /// Deletes what the resource deployed earlier, and its latest deploy did not.
    pub(super) fn delete_leftovers(&mut self, job: Job, deployed: &Deployed) {
        let name = &job.name();
        let applied = &deployed.applied.objects;
        let uids: HashSet<_> = applied.iter().map(|object| Some(&object.uid)).collect();
        let is_left = |object: &mut ObjectRef| !uids.contains(&object.uid.as_ref());
        let footprint = &mut self.resource(name).footprint;
        let left = if job.resource.custom_deploy().is_some() {
            // A command that prints nothing may have applied the very objects that were listed before.
            if applied.is_empty() {
                return;
            }
            // The returned objects now belong to the `apply_cmd`.
            let objects = std::mem::take(&mut footprint.objects).extract_if(.., is_left).collect();
            Footprint { objects, ..Footprint::default() }
        } else {
            let custom = footprint.custom.take().map(|mut custom| CustomFootprint {
                objects: custom.objects.extract_if(.., is_left).collect(),
                risk: Some("the resource now has manifests instead".into()),
                ..custom
            });
            let objects = footprint.objects.extract_if(.., is_left).collect();
            Footprint { objects, custom, ..Footprint::default() }
        };
        let footprint = self.unclaimed(name, left);
        if !footprint.is_empty() {
            self.effects.push(Effect::Remove(Removal { job, stop: false, footprint }));
            self.resource(name).phase = Phase::DeletingLeftovers;
        }
    }

    /// The part of a resource's footprint that no resource wants. An object that has moved to another resource goes
    /// into the footprint of that one.
    pub(super) fn unclaimed(&mut self, name: &Name, mut footprint: Footprint) -> Footprint {
        footprint.compose.take_if(|compose| self.is_service_declared(compose));
        if footprint.all_objects().next().is_none() {
            return footprint;
        }
        let claims = Claims::against(self, name);
        let mut moved: HashMap<Name, Footprint> = HashMap::new();
        let mut claimant = |object: &ObjectRef| {
            let other = claims.on(object)?;
            if !other.phase.is_retiring() && other.spec.custom_deploy().is_none() {
                moved.entry(other.spec.name.clone()).or_default().objects.push(object.clone());
            }
            Some(&other.spec.name)
        };
        footprint.objects.retain(|object| claimant(object).is_none());
        if let Some(custom) = &mut footprint.custom {
            custom.objects.retain(|object| {
                let risk =
                    claimant(object).map(|other| format!("{other} deploys {} too", object.id));
                risk.map(|risk| custom.risk.get_or_insert(risk)).is_none()
            });
        }
        for (other, mut handed_over) in moved {
            // What that resource has applied itself is the later word.
            let own = &mut self.resource(&other).footprint;
            handed_over.extend(std::mem::take(own));
            *own = handed_over;
        }
        footprint
    }

    /// A renamed resource takes over the container of its old name.
    fn is_service_declared(&self, compose: &ComposeFootprint) -> bool {
        let mut enabled =
            self.resources.values().filter(|it| it.is_enabled() && !it.phase.is_retiring());
        enabled.any(|resource| {
            matches!(&resource.spec.kind, Kind::Compose(other)
                if other.service == compose.service && other.project.name == compose.project)
        })
    }
}

/// The objects that resources declare, or have deployed.
#[derive(Default)]
struct Claims<'a> {
    /// By identity, each with the namespace that it goes to if its kind has one.
    declared: HashMap<Identity<'a>, Vec<(&'a str, &'a ResourceState)>>,
    deployed: HashMap<&'a Option<String>, &'a ResourceState>,
}

impl<'a> Claims<'a> {
    /// Those that keep `name` from deleting an object. Its own count unless it is being taken down.
    fn against(state: &'a State, name: &Name) -> Self {
        let context = state.launch.instance.context.as_ref();
        let default = context.map_or("default", KubeContext::default_namespace);
        let own = &state.resources[name];
        let mut claims = Self::default();
        for other in state.order.iter().map(|other| &state.resources[other]) {
            // Resources that are disabled together must not each leave a shared object to the other.
            let disabled_too = own.is_disabled() && !other.is_enabled();
            if disabled_too || other.spec.name == *name && own.phase.is_retiring() {
                continue;
            }
            for id in other.spec.objects().iter().map(|object| &object.id) {
                let namespace = id.namespace.as_deref().unwrap_or(default);
                claims.declared.entry(id.identity()).or_default().push((namespace, other));
            }
            if !other.phase.is_retiring() {
                claims.deployed.extend(other.footprint.all_objects().map(|it| (&it.uid, other)));
            }
        }
        claims
    }

    fn on(&self, object: &ObjectRef) -> Option<&'a ResourceState> {
        // The server has said whether the object has a namespace, which a manifest cannot.
        let namespace = object.id.namespace.as_deref();
        let mut declared = self.declared.get(&object.id.identity()).into_iter().flatten();
        let declared = declared.find(|(wanted, _)| namespace.is_none_or(|it| it == *wanted));
        declared.map(|(_, other)| *other).or(self.deployed.get(&object.uid).copied())
    }
}
