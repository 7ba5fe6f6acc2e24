use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Snapshot {}

impl Snapshot {
    pub async fn run(self, _: &super::Global) -> Result<()> {
        bail!("kilter does not have `snapshot` yet")
    }
}
