//! What a build pod calls the registry, which is not always what a node calls it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde::Deserialize;

use crate::model::{BuiltImage, ClusterInfo, Registry};

/// The registry's host on this machine and in a pod, if pods have their own name for it.
pub struct PodView(Option<(String, String)>);

impl PodView {
    pub async fn find(client: &Client, info: &ClusterInfo, default: Option<&Registry>) -> Self {
        let Some(announced) = &info.registry else { return Self(None) };
        let chosen = default.filter(|default| default.host == announced.host);
        let host = match chosen.and_then(|chosen| chosen.host_from_cluster.clone()) {
            None => announced_to_pods(client).await,
            chosen => chosen,
        };
        Self(host.map(|host| (announced.host.clone(), host)))
    }

    pub fn name(&self, image: &BuiltImage) -> String {
        let renamed = |(here, there): &(String, String)| {
            Some(format!("{there}/{}", image.local.strip_prefix(&format!("{here}/"))?))
        };
        self.0.as_ref().and_then(renamed).unwrap_or_else(|| image.in_cluster.clone())
    }

    /// Only a warning, since a pod on the host's network does reach the node's loopback.
    pub fn warning(&self, image: &BuiltImage) -> Option<String> {
        let name = self.name(image);
        let host = name.split('/').next()?;
        matches!(host.split(':').next()?, "localhost" | "127.0.0.1").then(|| {
            format!(
                "To a build pod, {host} is the pod itself. Say what pods call the registry: \
                 default_registry('{host}', host_from_cluster='HOST:PORT')."
            )
        })
    }
}

async fn announced_to_pods(client: &Client) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Hosting {
        host_from_cluster_network: String,
    }

    let maps = Api::<ConfigMap>::namespaced(client.clone(), "kube-public");
    let data = maps.get("local-registry-hosting").await.ok()?.data?;
    let hosting: Hosting = serde_saphyr::from_str(data.get("localRegistryHosting.v1")?).ok()?;
    Some(hosting.host_from_cluster_network).filter(|host| !host.is_empty())
}
