//! The order of resources and the edges between them, worked out once per load.

use std::collections::{HashMap, HashSet};

use super::{
    State,
    resource::{Links, ResourceState},
};
use crate::{
    model::{Condition, Kind, Name},
    support::graph::closure,
};

impl State {
    pub(super) fn link(&mut self) {
        self.resources.retain(|_, resource| !resource.is_removed() || !resource.phase.is_idle());
        self.order.clear();
        let mut stack: Vec<_> = self.object_resources.keys().rev().cloned().collect();
        stack.push(Name::tiltfile());
        while let Some(name) = stack.pop() {
            stack.extend(self.loads_of(&name).resources.iter().rev().cloned());
            self.order.push(name);
        }
        let tiltfiles = self.order.iter().filter(|name| self.resources[*name].is_tiltfile());
        self.tiltfiles = tiltfiles.cloned().collect();

        let mut links: HashMap<Name, Links> = HashMap::new();
        for (name, resource) in &self.resources {
            links.insert(
                name.clone(),
                Links { deps: self.declared_deps(resource), ..Links::default() },
            );
        }
        for (position, name) in self.order.iter().enumerate() {
            links.entry(name.clone()).or_default().position = position;
        }
        self.link_dependents(&mut links);
        self.link_configs(&mut links);
        for name in &self.order {
            for (earlier, _) in &self.resources[name].spec.helm_order {
                links.get_mut(earlier).into_iter().for_each(|it| it.followers.push(name.clone()));
            }
        }
        for (name, links) in links {
            self.resource(&name).links = links;
        }
    }

    fn declared_deps(&self, resource: &ResourceState) -> Vec<(Name, Condition)> {
        let condition = |name: &Name| match &resource.spec.kind {
            Kind::Compose(service) => {
                service.depends_on.iter().find(|(dep, _)| dep == name).map(|it| it.1)
            }
            _ => None,
        };
        let known =
            resource.spec.resource_deps.iter().filter(|dep| self.resources.contains_key(*dep));
        known.map(|dep| (dep.clone(), condition(dep).unwrap_or_default())).collect()
    }

    /// One Tiltfile cannot declare a cycle, but two can, and so can an old and a new plan. The edges
    /// that cannot be put in order are dropped, so that nothing waits forever.
    fn link_dependents(&self, links: &mut HashMap<Name, Links>) {
        let mut edges: HashMap<Name, Vec<Name>> = HashMap::new();
        let mut waiting = HashMap::new();
        for (name, own) in links.iter() {
            waiting.insert(name.clone(), own.deps.len());
            own.deps
                .iter()
                .for_each(|(dep, _)| edges.entry(dep.clone()).or_default().push(name.clone()));
        }
        let free = waiting.iter().filter(|(_, count)| **count == 0);
        let mut free: Vec<Name> = free.map(|(name, _)| name.clone()).collect();
        let mut ordered = HashSet::new();
        while let Some(name) = free.pop() {
            let mut dependents = edges.remove(&name).unwrap_or_default();
            dependents.sort_by_key(|dependent| links[dependent].position);
            let command =
                links[&name].follows_command || self.resources[&name].spec.runs_commands();
            for dependent in &dependents {
                links.entry(dependent.clone()).or_default().follows_command |= command;
                let count = waiting.entry(dependent.clone()).or_default();
                *count -= 1;
                if *count == 0 {
                    free.push(dependent.clone());
                }
            }
            links.entry(name.clone()).or_default().dependents = dependents;
            ordered.insert(name);
        }
        links.values_mut().for_each(|own| own.deps.retain(|(dep, _)| ordered.contains(dep)));
    }

    /// These resources and all that they depend on.
    pub(super) fn with_dependencies(&self, names: Vec<Name>) -> Vec<Name> {
        let deps = |name: &Name| {
            let deps = self.resources[name].links.deps.iter().map(|(dep, _)| dep.clone());
            deps.filter(|dep| !self.resources[dep].is_removed()).collect()
        };
        closure(names, deps)
    }
}
