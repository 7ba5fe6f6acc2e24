use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Press {}

impl Press {
    pub async fn run(self, _: &super::Global) -> Result<()> {
        bail!("kilter does not have `press` yet")
    }
}
