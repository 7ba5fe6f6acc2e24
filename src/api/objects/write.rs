//! Changes to objects. A declared one is stored; a change to a view becomes the command that it
//! means in Tilt.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use super::{KindNames, items, switches::clicked_inputs};
use crate::{
    formats::go::is_true,
    handle::Handle,
    model::{
        Command, Details, Name, Snapshot, Update,
        v1alpha1::{Declaration, Metadata, ObjectKind},
    },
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

/// Returns the object as it is afterwards, and a word such as `created` or `unchanged`. A deletion
/// or a patch of an object that does not exist gives `None`.
pub async fn write(
    handle: &Handle,
    latest: &watch::Receiver<Arc<Details>>,
    kind: ObjectKind,
    name: &str,
    change: Write,
    dir: PathBuf,
) -> Result<Option<(Value, &'static str)>> {
    // Each change reads the object and then writes it, so changes take turns.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    let (details, named) = (latest.borrow().clone(), KindNames::of(kind));
    let find = |details: &Details| items(details, kind, |it| it == name).into_iter().next();
    let old = find(&details);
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
            new["kind"] == kind.to_string() && new["metadata"]["name"] == name,
            "an object's kind and name cannot change"
        );
    }
    let stored =
        details.objects.iter().find(|it| it.object.kind() == kind && it.object.name() == name);
    let mut commands = Vec::new();
    match (stored, &old, &new) {
        (None, Some(old), Some(new)) => {
            commands.extend(meaning(&details.snapshot, kind, old, new)?)
        }
        (None, _, None) => bail!(
            "{}/{name} shows a part of the Tiltfile, and cannot be deleted",
            named.qualified()
        ),
        (Some(_), _, None) => commands.push(Command::Unstore { kind, name: name.into() }),
        (_, _, Some(new)) => {
            let object = Declaration::from_json(new)?;
            if old.as_ref().map(Declaration::from_json).transpose()?.as_ref() != Some(&object) {
                commands.push(Command::Store { object: Box::new(object), dir });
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
    let details = latest.borrow().clone();
    Ok(find(&details).or(old).map(|object| (object, verb)))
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

fn is_click(old: &Value, new: &Value) -> bool {
    let clicked = &new["status"]["lastClickedAt"];
    !clicked.is_null() && *clicked != old["status"]["lastClickedAt"]
}

/// The command that a change to a view stands for. `None` means that nothing is to be done.
fn meaning(
    snapshot: &Snapshot,
    kind: ObjectKind,
    old: &Value,
    new: &Value,
) -> Result<Option<Command>> {
    let annotation = |key: &str| old["metadata"]["annotations"][key].as_str().unwrap_or_default();
    let resource = snapshot.resource(annotation("tilt.dev/resource"));
    let switch = |name: &Name, off: bool| {
        let (disable, enable) = [name.clone()].into_iter().partition(|_| off);
        Command::SetEnabled { enable, disable }
    };
    let unchanged = |part: &str| new[part].is_null() || new[part] == old[part];
    Ok(match (kind, resource) {
        (ObjectKind::ConfigMap, Some(resource)) if !unchanged("data") => {
            let off = new["data"]["isDisabled"]
                .as_str()
                .context("data.isDisabled must be \"true\" or \"false\"")?;
            Some(switch(&resource.name, is_true(off)))
        }
        (ObjectKind::UIButton, Some(resource)) if is_click(old, new) => {
            match annotation("tilt.dev/uibutton-type") {
                "StopBuild" => (resource.update == Update::Running)
                    .then(|| Command::Cancel(resource.name.clone())),
                _ => Some(switch(&resource.name, resource.update != Update::Disabled)),
            }
        }
        (ObjectKind::Tiltfile, Some(resource))
            if resource.name.is_tiltfile() && new["spec"]["args"] != old["spec"]["args"] =>
        {
            let args: Option<Vec<String>> =
                serde_json::from_value(new["spec"]["args"].clone()).context("spec.args")?;
            Some(Command::SetArgs(args.unwrap_or_default()))
        }
        _ if unchanged("spec") && Metadata::of(new)? == Metadata::of(old)? => None,
        _ => bail!("this {kind} shows a part of the Tiltfile: change it there"),
    })
}
