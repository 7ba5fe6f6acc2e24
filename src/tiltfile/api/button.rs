//! `UIButton`.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::model::{
    Button, Field, Input,
    v1alpha1::{UIButtonSpec, UIInputSpec},
};

pub fn compile(name: &str, spec: &UIButtonSpec) -> Result<Button> {
    let (component, of_type) = (&spec.location.component_id, &spec.location.component_type);
    ensure!(!spec.text.is_empty(), "its text cannot be empty");
    ensure!(
        !component.is_empty() && !of_type.is_empty(),
        "its location needs a component ID and type"
    );
    let svg = &spec.icon_svg;
    ensure!(svg.is_empty() || svg.contains("<svg"), "its icon must contain an <svg> element");
    let inputs: Vec<_> = spec.inputs.iter().map(input).try_collect()?;
    ensure!(inputs.iter().map(|input| &input.name).all_unique(), "its inputs need different names");
    Ok(Button {
        name: name.into(),
        text: spec.text.to_string(),
        resource: of_type.eq_ignore_ascii_case("resource").then(|| component.as_str().into()),
        disabled: *spec.disabled,
        requires_confirmation: *spec.requires_confirmation,
        inputs,
        ..Button::default()
    })
}

fn input(spec: &UIInputSpec) -> Result<Input> {
    let field =
        match (spec.text.given(), spec.bool.given(), spec.hidden.given(), spec.choice.given()) {
            (Some(text), None, None, None) => Field::Text {
                value: text.default_value.to_string(),
                placeholder: text.placeholder.to_string(),
            },
            (None, Some(it), None, None) => Field::Bool(*it.default_value),
            (None, None, Some(it), None) => Field::Hidden(it.value.to_string()),
            (None, None, None, Some(it)) => {
                Field::Choice { choices: it.choices.to_vec(), chosen: 0 }
            }
            _ => bail!("each input needs exactly one of text, bool, hidden and choice"),
        };
    Ok(Input { name: spec.name.to_string(), label: spec.label.to_string(), field })
}
