//! Objects that cannot go without an operator's help: finding them, and waiting until they have gone.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, bail};
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{
    Cluster,
    api::{self, Api, PARALLEL_REQUESTS, escape},
    delete::{Doomed, Guard, side_by_side},
    manifest::{id_of, is_a, is_built_in, items, template_pointer, text},
};
use crate::{
    model::{ObjectId, brief},
    process::Scope,
};

/// An annotation that names the resource whose `delete_cmd` an object's deletion followed.
const DELETED_WITH: &str = "kilter.dev/deleted-with";
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
const ALL_KINDS: &str = "g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const METADATA_ONLY: &str = "g=meta.k8s.io;v=v1;as=PartialObjectMetadataList";

impl Cluster {
    /// Gives each object its [`Guard`]. It asks the cluster only about CRDs.
    pub async fn find_guards(&self, doomed: &mut [&mut Doomed], limit: Duration) -> Result<()> {
        let known: HashSet<_> = doomed.iter().map(|it| uid(&it.live)).collect();
        let each = doomed.iter().map(|it| (it.id(), guard(&self.api, it, &known).boxed()));
        let guards = side_by_side(each.collect(), limit).await?;
        for (object, guard) in doomed.iter_mut().zip(guards) {
            // One whose objects may not be listed is deleted like any other.
            object.guard = guard.unwrap_or_default();
        }
        Ok(())
    }

    /// The custom objects whose deletion has begun since then, and now waits for an operator. That
    /// is all that can be known of what a command has deleted. Kinds that cannot be listed are left out.
    ///
    /// Each is marked with the resource's name, so that the next `down` finds it if this one gives up.
    pub async fn being_finalized(
        &self,
        resource: &str,
        since: Instant,
    ) -> api::Result<Vec<Doomed>> {
        let api = &self.api;
        let ((now, _), kinds) = tokio::try_join!(api.time_and_version(), custom_kinds(api))?;
        // The cluster tells the time in whole seconds.
        let since = now - since.elapsed() - Duration::from_secs(1);
        let lists = kinds.iter().map(|kind| kind.list(api).boxed()).collect_vec();
        let lists = stream::iter(lists).buffered(PARALLEL_REQUESTS).collect::<Vec<_>>().await;
        // Other checkouts have resources of the same name.
        let resource = &*format!("{}/{resource}", self.info().context.default_namespace());
        let isolation = self.tenant.checkout.isolation.as_ref();
        let mut found = Vec::new();
        for (kind, list) in kinds.iter().zip(&lists) {
            for live in items(&list["items"]) {
                let ObjectId { namespace, name, .. } = id_of(live);
                let id = ObjectId { namespace, name, ..kind.id.clone() };
                let deleted = text(live, "/metadata/deletionTimestamp").parse::<Timestamp>();
                let is_marked = live["metadata"]["annotations"][DELETED_WITH] == resource;
                if deleted.is_ok_and(|deleted| deleted >= since || is_marked)
                    && isolation.is_none_or(|own| own.pin(&id).is_none())
                    && let Some(place) = api.locate(&id).await?
                {
                    // This `down` waits for it even if it may not be marked.
                    let mark = json!({"metadata": {"annotations": {DELETED_WITH: resource}}});
                    let _ = self.patch(&place.path, &mark).await;
                    found.push(Doomed { place, live: live.clone(), guard: Guard::Finalizers });
                }
            }
        }
        Ok(found)
    }

    /// Waits for the guarded among objects whose deletion has begun. Fails with those that are left
    /// after `patience`, unless that is zero. `limit` is for each request.
    pub async fn await_finalizers(
        &self,
        objects: &[Doomed],
        patience: Duration,
        limit: Duration,
        scope: &Scope,
    ) -> Result<()> {
        let began = Instant::now();
        let mut left = objects.iter().filter(|object| object.guard != Guard::None).collect_vec();
        loop {
            let reads = left.iter().map(|it| (it.id(), self.api.get(&it.place.path).boxed()));
            let (reads, mut waits) = (side_by_side(reads.collect(), limit).await?, Vec::new());
            for (object, live) in std::mem::take(&mut left).into_iter().zip(reads) {
                match what_holds(object, live?.as_ref()) {
                    Some(what) => {
                        left.push(object);
                        waits.push(format!("{} ({what})", object.id()));
                    }
                    None => scope.log.info(format!("Deleted {}", object.id())),
                }
            }
            let (waits, waited) = (waits.join(", "), began.elapsed());
            let pause = match patience.checked_sub(waited) {
                _ if left.is_empty() => return Ok(()),
                _ if patience.is_zero() => PROGRESS_EVERY,
                Some(rest) => rest.min(PROGRESS_EVERY),
                None => bail!(
                    "still waiting for {waits} after {}. `kilter down --timeout` allows longer. If \
                     no operator is there to finish the clean-up, remove the finalizers with \
                     `kubectl edit`",
                    brief(patience)
                ),
            };
            scope.log.info(format!("Waiting for {waits}: {}s so far", waited.as_secs()));
            let all_released = async {
                for object in &left {
                    let is_released = |live: Option<&Value>| what_holds(object, live).is_none();
                    self.api.wait_for(&object.place.path, is_released).await?;
                }
                api::Result::Ok(())
            };
            timeout(pause, all_released).await.unwrap_or(Ok(()))?;
        }
    }
}

