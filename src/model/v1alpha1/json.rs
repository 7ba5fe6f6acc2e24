//! A declaration in the JSON that scripts read and write.

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::{API_VERSION, Declaration, Metadata, ObjectKind, Spec};
use crate::model::suggestion;

impl Declaration {
    /// Ignores the status, and the metadata that kilter fills in.
    pub fn from_json(object: &Value) -> Result<Self> {
        let fields = object.as_object().context("an object must be a mapping")?;
        let [version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
            .map(|pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default());
        ensure!(version == API_VERSION, "apiVersion must be {API_VERSION}, not {version:?}");
        let known = ObjectKind::deserialize(&object["kind"]).ok();
        let key = known.map_or("spec", content_key);
        let content = &object[key];
        let spec = match known {
            Some(ObjectKind::Cmd) => read(content, key).map(Spec::Cmd),
            Some(ObjectKind::ConfigMap) => read(content, key).map(Spec::ConfigMap),
            Some(ObjectKind::Extension) => read(content, key).map(Spec::Extension),
            Some(ObjectKind::ExtensionRepo) => read(content, key).map(Spec::ExtensionRepo),
            Some(ObjectKind::FileWatch) => read(content, key).map(Spec::FileWatch),
            Some(ObjectKind::KubernetesApply) => read(content, key).map(Spec::KubernetesApply),
            Some(ObjectKind::KubernetesDiscovery) => {
                read(content, key).map(Spec::KubernetesDiscovery)
            }
            Some(ObjectKind::UIButton) => read(content, key).map(Spec::UIButton),
            _ => bail!(
                "cannot create objects of kind {kind:?}, only Cmd, ConfigMap, Extension, \
                 ExtensionRepo, FileWatch, KubernetesApply, KubernetesDiscovery, UIButton"
            ),
        };
        let allowed = ["apiVersion", "kind", "metadata", "status", key];
        let declaration = match fields.keys().find(|field| !allowed.contains(&field.as_str())) {
            Some(field) => Err(anyhow!("unknown field {field}")),
            None => Metadata::of(object).and_then(|metadata| Ok(Self { metadata, spec: spec? })),
        };
        declaration.with_context(|| format!("{kind} {name:?} is invalid"))
    }

    pub fn to_json(&self) -> Value {
        let kind = self.kind();
        // Serde writes the spec under the name of its variant, which is its kind.
        let content = json!(self.spec)[kind.to_string()].take();
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": self.metadata, content_key(kind): content})
    }
}

impl Metadata {
    /// Of any object, even one that cannot be declared.
    pub fn of(object: &Value) -> Result<Self> {
        let own =
            ["name", "labels", "annotations"].map(|key| (key, object["metadata"][key].clone()));
        read(&own.into_iter().collect(), "metadata")
    }
}

fn content_key(kind: ObjectKind) -> &'static str {
    if kind == ObjectKind::ConfigMap { "data" } else { "spec" }
}

/// An error names the field, starting from `root`, and what is wrong with it.
fn read<T: Default + DeserializeOwned>(json: &Value, root: &str) -> Result<T> {
    let read = serde_path_to_error::deserialize::<_, Option<T>>(json);
    read.map(Option::unwrap_or_default).map_err(|error| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => format!("[{index}]"),
            key => format!(".{key}"),
        };
        let path = format!("{root}{}", error.path().iter().map(step).join(""));
        anyhow!(in_plain_words(&path, &error.inner().to_string()))
    })
}

/// Serde's messages speak of Rust's types, and suggest no near name.
fn in_plain_words(path: &str, message: &str) -> String {
    let (problem, expected) = message.rsplit_once(", expected ").unwrap_or_default();
    if let Some(field) = problem.strip_prefix("unknown field ") {
        let known = expected.split('`').skip(1).step_by(2);
        return format!("unknown field {path}{}", suggestion(field.trim_matches('`'), known));
    }
    let wanted = match expected {
        _ if !problem.starts_with("invalid ") => return format!("{path}: {message}"),
        "a boolean" => "true or false",
        "i32" => "a whole number",
        "a sequence" => "a list",
        "a map" => "a mapping",
        other => other,
    };
    format!("{path} must be {wanted}")
}
