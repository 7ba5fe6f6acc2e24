//! The record of which fields were applied last, so that those which leave a manifest are removed.
//!
//! A client-side apply keeps it in an annotation. A server-side apply leaves it to the server, which
//! lists each manager's fields in `metadata.managedFields`. Either can take over from the other.

use serde_json::{Map, Value, json};

use crate::{
    k8s::{
        deploy::{merge, prepare::encode_string_data},
        manifest::{self, is_a, items, set, text},
    },
    model::ObjectId,
};

/// Tilt's name for its server-side applies.
pub const MANAGER: &str = "tilt";
/// What the server calls the client-side applies of kilter and kubectl.
const CLIENT_SIDE_MANAGERS: [&str; 2] = ["kilter", "kubectl-client-side-apply"];
/// What it calls Tilt's, and the writes of any other Go program that gives no name.
const NAMELESS_MANAGER: &str = "Go-http-client";
/// Where Tilt and kubectl keep it too, so each removes the fields that another applied.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Marks an object that was there before kilter first applied it.
const ADOPTED: &str = "kilter.dev/adopted";
/// All annotations together must fit in 256 KiB.
const LAST_APPLIED_LIMIT: usize = 240 * 1024;
/// Set by the server, but often left in manifests that were exported from one.
const SERVER_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/// Whether kilter, Tilt or `kubectl apply` has applied a live object. Any other was made by hand or
/// by another tool, and there may be no manifest to bring it back from.
pub fn was_applied(live: &Value) -> bool {
    let (metadata, (label, tilt)) = (&live["metadata"], manifest::MANAGED_BY);
    metadata["labels"][label] == tilt || metadata["annotations"][LAST_APPLIED].is_string()
}

/// The label tells, except on a volume claim, or where an operator has removed it.
pub fn was_applied_by_kilter_or_tilt(live: &Value) -> bool {
    let (label, tilt) = manifest::MANAGED_BY;
    live["metadata"]["labels"][label] == tilt
        || managers(live).any(|it| [MANAGER, "kilter"].contains(&text(it, "/manager")))
}

pub fn is_adopted(live: &Value) -> bool {
    live["metadata"]["annotations"][ADOPTED] == "true"
}

/// Once kilter has applied an object that someone else made, only this mark tells it from its own.
pub fn mark_adopted(wanted: &mut Value, is_adopted: bool) {
    set(wanted, &["metadata", "annotations", ADOPTED], is_adopted.to_string());
}

/// Leaves only what is a user's to say, in the form that the server would store.
pub fn tidy(mut body: Value, id: &ObjectId) -> Value {
    if is_a(id, "Secret") {
        encode_string_data(&mut body);
    }
    if let Some(fields) = body.as_object_mut().filter(|_| manifest::is_built_in(id)) {
        fields.shift_remove("status");
    }
    if let Some(Value::Object(metadata)) = body.get_mut("metadata") {
        metadata.retain(|name, _| name != "namespace" && !SERVER_METADATA.contains(&name.as_str()));
        metadata
            .extend(id.namespace.clone().map(|namespace| ("namespace".into(), namespace.into())));
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.shift_remove(LAST_APPLIED);
        }
    }
    body
}

/// Stores a manifest in an annotation on itself. False if it is too large for that.
pub fn annotate(wanted: &mut Value) -> bool {
    let mut sorted = wanted.clone();
    // Tilt and kubectl would remove what the record has and their manifest lacks.
    if let Some(Value::Object(annotations)) = sorted.pointer_mut("/metadata/annotations") {
        annotations.shift_remove(ADOPTED);
    }
    sorted.sort_all_objects();
    let text = sorted.to_string();
    let fits =
        text.len() + wanted["metadata"]["annotations"].to_string().len() < LAST_APPLIED_LIMIT;
    if fits {
        set(wanted, &["metadata", "annotations", LAST_APPLIED], text);
    }
    fits
}

/// `None` if it was never applied.
pub fn last_applied(id: &ObjectId, live: &Value) -> Option<Value> {
    let last = annotation(live).or_else(|| {
        let ours = managers(live).filter(|it| is_server_side(it) || is_client_side(it, live));
        Some(select(&ours.map(|it| it["fieldsV1"].clone()).reduce(union)?, live))
    });
    last.map(|last| tidy(last, id))
}

/// The patch of a client-side apply. `None` if there is nothing to change.
pub fn three_way_patch(id: &ObjectId, mut wanted: Value, live: &Value) -> Option<Value> {
    let last = if annotate(&mut wanted) {
        last_applied(id, live).unwrap_or_default()
    } else {
        // With no record of what is ours, all of it is, except for others' metadata.
        let mut all = tidy(live.clone(), id);
        all["metadata"] = json!({"annotations": {LAST_APPLIED: ""}});
        all
    };
    merge::patch(&last, &wanted, live, manifest::is_built_in(id))
}

/// Whether an apply would change more than the record of it.
pub fn differs(id: &ObjectId, wanted: &Value, live: &Value) -> bool {
    let last = last_applied(id, live).unwrap_or_default();
    last != *wanted && merge::patch(&last, wanted, live, manifest::is_built_in(id)).is_some()
}

