use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use serde_json::Value;

use super::{
    name,
    output::table,
    selection::{Selection, fetch},
};
use crate::{cli::flags::Global, logs::plain};

/// Print API objects for people to read.
#[derive(Args)]
pub struct Describe {
    #[command(flatten)]
    selection: Selection,
}

impl Describe {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut matches = fetch(&mut global.client().await?, &self.selection.queries()?).await?;
        let mut lines = Vec::new();
        for object in &mut matches.found {
            object.sort_all_objects();
            lines.extend((!lines.is_empty()).then(String::new));
            lines.push(format!("Name:\t{}", plain(name(object))));
            for key in ["labels", "annotations"] {
                let entries = object["metadata"]
                    .as_object_mut()
                    .and_then(|it| it.remove(key))
                    .unwrap_or_default();
                let entries = entries.as_object().into_iter().flatten();
                let text = entries
                    .map(|(key, value)| format!("{}={}", plain(key), scalar(value)))
                    .join(", ");
                lines.push(format!(
                    "{}:\t{}",
                    title(key),
                    if text.is_empty() { "<none>" } else { &text }
                ));
            }
            nested(object, "", &mut lines);
        }
        table(lines.into_iter())?;
        matches.check()
    }
}

fn nested(value: &Value, indent: &str, lines: &mut Vec<String>) {
    let deeper = format!("{indent}  ");
    match value {
        Value::Array(items) => items.iter().for_each(|item| nested(item, indent, lines)),
        Value::Object(fields) => {
            for (key, field) in fields {
                let is_nested = field.is_array()
                    || field.is_object()
                    || field.as_str().is_some_and(|it| it.contains('\n'));
                let inline = if is_nested { String::new() } else { format!("\t{}", scalar(field)) };
                lines.push(format!("{indent}{}:{inline}", title(key)));
                if is_nested {
                    nested(field, &deeper, lines);
                }
            }
        }
        Value::String(text) => {
            lines.extend(text.lines().map(|line| format!("{indent}{}", plain(line))))
        }
        other => lines.push(format!("{indent}{}", scalar(other))),
    }
}

fn scalar(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".into(),
        Value::String(text) => plain(text).into_owned(),
        other => other.to_string(),
    }
}

/// `lastDeployTime` is `Last Deploy Time`. A key that is no plain word stays as it is.
fn title(key: &str) -> String {
    if !key.chars().all(|c| c.is_ascii_alphanumeric()) {
        return plain(key).into_owned();
    }
    let mut title = String::new();
    for (before, c) in [None].into_iter().chain(key.chars().map(Some)).zip(key.chars()) {
        if c.is_uppercase() && before.is_some_and(char::is_lowercase) {
            title.push(' ');
        }
        title.push(if before.is_none() { c.to_ascii_uppercase() } else { c });
    }
    title.replace("Api ", "API ")
}
