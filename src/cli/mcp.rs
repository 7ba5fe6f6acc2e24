use anyhow::Result;
use clap::Args;

use super::flags::Global;

/// Serve the Model Context Protocol on stdio, for a coding agent.
///
/// Its tools are status, wait, logs, why, trigger and restart. They act on the kilter that runs in
/// this folder, which may start before or after the server. No port is opened.
#[derive(Args)]
pub struct Mcp {}

impl Mcp {
    pub async fn run(self, global: &Global) -> Result<()> {
        crate::mcp::serve(global.port).await
    }
}
