//! Kubernetes objects, as far as a load needs to understand them.

mod images;
mod selector;
mod types;

use anyhow::{Context, Result, anyhow, ensure};
use base64::{
    Engine,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{images::Locator, selector::Selector};
use super::language::Site;
use crate::{formats::yaml, model::ObjectId};

/// Shorter values are too common to hide.
pub const MIN_SECRET_BYTES: usize = 5;

pub struct Manifest {
    pub id: ObjectId,
    pub body: Value,
    /// The call that read it.
    pub site: Site,
    /// The file and line that it came from.
    pub origin: String,
}

/// Every object in a stream, with each `List` unpacked. `source` names the text in errors.
pub fn parse(text: &str, source: &str, site: &Site) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for document in documents(text, source)? {
        let origin = format!("{source}:{}", document.line);
        unpack(document.value, &origin, site, &mut manifests).context(origin)?;
    }
    Ok(manifests)
}

pub fn documents(text: &str, source: &str) -> Result<Vec<yaml::Document>> {
    yaml::documents(text)
        .map_err(|e| anyhow!("{source}:{}:{}: invalid YAML: {}", e.line, e.column, e.message))
}

fn unpack(mut body: Value, origin: &str, site: &Site, into: &mut Vec<Manifest>) -> Result<()> {
    ensure!(
        body.is_object(),
        "this document is not a Kubernetes object, since it is not a mapping"
    );
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let id = ObjectId {
        api_version: text(&body["apiVersion"]).unwrap_or_default(),
        kind: text(&body["kind"]).context("Object 'Kind' is missing")?,
        namespace: text(&body["metadata"]["namespace"]),
        name: text(&body["metadata"]["name"]).unwrap_or_default(),
    };
    if (&*id.api_version, &*id.kind) == ("v1", "List") {
        let items = body["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        let mut items = items.into_iter().filter(|item| !item.is_null());
        return items.try_for_each(|item| unpack(item, origin, site, into));
    }
    let manifest = Manifest { id, body, site: site.clone(), origin: origin.into() };
    types::check(&manifest).with_context(|| manifest.id.to_string())?;
    ensure!(!manifest.id.api_version.is_empty(), "{} has no apiVersion", manifest.id);
    into.push(manifest);
    Ok(())
}

pub fn encode<'a>(bodies: impl IntoIterator<Item = &'a Value>) -> String {
    bodies.into_iter().map(yaml::encode).join("\n---\n")
}

impl Manifest {
    pub fn namespace(&self) -> &str {
        self.id.namespace.as_deref().unwrap_or("default")
    }

    pub fn group(&self) -> &str {
        self.id.group()
    }

    pub fn is_core(&self, kind: &str) -> bool {
        self.id.api_version == "v1" && self.id.kind == kind
    }

    /// A JSON pointer to its pod template, if it is of a built-in kind that has one.
    pub fn pod_template(&self) -> Option<&'static str> {
        match (self.group(), &*self.id.kind) {
            ("", "PodTemplate") => Some("/template"),
            ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
            ("", "ReplicationController")
            | ("batch", "Job")
            | ("apps", "StatefulSet")
            | ("apps" | "extensions", "Deployment" | "ReplicaSet" | "DaemonSet") => {
                Some("/spec/template")
            }
            _ => None,
        }
    }

    fn pod_spec(&self) -> Option<String> {
        let pod = self.pod_template().or(self.is_core("Pod").then_some(""))?;
        Some(format!("{pod}/spec"))
    }

    /// Whether it is a Helm hook that no install or upgrade would run.
    pub fn is_occasional_hook(&self) -> bool {
        let hooks = self.body["metadata"]["annotations"]["helm.sh/hook"].as_str();
        let occasional =
            |hook: &str| ["delete", "rollback", "test"].iter().any(|word| hook.contains(word));
        hooks.is_some_and(|hooks| hooks.split(',').all(occasional))
    }
}

/// The entries of a mapping whose values are text.
pub fn text_entries(value: &Value) -> impl Iterator<Item = (&str, &str)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((&**key, value.as_str()?)))
}

#[derive(Serialize, Deserialize)]
pub struct SecretValue {
    pub name: String,
    pub key: String,
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

impl SecretValue {
    pub fn mask(&self) -> String {
        format!("[redacted secret {}:{}]", self.name, self.key)
    }
}

/// If the object is a Secret: each of its values, in the forms that a manifest may print it in.
pub fn secret_values(body: &Value) -> Vec<SecretValue> {
    if body["kind"] != "Secret" || body["apiVersion"] != "v1" {
        return Vec::new();
    }
    let name = body["metadata"]["name"].as_str().unwrap_or_default();
    let mut secrets = Vec::new();
    for field in ["data", "stringData"] {
        for (key, written) in text_entries(&body[field]) {
            let value =
                decode_base64(written).filter(|_| field == "data").unwrap_or(written.into());
            if value.trim_ascii().len() >= MIN_SECRET_BYTES {
                let escaped = Value::from(written).to_string();
                let spellings =
                    [written, &escaped[1..escaped.len() - 1], &written.replace('\'', "''")];
                let forms = spellings.map(Vec::from).into_iter().chain([value]).unique();
                secrets.extend(forms.map(|value| SecretValue {
                    name: name.into(),
                    key: key.into(),
                    value,
                }));
            }
        }
    }
    secrets
}

pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    const AS_IN_GO: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    AS_IN_GO.decode(text.replace(['\r', '\n'], "")).ok()
}
