use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Args;

use super::{flags::ProjectFlags, instance::with_workspace, print};
use crate::{
    logs::Source,
    model::{self, Name},
    process::Scope,
};

/// Evaluate the Tiltfile and print its resources. Nothing is built or deployed.
#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    project: ProjectFlags,
}

/// Print the evaluated Tiltfile as JSON, in Tilt's shape.
#[derive(Args)]
pub struct TiltfileResult {
    #[command(flatten)]
    project: ProjectFlags,
}

async fn load(project: &ProjectFlags, subcommand: &str) -> Result<Arc<model::Plan>> {
    with_workspace(project, subcommand, std::io::stderr(), async |workspace, cancel| {
        let scope = Scope { cancel, ..workspace.scope(&Name::tiltfile(), Source::Build) };
        let loaded = workspace.load(&workspace.project.main(), &scope).await;
        loaded.load.plan.map_err(|error| anyhow!(error))
    })
    .await
}

impl Plan {
    pub async fn run(self) -> Result<()> {
        load(&self.project, "alpha tiltfile-result")
            .await?
            .resources
            .iter()
            .try_for_each(|it| print(&it.name))
    }
}

impl TiltfileResult {
    pub async fn run(self) -> Result<()> {
        load(&self.project, "alpha tiltfile-result").await.map_err(|_| super::Exit(5))?;
        todo!()
    }
}
