//! `-o`: the forms in which objects are printed.

use std::{
    io::{Write, stdout},
    str::FromStr,
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Serializer, Value, json, ser::PrettyFormatter};
use tabwriter::TabWriter;

use super::full_name;
use crate::{
    cli::print,
    formats::{jsonpath::Template, yaml},
    logs::plain,
};

pub const HELP: &str = "json, yaml, name, jsonpath=TEMPLATE or custom-columns=HEADER:PATH,...";

#[derive(Clone)]
pub enum Format {
    Json,
    Yaml,
    Name,
    JsonPath(Template),
    Columns(Vec<(String, Template)>),
}

impl FromStr for Format {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once('=').unwrap_or((text, "")) {
            ("json", "") => Self::Json,
            ("yaml", "") => Self::Yaml,
            ("name", "") => Self::Name,
            ("wide", "") => Self::default(),
            ("jsonpath", template) => Self::JsonPath(Template::parse(template)?),
            ("jsonpath-file", path) => {
                Self::JsonPath(Template::parse(&std::fs::read_to_string(path)?)?)
            }
            ("custom-columns", columns) => {
                let column = |column: &str| {
                    let (header, path) =
                        column.split_once(':').context("a column is HEADER:PATH")?;
                    anyhow::Ok((header.to_owned(), relaxed(path)?))
                };
                Self::Columns(columns.split(',').map(column).try_collect()?)
            }
            _ => bail!("kilter prints {HELP}"),
        })
    }
}

impl Default for Format {
    fn default() -> Self {
        let columns = "custom-columns=NAME:.metadata.name,CREATED AT:.metadata.creationTimestamp";
        columns.parse().expect("the columns are valid")
    }
}

/// A single path, whose braces and first dot may be left out.
pub fn relaxed(path: &str) -> Result<Template> {
    let bare = path.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(path);
    Template::parse(&format!("{{.{}}}", bare.strip_prefix('.').unwrap_or(bare)))
}

impl Format {
    /// With `as_list`, the forms that print one value wrap the objects in a `List`.
    pub fn print(&self, mut objects: Vec<Value>, as_list: bool, headers: bool) -> Result<()> {
        if as_list && matches!(self, Self::Json | Self::Yaml | Self::JsonPath(_)) {
            let metadata = json!({"resourceVersion": ""});
            objects = vec![
                json!({"apiVersion": "v1", "kind": "List", "metadata": metadata, "items": objects}),
            ];
        }
        let mut out = Vec::new();
        for object in &mut objects {
            object.sort_all_objects();
            match self {
                Self::Json => {
                    object.serialize(&mut Serializer::with_formatter(
                        &mut out,
                        PrettyFormatter::with_indent(b"    "),
                    ))?;
                    out.push(b'\n');
                }
                Self::Yaml => out.extend(yaml::encode(object).bytes()),
                Self::Name => writeln!(out, "{}", plain(&full_name(object)))?,
                Self::JsonPath(template) => out.extend(template.render(object).bytes()),
                Self::Columns(_) => {}
            }
        }
        if let Self::Columns(columns) = self {
            let cell = |object, path: &Template| {
                Some(plain(&path.render(object)).into_owned()).filter(|it| !it.is_empty())
            };
            let row = |object| {
                columns
                    .iter()
                    .map(|(_, path)| cell(object, path).unwrap_or("<none>".into()))
                    .join("\t")
            };
            let header = (headers && !objects.is_empty())
                .then(|| columns.iter().map(|(header, _)| header).join("\t"));
            table(header.into_iter().chain(objects.iter().map(row)))?;
        }
        stdout().write_all(&out)?;
        Ok(stdout().flush()?)
    }
}

/// Rows of tab-separated cells.
pub fn table(rows: impl Iterator<Item = String>) -> Result<()> {
    let mut table = TabWriter::new(stdout()).padding(3);
    rows.into_iter().try_for_each(|row| writeln!(table, "{row}"))?;
    Ok(table.flush()?)
}

/// Prints what a change did to an object. With a format, it prints the object instead.
pub fn report(format: Option<&Format>, object: Value, verb: &str) -> Result<()> {
    match format {
        Some(format) => format.print(vec![object], false, true),
        None => print(format!("{} {verb}", plain(&full_name(&object)))),
    }
}
