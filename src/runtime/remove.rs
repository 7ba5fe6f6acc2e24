//! Deletes what a disabled or removed resource had deployed.

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::systems::Systems;
use crate::{
    engine::Removal,
    image::WentSilent,
    k8s::Deletion,
    model::{Cmd, CustomFootprint, System},
    process::{Canceled, Scope},
};

const ABANDONED: &str = "kilter quit before all that was removed here had been deleted";

/// An outage is waited out, until kilter quits. Any other failure is logged, and is the end of it.
pub async fn undeploy(
    systems: &Systems,
    removal: &Removal,
    scope: &Scope,
    quitting: &CancellationToken,
) {
    let system = if removal.footprint.compose.is_some() { System::Docker } else { System::Cluster };
    let reach = || scope.cancel.run_until_cancelled(systems.reach(system));
    while let Err(error) = attempt(systems, removal, scope).await {
        if error.is::<Canceled>() {
            return scope.log.warn(ABANDONED);
        }
        if !error.is::<WentSilent>() && reach().await.is_none_or(|reached| reached.is_ok()) {
            return scope.log.error(format!("Cannot delete what it deployed: {error:#}"));
        }
        scope.log.warn(format!("What it deployed will be deleted when {system} is back"));
        if quitting.run_until_cancelled(systems.await_reach(system, drop)).await.is_none() {
            return scope.log.warn(ABANDONED);
        }
    }
}

async fn attempt(systems: &Systems, removal: &Removal, scope: &Scope) -> Result<()> {
    let (footprint, timeout) = (&removal.footprint, removal.job.options.upsert_timeout);
    if !footprint.objects.is_empty() {
        let cluster = systems.cluster().await?;
        cluster.delete(&footprint.objects, Deletion::Removal, timeout, scope).await?;
    }
    if let Some(custom) = &footprint.custom {
        undo_apply_cmd(systems, custom, timeout, scope).await?;
    }
    if let Some(compose) = &footprint.compose {
        let remove = |scope| async move { systems.compose().await?.remove(compose, &scope).await };
        systems.docker().await?.unless_silent(scope, remove).await?;
    }
    Ok(())
}

/// A `delete_cmd` takes everything, so it runs only where nothing would be lost.
async fn undo_apply_cmd(
    systems: &Systems,
    custom: &CustomFootprint,
    timeout: Duration,
    scope: &Scope,
) -> Result<()> {
    let cluster = systems.cluster().await?;
    let risk = match &custom.risk {
        None => cluster.risk_of_deleting(&custom.objects, timeout, scope).await?,
        risk => risk.clone(),
    };
    let Some(risk) = risk else { return run_delete_cmd(&custom.delete_cmd, scope).await };
    let cmd = &custom.delete_cmd;
    scope.log.info(format!(
        "Not running delete_cmd, since {risk}. To delete everything, use `kilter down` or run: {cmd}"
    ));
    cluster.delete(&custom.objects, Deletion::RemovalBesideData, timeout, scope).await
}

pub async fn run_delete_cmd(cmd: &Cmd, scope: &Scope) -> Result<()> {
    scope.log.info(format!("Running cmd: {cmd}"));
    scope.command(cmd).run().await.map(drop)
}
