//! Tilt's API objects: an instance's [`Details`] in, JSON out, made on request and never stored.
//!
//! A declared object is shown as it was declared, with a status added. Every other object is a view
//! of a resource. Views come first, in the order of the resources, and then declared objects.

mod cluster;
mod commands;
mod extensions;
mod kinds;
mod page;
mod resources;
mod session;
mod switches;
mod watches;
mod write;

use std::collections::HashMap;

use jiff::Timestamp;
pub use kinds::{KINDS, KindNames};
pub use page::Listing;
pub(super) use page::Page;
pub(super) use resources::dump_engine;
use serde::Serialize;
use serde_json::{Value, json};
pub use write::Write;
pub(super) use write::write;

use crate::model::{
    Details, ResourceDetail, Snapshot, StoredObject,
    v1alpha1::{API_VERSION, ObjectKind, Spec},
};

/// The objects of one kind whose names are `wanted`.
fn items(details: &Details, kind: ObjectKind, wanted: impl Fn(&str) -> bool) -> Vec<Value> {
    let view = View::of(details);
    let mut items = match kind {
        ObjectKind::UIResource => resources::ui_resources(&view),
        ObjectKind::Tiltfile => resources::tiltfiles(&view),
        ObjectKind::Session => vec![session::session(&view)],
        ObjectKind::UISession => vec![session::ui_session(&view)],
        ObjectKind::Cmd => commands::cmds(&view),
        ObjectKind::FileWatch => watches::file_watches(&view),
        ObjectKind::ConfigMap => switches::config_maps(&view),
        ObjectKind::UIButton => switches::buttons(&view),
        ObjectKind::Cluster => Vec::from_iter(cluster::cluster(&view)),
        _ => cluster::list(&view, kind),
    };
    items.retain(|item| wanted(item["metadata"]["name"].as_str().unwrap_or_default()));
    let stored = details.objects.iter();
    let stored = stored.filter(|it| it.object.kind() == kind && wanted(it.object.name()));
    items.extend(stored.map(|stored| view.stored(stored)));
    items.iter_mut().for_each(|item| view.complete(kind, item));
    items
}

struct View<'a> {
    details: &'a Details,
    snapshot: &'a Snapshot,
    by_name: HashMap<&'a str, &'a ResourceDetail>,
}

impl<'a> View<'a> {
    fn of(details: &'a Details) -> Self {
        let by_name = details.resources.iter().map(|it| (&*it.status.name, it)).collect();
        Self { details, snapshot: &details.snapshot, by_name }
    }

    /// The resources that are shown.
    fn resources(&self) -> impl Iterator<Item = &'a ResourceDetail> + use<'a> {
        self.details.resources.iter().filter(|detail| detail.object.is_none())
    }

    fn stored(&self, stored: &StoredObject) -> Value {
        let object = &stored.object;
        let mut body = object.to_json();
        body["metadata"]["creationTimestamp"] = seconds(stored.created).into();
        if let Some((owner, _)) = &stored.declared {
            body["metadata"]["ownerReferences"] = self.owned_by(owner);
            body["metadata"]["annotations"]["tilt.dev/resource"] =
                json!(object.log().as_ref().unwrap_or(owner));
        }
        let resource = object.resource.as_ref().map_or(object.name(), |resource| &resource.name);
        body["status"] = match (&object.spec, self.by_name.get(resource).copied()) {
            (Spec::ConfigMap(_), _) => return body,
            (Spec::UIButton(_), _) => switches::button_status(stored),
            (Spec::ExtensionRepo(spec), _) => extensions::repo_status(spec),
            (Spec::Extension(spec), detail) => extensions::status(self, spec, detail),
            (_, None) => json!({}),
            (Spec::Cmd(_), Some(detail)) => commands::status(detail, detail.server),
            (Spec::FileWatch(_), Some(detail)) => watches::status(self, detail, object.name()),
            (Spec::KubernetesApply(_), Some(detail)) => cluster::apply_status(detail),
            (Spec::KubernetesDiscovery(_), Some(detail)) => cluster::discovery_status(detail),
        };
        body
    }

    /// An object that stands for a part of this resource.
    fn part(
        &self,
        of: &ResourceDetail,
        name: impl Into<String>,
        spec: impl Serialize,
        status: Value,
    ) -> Value {
        let metadata = json!({
            "name": name.into(),
            "annotations": {"tilt.dev/resource": of.status.name},
            "ownerReferences": self.owned_by(of.owner.as_ref().unwrap_or(&of.status.name)),
        });
        json!({"metadata": metadata, "spec": omit_empty(json!(spec)), "status": status})
    }

    fn owned_by(&self, tiltfile: &str) -> Value {
        let kind = ObjectKind::Tiltfile;
        json!([{"apiVersion": API_VERSION, "kind": kind, "name": tiltfile, "uid": self.uid(kind, tiltfile), "controller": true}])
    }

    fn uid(&self, kind: ObjectKind, name: &str) -> String {
        let hex = blake3::hash(
            format!("{} {kind} {name}", self.snapshot.instance.started.wall).as_bytes(),
        )
        .to_hex();
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
    }

    fn complete(&self, kind: ObjectKind, item: &mut Value) {
        (item["apiVersion"], item["kind"]) = (API_VERSION.into(), json!(kind));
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
fn omit_empty(mut value: Value) -> Value {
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

/// The error of the resource's last finished run. It is empty if that run succeeded.
fn error(detail: &ResourceDetail) -> &str {
    detail.status.runs.iter().rev().find_map(|run| run.end.as_ref()).map_or("", |end| &end.message)
}
