//! Deleting objects, but not data.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use http::Method;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Cluster,
    api::{self, Api, ObjectPaths, PARALLEL_REQUESTS, escape},
    deploy::was_applied_by_kilter_or_tilt,
    finalizers::operator_finalizers,
    follow::Owners,
    manifest::{is_a, is_built_in, items, template_pointer, text},
};
use crate::{
    chart_values::holds_generated_values,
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

    /// The object's id is as the cluster places it.
    pub(super) async fn why_kept(
        &self,
        object: &ObjectRef,
        live: &Value,
        deletion: Deletion,
    ) -> api::Result<Option<String>> {
        let (id, is_down) = (&object.id, matches!(deletion, Deletion::Down { .. }));
        if let Some(reason) = self.why_shared(id, live).await? {
            return Ok(Some(reason));
        }
        let reason = match reason_to_keep(&self.api, id, live, deletion).await? {
            _ if is_down && !was_applied_by_kilter_or_tilt(live) => {
                "neither kilter nor Tilt applied it"
            }
            None if !is_down && stands_for_more(object, live) => {
                "it has a finalizer, so its operator may delete data with it"
            }
            reason => return Ok(reason.map(String::from)),
        };
        let command = delete_command(&self.info().context.name, id);
        Ok(Some(format!("{reason}. To delete it, run `{command}`")))
    }

    /// What could be lost if a command deleted these objects by name, as `helm uninstall` does.
    pub async fn risk_of_deleting(
        &self,
        objects: &[ObjectRef],
        timeout: Duration,
        scope: &Scope,
    ) -> Result<Option<String>> {
        let each = objects.iter().map(|object| risk(self, object).boxed()).collect_vec();
        let risks = stream::iter(each).buffered(PARALLEL_REQUESTS).try_collect::<Vec<_>>();
        let first = async {
            let risks = tokio::time::timeout(timeout, risks).await;
            let risks = risks.with_context(|| format!("no answer in {}", brief(timeout)))??;
            Ok(risks.into_iter().flatten().next())
        };
        scope.unless_canceled(first).await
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

fn is_another(object: &ObjectRef, live: &Value) -> bool {
    object.uid.as_ref().is_some_and(|uid| uid != text(live, "/metadata/uid"))
}

/// An operator sets a finalizer to clean up what the cluster would not: a volume, a topic, a bucket.
/// What runs the Tiltfile's images must stop all the same.
fn stands_for_more(object: &ObjectRef, live: &Value) -> bool {
    let id = &object.id;
    !is_built_in(id) && !object.is_workload && !operator_finalizers(id, live).is_empty()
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

async fn risk(cluster: &Cluster, object: &ObjectRef) -> api::Result<Option<String>> {
    let (api, id) = (&cluster.api, &object.id);
    let Some((_, Some(live))) = api.read(id).await? else { return Ok(None) };
    let has_volumes =
        is_a(id, "StatefulSet") && !items(&live["spec"]["volumeClaimTemplates"]).is_empty();
    Ok(if has_volumes || stands_for_more(object, &live) || may_hold_data(api, id, &live).await? {
        Some(format!("{id} may hold data"))
    } else if is_another(object, &live) {
        Some(format!("{id} is not the one that apply_cmd returned"))
    } else if cluster.why_shared(id, &live).await?.is_some() {
        Some(format!("other checkouts may use {id}"))
    } else {
        asks_to_be_kept(&live).map(|_| format!("{id} asks to be kept"))
    })
}

pub async fn reason_to_keep(
    api: &Api,
    id: &ObjectId,
    live: &Value,
    deletion: Deletion,
) -> api::Result<Option<&'static str>> {
    Ok(if let Some(reason) = asks_to_be_kept(live) {
        Some(reason)
    } else if deletion == Deletion::RemovalBesideData && is_a(id, "Secret") {
        Some("the data that is kept may need it")
    } else if !matches!(deletion, Deletion::Down { .. }) && holds_generated_values(live) {
        Some("its chart could not generate the same values again, so only `kilter down` deletes it")
    } else if is_a(id, "Namespace") && deletion != (Deletion::Down { namespaces: true }) {
        Some("only `kilter down --delete-namespaces` deletes a namespace")
    } else if !matches!(deletion, Deletion::Down { .. }) && may_hold_data(api, id, live).await? {
        Some("it may hold data, so only `kilter down` deletes it")
    } else {
        None
    })
}

/// Says so, if a manifest or a live object has an annotation that exempts it from deletion.
pub fn asks_to_be_kept(object: &Value) -> Option<&'static str> {
    let policy = |name: &str| object["metadata"]["annotations"][name].as_str().unwrap_or_default();
    if policy("tilt.dev/down-policy") == "keep" {
        Some("it has the annotation tilt.dev/down-policy: keep")
    } else if policy("helm.sh/resource-policy").trim().eq_ignore_ascii_case("keep") {
        Some("it has the annotation helm.sh/resource-policy: keep")
    } else {
        None
    }
}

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
            let mut labels = metadata["labels"].as_object().into_iter().flatten();
            // Every namespace has its own name as a label, so only claims count.
            let is_loose_claim =
                list.ends_with("claims") && items(&metadata["ownerReferences"]).is_empty();
            if is_loose_claim && labels.any(|(_, value)| *value == *id.name) {
                return Ok(true);
            }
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

/// For a user who wants to delete what kilter keeps.
pub fn delete_command(context: &str, id: &ObjectId) -> String {
    let kind = match id.group() {
        "" => id.kind.to_lowercase(),
        group => format!("{}.{group}", id.kind.to_lowercase()),
    };
    let namespace = id.namespace.iter().flat_map(|namespace| ["-n", namespace]);
    let words =
        ["kubectl", "delete", &kind, &id.name, "--context", context].into_iter().chain(namespace);
    shlex::try_join(words).unwrap_or_default()
}
