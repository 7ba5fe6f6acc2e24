use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Ls {}

impl Ls {
    pub async fn run(self, _: &super::Global) -> Result<()> {
        bail!("kilter does not have `ls` yet")
    }
}
