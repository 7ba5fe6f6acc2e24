use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Mcp {}

impl Mcp {
    pub async fn run(self, _: &super::Global) -> Result<()> {
        bail!("kilter does not have `mcp` yet")
    }
}
