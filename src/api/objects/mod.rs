//! Tilt's API objects, as views of a snapshot. They are made on request and never stored.

mod cluster;
mod commands;
mod kinds;
mod resources;
mod session;
mod switches;
mod watches;
mod write;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use commands::spec as cmd_spec;
use jiff::Timestamp;
pub use kinds::{KINDS, Type};
pub use resources::dump_engine;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use watches::ignores;
pub use write::{Write, write};

use crate::model::{Detail, Name, Snapshot, Stored};

pub const API_VERSION: &str = "tilt.dev/v1alpha1";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub items: Vec<Value>,
    /// A Tiltfile is loading, so more objects may come.
    pub loading: bool,
    /// The resources that an edit has not yet reached, and why not.
    pub behind: BTreeMap<Name, String>,
}

pub fn list(snapshot: &Snapshot, kind: &str, names: &HashSet<String>) -> Listing {
    let behind = if kind == "UIResource" { resources::behind(snapshot) } else { BTreeMap::new() };
    let items = items(snapshot, kind, |name| names.is_empty() || names.contains(name));
    Listing { items, loading: snapshot.is_loading(), behind }
}

/// The objects of one kind whose names are `wanted`.
fn items(snapshot: &Snapshot, kind: &str, wanted: impl Fn(&str) -> bool) -> Vec<Value> {
    let view = View::of(snapshot);
    let mut items = match kind {
        "UIResource" => resources::ui_resources(&view),
        "Tiltfile" => resources::tiltfiles(&view),
        "Session" => vec![session::session(&view)],
        "UISession" => vec![session::ui_session(&view)],
        "Cmd" => commands::cmds(&view),
        "FileWatch" => watches::file_watches(&view),
        "ConfigMap" => switches::config_maps(&view),
        "UIButton" => switches::buttons(&view),
        _ => cluster::list(&view, kind),
    };
    items.retain(|item| wanted(item["metadata"]["name"].as_str().unwrap_or_default()));
    let stored = snapshot.details.objects.iter();
    let stored = stored.filter(|stored| stored.object.kind == kind && wanted(&stored.object.name));
    items.extend(stored.map(|stored| view.stored(stored)));
    items.iter_mut().for_each(|item| view.complete(kind, item));
    items
}

struct View<'a> {
    snapshot: &'a Snapshot,
    by_name: HashMap<&'a str, &'a Detail>,
}

impl<'a> View<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            by_name: snapshot.details.resources.iter().map(|it| (&*it.status.name, it)).collect(),
        }
    }

    /// The resources that are shown.
    fn resources(&self) -> impl Iterator<Item = &'a Detail> + use<'a> {
        self.snapshot.details.resources.iter().filter(|detail| detail.object.is_none())
    }

    fn stored(&self, stored: &Stored) -> Value {
        let object = &stored.object;
        let mut body = object.body.clone();
        body["metadata"]["creationTimestamp"] = seconds(stored.created).into();
        if let Some((owner, _)) = &stored.declared {
            body["metadata"]["ownerReferences"] = self.owner("Tiltfile", owner);
            body["metadata"]["annotations"]["tilt.dev/resource"] =
                json!(object.log().as_ref().unwrap_or(owner));
        }
        let resource = object.resource.as_ref().map_or(&*object.name, |resource| &resource.name);
        let status = match (&*object.kind, self.by_name.get(resource)) {
            ("UIButton", _) => switches::button_status(stored),
            ("Cmd", Some(detail)) => commands::status(detail, detail.server),
            ("FileWatch", Some(detail)) => watches::status(self, detail, &object.name),
            ("KubernetesApply", Some(detail)) => cluster::apply_status(detail),
            ("KubernetesDiscovery", Some(detail)) => cluster::discovery_status(detail),
            ("Extension", Some(detail)) => lean(json!({"error": error(detail)})),
            ("ConfigMap", _) => return body,
            _ => json!({}),
        };
        body["status"] = status;
        body
    }

    /// An object that stands for a part of this resource.
    fn part(&self, of: &Detail, name: impl Into<String>, spec: Value, status: Value) -> Value {
        let metadata = json!({
            "name": name.into(),
            "annotations": {"tilt.dev/resource": of.status.name},
            "ownerReferences": self.owner("Tiltfile", of.owner.as_ref().unwrap_or(&of.status.name)),
        });
        json!({"metadata": metadata, "spec": lean(spec), "status": status})
    }

    fn owner(&self, kind: &str, name: &str) -> Value {
        json!([{"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": self.uid(kind, name), "controller": true}])
    }

    fn uid(&self, kind: &str, name: &str) -> String {
        let hex = blake3::hash(
            format!("{} {kind} {name}", self.snapshot.instance.started.wall).as_bytes(),
        )
        .to_hex();
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
    }

    fn complete(&self, kind: &str, item: &mut Value) {
        (item["apiVersion"], item["kind"]) = (API_VERSION.into(), kind.into());
        let metadata = &mut item["metadata"];
        metadata["uid"] = self.uid(kind, metadata["name"].as_str().unwrap_or_default()).into();
        if metadata["creationTimestamp"].is_null() {
            metadata["creationTimestamp"] = seconds(self.snapshot.instance.started.wall).into();
        }
        // Clients may only compare versions, so a hash serves.
        let [a, b, c, d, ..] = *blake3::hash(item.to_string().as_bytes()).as_bytes();
        item["metadata"]["resourceVersion"] = u32::from_le_bytes([a, b, c, d]).to_string().into();
    }
}

/// Without the fields that Tilt leaves out when they are empty.
fn lean(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| match field {
            Value::Null | Value::Bool(false) => false,
            Value::Number(number) => number.as_u64() != Some(0),
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            _ => true,
        });
    }
    value
}

fn micros(time: Timestamp) -> String {
    format!("{time:.6}")
}

fn seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Of the resource's last finished run. Empty if that succeeded.
fn error(detail: &Detail) -> &str {
    detail.status.runs.iter().rev().find_map(|run| run.end.as_ref()).map_or("", |end| &end.message)
}
