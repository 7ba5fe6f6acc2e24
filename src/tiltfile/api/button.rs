//! `UIButton`.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{items, text, texts};
use crate::model::{Button, Field, Input};

pub fn compile(name: &str, spec: &Value) -> Result<Button> {
    let [component, of_type] =
        ["componentID", "componentType"].map(|key| text(&spec["location"][key]));
    let (label, svg) = (text(&spec["text"]), text(&spec["iconSVG"]));
    ensure!(!label.is_empty(), "its text cannot be empty");
    ensure!(
        !component.is_empty() && !of_type.is_empty(),
        "its location needs a component ID and type"
    );
    ensure!(svg.is_empty() || svg.contains("<svg"), "its icon must contain an <svg> element");
    let inputs: Vec<_> = items(&spec["inputs"]).map(input).try_collect()?;
    ensure!(inputs.iter().map(|input| &input.name).all_unique(), "its inputs need different names");
    Ok(Button {
        name: name.into(),
        text: label,
        resource: of_type.eq_ignore_ascii_case("resource").then(|| component.into()),
        disabled: spec["disabled"] == true,
        requires_confirmation: spec["requiresConfirmation"] == true,
        inputs,
    })
}

fn input(spec: &Value) -> Result<Input> {
    let field = match ["text", "bool", "hidden", "choice"].map(|key| spec.get(key)) {
        [Some(it), None, None, None] => {
            Field::Text { value: text(&it["defaultValue"]), placeholder: text(&it["placeholder"]) }
        }
        [None, Some(it), None, None] => Field::Bool(it["defaultValue"] == true),
        [None, None, Some(it), None] => Field::Hidden(text(&it["value"])),
        [None, None, None, Some(it)] => Field::Choice { choices: texts(&it["choices"]), chosen: 0 },
        _ => bail!("each input needs exactly one of text, bool, hidden and choice"),
    };
    Ok(Input { name: text(&spec["name"]), label: text(&spec["label"]), field })
}
