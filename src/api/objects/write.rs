//! Changes to objects. A declared one is stored; a change to a view becomes the command that it
//! means in Tilt.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Type, items, switches::clicked_inputs};
use crate::{
    handle::Handle,
    model::{Command, Name, Snapshot, Update, is_true},
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Write {
    Create(Value),
    /// Creates it, or replaces what it declares.
    Apply(Value),
    /// A JSON merge patch, or if it is a list, a JSON patch.
    Patch(Value),
    Delete,
}

/// The object as it is afterwards, and what happened to it: `created`, `unchanged`. A deletion or a
/// patch of an object that does not exist gives `None`.
pub async fn write(
    handle: &Handle,
    kind: &str,
    name: &str,
    change: Write,
    dir: PathBuf,
) -> Result<Option<(Value, &'static str)>> {
    // Each change is a read and then a write.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    let (snapshot, named) = (handle.snapshot(), Type::named(kind)?);
    let find =
        |snapshot: &Snapshot| items(snapshot, named.kind, |it| it == name).into_iter().next();
    let old = find(&snapshot);
    let (new, verb) = match (change, &old) {
        (Write::Create(_), Some(_)) => bail!("{}.tilt.dev {name:?} already exists", named.plural),
        (Write::Create(new) | Write::Apply(new), None) => (Some(new), "created"),
        (Write::Apply(new), Some(_)) => (Some(new), "configured"),
        (Write::Patch(patch), Some(old)) => (Some(patched(old.clone(), patch)?), "patched"),
        (Write::Delete, Some(_)) => (None, "deleted"),
        (Write::Patch(_) | Write::Delete, None) => return Ok(None),
    };
    if let Some(new) = &new {
        ensure!(
            new["kind"] == named.kind && new["metadata"]["name"] == name,
            "an object's kind and name cannot change"
        );
    }
    let stored = snapshot
        .details
        .objects
        .iter()
        .find(|it| it.object.kind == named.kind && it.object.name == name);
    let mut commands = Vec::new();
    match (stored, &old, &new) {
        (None, Some(old), Some(new)) => commands.extend(meaning(&snapshot, old, new)?),
        (None, _, None) => bail!(
            "{}/{name} shows a part of the Tiltfile, and cannot be deleted",
            named.qualified()
        ),
        (Some(_), _, None) => {
            commands.push(Command::Unstore { kind: named.kind.into(), name: name.into() })
        }
        (_, _, Some(new)) => {
            if old.as_ref().is_none_or(|old| declaration(old) != declaration(new)) {
                commands.push(Command::Store { object: declaration(new), dir });
            }
            let button = stored.and_then(|stored| stored.object.button.clone());
            if let Some(button) =
                button.filter(|_| old.as_ref().is_some_and(|old| is_click(old, new)))
            {
                commands.push(Command::Press {
                    button: button.name,
                    inputs: clicked_inputs(button.inputs, &new["status"])?,
                });
            }
        }
    }
    let verb = match (commands.is_empty(), verb) {
        (true, "patched") => "patched (no change)",
        (true, _) => "unchanged",
        _ => verb,
    };
    for command in commands {
        handle.send(command).await?;
    }
    Ok(find(&handle.snapshot()).or(old).map(|object| (object, verb)))
}

fn patched(mut object: Value, patch: Value) -> Result<Value> {
    if patch.is_array() {
        let steps: json_patch::Patch =
            serde_json::from_str(&patch.to_string()).context("the patch is malformed")?;
        json_patch::patch(&mut object, &steps)?;
    } else {
        json_patch::merge(&mut object, &patch);
    }
    Ok(object)
}

/// Without what kilter fills in.
fn declaration(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| matches!(&**key, "name" | "labels" | "annotations"));
    }
    object
}

fn is_click(old: &Value, new: &Value) -> bool {
    let clicked = &new["status"]["lastClickedAt"];
    !clicked.is_null() && *clicked != old["status"]["lastClickedAt"]
}

/// What a change to a view asks for.
fn meaning(snapshot: &Snapshot, old: &Value, new: &Value) -> Result<Option<Command>> {
    let annotation = |key: &str| old["metadata"]["annotations"][key].as_str().unwrap_or_default();
    let resource = snapshot.resource(annotation("tilt.dev/resource"));
    let switch = |name: &Name, off: bool| {
        let (disable, enable) = [name.clone()].into_iter().partition(|_| off);
        Command::SetEnabled { enable, disable }
    };
    let unchanged = |part: &str| new[part].is_null() || new[part] == old[part];
    Ok(match (old["kind"].as_str().unwrap_or_default(), resource) {
        ("ConfigMap", Some(resource)) if !unchanged("data") => {
            let off = new["data"]["isDisabled"]
                .as_str()
                .context("data.isDisabled must be \"true\" or \"false\"")?;
            Some(switch(&resource.name, is_true(off)))
        }
        ("UIButton", Some(resource)) if is_click(old, new) => {
            match annotation("tilt.dev/uibutton-type") {
                "StopBuild" => (resource.update == Update::Running)
                    .then(|| Command::Cancel(resource.name.clone())),
                _ => Some(switch(&resource.name, resource.update != Update::Disabled)),
            }
        }
        ("Tiltfile", Some(resource))
            if resource.name.is_tiltfile() && new["spec"]["args"] != old["spec"]["args"] =>
        {
            let args: Option<Vec<String>> =
                serde_json::from_value(new["spec"]["args"].clone()).context("spec.args")?;
            Some(Command::SetArgs(args.unwrap_or_default()))
        }
        _ if unchanged("spec") && declaration(new)["metadata"] == declaration(old)["metadata"] => {
            None
        }
        (kind, _) => bail!("this {kind} shows a part of the Tiltfile: change it there"),
    })
}
