use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::{flags::ProjectFlags, instance::with_workspace};
use crate::{
    formats::go::parse_duration,
    runtime::{self, DownOptions},
};

/// Delete what the Tiltfile deploys.
///
/// Dependents go first, and objects with finalizers before their operator. Objects annotated
/// `tilt.dev/down-policy: keep` are left. It needs no running kilter.
#[derive(Args)]
pub struct Down {
    #[command(flatten)]
    project: ProjectFlags,
    /// Delete its Namespaces too.
    #[arg(long)]
    delete_namespaces: bool,
    /// Delete Compose's volumes too.
    #[arg(long)]
    delete_volumes: bool,
    /// Stop, and leave the rest in place, if finalizers take longer; 0 waits forever [default: 1m].
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
}

impl Down {
    pub async fn run(self) -> Result<()> {
        let options = DownOptions {
            namespaces: self.delete_namespaces,
            volumes: self.delete_volumes,
            timeout: self.timeout.unwrap_or(DownOptions::default().timeout),
        };
        let down = async |workspace, cancel| runtime::down(workspace, options, cancel).await;
        with_workspace(&self.project, "down", std::io::stdout(), down).await
    }
}
