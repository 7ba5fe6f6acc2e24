use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Restart {}

impl Restart {
    pub async fn run(self, _: &super::Global) -> Result<()> {
        bail!("kilter does not have `restart` yet")
    }
}
