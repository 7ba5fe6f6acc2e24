//! The updates of Kubernetes and Compose resources.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use futures::FutureExt;

use super::{cause, follow, images, shared::Shared};
use crate::{
    engine::{Failure, Job, Recipe, RunReport},
    image::WentSilent,
    k8s::Deployment,
    live_update::{NeedsRebuild, Syncer},
    logs::Source,
    model::{Applied, BuiltImage, Container, Deployed, Footprint, Kind, System},
    process::{Canceled, Scope, TimedOut},
};

pub async fn update(
    shared: &Shared,
    job: &Job,
    recipe: &Recipe,
    scope: &Scope,
) -> Result<Deployed> {
    if let Some(applied) = job.object.as_ref().and_then(|object| object.discovers.clone()) {
        return Ok(Deployed { applied, ..Deployed::default() });
    }
    let _watches = shared.systems.connected_cluster().map(|it| it.watch_ahead(&job.resource));
    let built = images::build_all(shared, job, recipe, scope).await?;
    shared.step(job, "deploy".into(), None);
    let mut footprint = Footprint::default();
    let applied = deploy(shared, job, recipe, &built, &mut footprint, scope).await;
    shared.report_run(job, RunReport::Deployed(footprint));
    Ok(Deployed { built, applied: Arc::new(applied?), restarted: None })
}

async fn deploy(
    shared: &Shared,
    job: &Job,
    recipe: &Recipe,
    built: &[BuiltImage],
    footprint: &mut Footprint,
    scope: &Scope,
) -> Result<Applied> {
    let earlier = syncer_of(shared, job);
    if let Some(syncer) = &earlier {
        // The containers that stay are about to be judged by their marks.
        scope.unless_canceled(syncer.until_marked().map(Ok)).await?;
    }
    match &job.resource.kind {
        Kind::Kubernetes(spec) => {
            let deployment = Deployment {
                spec,
                images: &job.resource.images,
                built,
                force: recipe.force,
                configs: &spec.configs_read_at_start,
                restart_on_config: job.own_settings().restart_on_config,
                is_ci: shared.workspace.is_ci,
                options: &job.options,
            };
            let cluster = shared.systems.cluster().await?;
            cluster.expect_deploy(job.name(), job.run);
            // A trigger recreates the workloads in any case.
            if let Some(syncer) =
                earlier.filter(|_| !recipe.force || job.resource.objects().is_empty())
            {
                let stale = syncer.stale();
                cluster.replace_pods(&stale, &deployment, footprint, scope).await?;
                stale.iter().for_each(|container| syncer.audit.note_replaced(container));
            }
            let applied = cluster.deploy(deployment, footprint, scope).await?;
            if let Some(made) = &mut footprint.custom {
                let (resource, list) = (&job.resource, &job.settings.shared);
                let review =
                    cluster.review_command(resource, list, &applied.objects, made, &scope.log);
                scope.unless_canceled(review).await?;
            }
            return Ok(applied);
        }
        Kind::Compose(service) => {
            let compose = shared.systems.compose().await?;
            let syncer = follow::syncer_for(shared, job, built);
            let must_go = |container: &Container| {
                let Some(syncer) = syncer.as_ref().filter(|it| it.audit.is_stale(container)) else {
                    return false;
                };
                scope.log.info(format!("Recreating: {}", follow::why_stale(container)));
                syncer.audit.note_replaced(container);
                true
            };
            let up = |scope| async move {
                match shared.workspace.checkout.isolation.as_ref().filter(|_| service.shared) {
                    Some(isolation) => compose.join(service, built, isolation, &scope).await,
                    None => {
                        compose.up(service, built, recipe.force, must_go, footprint, &scope).await
                    }
                }
            };
            shared.systems.docker().await?.unless_silent(scope, up).await?;
        }
        Kind::Tiltfile(_) | Kind::Local(_) => {}
    }
    Ok(Applied::default())
}

pub async fn sync(shared: &Shared, job: &Job, files: &[PathBuf], scope: &Scope) -> Result<()> {
    let syncer = syncer_of(shared, job);
    let syncer = syncer.context(NeedsRebuild("nothing has been deployed yet".into()))?;
    let sync = |scope| async move { syncer.sync(files, &scope).await };
    match job.resource.kind {
        Kind::Compose(_) => shared.systems.docker().await?.unless_silent(scope, sync).await,
        _ => sync(scope.clone()).await,
    }
}

fn syncer_of(shared: &Shared, job: &Job) -> Option<Arc<Syncer>> {
    shared.syncers.lock().get(&job.resource.name).map(|(_, syncer)| syncer.clone())
}

/// Tells a fault of the resource from an outage, which is waited out.
pub async fn explain(shared: &Shared, job: &Job, error: anyhow::Error, scope: &Scope) -> Failure {
    let message = format!("{error:#}");
    if error.is::<NeedsRebuild>() {
        return Failure::NeedsRebuild(message);
    }
    if error.is::<TimedOut>() {
        return Failure::TimedOut(message);
    }
    if error.is::<Canceled>() {
        return Failure::Canceled(message);
    }
    if error.is::<WentSilent>() {
        return Failure::Unreachable(System::Docker, message);
    }
    for system in job.settings.systems_needed(&job.resource, shared.workspace.context().as_ref()) {
        if let Some(Err(outage)) =
            scope.cancel.run_until_cancelled(shared.systems.reach(system)).await
        {
            return Failure::Unreachable(system, format!("{outage:#}"));
        }
    }
    Failure::Error(match cause::is_missing(&message) {
        true => cause::put_first(shared, job, Source::Build, message).await,
        false => message,
    })
}
