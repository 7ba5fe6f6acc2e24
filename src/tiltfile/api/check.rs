//! Checks an object's JSON against the parameters of the builtin that makes its kind.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::text;
use crate::{
    model::{parse_duration, suggestion},
    tiltfile::{
        builtins::{API_KINDS, api_fields, check_name},
        paths,
    },
};

/// The same object with no `status` or nulls, and with its paths made absolute.
pub fn checked(body: Value, dir: &Path) -> Result<Value> {
    let Value::Object(mut body) = body else { bail!("an object must be a mapping") };
    let header = |key| body.get(key).map(text).unwrap_or_default();
    let (version, kind) = (header("apiVersion"), header("kind"));
    ensure!(
        version == "tilt.dev/v1alpha1",
        "apiVersion must be tilt.dev/v1alpha1, not {version:?}"
    );
    let Some((_, builtin)) = API_KINDS.iter().find(|(known, _)| *known == kind) else {
        let kinds: Vec<_> = API_KINDS.iter().map(|(kind, _)| *kind).collect();
        bail!("cannot create objects of kind {kind:?}, only {}", kinds.join(", "));
    };
    let name = body.get("metadata").map(|metadata| text(&metadata["name"])).unwrap_or_default();
    ensure!(!name.is_empty(), "this {kind} has no metadata.name");
    check_name(&name)?;
    body.shift_remove("status");
    let content = if kind == "ConfigMap" { "data" } else { "spec" };
    let mut check = || {
        if let Some(key) = body
            .keys()
            .find(|key| !["apiVersion", "kind", "metadata", content].contains(&key.as_str()))
        {
            bail!("unknown field {key}");
        }
        for key in ["labels", "annotations"] {
            if let Some(map) = body["metadata"].get_mut(key).filter(|map| !map.is_null()) {
                value(map, "map", &format!("metadata.{key}"), dir)?;
            }
        }
        let slot = body.entry(content).or_insert(Value::Null);
        if slot.is_null() {
            *slot = Map::new().into();
        }
        value(slot, if content == "data" { "map" } else { builtin }, content, dir)?;
        let has_scheme = || {
            ["https://", "http://", "file:///"]
                .iter()
                .any(|start| text(&slot["url"]).starts_with(start))
        };
        ensure!(
            kind != "ExtensionRepo" || has_scheme(),
            "its url must start with https://, http:// or file:///"
        );
        Ok(())
    };
    check().with_context(|| format!("{kind} {name:?} is invalid"))?;
    Ok(body.into())
}

fn value(json: &mut Value, of_type: &str, at: &str, dir: &Path) -> Result<()> {
    let item_type = match of_type {
        "strings" => Some(""),
        "paths" => Some("path"),
        _ => of_type.strip_prefix('[').map(|item| item.trim_end_matches(']')),
    };
    let wanted = match (of_type, &mut *json) {
        ("" | "nullable", Value::String(_)) | ("bool", Value::Bool(_)) => return Ok(()),
        ("int", Value::Number(number))
            if number.as_i64().is_some_and(|n| i32::try_from(n).is_ok()) =>
        {
            return Ok(());
        }
        ("duration", Value::String(text)) => {
            return parse_duration(text).map(drop).map_err(|problem| anyhow!("{at}: {problem}"));
        }
        ("time", Value::String(text)) if text.parse::<jiff::Timestamp>().is_ok() => return Ok(()),
        ("path", Value::String(path)) => {
            *path = paths::clean(&dir.join(&path)).to_string_lossy().into();
            return Ok(());
        }
        ("map", Value::Object(map)) => {
            return map
                .iter_mut()
                .try_for_each(|(key, item)| value(item, "", &format!("{at}.{key}"), dir));
        }
        (_, Value::Array(items)) if let Some(item_type) = item_type => {
            let check = |(index, item)| value(item, item_type, &format!("{at}[{index}]"), dir);
            return items.iter_mut().enumerate().try_for_each(check);
        }
        _ if item_type.is_some() => "a list",
        ("" | "nullable" | "path" | "duration", _) => "a string",
        ("bool", _) => "true or false",
        ("int", _) => "a whole number",
        ("time", _) => "a time such as 2030-01-31T12:00:00Z",
        (_, Value::Object(map)) => return fields(map, of_type, at, dir),
        _ => "a mapping",
    };
    bail!("{at} must be {wanted}")
}

fn fields(map: &mut Map<String, Value>, builtin: &str, at: &str, dir: &Path) -> Result<()> {
    let known = api_fields(builtin);
    map.retain(|_, item| !item.is_null());
    if known.iter().any(|(name, _)| name == "dir") {
        map.entry("dir").or_insert(".".into());
    }
    for (key, item) in map {
        let Some((_, of_type)) = known.iter().find(|(name, _)| name == key) else {
            bail!(
                "unknown field {at}.{key}{}",
                suggestion(key, known.iter().map(|(name, _)| &**name))
            );
        };
        value(item, of_type, &format!("{at}.{key}"), dir)?;
    }
    Ok(())
}
