//! JSON and YAML.

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use starlark::values::{Value, list::AllocList};

use crate::{
    formats::yaml,
    tiltfile::{
        language::{Blob, Builtin, Call, from_json, to_json},
        manifest,
    },
};

pub static BUILTINS: &[Builtin] = &[
    Builtin::function("read_json", "paths | default", |c| read(c, json)),
    Builtin::function("read_yaml", "paths | default", |c| read(c, single_yaml)),
    Builtin::function("read_yaml_stream", "paths | default", |c| {
        c.arg("default").sequence(|_| Ok(()))?;
        read(c, yaml_stream)
    }),
    Builtin::function("decode_json", "json", |c| decode(c, "json", json)),
    Builtin::function("decode_yaml", "yaml", |c| decode(c, "yaml", single_yaml)),
    Builtin::function("decode_yaml_stream", "yaml", |c| decode(c, "yaml", yaml_stream)),
    Builtin::function("encode_json", "obj", encode_json),
    Builtin::function("encode_yaml", "obj", |c| {
        c.give(Blob::named("encode_yaml's output", yaml::encode(&to_json(c.arg("obj").any())?)))
    }),
    Builtin::function("encode_yaml_stream", "objs", |c| {
        let objects = c.arg("objs").list(|object| to_json(object.any()))?;
        c.give(Blob::named(
            "encode_yaml_stream's output",
            objects.iter().map(yaml::encode).join("---\n"),
        ))
    }),
];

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
pub fn parse_json(text: &str, source: &str) -> Result<serde_json::Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        anyhow!("{source}:{}:{}: invalid JSON: {cause}", error.line(), error.column())
    })
}

fn json<'v>(call: &Call<'v, '_>, text: &str, source: &str) -> Result<Value<'v>> {
    Ok(from_json(&parse_json(text, source)?, call.heap))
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
