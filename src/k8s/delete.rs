//! Deleting objects, but not data.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http::Method;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Cluster,
    api::{self, Api, PARALLEL_REQUESTS, Place, escape},
    follow::Owners,
    manifest::{is_a, is_built_in, items, template_pointer, text},
};
use crate::{
    logs::Log,
    model::{ObjectId, brief},
    process::Scope,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deletion {
    /// A removed line or a disable: volumes, namespaces and CRDs are kept, and the log says so.
    Removal,
    Down {
        namespaces: bool,
    },
}

impl Cluster {
    /// In reverse order, honouring `tilt.dev/down-policy`. What is already gone is no error, and
    /// one that cannot be deleted does not save the rest.
    pub async fn delete(
        &self,
        objects: &[ObjectId],
        deletion: Deletion,
        timeout: Duration,
        scope: &Scope,
    ) -> Result<()> {
        let one = |id| async move {
            let deleted =
                tokio::time::timeout(timeout, delete(&self.api, id, deletion, &scope.log));
            let late = || format!("cannot delete {id}: no answer in {}", brief(timeout));
            let deleted = deleted.await.with_context(late)?;
            anyhow::Ok(deleted.with_context(|| format!("cannot delete {id}")))
        };
        let all = async {
            let mut results = Vec::new();
            let together =
                |a: &ObjectId, b: &ObjectId| a.kind == b.kind || is_leaf(a) && is_leaf(b);
            for batch in objects.chunk_by(together).rev() {
                let each = batch.iter().rev().map(|id| one(id).boxed()).collect_vec();
                let each = stream::iter(each).buffered(PARALLEL_REQUESTS);
                results.extend(each.try_collect::<Vec<_>>().await?);
            }
            results.into_iter().collect()
        };
        scope.unless_canceled(all).await
    }
}

/// Whether the order of its deletion among its like makes no difference.
fn is_leaf(id: &ObjectId) -> bool {
    template_pointer(id).is_some()
        || ["Service", "Ingress", "ConfigMap", "Secret"].iter().any(|kind| is_a(id, kind))
}

async fn delete(api: &Api, id: &ObjectId, deletion: Deletion, log: &Log) -> api::Result<()> {
    let Some(place) = api.locate(id).await? else { return Ok(()) };
    let Some(live) = api.get(&place.path).await? else { return Ok(()) };
    match reason_to_keep(api, id, &live, deletion).await? {
        Some(reason) => log.info(format!("Keeping {id}: {reason}")),
        None => {
            remove(api, &place, &live, deletion).await?;
            log.info(format!("Deleted {id}"));
        }
    }
    Ok(())
}

pub async fn reason_to_keep(
    api: &Api,
    id: &ObjectId,
    live: &Value,
    deletion: Deletion,
) -> api::Result<Option<&'static str>> {
    Ok(if asks_to_be_kept(live) {
        Some("it has the annotation tilt.dev/down-policy: keep")
    } else if is_a(id, "Namespace") && deletion != (Deletion::Down { namespaces: true }) {
        Some("only `kilter down --delete-namespaces` deletes a namespace")
    } else if deletion == Deletion::Removal && may_hold_data(api, id, live).await? {
        Some("it may hold data, so only `kilter down` deletes it")
    } else {
        None
    })
}

/// Whether a manifest, or a live object, has the annotation that exempts it from deletion.
pub fn asks_to_be_kept(object: &Value) -> bool {
    object["metadata"]["annotations"]["tilt.dev/down-policy"] == "keep"
}

/// True of a custom resource if it owns a volume or a namespace, which would be collected with it.
pub async fn may_hold_data(api: &Api, id: &ObjectId, live: &Value) -> api::Result<bool> {
    if is_built_in(id) {
        let kinds =
            ["PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"];
        return Ok(kinds.contains(&&*id.kind));
    }
    let lists = match text(live, "/metadata/namespace") {
        "" => {
            ["persistentvolumeclaims", "persistentvolumes", "namespaces"].map(String::from).to_vec()
        }
        namespace => vec![format!("namespaces/{namespace}/persistentvolumeclaims")],
    };
    let owners = Owners::default();
    for list in lists {
        let listed = match api.get(&format!("/api/v1/{list}")).await {
            // There is no telling.
            Err(error) if error.is(403) => return Ok(true),
            listed => listed?.unwrap_or_default(),
        };
        for metadata in items(&listed["items"]).iter().map(|holder| &holder["metadata"]) {
            let direct = Vec::deserialize(&metadata["ownerReferences"]).unwrap_or_default();
            let above = owners.trace(api, metadata["namespace"].as_str(), direct).await;
            if above.uids.iter().any(|uid| uid == text(live, "/metadata/uid")) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Starts the deletion of an object and of what it owns, except for a StatefulSet's volumes.
pub async fn remove(api: &Api, place: &Place, live: &Value, deletion: Deletion) -> api::Result<()> {
    let takes_volumes_along = is_a(&place.id, "StatefulSet")
        && text(live, "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete";
    if deletion != Deletion::Removal || !takes_volumes_along {
        return request(api, &place.path, "Background").await;
    }
    // Let go of all that it owns, and then delete its pods one by one.
    let pods = format!("/api/v1/namespaces/{}/pods", escape(text(live, "/metadata/namespace")));
    let listed = api.get(&pods).await?.unwrap_or_default();
    request(api, &place.path, "Orphan").await?;
    api.wait_for(&place.path, |found| found.is_none()).await?;
    for pod in items(&listed["items"]) {
        let owners = items(&pod["metadata"]["ownerReferences"]);
        if owners.iter().any(|owner| owner["uid"] == live["metadata"]["uid"]) {
            request(api, &format!("{pods}/{}", text(pod, "/metadata/name")), "Background").await?;
        }
    }
    Ok(())
}

async fn request(api: &Api, path: &str, propagation: &str) -> api::Result<()> {
    match api.write(Method::DELETE, path, "json", &json!({"propagationPolicy": propagation})).await
    {
        Err(error) if !error.is(404) => Err(error),
        _ => Ok(()),
    }
}
