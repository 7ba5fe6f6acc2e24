//! The Kubernetes objects of a Tiltfile, while resources claim them.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::tiltfile::manifest::{Manifest, text_entries};

/// An object's place among those declared.
pub type ObjectIndex = usize;

/// The kinds that others may need, in the order in which they are applied. The rest follow.
const APPLY_ORDER: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ConfigMap",
    "Secret",
    "Service",
    "LimitRange",
    "PriorityClass",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];

pub fn apply_rank(kind: &str) -> usize {
    APPLY_ORDER.iter().position(|known| *known == kind).unwrap_or(APPLY_ORDER.len())
}

pub struct Objects<'a> {
    pub all: &'a [Manifest],
    claimed: Vec<bool>,
    by_fragment: HashMap<String, Vec<ObjectIndex>>,
    /// Each Service, under the label of its selector that the fewest others share.
    services: HashMap<(&'a str, &'a str), Vec<ObjectIndex>>,
}

impl<'a> Objects<'a> {
    pub fn new(all: &'a [Manifest]) -> Self {
        let services =
            || all.iter().enumerate().filter(|(_, manifest)| manifest.is_core("Service"));
        let shared = services().flat_map(|(_, service)| selector(service)).counts();
        let rarest =
            |(index, service)| Some((selector(service).min_by_key(|label| shared[label])?, index));
        let fragments = |(index, manifest)| names(manifest).map(|name| (name, index));
        Self {
            all,
            claimed: vec![false; all.len()],
            by_fragment: all.iter().enumerate().flat_map(fragments).into_group_map(),
            services: services().filter_map(rarest).into_group_map(),
        }
    }

    /// Returns false if the object was claimed before.
    pub fn claim(&mut self, index: ObjectIndex) -> bool {
        !std::mem::replace(&mut self.claimed[index], true)
    }

    pub fn unclaimed(&self) -> Vec<ObjectIndex> {
        self.claimed.iter().positions(|claimed| !claimed).collect()
    }

    /// The object, with the unclaimed Services that select its pods.
    pub fn with_services(&mut self, index: ObjectIndex) -> Vec<ObjectIndex> {
        let owner = &self.all[index];
        let template = owner.pod_template().and_then(|pointer| owner.body.pointer(pointer));
        let labels = &template.unwrap_or_default()["metadata"]["labels"];
        let candidates =
            text_entries(labels).filter_map(|label| self.services.get(&label)).flatten();
        let selects = |service: &Manifest| {
            [owner.namespace(), "default"].contains(&service.namespace())
                && selector(service).all(|(key, value)| labels[key] == value)
        };
        let services = candidates.copied().filter(|&service| selects(&self.all[service])).sorted();
        [index].into_iter().chain(services.filter(|&service| self.claim(service))).collect()
    }

    /// Claims the object that is named by `name`, `name:kind` or `name:kind:namespace`.
    pub fn claim_fragment(&mut self, fragment: &str) -> Result<ObjectIndex> {
        let colons = fragment.matches(':').count() - fragment.matches("\\:").count();
        ensure!(
            colons < 3,
            "Too many parts in selector {fragment:?}: write name, name:kind or name:kind:namespace"
        );
        let all = self.all;
        let list = |indexes: Vec<ObjectIndex>| {
            indexes.into_iter().map(|index| format!("{:?}", spelled(&all[index])[2])).join(", ")
        };
        let missing =
            || format!("No object identified by the fragment {fragment:?} could be found");
        match self.by_fragment.get(&fragment.to_lowercase()).cloned().unwrap_or_default()[..] {
            [] => bail!("{}. Possible objects are: {}", missing(), list(self.unclaimed())),
            [index] if self.claim(index) => Ok(index),
            [_] => bail!(
                "{} in remaining YAML: it belongs to a resource already. Remaining: {}",
                missing(),
                list(self.unclaimed())
            ),
            ref many => {
                bail!("{fragment:?} is not a unique fragment. It matches {}", list(many.into()))
            }
        }
    }

    /// For each object, the shortest of its names that none of the others has.
    pub fn unique_names(&self, indexes: &[ObjectIndex]) -> Vec<String> {
        let counts = indexes.iter().flat_map(|&index| names(&self.all[index])).counts();
        let shortest = |(position, &index): (usize, &ObjectIndex)| {
            let names = names(&self.all[index]);
            names
                .iter()
                .find(|name| counts[*name] == 1)
                .filter(|name| !name.is_empty())
                .cloned()
                .unwrap_or_else(|| format!("{}:{position}", names[3]))
        };
        indexes.iter().enumerate().map(shortest).collect()
    }
}

fn selector(service: &Manifest) -> impl Iterator<Item = (&str, &str)> {
    text_entries(&service.body["spec"]["selector"])
}

/// `name`, `name:kind`, `name:kind:namespace` and `name:kind:namespace:group`.
fn spelled(manifest: &Manifest) -> [String; 4] {
    let group = Some(manifest.group()).filter(|group| !group.is_empty()).unwrap_or("core");
    let parts = [&*manifest.id.name, &manifest.id.kind, manifest.namespace(), group];
    let parts = parts.map(|part| part.replace('\\', "\\\\").replace(':', "\\:"));
    std::array::from_fn(|last| parts[..=last].join(":"))
}

fn names(manifest: &Manifest) -> [String; 4] {
    spelled(manifest).map(|name| name.to_lowercase())
}
