//! `kilter restart`.

use anyhow::{Result, ensure};
use clap::Args;

use super::{Exit, flags::Global, names::Names, print, say};
use crate::{
    logs::plain,
    model::{Command, Health, ResourceStatus, ResourceType},
};

/// Restart servers, pods or containers, and build nothing.
///
/// A Job runs again, and a CronJob runs now. It returns at once: `kilter wait` then waits until the
/// new process or pods are ready. A label stands only for those of its resources that keep running,
/// so it repeats no Job.
#[derive(Args)]
#[command(mut_arg("names", Names::required))]
pub struct Restart {
    #[command(flatten)]
    names: Names,
}

impl Restart {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        let mut all_obeyed = true;
        for name in self.names.to_act_on(&client.snapshot().await?, keeps_running)? {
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

fn keeps_running(resource: &ResourceStatus) -> bool {
    let workload = &resource.workload;
    match resource.kind {
        _ if matches!(workload.health, Health::None | Health::Completed) => false,
        ResourceType::Kubernetes { job } => {
            // A CronJob's finished pods linger.
            !job && workload.pods.iter().any(|pod| !matches!(&*pod.phase, "Succeeded" | "Failed"))
        }
        _ => true,
    }
}
