//! What a build pod calls the registry, which is not always what a node calls it.
//!
//! Shipwright's own steps speak plain HTTP only to a private address, or to a name that ends in
//! `.local` or `.localhost`. A Service's full name is one, so such a registry is reached as a Service.

use std::net::Ipv4Addr;

use crate::{
    k8s::api::{Api, escape},
    model::{BuiltImage, ClusterInfo, Registry, Shipwright},
};

/// The registry as a BuildRun names it.
pub struct PodRegistry {
    /// With its port.
    pub host: String,
    pub is_plain_http: bool,
    pub alias: Option<Alias>,
    pub warning: Option<String>,
}

/// A Service that must be created for `host` to resolve.
pub struct Alias {
    pub service: String,
    pub target: String,
}

impl PodRegistry {
    /// `known_as` is the host and port that work in any pod. `run` is the BuildRun's name.
    pub async fn find(
        api: &Api,
        settings: &Shipwright,
        known_as: &str,
        is_plain_http: bool,
        run: &str,
    ) -> Self {
        let mut registry =
            Self { host: known_as.into(), is_plain_http, alias: None, warning: None };
        let (name, port) = known_as.split_at(known_as.find(':').unwrap_or(known_as.len()));
        if matches!(name, "localhost" | "127.0.0.1") {
            // This is no error, since a pod on the host's network does reach the node's loopback.
            registry.warning = Some(format!(
                "To a build pod, {known_as} is the pod itself. Say what pods call the registry: \
                 default_registry('{known_as}', host_from_cluster='HOST:PORT')."
            ));
        }
        if !(is_plain_http && needs_local_name(name)) {
            return registry;
        }
        if settings.push_secret.is_some() || settings.pull_secret.is_some() {
            // A Secret's login holds for one name only.
            registry.warning = Some(format!(
                "Shipwright will not speak plain HTTP to {known_as}. In `host_from_cluster` and in \
                 the Secret, use a private IP address or a name that ends in .local."
            ));
        } else if let Some(service) = service_named(api, name).await {
            registry.host = format!("{service}.svc.cluster.local{port}");
        } else if !matches!(port, "" | ":443") {
            // On the standard ports there may be an ingress, which would not know another name.
            let service = format!("kilter-{run}");
            registry.host = format!("{service}.{}.svc.cluster.local{port}", api.namespace());
            registry.alias = Some(Alias { service, target: name.to_lowercase() });
        }
        registry
    }
}

fn needs_local_name(name: &str) -> bool {
    let is_address = name.starts_with('[') || name.parse::<Ipv4Addr>().is_ok();
    !is_address && !matches!(name.rsplit('.').next(), Some("local" | "localhost"))
}

/// `SERVICE.NAMESPACE`, if `name` is short for a Service.
async fn service_named(api: &Api, name: &str) -> Option<String> {
    if let Some(service) = name.strip_suffix(".svc") {
        return Some(service.into());
    }
    let (service, namespace) = name.split_once('.').unwrap_or((name, api.namespace()));
    let path = format!("/api/v1/namespaces/{}/services/{}", escape(namespace), escape(service));
    api.get(&path).await.ok()?.map(|_| format!("{service}.{namespace}"))
}

/// The image's reference inside a build pod.
pub fn name_in_pod(
    image: &BuiltImage,
    cluster: &ClusterInfo,
    default: Option<&Registry>,
) -> String {
    let renamed = || {
        let host = &cluster.registry.as_ref()?.host;
        let chosen =
            default.filter(|it| it.host == *host).and_then(|it| it.host_from_cluster.as_ref());
        let in_pod = chosen.or(cluster.registry_host_in_pods.as_ref())?;
        Some(format!("{in_pod}/{}", image.local.strip_prefix(&format!("{host}/"))?))
    };
    renamed().unwrap_or_else(|| image.in_cluster.clone())
}
