//! `ready_when` in `kilter.yaml`: what a custom object must report to be ready.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::formats::jsonpath::Template;

const EXPECTED: &str = "`ready_when` takes a condition, such as Synced or Degraded=False, or a \
                        JSONPath in quotes, such as '{.status.phase}=Running'";

/// Written as one criterion, or as a mapping from kinds to theirs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct ReadyWhen {
    pub every_kind: Option<Criterion>,
    pub by_kind: BTreeMap<String, Criterion>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Criterion {
    Condition {
        name: String,
        status: String,
    },
    Path {
        written: String,
        path: Template,
        /// `None` takes anything but nothing and `false`.
        value: Option<String>,
    },
}

impl ReadyWhen {
    pub fn for_kind(&self, kind: &str) -> Option<&Criterion> {
        self.by_kind.get(kind).or(self.every_kind.as_ref())
    }
}

impl TryFrom<Value> for ReadyWhen {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let Value::Object(kinds) = written else {
            return Ok(Self { every_kind: Some(Criterion::parse(&written)?), ..Self::default() });
        };
        let by_kind = kinds.into_iter().map(|(kind, it)| Ok((kind, Criterion::parse(&it)?)));
        Ok(Self { every_kind: None, by_kind: by_kind.collect::<Result<_, String>>()? })
    }
}

impl Criterion {
    /// As in `kubectl wait --for`, though `condition=` and `jsonpath=` may be left out.
    fn parse(written: &Value) -> Result<Self, String> {
        let text = written.as_str().ok_or(EXPECTED)?;
        let prefixed = ["condition=", "jsonpath="].iter().find_map(|it| text.strip_prefix(it));
        let text = prefixed.unwrap_or(text);
        if text.starts_with('{') {
            let (written, value) = match text.find("}=") {
                Some(end) => (&text[..=end], Some(text[end + 2..].to_owned())),
                None if text.ends_with('}') => (text, None),
                None => return Err(EXPECTED.into()),
            };
            let path = Template::parse(written).map_err(|error| format!("{error:#}"))?;
            return Ok(Self::Path { written: written.into(), path, value });
        }
        let (name, status) = text.split_once('=').unwrap_or((text, "True"));
        let is_name = name.starts_with(char::is_alphabetic)
            && name.chars().all(|it| it.is_alphanumeric() || "./-_".contains(it));
        let is_status =
            ["True", "False", "Unknown"].iter().any(|it| it.eq_ignore_ascii_case(status));
        match is_name && is_status {
            true => Ok(Self::Condition { name: name.into(), status: status.into() }),
            false => Err(EXPECTED.into()),
        }
    }
}
