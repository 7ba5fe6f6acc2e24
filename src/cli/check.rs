use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Check {}

impl Check {
    pub async fn run(self) -> Result<()> {
        bail!("kilter does not have `check` yet")
    }
}
