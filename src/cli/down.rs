use anyhow::Result;
use clap::Args;

use super::{flags::ProjectFlags, instance::with_workspace};
use crate::runtime::{self, DownOptions};

/// Delete what the Tiltfile deploys.
///
/// Objects annotated `tilt.dev/down-policy: keep` are left. It needs no running kilter.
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
}

impl Down {
    pub async fn run(self) -> Result<()> {
        let options =
            DownOptions { namespaces: self.delete_namespaces, volumes: self.delete_volumes };
        let down = async |workspace, cancel| runtime::down(workspace, options, cancel).await;
        with_workspace(&self.project, "down", std::io::stdout(), down).await
    }
}
