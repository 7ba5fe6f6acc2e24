//! Where things are in a Kubernetes object.

use itertools::Itertools;
use serde_json::Value;

use crate::model::ObjectId;

/// Tilt's own labels, so that either tool recognises what the other applied.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "tilt");
pub const TEMPLATE_HASH: &str = "tilt.dev/pod-template-hash";

/// The groups under `k8s.io` that an API server serves itself. Others there, such as
/// `gateway.networking` and `snapshot.storage`, come from CRDs.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

pub fn id_of(object: &Value) -> ObjectId {
    let namespace = text(object, "/metadata/namespace");
    ObjectId {
        api_version: text(object, "/apiVersion").to_owned(),
        kind: text(object, "/kind").to_owned(),
        namespace: (!namespace.is_empty()).then(|| namespace.to_owned()),
        name: text(object, "/metadata/name").to_owned(),
    }
}

/// Whether Kubernetes itself defines the kind. Any other may have a controller that starts pods.
pub fn is_built_in(id: &ObjectId) -> bool {
    let group = id.group();
    match group.strip_suffix(".k8s.io") {
        Some(group) => BUILT_IN_GROUPS.contains(&group),
        None => !group.contains('.'),
    }
}

/// Whether it is the built-in kind of that name.
pub fn is_a(id: &ObjectId, kind: &str) -> bool {
    id.kind == kind && is_built_in(id)
}

/// A JSON pointer to the `metadata` and `spec` that its pods get. A Pod is its own template.
pub fn template_pointer(id: &ObjectId) -> Option<&'static str> {
    match &*id.kind {
        _ if !is_built_in(id) => None,
        "Pod" => Some(""),
        "CronJob" => Some("/spec/jobTemplate/spec/template"),
        "Deployment"
        | "StatefulSet"
        | "DaemonSet"
        | "ReplicaSet"
        | "ReplicationController"
        | "Job" => Some("/spec/template"),
        _ => None,
    }
}

pub fn template<'a>(id: &ObjectId, object: &'a Value) -> Option<&'a Value> {
    object.pointer(template_pointer(id)?)
}

pub fn containers(template: &Value) -> impl Iterator<Item = &Value> {
    items(&template["spec"]["initContainers"]).iter().chain(items(&template["spec"]["containers"]))
}

/// The ConfigMaps and Secrets that a pod's containers read: the kind, name and key of each reference.
/// `None` stands for all keys.
pub fn config_references(template: &Value) -> Vec<(&'static str, &str, Option<&str>)> {
    let mut found = Vec::new();
    for container in containers(template) {
        for source in items(&container["envFrom"]) {
            found.push(("ConfigMap", &source["configMapRef"]["name"], None));
            found.push(("Secret", &source["secretRef"]["name"], None));
        }
        for source in items(&container["env"]).iter().map(|variable| &variable["valueFrom"]) {
            for (kind, field) in [("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")] {
                found.push((kind, &source[field]["name"], source[field]["key"].as_str()));
            }
        }
        for mount in items(&container["volumeMounts"]) {
            let file = mount["subPath"].as_str().filter(|path| !path.is_empty());
            let sources = (items(&template["spec"]["volumes"]).iter())
                .filter(|volume| volume["name"] == mount["name"])
                .flat_map(|volume| items(&volume["projected"]["sources"]).iter().chain([volume]));
            for source in sources {
                for (kind, from) in
                    [("ConfigMap", &source["configMap"]), ("Secret", &source["secret"])]
                {
                    let name = from.get("secretName").unwrap_or(&from["name"]);
                    match items(&from["items"]) {
                        // Each file is named after its key.
                        [] => found.push((kind, name, file)),
                        some => {
                            found.extend(some.iter().map(|it| (kind, name, it["key"].as_str())))
                        }
                    }
                }
            }
        }
    }
    found.into_iter().filter_map(|(kind, name, key)| Some((kind, name.as_str()?, key))).collect()
}

/// The names of the Secrets that a pod's containers read.
pub fn secrets_read(template: &Value) -> impl Iterator<Item = &str> {
    let secrets = config_references(template).into_iter().filter(|(kind, ..)| *kind == "Secret");
    secrets.map(|(_, name, _)| name).unique()
}

/// The items of a `List`, or else the document itself.
pub fn unlist(mut document: Value) -> Vec<Value> {
    if !document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
        return vec![document];
    }
    match document.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(_) => Vec::new(),
        None => vec![document],
    }
}

/// Empty for anything but a string.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Empty for anything but a list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A quantity such as `500m`, `1.5Gi` or `2e3`, in thousandths.
pub fn quantity(value: &Value) -> Option<i128> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let power = |suffixes: &[&str]| Some(suffixes.iter().position(|it| *it == suffix)? as i32);
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
    let binary = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let scale = (decimal.map(|power| 1000f64.powi(power - 2)))
        .or(binary.map(|power| 1024f64.powi(power + 1) * 1000.0))?;
    Some((number.parse::<f64>().ok().filter(|it| *it >= 0.0)? * scale).round() as i128)
}

/// The entry of `status.conditions` of that type, which may be written in any case.
pub fn find_condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|condition| text(condition, "/type").eq_ignore_ascii_case(name))
}

/// The entry of `status.conditions` of that type, if it holds.
pub fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    find_condition(object, name).filter(|condition| condition["status"] == "True")
}

/// The condition that says that a Job has failed. The second comes first, while its pods still end.
pub fn job_failure(job: &Value) -> Option<&Value> {
    condition(job, "Failed").or_else(|| condition(job, "FailureTarget"))
}

/// Whether a workload's status is about its latest spec.
pub fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

/// Whether a StatefulSet's `partition` keeps the pod of this name on its earlier template.
pub fn is_held_back(set: &Value, pod: &str) -> bool {
    let partition = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64();
    let first = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    let ordinal = pod.rsplit('-').next().and_then(|ordinal| ordinal.parse::<u64>().ok());
    ordinal.zip(partition).is_some_and(|(ordinal, held)| ordinal.saturating_sub(first) < held)
}

/// Sets a field, making the maps on the way. If something other than a map is in the way it does
/// nothing, and leaves the server to say what is wrong.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let place = path.iter().try_fold(object, |parent, key| {
        (parent.is_object() || parent.is_null()).then(|| &mut parent[*key])
    });
    if let Some(place) = place {
        *place = value.into();
    }
}

/// 20 hex digits that do not depend on the order of keys.
pub fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    blake3::hash(value.to_string().as_bytes()).to_hex()[..20].to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn a_quantity_is_the_same_however_it_is_written(n in 0..100_000i128, junk in ".{0,6}") {
            let read = |text: String| quantity(&text.into());
            prop_assert_eq!(read(format!("{n}m")), Some(n));
            prop_assert_eq!(read(format!("{}.{:03}", n / 1000, n % 1000)), Some(n));
            prop_assert_eq!(quantity(&json!(n)), Some(n * 1000));
            prop_assert_eq!(read(format!("{n}e3")), read(format!("{n}k")));
            prop_assert_eq!(read(format!("{n}Gi")), Some((n << 30) * 1000));
            prop_assert_eq!(read(format!("{junk}x")), None);
        }
    }
}
