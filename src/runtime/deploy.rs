//! The updates of Kubernetes and Compose resources.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};

use super::{images, world::World};
use crate::{
    engine::{Event, Failure, Job, Recipe},
    image::shipwright,
    k8s::Deployment,
    live_update::NeedsRebuild,
    model::{Applied, BuiltImage, Deployed, Footprint, Kind},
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
            return world.systems.cluster().await?.deploy(deployment, footprint, scope).await;
        }
        Kind::Compose(service) => {
            let compose = world.systems.compose().await?;
            compose.up(service, built.last(), recipe.force, footprint, scope).await?;
        }
        Kind::Tiltfile(_) | Kind::Local(_) => {}
    }
    Ok(Applied::default())
}

pub async fn sync(world: &World, job: &Job, files: &[PathBuf], scope: &Scope) -> Result<()> {
    let syncer = world.syncers.lock().get(&job.resource.name).map(|(_, syncer)| syncer.clone());
    syncer.context(NeedsRebuild("nothing has been deployed yet".into()))?.sync(files, scope).await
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
    for system in job.settings.systems_needed(&job.resource, world.workspace.context().as_ref()) {
        if let Some(Err(outage)) =
            scope.cancel.run_until_cancelled(world.systems.reach(system)).await
        {
            return Failure::Unreachable(system, format!("{outage:#}"));
        }
    }
    Failure::Error(message)
}
