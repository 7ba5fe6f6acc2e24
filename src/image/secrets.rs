//! Build secrets, written as for `docker build --secret`.

use std::{collections::BTreeMap, fs::File, io::Read, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::process::Host;

/// BuildKit refuses a larger secret.
const MAX_SIZE: u64 = 500 * 1024;

/// The content of each secret, by its ID.
pub type Secrets = BTreeMap<String, Vec<u8>>;

pub fn read(specs: &[String], host: &Host) -> Result<Secrets> {
    specs
        .iter()
        .map(|spec| read_one(spec, host).with_context(|| format!("secret {spec:?}")))
        .collect()
}

/// The files that the specs name.
pub fn files(specs: &[String], host: &Host) -> Vec<PathBuf> {
    let file = |spec: &String| match parse(spec, host) {
        Ok((_, Origin::File(name))) => Some(name.into()),
        _ => None,
    };
    specs.iter().filter_map(file).collect()
}

enum Origin<'a> {
    Variable(&'a str),
    File(&'a str),
}

/// Returns the secret's ID, and where its content is.
fn parse<'a>(spec: &'a str, host: &Host) -> Result<(&'a str, Origin<'a>)> {
    let (mut id, mut source, mut variable, mut kind) = (None, None, None, None);
    for field in spec.split(',') {
        let (key, value) = field.split_once('=').context("each field must be key=value")?;
        *match &*key.trim().to_lowercase() {
            "id" => &mut id,
            "src" | "source" => &mut source,
            "env" => &mut variable,
            "type" if matches!(value, "file" | "env") => &mut kind,
            _ => bail!("{field:?} is not one of id, src, env, type=file and type=env"),
        } = Some(value);
    }
    let id = id.context("it has no id")?;
    let name = source.unwrap_or(id);
    let is_variable = kind == Some("env") || (kind.or(source).is_none() && host.var(id).is_some());
    Ok((id, variable.or(is_variable.then_some(name)).map_or(Origin::File(name), Origin::Variable)))
}

fn read_one(spec: &str, host: &Host) -> Result<(String, Vec<u8>)> {
    let ((id, origin), mut data) = (parse(spec, host)?, Vec::new());
    match origin {
        // As for `docker build`, a variable that is not set is an empty secret.
        Origin::Variable(name) => data = host.var(name).unwrap_or_default().into(),
        Origin::File(name) => {
            let read = File::open(name).and_then(|it| it.take(MAX_SIZE + 1).read_to_end(&mut data));
            read.with_context(|| format!("cannot read {name}"))?;
        }
    }
    ensure!(data.len() as u64 <= MAX_SIZE, "it is larger than 500 KiB");
    Ok((id.to_owned(), data))
}
