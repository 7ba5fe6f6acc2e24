//! The run of a restart. The last deploy comes in, and what is to be followed next goes out.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{follow, shared::Shared};
use crate::{
    engine::{Job, RunReport},
    k8s::Deployment,
    live_update::NeedsRebuild,
    model::{Deployed, Footprint, Kind, Kubernetes, Restarted},
    process::Scope,
};

pub async fn restart(
    shared: &Shared,
    job: &Job,
    deployed: &Deployed,
    is_synced: bool,
    scope: &Scope,
) -> Result<Deployed> {
    match &job.resource.kind {
        Kind::Kubernetes(spec) => return pods(shared, job, spec, deployed, is_synced, scope).await,
        Kind::Compose(service) => {
            let compose = shared.systems.compose().await?;
            let restart = |scope| async move { compose.restart_service(service, &scope).await };
            shared.systems.docker().await?.unless_silent(scope, restart).await?;
        }
        Kind::Tiltfile(_) | Kind::Local(_) => {}
    }
    Ok(Deployed { restarted: Some(Restarted::default()), ..deployed.clone() })
}

/// Its Jobs run again only if it has no pods that keep running: a chart's migration is no part of a
/// restart of its servers.
async fn pods(
    shared: &Shared,
    job: &Job,
    spec: &Kubernetes,
    deployed: &Deployed,
    is_synced: bool,
    scope: &Scope,
) -> Result<Deployed> {
    let (cluster, target) =
        (shared.systems.cluster().await?, follow::target(shared, job, spec, deployed));
    let delete = |scope: Scope| async move {
        scope.unless_canceled(cluster.restart_pods(&target, &scope.log)).await
    };
    let restarted = scope.within(job.options.upsert_timeout, "the restart", delete).await?;
    if restarted.is_some() {
        return Ok(Deployed { restarted, ..deployed.clone() });
    }
    // A Job could be over before a sync has reached it.
    let has_jobs =
        deployed.applied.objects.iter().any(|it| matches!(&*it.id.kind, "Job" | "CronJob"));
    ensure!(
        !(is_synced && has_jobs),
        NeedsRebuild("its image lacks the live-updated files".into())
    );
    let deployment = Deployment {
        spec,
        images: &job.resource.images,
        built: &deployed.built,
        force: true,
        configs: &spec.configs_read_at_start,
        restart_on_config: job.own_settings().restart_on_config,
        is_ci: shared.workspace.is_ci,
        options: &job.options,
    };
    cluster.expect_deploy(job.name(), job.run);
    let mut footprint = Footprint::default();
    let applied = cluster.run_again(&deployed.applied, deployment, &mut footprint, scope).await;
    shared.report_run(job, RunReport::Deployed(footprint));
    let restarted = Some(Restarted::default());
    Ok(Deployed { applied: Arc::new(applied?), restarted, ..deployed.clone() })
}
