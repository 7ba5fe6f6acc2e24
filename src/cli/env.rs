use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clap::Args;

use super::{flags::Global, print};
use crate::runtime::Workspace;

/// Print the variables that kilter gives its commands, for your own shell.
///
/// After `eval "$(kilter env)"` the shell knows the address of each endpoint of the running kilter.
/// If that is isolated, kubectl, Helm and Compose work on its namespace and its project.
#[derive(Args)]
pub struct Env {
    /// Print a JSON object, for scripts and other shells.
    #[arg(long)]
    json: bool,
}

impl Env {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut snapshots = global.handle().await?.snapshots;
        let loaded = snapshots.wait_for(|snapshot| !snapshot.is_loading()).await;
        let variables = loaded.ok().context("kilter has stopped")?.variables.clone();
        if self.json {
            return print(format!("{:#}", serde_json::json!(*variables)));
        }
        let mut all = BTreeMap::from_iter(Workspace::stale_variables());
        all.extend(variables.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        all.iter().try_for_each(|(name, value)| match value {
            Some(value) => print(format!("export {name}={}", shlex::try_quote(value)?)),
            None => print(format!("unset {}", shlex::try_quote(name)?)),
        })
    }
}