struct CustomKind {
    /// With no name.
    id: ObjectId,
    plural: String,
}

impl CustomKind {
    /// Only the metadata: of all namespaces if that is allowed, or else of the context's.
    async fn list(&self, api: &Api) -> Value {
        let Self { id: ObjectId { api_version, .. }, plural } = self;
        let list = async |path: String| api.get_as(&path, METADATA_ONLY).await;
        match list(format!("/apis/{api_version}/{plural}")).await {
            Err(error) if error.is(403) => list(api.collection(api_version, plural)).await,
            listed => listed,
        }
        .unwrap_or_default()
    }
}

/// Each in the version that the cluster prefers. Kubernetes before 1.30 gives none.
async fn custom_kinds(api: &Api) -> api::Result<Vec<CustomKind>> {
    let served = api.get_as("/apis", ALL_KINDS).await?;
    let mut kinds = Vec::new();
    for group in items(&served["items"]) {
        for version in items(&group["versions"]) {
            let api_version =
                format!("{}/{}", text(group, "/metadata/name"), text(version, "/version"));
            for resource in items(&version["resources"]) {
                let (api_version, kind) =
                    (api_version.clone(), text(resource, "/responseKind/kind").into());
                let id = ObjectId { api_version, kind, ..ObjectId::default() };
                if !is_built_in(&id) && items(&resource["verbs"]).contains(&"delete".into()) {
                    kinds.push(CustomKind { id, plural: text(resource, "/resource").into() });
                }
            }
        }
    }
    Ok(kinds.into_iter().unique_by(|it| (it.id.group().to_owned(), it.plural.clone())).collect())
}

fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

/// `known` has the uids of all that is being deleted by name.
async fn guard(api: &Api, doomed: &Doomed, known: &HashSet<&str>) -> api::Result<Guard> {
    let (id, live) = (doomed.id(), &doomed.live);
    // A namespace would take the operator along.
    if !operator_finalizers(id, live).is_empty() && !is_a(id, "Namespace") {
        let is_part = template_pointer(id).is_some()
            || ["ServiceAccount", "CustomResourceDefinition"].iter().any(|kind| is_a(id, kind))
            || id.group() == "rbac.authorization.k8s.io";
        return Ok(if is_part { Guard::OperatorPart } else { Guard::Finalizers });
    }
    let served = items(&live["spec"]["versions"]).iter().find(|version| version["served"] == true);
    let Some(served) = served.filter(|_| is_a(id, "CustomResourceDefinition")) else {
        return Ok(Guard::None);
    };
    let path = [text(live, "/spec/group"), text(served, "/name"), text(live, "/spec/names/plural")];
    let instances = api.list(&format!("/apis/{}", path.map(escape).join("/"))).await?;
    let is_guarded =
        |it: &Value| !items(&it["metadata"]["finalizers"]).is_empty() && !known.contains(uid(it));
    Ok(if instances.iter().any(is_guarded) { Guard::Instances } else { Guard::None })
}

/// In words. `None` once it needs its operator no longer.
fn what_holds(doomed: &Doomed, live: Option<&Value>) -> Option<String> {
    let live = live.filter(|live| uid(live) == uid(&doomed.live))?;
    match operator_finalizers(doomed.id(), live)[..] {
        [] => is_a(doomed.id(), "CustomResourceDefinition")
            .then(|| "the finalizers of its objects".into()),
        ref names => Some(format!("finalizer {}", names.iter().join(", "))),
    }
}

/// Without those that the cluster removes itself, as it does a claim's once no pod uses that.
pub fn operator_finalizers<'a>(id: &ObjectId, live: &'a Value) -> Vec<&'a str> {
    let is_the_clusters = |name: &str| {
        let domain = name.split_once('/').map_or(name, |(domain, _)| domain);
        ["foregroundDeletion", "orphan"].contains(&name)
            || is_built_in(id)
                && ["kubernetes.io", ".k8s.io", "external-attacher"]
                    .iter()
                    .any(|own| domain.ends_with(own))
    };
    let all = items(&live["metadata"]["finalizers"]).iter().filter_map(Value::as_str);
    all.filter(|name| !is_the_clusters(name)).collect()
}
