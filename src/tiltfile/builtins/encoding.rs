//! JSON and YAML.

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use serde_json::{Number, Value as Json};
use starlark::values::{Value, list::AllocList};

use crate::{
    formats::yaml,
    tiltfile::{
        language::{Blob, Builtin, Call, builtins, from_json, to_json},
        manifest,
    },
};

const IF_MISSING: &str = "The result if the file is missing. Without one, that is an error.";
const ENCODABLE: &str = "`None`, a bool, a number, a string, or a list or dict of those.";

pub static BUILTINS: &[Builtin] = builtins! {
    /// Reads a JSON file as dicts, lists and plain values. A change to the file reloads the Tiltfile.
    function "read_json" (
        "paths": PATH => "One file.",
        "default": ANY = _ => IF_MISSING,
    ) -> "any" = |c| read(c, json);
    /// Reads a YAML file with at most one document. A change to the file reloads the Tiltfile.
    function "read_yaml" (
        "paths": STRING => "One file.",
        "default": ANY = _ => IF_MISSING,
    ) -> "any" = |c| read(c, single_yaml);
    /// Reads a YAML file as a list of its documents. A change to the file reloads the Tiltfile.
    function "read_yaml_stream" (
        "paths": STRING => "One file.",
        "default": LIST + SEQUENCE = _ => IF_MISSING,
    ) -> "list" = |c| read(c, yaml_stream);
    /// Turns JSON into dicts, lists and plain values.
    function "decode_json" ("json": TEXT => "One JSON value.") -> "any" = |c| decode(c, "json", json);
    /// Turns YAML into dicts, lists and plain values.
    function "decode_yaml" (
        "yaml": TEXT => "At most one document.",
    ) -> "any" = |c| decode(c, "yaml", single_yaml);
    /// Turns YAML into a list of its documents, leaving out the empty ones.
    function "decode_yaml_stream" (
        "yaml": TEXT => "Any number of documents.",
    ) -> "list" = |c| decode(c, "yaml", yaml_stream);
    /// Writes a value as indented JSON, with its keys sorted.
    function "encode_json" ("obj": ANY => ENCODABLE) -> "string" = encode_json;
    /// Writes a value as one YAML document, with its keys sorted.
    function "encode_yaml" ("obj": ANY => ENCODABLE) -> "blob" = |c| {
        c.give(Blob::named("encode_yaml's output", yaml::encode(&to_json(c.arg("obj").any())?)))
    };
    /// Writes each value as a YAML document. With `decode_yaml_stream`, it lets you edit manifests.
    ///
    /// ```python
    /// objects = read_yaml_stream('app.yaml')
    /// objects[0]['spec']['replicas'] = 1
    /// k8s_yaml(encode_yaml_stream(objects))
    /// ```
    function "encode_yaml_stream" ("objs": LIST + TUPLE + NONE => "The values.") -> "blob" = |c| {
        let objects = c.arg("objs").list(|object| to_json(object.any()))?;
        c.give(Blob::named(
            "encode_yaml_stream's output",
            objects.iter().map(yaml::encode).join("---\n"),
        ))
    };
};

type Decode = for<'v> fn(&Call<'v, '_>, &str, &str) -> Result<Value<'v>>;

fn decode<'v>(call: &Call<'v, '_>, param: &'static str, decode: Decode) -> Result<Value<'v>> {
    match call.arg(param).blob() {
        Some(blob) => decode(call, blob.text()?, &blob.source),
        None => decode(call, &call.arg(param).str()?, "text"),
    }
}

fn read<'v>(call: &Call<'v, '_>, decode: Decode) -> Result<Value<'v>> {
    let (path, reads) = (call.arg("paths").path()?, &call.session().reads);
    let text = match call.arg("default").value {
        None => reads.text(&path)?,
        Some(default) => match reads.find_text(&path)? {
            Some(text) => text,
            None => return Ok(default),
        },
    };
    decode(call, &text, &call.session().show(&path))
}

/// `source` names the text in errors.
pub fn parse_json(text: &str, source: &str) -> Result<Json> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        anyhow!("{source}:{}:{}: invalid JSON: {cause}", error.line(), error.column())
    })
}

fn json<'v>(call: &Call<'v, '_>, text: &str, source: &str) -> Result<Value<'v>> {
    let json = parse_json(text, source)?;
    if let Some(number) = number_past_tilt(&json) {
        call.refused_by_tilt(format!("the number {number}"));
    }
    Ok(from_json(&json, call.heap))
}

/// Tilt reads a number that has no point as an integer of 64 bits.
fn number_past_tilt(json: &Json) -> Option<&Number> {
    match json {
        Json::Number(number) if number.is_i64() || number.as_str().contains('.') => None,
        Json::Number(number) => Some(number),
        Json::Array(items) => items.iter().find_map(number_past_tilt),
        Json::Object(fields) => fields.values().find_map(number_past_tilt),
        _ => None,
    }
}

fn single_yaml<'v>(call: &Call<'v, '_>, text: &str, source: &str) -> Result<Value<'v>> {
    let documents = manifest::documents(text, source)?;
    let count = documents.len();
    ensure!(
        count <= 1,
        "expected one YAML document, but {source} has {count}: use {}_stream",
        call.builtin.name
    );
    Ok(documents
        .first()
        .map_or(Value::new_none(), |document| from_json(&document.value, call.heap)))
}

fn yaml_stream<'v>(call: &Call<'v, '_>, text: &str, source: &str) -> Result<Value<'v>> {
    let documents = manifest::documents(text, source)?.into_iter();
    call.give(AllocList(documents.map(|document| from_json(&document.value, call.heap))))
}

fn encode_json<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let mut json = to_json(call.arg("obj").any())?;
    json.sort_all_objects();
    // Go escapes these, and Tiltfiles pass the result to shells.
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", c as u32));
    call.give(
        ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(format!("{json:#}\n"), escape),
    )
}
