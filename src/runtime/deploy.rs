//! The updates of Kubernetes and Compose resources.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use futures::FutureExt;

use super::{follow, images, world::World};
use crate::{
    engine::{Event, Failure, Job, Recipe},
    image::{WentSilent, shipwright},
    k8s::Deployment,
    live_update::{NeedsRebuild, Syncer},
    model::{Applied, BuiltImage, Container, Deployed, Footprint, Kind, System},
    process::{Canceled, Scope},
};

pub async fn update(world: &World, job: &Job, recipe: &Recipe, scope: &Scope) -> Result<Deployed> {
    if let Some(applied) = job.object.as_ref().and_then(|object| object.discovers.clone()) {
        return Ok(Deployed { applied, ..Deployed::default() });
    }
    let built = images::build_all(world, job, recipe, scope).await?;
    world.step(job, "deploy".into(), None);
    let mut footprint = Footprint::default();
    let applied = deploy(world, job, recipe, &built, &mut footprint, scope).await;
    world.report(Event::Deployed { row: job.row(), run: job.run, footprint });
    Ok(Deployed { built, applied: Arc::new(applied?) })
}

async fn deploy(
    world: &World,
    job: &Job,
    recipe: &Recipe,
    built: &[BuiltImage],
    footprint: &mut Footprint,
    scope: &Scope,
) -> Result<Applied> {
    let earlier = syncer_of(world, job);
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
                configs: &recipe.configs,
                restart_on_config: job.own_settings().restart_on_config,
                options: &job.options,
            };
            let cluster = world.systems.cluster().await?;
            // A trigger recreates the workloads in any case.
            if let Some(syncer) =
                earlier.filter(|_| !recipe.force || job.resource.objects().is_empty())
            {
                let stale = syncer.stale();
                cluster.replace_pods(&stale, &deployment, footprint, scope).await?;
                stale.iter().for_each(|container| syncer.audit.note_replaced(container));
            }
            return cluster.deploy(deployment, footprint, scope).await;
        }
        Kind::Compose(service) => {
            let compose = world.systems.compose().await?;
            let syncer = follow::syncer_for(world, job, built);
            let must_go = |container: &Container| {
                let Some(syncer) = syncer.as_ref().filter(|it| it.audit.is_stale(container)) else {
                    return false;
                };
                scope.log.info(format!("Recreating: {}", follow::why_stale(container)));
                syncer.audit.note_replaced(container);
                true
            };
            let up = |scope| async move {
                compose.up(service, built.last(), recipe.force, must_go, footprint, &scope).await
            };
            world.systems.docker().await?.unless_silent(scope, up).await?;
        }
        Kind::Tiltfile(_) | Kind::Local(_) => {}
    }
    Ok(Applied::default())
}

pub async fn sync(world: &World, job: &Job, files: &[PathBuf], scope: &Scope) -> Result<()> {
    let syncer = syncer_of(world, job);
    let syncer = syncer.context(NeedsRebuild("nothing has been deployed yet".into()))?;
    let sync = |scope| async move { syncer.sync(files, &scope).await };
    match job.resource.kind {
        Kind::Compose(_) => world.systems.docker().await?.unless_silent(scope, sync).await,
        _ => sync(scope.clone()).await,
    }
}

fn syncer_of(world: &World, job: &Job) -> Option<Arc<Syncer>> {
    world.syncers.lock().get(&job.resource.name).map(|(_, syncer)| syncer.clone())
}

/// Tells a fault of the resource from an outage, which is waited out.
pub async fn explain(world: &World, job: &Job, error: anyhow::Error, scope: &Scope) -> Failure {
    let message = format!("{error:#}");
    if error.is::<NeedsRebuild>() {
        return Failure::NeedsRebuild(message);
    }
    if error.is::<images::TimedOut>() || error.is::<shipwright::TimedOut>() {
        return Failure::TimedOut(message);
    }
    if error.is::<Canceled>() {
        return Failure::Canceled(message);
    }
    if error.is::<WentSilent>() {
        return Failure::Unreachable(System::Docker, message);
    }
    for system in job.settings.systems_needed(&job.resource, world.workspace.context().as_ref()) {
        if let Some(Err(outage)) =
            scope.cancel.run_until_cancelled(world.systems.reach(system)).await
        {
            return Failure::Unreachable(system, format!("{outage:#}"));
        }
    }
    Failure::Error(message)
}
