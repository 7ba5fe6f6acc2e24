//! Deleting objects, but not data. `keep` has the rules for what stays, and `signs` tells whether an
//! object stands for data.

mod keep;
mod signs;

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use http::Method;
use itertools::Itertools;
use serde_json::{Value, json};

use self::keep::is_another;
pub use self::{
    keep::{asks_to_be_kept, kubectl, reason_to_keep},
    signs::may_hold_data,
};
use super::{
    Cluster,
    api::{self, Api, ObjectPaths, PARALLEL_REQUESTS, escape},
    manifest::{is_a, items, template_pointer, text},
};
use crate::{
    logs::Log,
    model::{ObjectId, ObjectRef, brief},
    process::Scope,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deletion {
    /// A removed line or a disable: volumes, namespaces and CRDs are kept, and the log says so.
    Removal,
    /// The same, in place of a `delete_cmd`. Secrets are kept too: a chart would make up new
    /// passwords, which a database that was kept does not know.
    RemovalBesideData,
    Down {
        namespaces: bool,
    },
}

/// A live object that is to be deleted.
pub struct Doomed {
    pub(super) place: ObjectPaths,
    pub(super) live: Value,
    pub guard: Guard,
}

impl Doomed {
    pub(super) fn id(&self) -> &ObjectId {
        &self.place.id
    }
}

/// Why an object cannot go without an operator's help. They are deleted in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Guard {
    #[default]
    None,
    Finalizers,
    /// It is a CRD, and takes objects along that have finalizers.
    Instances,
    /// It has finalizers, but may also be a part of another object's operator.
    OperatorPart,
}

impl Cluster {
    /// In reverse order, honouring the keep annotations. What is already gone is no error, and
    /// one that cannot be deleted does not save the rest.
    pub async fn delete(
        &self,
        objects: &[ObjectRef],
        deletion: Deletion,
        timeout: Duration,
        scope: &Scope,
    ) -> Result<()> {
        let all = async {
            let found = self.condemn(objects, deletion, timeout, &scope.log).await?;
            let (doomed, unread): (Vec<_>, Vec<_>) = found.into_iter().partition_result();
            let doomed = doomed.into_iter().flatten().collect_vec();
            self.delete_doomed(&doomed, deletion, timeout, &scope.log).await?;
            unread.into_iter().next().map_or(Ok(()), Err)
        };
        scope.unless_canceled(all).await
    }

    /// Reads each object. It is `None` if it is not there, or is to be kept, which the log then says.
    pub async fn condemn(
        &self,
        objects: &[ObjectRef],
        deletion: Deletion,
        timeout: Duration,
        log: &Log,
    ) -> Result<Vec<Result<Option<Doomed>>>> {
        let each = objects.iter().map(|it| (&it.id, condemn(self, it, deletion, log).boxed()));
        side_by_side(each.collect(), timeout).await
    }

    /// In reverse order. One that cannot be deleted does not save the rest.
    pub async fn delete_doomed(
        &self,
        doomed: &[Doomed],
        deletion: Deletion,
        timeout: Duration,
        log: &Log,
    ) -> Result<()> {
        let mut results = Vec::new();
        let together = |a: &Doomed, b: &Doomed| {
            a.id().kind == b.id().kind || is_leaf(a.id()) && is_leaf(b.id())
        };
        for batch in doomed.chunk_by(together).rev().collect_vec() {
            let each = batch.iter().rev();
            let each = each.map(|it| (it.id(), delete(&self.api, it, deletion, log).boxed()));
            results.extend(side_by_side(each.collect(), timeout).await?);
        }
        results.into_iter().collect()
    }
}

/// Whether objects of this kind can be deleted in any order, and so side by side.
fn is_leaf(id: &ObjectId) -> bool {
    template_pointer(id).is_some()
        || ["Service", "Ingress", "ConfigMap", "Secret"].iter().any(|kind| is_a(id, kind))
}

/// One request for each object that is being deleted. One that gets no answer fails them all, so a
/// silent cluster costs one `timeout`.
pub async fn side_by_side<T: Send>(
    requests: Vec<(&ObjectId, BoxFuture<'_, api::Result<T>>)>,
    timeout: Duration,
) -> Result<Vec<Result<T>>> {
    let mut limited = Vec::new();
    for (id, request) in requests {
        limited.push(
            async move {
                let late = || format!("cannot delete {id}: no answer in {}", brief(timeout));
                let answer = tokio::time::timeout(timeout, request).await.with_context(late)?;
                anyhow::Ok(answer.with_context(|| format!("cannot delete {id}")))
            }
            .boxed(),
        );
    }
    stream::iter(limited).buffered(PARALLEL_REQUESTS).try_collect().await
}

async fn condemn(
    cluster: &Cluster,
    object: &ObjectRef,
    deletion: Deletion,
    log: &Log,
) -> api::Result<Option<Doomed>> {
    let (api, id) = (&cluster.api, &object.id);
    let Some((place, Some(live))) = api.read(id).await? else { return Ok(None) };
    let reason = if is_another(object, &live) {
        Some("it is not the one that kilter applied".into())
    } else {
        let placed = ObjectRef { id: place.id.clone(), ..object.clone() };
        cluster.why_kept(&placed, &live, deletion).await?
    };
    let Some(reason) = reason else { return Ok(Some(Doomed { place, live, guard: Guard::None })) };
    log.info(format!("Keeping {id}: {reason}"));
    Ok(None)
}

async fn delete(api: &Api, doomed: &Doomed, deletion: Deletion, log: &Log) -> api::Result<()> {
    remove(api, &doomed.place, &doomed.live, deletion).await?;
    let verb = if doomed.guard == Guard::None { "Deleted" } else { "Deleting" };
    log.info(format!("{verb} {}", doomed.id()));
    Ok(())
}

/// Starts the deletion of an object and of what it owns, except for a StatefulSet's volumes.
pub async fn remove(
    api: &Api,
    place: &ObjectPaths,
    live: &Value,
    deletion: Deletion,
) -> api::Result<()> {
    let uid = text(live, "/metadata/uid");
    let takes_volumes_along = is_a(&place.id, "StatefulSet")
        && text(live, "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete";
    if matches!(deletion, Deletion::Down { .. }) || !takes_volumes_along {
        return request(api, &place.path, uid, "Background").await;
    }
    // Let go of all that it owns, and then delete its pods one by one.
    let pods = format!("/api/v1/namespaces/{}/pods", escape(text(live, "/metadata/namespace")));
    let listed = api.get(&pods).await?.unwrap_or_default();
    request(api, &place.path, uid, "Orphan").await?;
    api.wait_for(&place.path, |found| found.is_none()).await?;
    for pod in items(&listed["items"]) {
        let owners = items(&pod["metadata"]["ownerReferences"]);
        if owners.iter().any(|owner| owner["uid"] == live["metadata"]["uid"]) {
            let path = format!("{pods}/{}", text(pod, "/metadata/name"));
            request(api, &path, text(pod, "/metadata/uid"), "Background").await?;
        }
    }
    Ok(())
}

/// Deletes the object with that uid, and not one that has taken its name since it was read.
pub async fn request(api: &Api, path: &str, uid: &str, propagation: &str) -> api::Result<()> {
    let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": uid}});
    match api.write(Method::DELETE, path, "json", &options).await {
        Err(error) if !error.is(404) && !error.is(409) => Err(error),
        _ => Ok(()),
    }
}
