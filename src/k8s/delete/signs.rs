//! The signs that deleting an object would take data along.

use futures::{FutureExt, StreamExt, future::ready, stream};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    k8s::{
        api::{self, Api, PARALLEL_REQUESTS, escape},
        finalizers::operator_finalizers,
        follow::Owners,
        manifest::{is_built_in, items, text},
    },
    model::{ObjectId, ObjectRef},
};

/// How the groups end whose objects get a status, and yet stand for no data: routes, certificates,
/// scrapes, and Secrets that are made from elsewhere. Left behind, they would go on having their effect.
const MERE_SETTINGS: [&str; 12] = [
    "networking.k8s.io",
    "autoscaling.k8s.io",
    "istio.io",
    "linkerd.io",
    "projectcontour.io",
    "nginx.org",
    "konghq.com",
    "route.openshift.io",
    "cert-manager.io",
    "monitoring.coreos.com",
    "external-secrets.io",
    "bitnami.com",
];

/// True of a custom resource if it is a volume's snapshot, or owns a volume or a namespace, which
/// would be collected with it. An operator may also delete claims that it has only labelled with
/// the resource's name.
pub async fn may_hold_data(api: &Api, id: &ObjectId, live: &Value) -> api::Result<bool> {
    if is_built_in(id) {
        let kinds =
            ["PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"];
        return Ok(kinds.contains(&&*id.kind));
    }
    if id.group().ends_with("snapshot.storage.k8s.io") && !id.kind.ends_with("Class") {
        return Ok(true);
    }
    let plurals: &[&str] = match text(live, "/metadata/namespace") {
        "" => &["persistentvolumeclaims", "persistentvolumes", "namespaces"],
        _ => &["persistentvolumeclaims"],
    };
    for plural in plurals {
        // There is no telling what the user may not list.
        let Some(holders) = list_beside(api, live, plural).await? else { return Ok(true) };
        let is_labelled = |metadata: &Value| {
            let mut labels = metadata["labels"].as_object().into_iter().flatten();
            items(&metadata["ownerReferences"]).is_empty()
                && labels.any(|(_, value)| *value == *id.name)
        };
        // Every namespace has its own name as a label, so only claims count.
        if plural.ends_with("claims") && holders.iter().any(is_labelled)
            || owns_any(api, live, &holders).await
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What shows that an operator looks after more than pods for this object: a database, a topic, a bucket.
/// What runs the Tiltfile's images must stop all the same.
pub async fn operators_sign(
    api: &Api,
    object: &ObjectRef,
    live: &Value,
) -> api::Result<Option<&'static str>> {
    let id = &object.id;
    if is_built_in(id) || object.is_workload {
        return Ok(None);
    }
    if !operator_finalizers(id, live).is_empty() {
        return Ok(Some("a finalizer"));
    }
    let has_status = live["status"].as_object().is_some_and(|status| !status.is_empty());
    let group = format!(".{}", id.group());
    if !has_status || MERE_SETTINGS.iter().any(|ending| group.ends_with(&format!(".{ending}"))) {
        return Ok(None);
    }
    // Tracing every pod of a cluster would take too long.
    let pods = match text(live, "/metadata/namespace") {
        "" => Vec::new(),
        _ => list_beside(api, live, "pods").await?.unwrap_or_default(),
    };
    Ok((!owns_any(api, live, &pods).await).then_some("a status and no pods"))
}

/// The metadata of all such objects in this one's namespace, or in the cluster if it has none. `None` if
/// the user may not list them.
async fn list_beside(api: &Api, live: &Value, plural: &str) -> api::Result<Option<Vec<Value>>> {
    let path = match text(live, "/metadata/namespace") {
        "" => format!("/api/v1/{plural}"),
        namespace => format!("/api/v1/namespaces/{}/{plural}", escape(namespace)),
    };
    let listed = match api.get(&path).await {
        Err(error) if error.is(403) => return Ok(None),
        listed => listed?.unwrap_or_default(),
    };
    Ok(Some(items(&listed["items"]).iter().map(|it| it["metadata"].clone()).collect()))
}

async fn owns_any(api: &Api, owner: &Value, metadata: &[Value]) -> bool {
    let (owners, uid) = (&Owners::default(), text(owner, "/metadata/uid"));
    let traces = metadata.iter().map(|metadata| {
        let direct = Vec::deserialize(&metadata["ownerReferences"]).unwrap_or_default();
        owners.trace(api, metadata["namespace"].as_str(), direct).boxed()
    });
    let traces = stream::iter(traces.collect_vec()).buffer_unordered(PARALLEL_REQUESTS);
    traces.any(|above| ready(above.uids.iter().any(|it| it == uid))).await
}
