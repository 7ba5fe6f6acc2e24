//! Writes the JSON Schema of `kilter.yaml`, in tests only. Most of it is derived from `keys`. Here
//! are the values that have a syntax of their own.

use std::{borrow::Cow, collections::BTreeMap};

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::Value;

use super::{
    keys::SettingsFile,
    values::{ByName, GoDuration, SIGNALS, Signal, TimeLimit},
};
use crate::{model::ReadyWhen, support::generated::assert_current};

const DURATION: &str = r"^(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$";

/// A port, which may be quoted.
pub struct Port;
/// Text that YAML need not quote, even if it reads as a number or a boolean.
pub struct Word;

macro_rules! schemas {
    ($($name:ident => $schema:tt)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    GoDuration => {"anyOf": [{"type": "string", "pattern": DURATION}, {"const": 0}], "examples": ["300ms", "10s", "1h30m"]}
    Signal => {"anyOf": [{"enum": SIGNALS.map(|(name, _)| name)}, {"type": "string", "pattern": signal_pattern()}]}
    ReadyWhen => {"type": ["string", "object"], "additionalProperties": {"type": "string"}, "examples": ["Ready", "Degraded=False", "{.status.phase}=Running"]}
    Port => {"type": ["integer", "string"], "minimum": 1, "maximum": 65535, "pattern": "^[0-9]+$"}
    Word => {"type": ["string", "number", "boolean"]}
}

/// A name may be in any case and start with `SIG`, and a schema's patterns have no flags.
fn signal_pattern() -> String {
    let any_case = |name: &str| name.chars().map(|c| format!("[{c}{}]", c.to_lowercase())).join("");
    let names = SIGNALS.map(|(name, _)| any_case(name)).join("|");
    format!("^({})*({names})$", any_case("SIG"))
}

impl JsonSchema for TimeLimit {
    fn schema_name() -> Cow<'static, str> {
        GoDuration::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        GoDuration::json_schema(generator)
    }
}

impl<T: JsonSchema> JsonSchema for ByName<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}ByName", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Option<BTreeMap<String, Option<T>>>>()
    }
}

fn schema() -> Value {
    // Editors know this draft best.
    let mut schema =
        SchemaSettings::draft07().into_generator().into_root_schema_for::<SettingsFile>();
    // A file may hold only comments.
    schema.insert("type".into(), ["object", "null"].into());
    schema.into()
}

#[test]
fn the_published_schema_is_current() {
    assert_current("docs/kilter.schema.json", &format!("{:#}\n", schema()));
}

#[test]
fn every_key_has_a_description_and_is_in_the_manual() {
    let manual = [
        include_str!("../../docs/settings.md"),
        include_str!("../../docs/cluster-builds.md"),
        include_str!("../../docs/forwards.md"),
    ];
    let (schema, manual) = (schema(), manual.concat());
    let objects = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for (key, about) in objects.filter_map(|it| it["properties"].as_object()).flatten() {
        assert!(about["description"].is_string(), "`{key}` needs a doc comment");
        let is_named = [format!("{key}`"), format!("`{key}.")].iter().any(|it| manual.contains(it));
        assert!(is_named, "the manual lacks `{key}`");
    }
}

#[test]
fn the_patterns_take_what_kilter_takes() {
    let [duration, signal] = [DURATION, &signal_pattern()].map(|it| regex::Regex::new(it).unwrap());
    let pieces = ["0", "15", ".", "ms", "s", "h", "µs", "d", "-", " ", "sig", "Term", "USR1"];
    for text in (0..=4).flat_map(|count| (0..count).map(|_| pieces).multi_cartesian_product()) {
        let text = text.concat();
        assert_eq!(duration.is_match(&text), GoDuration::try_from(text.clone()).is_ok(), "{text}");
        assert_eq!(signal.is_match(&text), Signal::try_from(text.clone()).is_ok(), "{text}");
    }
}
