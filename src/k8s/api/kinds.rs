//! From an object's kind to its URL, without listing all that the cluster serves.

use std::collections::HashMap;

use serde_json::Value;
use tokio::sync::Mutex;

use super::{Api, Error, Result};
use crate::{
    k8s::manifest::{items, text},
    model::ObjectId,
};

/// API version, kind, plural and whether it is namespaced, for kinds that every cluster has.
const COMMON: [(&str, &str, &str, bool); 19] = [
    ("v1", "ConfigMap", "configmaps", true),
    ("v1", "Namespace", "namespaces", false),
    ("v1", "PersistentVolume", "persistentvolumes", false),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true),
    ("v1", "Pod", "pods", true),
    ("v1", "Secret", "secrets", true),
    ("v1", "Service", "services", true),
    ("v1", "ServiceAccount", "serviceaccounts", true),
    ("apps/v1", "DaemonSet", "daemonsets", true),
    ("apps/v1", "Deployment", "deployments", true),
    ("apps/v1", "ReplicaSet", "replicasets", true),
    ("apps/v1", "StatefulSet", "statefulsets", true),
    ("batch/v1", "CronJob", "cronjobs", true),
    ("batch/v1", "Job", "jobs", true),
    ("networking.k8s.io/v1", "Ingress", "ingresses", true),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", false),
    ("rbac.authorization.k8s.io/v1", "Role", "roles", true),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true),
];

/// Plural and whether it is namespaced, by API version and kind.
pub type Discovered = Mutex<HashMap<(String, String), (String, bool)>>;

/// Where an object is, or would be.
pub struct ObjectPaths {
    /// With the namespace that it goes to, and with none if its kind has none.
    pub id: ObjectId,
    pub collection: String,
    pub path: String,
}

/// Where an object belongs, and what is there now.
pub type Found = (ObjectPaths, Option<Value>);

impl Api {
    /// `None` if the cluster does not serve that kind in that version.
    pub async fn read(&self, id: &ObjectId) -> Result<Option<Found>> {
        let Some(place) = self.locate(id).await? else { return Ok(None) };
        let live = self.get(&place.path).await?;
        Ok(Some((place, live)))
    }

    /// `None` if the cluster does not serve that kind in that version.
    pub async fn locate(&self, id: &ObjectId) -> Result<Option<ObjectPaths>> {
        if id.name.is_empty() {
            // Its path would be that of the whole collection.
            return Err(Error::invalid("it has no metadata.name".into()));
        }
        let root = root(&id.api_version);
        let Some((plural, namespaced)) = self.kind(id, &root).await? else { return Ok(None) };
        let namespace = id.namespace.as_deref().unwrap_or(self.namespace());
        let collection = match namespaced {
            true => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
            false => format!("{root}/{plural}"),
        };
        let path = format!("{collection}/{}", escape(&id.name));
        let id = ObjectId { namespace: namespaced.then(|| namespace.to_owned()), ..id.clone() };
        Ok(Some(ObjectPaths { id, collection, path }))
    }

    /// What URLs call the objects of this one's kind. `None` if the cluster does not serve it.
    pub async fn plural(&self, id: &ObjectId) -> Result<Option<String>> {
        Ok(self.kind(id, &root(&id.api_version)).await?.map(|(plural, _)| plural))
    }

    async fn kind(&self, id: &ObjectId, root: &str) -> Result<Option<(String, bool)>> {
        if let Some(&(.., plural, namespaced)) =
            COMMON.iter().find(|known| known.0 == id.api_version && known.1 == id.kind)
        {
            return Ok(Some((plural.to_owned(), namespaced)));
        }
        let key = (id.api_version.clone(), id.kind.clone());
        // Held while asking, so that many objects of one new kind ask once.
        let mut discovered = self.kinds.lock().await;
        if !discovered.contains_key(&key) {
            let served = self.get(root).await?.unwrap_or_default();
            for kind in items(&served["resources"]) {
                let plural = text(kind, "/name");
                if !plural.contains('/') {
                    let key = (id.api_version.clone(), text(kind, "/kind").to_owned());
                    discovered.insert(key, (plural.to_owned(), kind["namespaced"] == true));
                }
            }
        }
        Ok(discovered.get(&key).cloned())
    }
}

/// The path under which the cluster serves an API version.
pub fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

/// Makes text safe as one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
