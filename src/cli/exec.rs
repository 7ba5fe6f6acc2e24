use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Exec {}

impl Exec {
    pub async fn run(self, _: &super::Global) -> Result<()> {
        bail!("kilter does not have `exec` yet")
    }
}
