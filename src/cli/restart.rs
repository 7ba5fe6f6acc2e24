//! `kilter restart`.

use anyhow::{Result, ensure};
use clap::Args;

use super::{Exit, flags::Global, print, say};
use crate::{
    logs::plain,
    model::{Command, Name},
};

/// Restart servers, pods or containers without building anything. A Job or CronJob runs now.
///
/// It returns at once. `kilter wait` then waits until the new process or pods are ready.
#[derive(Args)]
pub struct Restart {
    #[arg(value_name = "RESOURCE", required = true)]
    names: Vec<String>,
}

impl Restart {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        let mut all_obeyed = true;
        for name in self.names.into_iter().map(Name::from) {
            match client.command(Command::Restart(name.clone())).await {
                Ok(()) => print(format!("Restarting {}", plain(&name)))?,
                Err(refusal) => {
                    say(format!("Error: {refusal:#}"));
                    all_obeyed = false;
                }
            }
        }
        ensure!(all_obeyed, Exit(1));
        Ok(())
    }
}
