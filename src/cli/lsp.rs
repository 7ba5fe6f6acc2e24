use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Lsp {}

impl Lsp {
    pub async fn run(self) -> Result<()> {
        bail!("kilter does not have `lsp` yet")
    }
}
