//! `ConfigMap` and `UIButton`, with those that Tilt gives every resource.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{View, micros, omit_empty};
use crate::model::{
    Field, Input, ResourceDetail, ResourceType, StoredObject, Update,
    v1alpha1::{UIButtonSpec, UIComponentLocation},
};

/// The `disableSource` that disables an object together with this resource.
pub fn source(resource: &str) -> Value {
    json!({"configMap": {"name": format!("{resource}-disable"), "key": "isDisabled"}})
}

pub fn disable_status(detail: &ResourceDetail) -> Value {
    let disabled = detail.status.update == Update::Disabled;
    json!({"disabled": disabled, "state": if disabled { "Disabled" } else { "Enabled" }})
}

pub fn config_maps(view: &View) -> Vec<Value> {
    let switch = |detail: &ResourceDetail| {
        let mut map =
            view.part(detail, format!("{}-disable", detail.status.name), Value::Null, Value::Null);
        map["data"] = json!({"isDisabled": (detail.status.update == Update::Disabled).to_string()});
        omit_empty(map)
    };
    view.resources()
        .filter(|detail| detail.status.kind != ResourceType::Tiltfile)
        .map(switch)
        .collect()
}

pub fn buttons(view: &View) -> Vec<Value> {
    let mut buttons = Vec::new();
    for detail in view.resources() {
        let resource = &detail.status.name;
        let mut add = |name, kind: &str, text: &str| {
            let location = UIComponentLocation {
                component_id: resource.to_string().into(),
                component_type: "Resource".to_owned().into(),
            };
            let (location, text) = (location.into(), text.to_owned().into());
            let spec = UIButtonSpec { location, text, ..UIButtonSpec::default() };
            let mut button = view.part(detail, name, spec, json!({"lastClickedAt": null}));
            button["metadata"]["annotations"]["tilt.dev/uibutton-type"] = kind.into();
            buttons.push(button);
        };
        add(format!("{resource}-stopbuild"), "StopBuild", "Stop Build");
        if detail.status.kind != ResourceType::Tiltfile {
            let text = if detail.status.update == Update::Disabled {
                "Enable Resource"
            } else {
                "Disable Resource"
            };
            add(format!("toggle-{resource}-disable"), "DisableToggle", text);
        }
    }
    buttons
}

pub fn button_status(stored: &StoredObject) -> Value {
    let Some((at, inputs)) = &stored.click else { return json!({"lastClickedAt": null}) };
    let input = |Input { name, field, .. }: &Input| match field {
        Field::Text { value, .. } => json!({"name": name, "text": {"value": value}}),
        Field::Hidden(value) => json!({"name": name, "hidden": {"value": value}}),
        Field::Bool(value) => json!({"name": name, "bool": {"value": value}}),
        Field::Choice { choices, chosen } => {
            json!({"name": name, "choice": {"value": choices.get(*chosen)}})
        }
    };
    omit_empty(
        json!({"lastClickedAt": micros(*at), "inputs": inputs.iter().map(input).collect::<Vec<_>>()}),
    )
}

/// A button's inputs, with the values that a script put in its status.
pub fn clicked_inputs(mut inputs: Vec<Input>, status: &Value) -> Result<Vec<Input>> {
    for Input { name, field, .. } in &mut inputs {
        let mut given = status["inputs"].as_array().into_iter().flatten();
        let Some(given) = given.find(|given| given["name"] == **name) else { continue };
        let text = |kind: &str| given[kind]["value"].as_str().unwrap_or_default().to_owned();
        match field {
            Field::Text { value, .. } => *value = text("text"),
            Field::Hidden(value) => *value = text("hidden"),
            Field::Bool(value) => *value = given["bool"]["value"] == true,
            Field::Choice { choices, chosen } => {
                let choice = text("choice");
                let unknown = || format!("input {name}: {choice:?} is not one of {choices:?}");
                *chosen = choices.iter().position(|it| *it == choice).with_context(unknown)?;
            }
        }
    }
    Ok(inputs)
}
