//! Catches, at load time, the values that people most often give the wrong type. The API server
//! checks the rest.

use anyhow::{Result, bail};
use serde_json::Value;

use super::{Manifest, decode_base64};

#[derive(Clone, Copy)]
enum FieldType {
    Text,
    Base64,
    Integer,
    Boolean,
    Quantity,
}
use FieldType::*;

/// In a path, `*` is each value of a mapping and `[]` each item of a list.
type Fields = &'static [(&'static str, FieldType)];

/// The groups' names are given without `.k8s.io`.
const BUILT_IN_GROUPS: [&str; 8] = [
    "",
    "admissionregistration",
    "autoscaling",
    "networking",
    "policy",
    "rbac.authorization",
    "scheduling",
    "storage",
];

const METADATA: Fields = &[
    ("metadata.name", Text),
    ("metadata.namespace", Text),
    ("metadata.labels.*", Text),
    ("metadata.annotations.*", Text),
];
const CONTROLLER: Fields = &[("spec.replicas", Integer), ("spec.backoffLimit", Integer)];
const POD: Fields = &[
    ("nodeSelector.*", Text),
    ("hostNetwork", Boolean),
    ("volumes.[].name", Text),
    ("imagePullSecrets.[].name", Text),
];
const CONTAINER: Fields = &[
    ("[].name", Text),
    ("[].image", Text),
    ("[].command.[]", Text),
    ("[].args.[]", Text),
    ("[].env.[].name", Text),
    ("[].env.[].value", Text),
    ("[].ports.[].containerPort", Integer),
    ("[].resources.limits.*", Quantity),
    ("[].resources.requests.*", Quantity),
    ("[].volumeMounts.[].readOnly", Boolean),
];

pub fn check(manifest: &Manifest) -> Result<()> {
    let own: Fields = match (manifest.group(), &*manifest.id.kind) {
        ("", "ConfigMap") => &[("data.*", Text), ("binaryData.*", Base64)],
        ("", "Secret") => &[("data.*", Base64), ("stringData.*", Text)],
        ("", "Service") => &[
            ("spec.selector.*", Text),
            ("spec.ports.[].port", Integer),
            ("spec.ports.[].nodePort", Integer),
        ],
        _ if manifest.pod_template().is_some() => CONTROLLER,
        (group, _) if BUILT_IN_GROUPS.contains(&group.trim_end_matches(".k8s.io")) => &[],
        _ => return Ok(()),
    };
    let mut parts = vec![(String::new(), METADATA), (String::new(), own)];
    parts.extend(manifest.pod_template().map(|template| (template.into(), METADATA)));
    if let Some(spec) = manifest.pod_spec() {
        parts.extend(
            ["containers", "initContainers"].map(|list| (format!("{spec}/{list}"), CONTAINER)),
        );
        parts.push((spec, POD));
    }
    for (pointer, fields) in parts {
        let Some(value) = manifest.body.pointer(&pointer) else { continue };
        for &(path, wanted) in fields {
            if let Err(problem) = walk(value, path, wanted) {
                bail!("{}", (pointer.replace('/', ".") + &problem).trim_start_matches('.'));
            }
        }
    }
    Ok(())
}

fn is_quantity(text: &str) -> bool {
    let suffixes =
        ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E", ""];
    suffixes
        .iter()
        .filter_map(|suffix| text.trim().strip_suffix(suffix))
        .any(|number| number.parse::<f64>().is_ok())
}

/// An error is the rest of the path, then what is wrong there.
fn walk(value: &Value, path: &str, wanted: FieldType) -> Result<(), String> {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    let field =
        |key: &str, value| walk(value, rest, wanted).map_err(|problem| format!(".{key}{problem}"));
    let needed = match (step, value, wanted) {
        (_, Value::Null, _) | ("", Value::String(_), Text) | ("", Value::Bool(_), Boolean) => {
            return Ok(());
        }
        ("", Value::Number(number), Integer) if number.is_i64() => return Ok(()),
        ("", Value::String(text), Base64) if decode_base64(text).is_some() => return Ok(()),
        ("", Value::Number(_), Quantity) => return Ok(()),
        ("", Value::String(text), Quantity) if is_quantity(text) => return Ok(()),
        ("", _, Quantity) => "a quantity, such as 500m or 128Mi",
        ("", Value::Bool(_) | Value::Number(_), Text) => "text: put it in quotes",
        ("", _, Text) => "text",
        ("", _, Base64) => "base64",
        ("", _, Integer) => "a whole number, without quotes",
        ("", _, Boolean) => "true or false, without quotes",
        ("[]", Value::Array(items), _) => {
            let item = |(index, item)| {
                walk(item, rest, wanted).map_err(|problem| format!("[{index}]{problem}"))
            };
            return items.iter().enumerate().try_for_each(item);
        }
        ("[]", ..) => "a list",
        ("*", Value::Object(map), _) => {
            return map.iter().try_for_each(|(key, value)| field(key, value));
        }
        (key, Value::Object(_), _) => return field(key, &value[key]),
        _ => "a mapping",
    };
    Err(format!(" must be {needed}"))
}
