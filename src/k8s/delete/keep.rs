//! Which objects are not deleted, and why.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::Value;

use super::{
    Deletion,
    signs::{may_hold_data, operators_sign},
};
use crate::{
    chart_values::holds_generated_values,
    k8s::{
        Cluster,
        api::{self, Api, PARALLEL_REQUESTS},
        deploy::{is_adopted, was_applied_by_kilter_or_tilt},
        manifest::{is_a, items, text},
    },
    model::{ObjectId, ObjectRef, brief},
    process::Scope,
};

impl Cluster {
    /// The object's id is as the cluster places it.
    pub(in crate::k8s) async fn why_kept(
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
                "neither kilter nor Tilt applied it".into()
            }
            _ if is_adopted(live) => "it was there before kilter first applied it".into(),
            None if !is_down
                && let Some(sign) = operators_sign(&self.api, object, live).await? =>
            {
                format!("it has {sign}, so its operator may delete data with it")
            }
            reason => return Ok(reason.map(String::from)),
        };
        let command = kubectl("delete", &self.info().context.name, id);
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

pub(super) fn is_another(object: &ObjectRef, live: &Value) -> bool {
    object.uid.as_ref().is_some_and(|uid| uid != text(live, "/metadata/uid"))
}

async fn risk(cluster: &Cluster, object: &ObjectRef) -> api::Result<Option<String>> {
    let (api, id) = (&cluster.api, &object.id);
    let Some((_, Some(live))) = api.read(id).await? else { return Ok(None) };
    let has_volumes =
        is_a(id, "StatefulSet") && !items(&live["spec"]["volumeClaimTemplates"]).is_empty();
    let holds_data = has_volumes
        || operators_sign(api, object, &live).await?.is_some()
        || may_hold_data(api, id, &live).await?;
    Ok(if holds_data {
        Some(format!("{id} may hold data"))
    } else if is_another(object, &live) {
        Some(format!("{id} is not the one that apply_cmd returned"))
    } else if is_adopted(&live) {
        Some(format!("{id} was there before kilter first applied it"))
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

/// A command for a user who wants to do what kilter does not.
pub fn kubectl(verb: &str, context: &str, id: &ObjectId) -> String {
    let kind = match id.group() {
        "" => id.kind.to_lowercase(),
        group => format!("{}.{group}", id.kind.to_lowercase()),
    };
    let namespace = id.namespace.iter().flat_map(|namespace| ["-n", namespace]);
    let words =
        ["kubectl", verb, &kind, &id.name, "--context", context].into_iter().chain(namespace);
    shlex::try_join(words).unwrap_or_default()
}
