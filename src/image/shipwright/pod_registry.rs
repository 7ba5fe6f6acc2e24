//! What a build pod calls the registry, which is not always what a node calls it.

use crate::model::{BuiltImage, ClusterInfo, Registry};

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

/// This is no error, since a pod on the host's network does reach the node's loopback.
pub fn loopback_warning(name_in_pod: &str) -> Option<String> {
    let host = name_in_pod.split('/').next()?;
    matches!(host.split(':').next()?, "localhost" | "127.0.0.1").then(|| {
        format!(
            "To a build pod, {host} is the pod itself. Say what pods call the registry: \
             default_registry('{host}', host_from_cluster='HOST:PORT')."
        )
    })
}
