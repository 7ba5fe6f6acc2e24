//! One cluster, and several checkouts of a project.
//!
//! Before a resource deploys, [`Cluster::admit`] refuses what would touch another checkout's objects.
//! An isolated checkout has a `namespace` of its own. Whatever lies outside that is `shared`.

mod commands;
mod namespace;
mod shared;

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use itertools::Itertools;
use tokio::time::{Instant, timeout_at};

use super::{
    Cluster,
    manifest::{is_a, items},
};
use crate::{
    logs::Log,
    model::{Isolation, KubeContext, Object, ObjectId, Resource, SharedList},
    support::checkout::{Checkout, Want},
};

/// The manager of what is written here. No apply takes these fields for its own, and so none removes them.
const AS_MANAGER: &str = "fieldManager=kilter-isolation";
const PLACE_WITHIN: Duration = Duration::from_secs(5);
/// The built-in kinds with no namespace that manifests often have, and sometimes give one all the same.
const CLUSTER_WIDE: [&str; 10] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

/// Who works in a cluster.
#[derive(Clone, Default)]
pub struct Tenant {
    pub checkout: Arc<Checkout>,
    pub(super) context: KubeContext,
    /// The files that the kubeconfig was read from.
    pub(super) kubeconfigs: Vec<PathBuf>,
    /// Its address, which unlike its name is the same in every kubeconfig.
    server: String,
    /// Held while the namespace is looked for and made.
    entering: Arc<tokio::sync::Mutex<()>>,
}

impl Tenant {
    pub(super) fn new(context: KubeContext, server: String, kubeconfigs: Vec<PathBuf>) -> Self {
        Self { context, server, kubeconfigs, ..Self::default() }
    }

    fn isolation(&self) -> Option<&Isolation> {
        self.checkout.isolation.as_ref()
    }

    /// Whether the checkout is isolated, and the object lies outside its namespace.
    pub(super) fn borrows(&self, id: &ObjectId) -> bool {
        self.isolation().is_some_and(|isolation| !isolation.owns(id))
    }

    /// `id` is as the cluster places it.
    fn key(&self, id: &ObjectId) -> String {
        format!("{} {:?} {:?}", self.server, id.identity(), id.namespace)
    }
}

impl Cluster {
    /// Fails if the resource cannot be isolated, or another running checkout has what it deploys.
    /// Otherwise that is this checkout's from now on, and its namespace is there.
    pub async fn admit(&self, resource: &Resource, shared: &SharedList, log: &Log) -> Result<()> {
        let (tenant, mut wants, mut pinned) = (&self.tenant, Vec::new(), Vec::new());
        for (object, id) in resource.objects().iter().zip(self.place_all(resource).await) {
            let is_own = id.namespace.is_some() && !shared.has_object(resource, &id);
            pinned.extend(
                tenant.isolation().filter(|_| is_own).and_then(|it| why_pinned(object, it)),
            );
            wants.push(Want { key: tenant.key(&id), exclusive: is_own.then(|| id.to_string()) });
        }
        if let Some(isolation) = tenant.isolation() {
            pinned.extend(commands::why_pinned(resource, shared, isolation));
        }
        ensure!(pinned.is_empty(), "{}", pinned.join("\n"));
        wants.extend(tenant.command_want(resource, shared));
        tenant.checkout.holdings.take(&resource.name, &wants)?;
        tenant.checkout.unapplied.lock().remove(&resource.name);
        resource.objects().iter().for_each(|object| warn_of_hosts(object, tenant, log));
        self.enter_namespace().await
    }

    /// Where each object goes. A kind that the cluster does not know yet, or is slow to tell of, is
    /// guessed at. Applying it will say what is wrong.
    async fn place_all(&self, resource: &Resource) -> Vec<ObjectId> {
        let (deadline, default) = (Instant::now() + PLACE_WITHIN, self.api.namespace());
        let (mut unknown, mut placed) = (HashSet::new(), Vec::new());
        for Object { id, .. } in resource.objects().iter().map(|object| &**object) {
            let kind = (&id.api_version, &id.kind);
            if !unknown.contains(&kind)
                && let Ok(Ok(Some(place))) = timeout_at(deadline, self.api.locate(id)).await
            {
                placed.push(place.id);
            } else {
                unknown.insert(kind);
                placed.push(placed_by_guess(id, default));
            }
        }
        placed
    }
}

/// What keeps a resource from being isolated, as far as that can be told with no cluster.
pub fn pins(resource: &Resource, shared: &SharedList, isolation: &Isolation) -> Vec<String> {
    let objects = resource.objects().iter().filter(|object| {
        placed_by_guess(&object.id, "").namespace.is_some()
            && !shared.has_object(resource, &object.id)
    });
    let pinned = objects.filter_map(|object| why_pinned(object, isolation));
    pinned.chain(commands::why_pinned(resource, shared, isolation)).collect_vec()
}

/// The cluster accepts the same host in two namespaces, and sends its requests to either.
fn warn_of_hosts(Object { id, body, .. }: &Object, tenant: &Tenant, log: &Log) {
    let Some(isolation) = tenant.isolation().filter(|_| is_a(id, "Ingress")) else { return };
    let mut hosts =
        items(&body["spec"]["rules"]).iter().map(|rule| rule["host"].as_str().unwrap_or("*"));
    if let Some(host) = hosts.find(|host| !host.contains(&isolation.name)) {
        log.warn(format!(
            "{id} has the host {host} in every checkout, so its requests may reach another one. Put \
             KILTER_INSTANCE in the host, or use a forward"
        ));
    }
}

fn placed_by_guess(id: &ObjectId, default: &str) -> ObjectId {
    let is_cluster_wide = CLUSTER_WIDE.iter().any(|kind| is_a(id, kind));
    let namespace = id.namespace.as_deref().unwrap_or(default);
    ObjectId { namespace: (!is_cluster_wide).then(|| namespace.to_owned()), ..id.clone() }
}

fn why_pinned(Object { id, written_at, .. }: &Object, isolation: &Isolation) -> Option<String> {
    let namespace = isolation.pin(id)?;
    Some(format!(
        "{written_at}{id} cannot be isolated, since it names the namespace {namespace}. Leave that \
         out, or use k8s_namespace(). To let all checkouts use this one object, add \
         `shared: [{id}]` to kilter.yaml"
    ))
}
