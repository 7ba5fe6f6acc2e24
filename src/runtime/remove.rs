//! Deletes what a disabled or removed resource had deployed.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::systems::Systems;
use crate::{
    engine::Removal,
    k8s::Deletion,
    model::{Cmd, Kind, System},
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
    let system = match removal.job.resource.kind {
        _ if !removal.undeploy && removal.objects.is_empty() => return,
        Kind::Compose(_) => System::Docker,
        _ => System::Cluster,
    };
    let reach = || scope.cancel.run_until_cancelled(systems.reach(system));
    while let Err(error) = attempt(systems, removal, scope).await {
        if error.is::<Canceled>() {
            return scope.log.warn(ABANDONED);
        }
        if reach().await.is_none_or(|reached| reached.is_ok()) {
            return scope.log.error(format!("Cannot delete what it deployed: {error:#}"));
        }
        scope.log.warn(format!("What it deployed will be deleted when {system} is back"));
        if quitting.run_until_cancelled(systems.await_reach(system, drop)).await.is_none() {
            return scope.log.warn(ABANDONED);
        }
    }
}

async fn attempt(systems: &Systems, removal: &Removal, scope: &Scope) -> Result<()> {
    let Removal { job, undeploy, objects, .. } = removal;
    if !objects.is_empty() {
        let cluster = systems.cluster().await?;
        let deleting =
            cluster.delete(objects, Deletion::Removal, job.options.upsert_timeout, scope);
        scope.unless_canceled(deleting).await?;
    }
    match (&job.resource.kind, job.resource.custom_deploy()) {
        (Kind::Compose(service), _) if *undeploy => {
            systems.compose().await?.remove(service, scope).await
        }
        (_, Some(custom)) if *undeploy => run_delete_cmd(&custom.delete, scope).await,
        _ => Ok(()),
    }
}

pub async fn run_delete_cmd(cmd: &Cmd, scope: &Scope) -> Result<()> {
    scope.log.info(format!("Running cmd: {cmd}"));
    scope.command(cmd).run().await.map(drop)
}
