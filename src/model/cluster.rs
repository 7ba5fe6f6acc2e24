use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ObjectId, Registry};

/// The kubeconfig context that kilter started with. Knowing it takes no connection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KubeContext {
    pub name: String,
    /// Empty if neither the context nor `--namespace` names one.
    pub namespace: String,
    pub cluster: String,
    pub product: Product,
}

impl KubeContext {
    /// Where an object goes that names no namespace.
    pub fn default_namespace(&self) -> &str {
        if self.namespace.is_empty() { "default" } else { &self.namespace }
    }
}

/// What kind of cluster it is, judged from the kubeconfig.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Product {
    Kind,
    K3d,
    Minikube,
    DockerDesktop,
    RancherDesktop,
    Colima,
    Orbstack,
    Microk8s,
    Crc,
    Krucible,
    /// Anything that might be production.
    #[default]
    Other,
}

/// What a connected cluster says about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterInfo {
    pub context: KubeContext,
    /// The version of its API server, such as `v1.34.1`.
    pub version: String,
    pub registry: Option<Registry>,
    /// What pods call that registry, if the cluster announces a name for them.
    pub registry_host_in_pods: Option<String>,
    /// The architecture of its nodes, if they can be read: `amd64`, `arm64`.
    pub architecture: Option<String>,
    /// Its nodes run containers with Docker.
    pub docker_runtime: bool,
}

/// What a deploy left in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub objects: Vec<AppliedObject>,
    /// The ConfigMaps and Secrets whose edits its pods lack, since another resource had yet to apply them.
    #[serde(skip)]
    pub late_configs: Vec<ObjectId>,
    /// A digest of the generated values of each one that it applied, or that its pods read.
    #[serde(skip)]
    pub generated_configs: BTreeMap<ObjectId, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AppliedObject {
    /// The id includes the namespace that the object went to.
    pub id: ObjectId,
    pub uid: String,
    /// The object as the server returned it.
    pub live: std::sync::Arc<serde_json::Value>,
}
