//! `plan` and `alpha tiltfile-result`: what a Tiltfile would run.

mod summary;
mod tilt;

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::{Exit, flags::ProjectFlags, instance::with_workspace, print, say};
use crate::{
    logs::Source,
    model::{self, Load, Name},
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
async fn load(project: &ProjectFlags) -> Result<(Load, Vec<String>)> {
    with_workspace(
        project,
        "alpha tiltfile-result",
        std::io::stderr(),
        async |workspace, cancel| {
            let scope = Scope { cancel, ..workspace.scope(&Name::tiltfile(), Source::Build) };
            let loaded = workspace.load(&workspace.project.main(), &scope).await;
            let pins = workspace.pins(&loaded);
            if let Some(isolation) = &workspace.checkout.isolation {
                let (name, offset) = (&isolation.name, isolation.port_offset);
                scope.log.info(format!("Isolated as {name}, with the port offset {offset}"));
            }
            Ok((loaded.load, pins))
        },
    )
    .await
}

/// The process is about to end, and freeing a large plan takes a while.
fn leak(plan: Arc<model::Plan>) -> &'static model::Plan {
    Box::leak(Box::new(plan))
}

impl Plan {
    pub async fn run(self) -> Result<()> {
        let (load, pins) = load(&self.project).await?;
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
        let (Load { plan, reads, .. }, _) = load(&self.project).await?;
        let plan = leak(plan.inspect_err(|error| say(error)).map_err(|_| Exit(TILTFILE_ERROR))?);
        print(serde_json::to_string_pretty(&tilt::result(plan, &reads))?)
    }
}

/// A path that is not UTF-8 has no exact form in JSON.
fn path_text(path: impl AsRef<std::path::Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}
