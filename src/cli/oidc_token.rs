use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{print, say};
use crate::k8s::oidc;

/// The credential plugin that stands in for a kubeconfig's OIDC user.
#[derive(Args)]
pub struct OidcToken {
    kubeconfig: PathBuf,
    user: String,
}

impl OidcToken {
    pub async fn run(self) -> Result<()> {
        print(oidc::credential(&self.kubeconfig, &self.user, say).await?)
    }
}
