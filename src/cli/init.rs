use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Init {}

impl Init {
    pub async fn run(self) -> Result<()> {
        bail!("kilter does not have `init` yet")
    }
}
