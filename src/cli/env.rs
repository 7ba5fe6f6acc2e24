use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Env {}

impl Env {
    pub async fn run(self, _: &super::Global) -> Result<()> {
        bail!("kilter does not have `env` yet")
    }
}
