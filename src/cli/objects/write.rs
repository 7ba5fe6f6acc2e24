//! `apply`, `patch`, `edit` and `delete`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::Value;

use super::{
    name,
    output::{Format, HELP, report},
    selection::{FileFlags, Selection, fetch, parse},
};
use crate::{
    api::objects::{KindNames, Write},
    cli::{control::edit, flags::Global, print, say},
    formats::yaml,
};

#[derive(Args)]
pub struct OutputFlag {
    #[arg(short, long, help = HELP, value_name = "FORMAT", global = true)]
    output: Option<Format>,
}

impl OutputFlag {
    /// Makes one change to each object, and says what came of it.
    pub async fn write(
        &self,
        global: &Global,
        objects: Vec<Value>,
        change: impl Fn(Value) -> Write,
    ) -> Result<()> {
        ensure!(!objects.is_empty(), "no objects were given");
        let mut client = global.client().await?;
        for object in objects {
            let (of, name) = (
                KindNames::named(object["kind"].as_str().unwrap_or_default())?,
                name(&object).to_owned(),
            );
            let written = client.write(of.kind, &name, change(object)).await?;
            let (object, verb) = written.with_context(|| of.not_found(&name))?;
            report(self.output.as_ref(), object, &verb)?;
        }
        Ok(())
    }
}

pub fn bodies(objects: Vec<(&KindNames, Value)>) -> Vec<Value> {
    objects.into_iter().map(|(_, body)| body).collect()
}

async fn existing(global: &Global, selection: &Selection) -> Result<Vec<Value>> {
    let matches = fetch(&mut global.client().await?, &selection.explicit_queries(false)?).await?;
    matches.check()?;
    Ok(matches.found)
}

/// Create or replace API objects, such as a UIButton and the Cmd that it starts.
#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    output: OutputFlag,
}

impl Apply {
    pub async fn run(self, global: &Global) -> Result<()> {
        self.output.write(global, bodies(self.files.read()?), Write::Apply).await
    }
}

/// Change fields of an API object. A new `status.lastClickedAt` clicks a UIButton.
#[derive(Args)]
pub struct Patch {
    #[command(flatten)]
    selection: Selection,
    /// The patch, in JSON or YAML.
    #[arg(short, long, required_unless_present = "patch_file")]
    patch: Option<String>,
    /// A file that holds the patch.
    #[arg(long, conflicts_with = "patch", value_name = "PATH")]
    patch_file: Option<PathBuf>,
    /// How to read the patch.
    #[arg(long = "type", default_value = "strategic")]
    kind: PatchKind,
    /// Take only the patch's `status`.
    #[arg(long, value_parser = ["status"])]
    subresource: Option<String>,
    #[command(flatten)]
    output: OutputFlag,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum PatchKind {
    /// As `merge`: Tilt's objects have no lists that merge.
    Strategic,
    /// An object that is merged in, where null removes a field.
    Merge,
    /// A list of steps (RFC 6902).
    Json,
}

impl Patch {
    pub async fn run(self, global: &Global) -> Result<()> {
        let text = match &self.patch_file {
            Some(path) => {
                std::fs::read_to_string(path).with_context(|| path.display().to_string())?
            }
            None => self.patch.clone().unwrap_or_default(),
        };
        let mut patch =
            yaml::decode_stream(&text).context("the patch is malformed")?.pop().unwrap_or_default();
        match &mut patch {
            Value::Array(steps) if self.kind == PatchKind::Json => {
                let field = |step: &Value| step["path"].as_str()?.split('/').nth(1).map(Into::into);
                steps.retain(|step| self.subresource.is_none() || field(step) == self.subresource);
            }
            Value::Object(fields) if self.kind != PatchKind::Json => {
                fields.retain(|key, _| self.subresource.as_ref().is_none_or(|only| only == key));
            }
            _ => anyhow::bail!("a patch is an object, or with --type json, a list"),
        }
        self.output
            .write(global, existing(global, &self.selection).await?, |_| {
                Write::Patch(patch.clone())
            })
            .await
    }
}

/// Change API objects in $TILT_EDITOR or $EDITOR.
#[derive(Args)]
pub struct Edit {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: OutputFlag,
}

impl Edit {
    pub async fn run(self, global: &Global) -> Result<()> {
        let text = existing(global, &self.selection)
            .await?
            .iter()
            .map(yaml::encode)
            .collect::<Vec<_>>()
            .join("---\n");
        let edited = edit(&text, "yaml")?;
        if edited == text {
            say("Edit cancelled, no changes made.");
            return Ok(());
        }
        let written =
            async { self.output.write(global, bodies(parse(&edited)?), Write::Apply).await }.await;
        if written.is_err() {
            let (_, copy) = tempfile::Builder::new()
                .prefix("kilter-edit-")
                .suffix(".yaml")
                .tempfile()?
                .keep()?;
            std::fs::write(&copy, edited)?;
            say(format!("Your edit is kept in {}", copy.display()));
        }
        written
    }
}

/// Delete API objects that a script or a `v1alpha1` call made, and stop what they run.
#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    selection: Selection,
    /// Every object of the type.
    #[arg(long)]
    all: bool,
    /// A name that matches nothing is no error.
    #[arg(long)]
    ignore_not_found: bool,
}

impl Delete {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (mut client, mut failed) = (global.client().await?, Ok(()));
        for query in self.selection.explicit_queries(self.all)? {
            let of = query.of;
            let matches = fetch(&mut client, &[query]).await?;
            for name in matches.found.iter().map(name) {
                match client.write(of.kind, name, Write::Delete).await {
                    Ok(_) => print(format!("{} {name:?} deleted", of.qualified()))?,
                    Err(error) => failed = Err(error),
                }
            }
            if !self.ignore_not_found {
                failed = failed.and(matches.check());
            }
        }
        failed
    }
}
