//! Which objects a command line names.

use std::{collections::HashMap, io::Read, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use serde_json::Value;

use super::{
    name,
    selector::{FieldSelector, Selector},
};
use crate::{
    api::{Client, objects::KindNames},
    cli::names::Names,
    formats::yaml,
};

#[derive(Args)]
pub struct Selection {
    /// `TYPE[,TYPE...] [NAME...]` or `TYPE/NAME...`. `api-resources` lists the types.
    #[arg(value_name = "TYPE|NAME")]
    words: Vec<String>,
    /// Only objects with these labels: a=b, a!=b, a, !a, a in (b,c).
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: Selector,
    /// Only objects with these fields: metadata.name=a, metadata.name!=a.
    #[arg(long, value_delimiter = ',', value_name = "FIELD=VALUE")]
    field_selector: Vec<FieldSelector>,
    #[command(flatten)]
    files: FileFlags,
}

#[derive(Args)]
pub struct FileFlags {
    /// The objects in this YAML or JSON file or folder; - for stdin.
    #[arg(short, long = "filename", value_name = "PATH")]
    filenames: Vec<PathBuf>,
}

impl FileFlags {
    pub fn read(&self) -> Result<Vec<(&'static KindNames, Value)>> {
        let mut objects = Vec::new();
        for given in &self.filenames {
            let mut paths = vec![given.clone()];
            if given.is_dir() {
                let is_manifest = |path: &PathBuf| {
                    path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
                };
                paths = given
                    .read_dir()?
                    .flatten()
                    .map(|entry| entry.path())
                    .filter(is_manifest)
                    .sorted()
                    .collect();
            }
            for path in paths {
                let mut text = String::new();
                let read = match path.to_str() {
                    Some("-") => std::io::stdin().read_to_string(&mut text),
                    _ => std::fs::File::open(&path)
                        .and_then(|mut file| file.read_to_string(&mut text)),
                };
                objects.extend(
                    read.map_err(Into::into)
                        .and_then(|_| parse(&text))
                        .with_context(|| path.display().to_string())?,
                );
            }
        }
        Ok(objects)
    }
}

pub fn parse(text: &str) -> Result<Vec<(&'static KindNames, Value)>> {
    let mut objects = Vec::new();
    for document in yaml::documents(text)? {
        let line = document.line;
        let items = match &document.value["items"] {
            Value::Array(items) => items.clone(),
            _ => vec![document.value],
        };
        for object in items {
            let kind = object["kind"]
                .as_str()
                .with_context(|| format!("line {line}: the object has no kind"))?;
            ensure!(!name(&object).is_empty(), "line {line}: the {kind} has no metadata.name");
            objects.push((KindNames::named(kind).with_context(|| format!("line {line}"))?, object));
        }
    }
    Ok(objects)
}

/// Asks for the objects of one kind that have these names, or with no names, all that are selected.
pub struct Query {
    pub of: &'static KindNames,
    pub names: Vec<String>,
    selector: Selector,
    fields: Vec<FieldSelector>,
}

impl Selection {
    pub fn queries(&self) -> Result<Vec<Query>> {
        let query = |of, names: &[String]| Query {
            of,
            names: names.to_vec(),
            selector: self.selector.clone(),
            fields: self.field_selector.clone(),
        };
        let (mut given, mut all) = (self.files.read()?, Vec::new());
        given.retain(|(of, object)| query(of, &[]).selects(object));
        for (of, objects) in &given.iter().chunk_by(|(of, _)| *of) {
            all.push(query(of, &objects.map(|(_, it)| name(it).into()).collect_vec()));
        }
        let from_files = all.len();
        match &self.words[..] {
            [] if self.files.filenames.is_empty() => bail!(
                "name a type of object, such as uiresources. `kilter api-resources` lists them."
            ),
            [types, names @ ..] if !types.contains('/') => {
                for kind in types.split(',') {
                    all.push(query(KindNames::named(kind)?, names));
                }
            }
            pairs => {
                for pair in pairs {
                    let (kind, name) = pair
                        .split_once('/')
                        .with_context(|| format!("{pair:?} is not TYPE/NAME"))?;
                    all.push(query(KindNames::named(kind)?, &[name.into()]));
                }
            }
        }
        let named = all[from_files..].iter().any(|it| !it.names.is_empty());
        ensure!(!named || !self.selects(), "give either names or a selector, not both");
        Ok(all)
    }

    /// An empty selector, as from a variable that is not set, does not count as a selection.
    fn selects(&self) -> bool {
        !self.selector.is_empty() || !self.field_selector.is_empty()
    }

    /// The words and bare labels as resources, if nothing else is given.
    pub fn as_names(&self) -> Option<Names> {
        let is_plain = self.field_selector.is_empty() && self.files.filenames.is_empty();
        is_plain
            .then_some(Names { names: self.words.clone(), labels: self.selector.bare_labels()? })
    }

    /// Refuses a bare type, for a command that must not act on everything by accident.
    pub fn explicit_queries(&self, all: bool) -> Result<Vec<Query>> {
        let queries = self.queries()?;
        let explicit = all || self.selects() || queries.iter().all(|it| !it.names.is_empty());
        ensure!(explicit, "name the objects, or select them with -l or --all");
        Ok(queries)
    }
}

#[derive(Default)]
pub struct Matches {
    pub found: Vec<Value>,
    /// An error for each name that matches nothing.
    pub missing: Vec<String>,
}

impl Query {
    fn selects(&self, object: &Value) -> bool {
        self.selector.matches(object) && self.fields.iter().all(|it| it.matches(object))
    }

    pub fn pick(&self, items: &[Value], into: &mut Matches) {
        if self.names.is_empty() {
            into.found.extend(items.iter().filter(|item| self.selects(item)).cloned());
        }
        let by_name: HashMap<_, _> = items.iter().map(|item| (name(item), item)).collect();
        for asked in &self.names {
            match by_name.get(asked.as_str()) {
                Some(&item) => into.found.push(item.clone()),
                None => into.missing.push(self.of.not_found(asked)),
            }
        }
    }
}

pub async fn fetch(client: &mut Client, queries: &[Query]) -> Result<Matches> {
    let mut matches = Matches::default();
    for query in queries {
        query.pick(&client.list(query.of.kind, &query.names).await?.items, &mut matches);
    }
    Ok(matches)
}

impl Matches {
    /// Fails, in kubectl's words, if a name matched nothing.
    pub fn check(&self) -> Result<()> {
        self.missing.iter().for_each(crate::cli::say);
        ensure!(self.missing.is_empty(), crate::cli::Exit(1));
        Ok(())
    }
}
