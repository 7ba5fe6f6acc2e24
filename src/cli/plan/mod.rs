//! `plan` and `alpha tiltfile-result`: what a Tiltfile would run.

mod summary;
mod tilt;

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::{Exit, flags::ProjectFlags, instance::with_workspace, print, say};
use crate::{
    logs::{Source, Store},
    model::{self, Deploy, Kind, Load, Name},
    process::Scope,
};

/// What Tilt exits with when the Tiltfile is at fault.
const TILTFILE_ERROR: u8 = 5;

/// Evaluate the Tiltfile and print its resources. Nothing is built or deployed.
#[derive(Args)]
pub struct Plan {
    /// Print JSON, for scripts.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    project: ProjectFlags,
}

/// Print the evaluated Tiltfile as JSON, in Tilt's shape.
#[derive(Args)]
pub struct TiltfileResult {
    #[command(flatten)]
    project: ProjectFlags,
}

/// `plan` too loads as `alpha tiltfile-result`, the subcommand that Tiltfiles know to run nothing.
/// It also returns what keeps the plan from being isolated, if it is to be.
async fn load(
    project: &ProjectFlags,
    finish: impl FnOnce(&mut model::Plan, &Store),
) -> Result<(Load, Vec<String>)> {
    with_workspace(
        project,
        "alpha tiltfile-result",
        std::io::stderr(),
        async |workspace, cancel| {
            let scope = Scope { cancel, ..workspace.scope(&Name::tiltfile(), Source::Build) };
            let mut loaded = workspace.load(&workspace.project.main(), &scope).await;
            let pins = workspace.pins(&loaded);
            if let Some(isolation) = &workspace.checkout.isolation {
                let (name, offset) = (&isolation.name, isolation.port_offset);
                scope.log.info(format!("Isolated as {name}, with the port offset {offset}"));
            }
            if let Ok(plan) = &mut loaded.load.plan {
                finish(Arc::make_mut(plan), &workspace.store);
            }
            Ok((loaded.load, pins))
        },
    )
    .await
}

/// Names stay as they are, even if a password is the same word, since scripts go by them.
fn hide_secrets(plan: &mut model::Plan, store: &Store) {
    for resource in plan.resources.iter_mut().map(Arc::make_mut) {
        let words: Vec<&mut Vec<String>> = match &mut resource.kind {
            Kind::Local(local) => {
                local.cmd.iter_mut().chain(&mut local.serve_cmd).map(|it| &mut it.argv).collect()
            }
            Kind::Kubernetes(spec) => match &mut spec.deploy {
                Deploy::Custom(custom) => vec![&mut custom.apply.argv],
                Deploy::Objects(_) => Vec::new(),
            },
            Kind::Tiltfile(extension) => vec![&mut extension.args],
            Kind::Compose(_) => Vec::new(),
        };
        let links = resource.links.iter_mut().map(|link| &mut link.url);
        words.into_iter().flatten().chain(links).for_each(|text| *text = store.scrub(text));
    }
}

/// The process is about to end, and freeing a large plan takes a while.
fn leak(plan: Arc<model::Plan>) -> &'static model::Plan {
    Box::leak(Box::new(plan))
}

impl Plan {
    pub async fn run(self) -> Result<()> {
        let (load, pins) = load(&self.project, hide_secrets).await?;
        let plan = leak(load.plan.map_err(|error| anyhow!(error))?);
        match self.json {
            true => print(serde_json::to_string_pretty(&summary::json(plan))?)?,
            false => print(summary::text(plan))?,
        }
        ensure!(pins.is_empty(), "{}", pins.join("\n"));
        Ok(())
    }
}

impl TiltfileResult {
    pub async fn run(self) -> Result<()> {
        let (Load { plan, reads, .. }, _) = load(&self.project, |_, _| {}).await?;
        let plan = leak(plan.inspect_err(|error| say(error)).map_err(|_| Exit(TILTFILE_ERROR))?);
        print(serde_json::to_string_pretty(&tilt::result(plan, &reads))?)
    }
}

/// A path that is not UTF-8 has no exact form in JSON.
fn path_text(path: impl AsRef<std::path::Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}
