//! Where things are in a Kubernetes object.

use serde_json::Value;

use crate::model::ObjectId;

/// Tilt's own labels, so that either tool recognises what the other applied.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "tilt");
pub const TEMPLATE_HASH: &str = "tilt.dev/pod-template-hash";

pub fn id_of(object: &Value) -> ObjectId {
    let namespace = text(object, "/metadata/namespace");
    ObjectId {
        api_version: text(object, "/apiVersion").to_owned(),
        kind: text(object, "/kind").to_owned(),
        namespace: (!namespace.is_empty()).then(|| namespace.to_owned()),
        name: text(object, "/metadata/name").to_owned(),
    }
}

/// Empty for the core group.
fn group(id: &ObjectId) -> &str {
    id.api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Whether Kubernetes itself defines the kind. Any other may have a controller that starts pods.
pub fn is_built_in(id: &ObjectId) -> bool {
    let group = group(id);
    let extended = ["admissionregistration", "apiextensions", "apiregistration", "networking"];
    let more = ["rbac.authorization", "scheduling", "storage", "coordination", "discovery", "node"];
    match group.strip_suffix(".k8s.io") {
        Some(group) => extended.contains(&group) || more.contains(&group),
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

/// Empty for anything but a string.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Empty for anything but a list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The entry of `status.conditions` of that type, if it holds.
pub fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == name && condition["status"] == "True")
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
