//! Edits that the server accepts, but that change nothing.

use serde_json::Value;

use super::record;
use crate::{
    k8s::{
        api::{Api, Result},
        deploy::prepare::CONFIG_HASH,
        manifest::{self, TEMPLATE_HASH, is_a, items, quantity, text},
    },
    model::ObjectId,
};

/// Whether only a new object would bring the edit about.
pub fn needs_replacing(id: &ObjectId, wanted: &Value, live: &Value) -> bool {
    if is_a(id, "Pod") {
        // It accepts a new image or annotation in place, and goes on looking ready with the old.
        let started_with = |pod: &Value| {
            let images = manifest::containers(pod).map(|container| container["image"].clone());
            images.chain([pod["metadata"]["annotations"][CONFIG_HASH].clone()]).collect::<Vec<_>>()
        };
        let last = record::last_applied(id, live);
        return started_with(last.as_ref().unwrap_or(live)) != started_with(wanted);
    }
    if is_a(id, "ReplicaSet") || is_a(id, "ReplicationController") {
        // These use a new template only for the pods that they make later.
        let hash =
            |set: &Value| set["spec"]["template"]["metadata"]["labels"][TEMPLATE_HASH].clone();
        return hash(live) != hash(wanted);
    }
    // An update that names no cluster IP keeps the old one, even if that is `None`.
    is_a(id, "Service")
        && live["spec"]["clusterIP"] == "None"
        && matches!(text(wanted, "/spec/type"), "" | "ClusterIP")
        && text(wanted, "/spec/clusterIP").is_empty()
        && items(&wanted["spec"]["clusterIPs"]).is_empty()
}

/// A new StatefulSet adopts the old one's claims as they are. This finds one that an edit of its
/// template would pass by, and the field in which they differ.
pub async fn outdated_claim(
    api: &Api,
    id: &ObjectId,
    wanted: &Value,
    live: &Value,
) -> Result<Option<(ObjectId, &'static str)>> {
    let templates = |set| if is_a(id, "StatefulSet") { claim_templates(set) } else { &[] };
    let first = live["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    let replicas = live["spec"]["replicas"].as_u64().unwrap_or(1);
    for template in templates(wanted) {
        let name = text(template, "/metadata/name");
        let old = templates(live).iter().find(|old| text(old, "/metadata/name") == name);
        if old.is_none_or(|old| unmet_field(template, old).is_none()) {
            continue;
        }
        for ordinal in (first..).take(replicas.max(1) as usize) {
            let claim = ObjectId {
                api_version: "v1".into(),
                kind: "PersistentVolumeClaim".into(),
                namespace: id.namespace.clone(),
                name: format!("{name}-{}-{ordinal}", id.name),
            };
            if let Some((_, Some(found))) = api.read(&claim).await?
                && found["metadata"]["deletionTimestamp"].is_null()
                && let Some(field) = unmet_field(template, &found)
            {
                return Ok(Some((claim, field)));
            }
        }
    }
    Ok(None)
}

fn claim_templates(stateful_set: &Value) -> &[Value] {
    items(&stateful_set["spec"]["volumeClaimTemplates"])
}

fn unmet_field(wanted: &Value, claim: &Value) -> Option<&'static str> {
    let (wanted, claim) = (&wanted["spec"], &claim["spec"]);
    let size = |spec: &Value| quantity(&spec["resources"]["requests"]["storage"]);
    let differs = |field: &&str| !wanted[field].is_null() && wanted[field] != claim[field];
    let fixed = ["storageClassName", "accessModes", "volumeMode"].into_iter().find(differs);
    fixed.or((size(wanted) > size(claim)).then_some("resources.requests.storage"))
}