/// The patch that hands the fields of client-side applies to [`MANAGER`], if there are any. The
/// server removes a field only when its last manager stops applying it.
pub fn handover_patch(live: &Value) -> Option<Value> {
    managers(live).find(|it| is_client_side(it, live))?;
    let (ours, mut entries): (Vec<_>, Vec<_>) =
        managers(live).cloned().partition(|it| is_server_side(it) || is_client_side(it, live));
    // Fields that are named in another version of the API may mean something else.
    let versions = || ours.iter().map(|it| &it["apiVersion"]);
    let version = versions().find(|it| **it == live["apiVersion"]).or(versions().next())?;
    let alike = ours.iter().filter(|it| it["apiVersion"] == *version);
    entries.push(json!({
        "manager": MANAGER,
        "operation": "Apply",
        "apiVersion": version,
        "fieldsType": "FieldsV1",
        "fieldsV1": alike.map(|it| it["fieldsV1"].clone()).reduce(union)?,
    }));
    // With the version, a change made meanwhile is a conflict instead of being overwritten.
    let version = &live["metadata"]["resourceVersion"];
    Some(json!({"metadata": {"managedFields": entries, "resourceVersion": version}}))
}

fn annotation(live: &Value) -> Option<Value> {
    serde_json::from_str(live["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

fn managers(live: &Value) -> impl Iterator<Item = &Value> {
    items(&live["metadata"]["managedFields"]).iter()
}

fn is_server_side(entry: &Value) -> bool {
    entry["operation"] == "Apply" && entry["manager"] == MANAGER && entry["subresource"].is_null()
}

/// kubectl goes by who wrote the annotation. That alone misses all but the last of several tools.
fn is_client_side(entry: &Value, live: &Value) -> bool {
    let manager = text(entry, "/manager");
    let set_an_applied_field =
        || annotation(live).is_some_and(|last| !is_hollow(&select(&entry["fieldsV1"], &last)));
    let annotations = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
    entry["operation"] == "Update"
        && entry["subresource"].is_null()
        && (CLIENT_SIDE_MANAGERS.contains(&manager)
            || manager == NAMELESS_MANAGER && set_an_applied_field()
            || annotations.get(format!("f:{LAST_APPLIED}")).is_some())
}

fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_hollow),
        Value::Array(items) => items.iter().all(is_hollow),
        _ => false,
    }
}

/// Of two sets of fields. A field that is in a set itself is `{}`, or has `.` beside its children.
fn union(a: Value, b: Value) -> Value {
    let (Value::Object(mut a), Value::Object(b)) = (a, b) else { return json!({}) };
    if a.is_empty() != b.is_empty() {
        a.insert(".".into(), json!({}));
    }
    for (name, fields) in b {
        let both = match a.shift_remove(&name) {
            Some(other) => union(other, fields),
            None => fields,
        };
        a.insert(name, both);
    }
    a.into()
}

/// The part of `value` that a set of fields names: `f:` a field, `k:` an item by its key, and `v:`
/// an item by its value.
fn select(fields: &Value, value: &Value) -> Value {
    let Some(fields) = fields.as_object().filter(|fields| !fields.is_empty()) else {
        return value.clone();
    };
    let names = |name: &str, item: &Value| {
        let key = name.get(2..).and_then(|key| serde_json::from_str::<Value>(key).ok());
        match (name.starts_with("k:"), key) {
            (true, Some(Value::Object(key))) => key.iter().all(|(name, it)| item[name] == *it),
            (_, key) => name.starts_with("v:") && key.as_ref() == Some(item),
        }
    };
    match value {
        Value::Object(all) => (all.iter())
            .filter_map(|(name, it)| {
                Some((name.clone(), select(fields.get(&format!("f:{name}"))?, it)))
            })
            .collect::<Map<_, _>>()
            .into(),
        Value::Array(all) => (all.iter())
            .filter_map(|it| Some(select(fields.iter().find(|(name, _)| names(name, it))?.1, it)))
            .collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1",
            "fieldsType": "FieldsV1", "fieldsV1": fields})
    }

    #[test]
    fn all_client_side_applies_are_handed_over_and_nothing_else() {
        let annotation = json!({"f:annotations": {format!("f:{LAST_APPLIED}"): {}}});
        let theirs = entry("kubectl-edit", "Update", json!({"f:data": {"f:theirs": {}}}));
        let mut live = json!({"apiVersion": "v1", "metadata": {"managedFields": [
            entry("kilter", "Update", json!({"f:data": {}})),
            entry("tilt", "Apply", json!({"f:data": {"f:a": {}}})),
            entry("script", "Update", json!({"f:metadata": annotation})),
            theirs,
        ]}});
        live["metadata"] = handover_patch(&live).unwrap()["metadata"].take();
        let fields = json!({"f:data": {".": {}, "f:a": {}}, "f:metadata": annotation});
        let expected = json!([theirs, entry("tilt", "Apply", fields)]);
        assert_eq!(live["metadata"]["managedFields"], expected);
        assert_eq!(handover_patch(&live), None);
    }

    #[test]
    fn a_nameless_manager_is_tilt_only_if_it_set_an_applied_field() {
        let live = json!({"metadata": {"annotations": {LAST_APPLIED: r#"{"data": {"a": "1"}}"#}}});
        let setting = |key: &str| entry(NAMELESS_MANAGER, "Update", json!({"f:data": {key: {}}}));
        assert!(is_client_side(&setting("f:a"), &live));
        assert!(!is_client_side(&setting("f:theirs"), &live));
    }

    #[test]
    fn a_set_of_fields_selects_by_name_key_and_value() {
        let value = json!({
            "env": [{"name": "A", "value": "1", "theirs": "2"}, {"name": "THEIRS"}],
            "finalizers": ["ours", "theirs"],
            "args": ["-v"],
            "replicas": 3,
        });
        let fields = json!({
            "f:env": {".": {}, r#"k:{"name":"A"}"#: {".": {}, "f:name": {}, "f:value": {}}},
            "f:finalizers": {r#"v:"ours""#: {}},
            "f:args": {},
        });
        let expected =
            json!({"env": [{"name": "A", "value": "1"}], "finalizers": ["ours"], "args": ["-v"]});
        assert_eq!(select(&fields, &value), expected);
    }
}
