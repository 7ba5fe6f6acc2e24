//! Builds a resource's images in order, and an image that several share only once.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::shared::Shared;
use crate::{
    engine::{Job, Recipe, RunReport},
    image,
    k8s::Cluster,
    logs::Source,
    model::{Build, BuiltImage, Image, ImageBuilder, Kind, Name, PruneOptions, Registry, RunId},
    process::Scope,
};

/// A BuildRun always has a deadline, so that a silent controller cannot hold a resource forever.
const CLUSTER_BUILD_LIMIT: Duration = Duration::from_mins(30);
/// How long quitting waits for Docker to take the images that were patched.
const LOAD_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Builds {
    /// The latest good build of each image, by name. Its lock is held while the image builds.
    latest: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<FinishedBuild>>>>>,
    unpruned: Mutex<UnprunedBuilds>,
    loads: TaskTracker,
}

impl Builds {
    /// Waits until Docker has every image that was deployed ahead of it.
    pub async fn finish(&self) {
        self.loads.close();
        let _ = tokio::time::timeout(LOAD_LIMIT, self.loads.wait()).await;
    }
}

struct FinishedBuild {
    inputs: BuildInputs,
    run: RunId,
    built: BuiltImage,
}

/// All that a build depends on, apart from its files.
#[derive(PartialEq)]
struct BuildInputs {
    image: Image,
    bases: Vec<BuiltImage>,
    for_cluster: bool,
    registry: Option<Registry>,
}

pub async fn build_all(
    shared: &Shared,
    job: &Job,
    recipe: &Recipe,
    scope: &Scope,
) -> Result<Vec<BuiltImage>> {
    let cluster = match job.resource.kind {
        Kind::Kubernetes(_) => Some(shared.systems.cluster().await?),
        _ => None,
    };
    let mut built: Vec<BuiltImage> = Vec::new();
    for (index, image) in job.resource.images.iter().enumerate() {
        if let Build::SyncOnly(_) = image.build {
            continue;
        }
        shared.step(job, format!("build {}", image.name), Some(index));
        let inputs = BuildInputs {
            image: image.essence(),
            bases: built.iter().filter(|base| image.bases.contains(&base.name)).cloned().collect(),
            for_cluster: cluster.is_some(),
            registry: job.options.default_registry.clone(),
        };
        let slot = shared.builds.latest.lock().entry(image.name.clone()).or_default().clone();
        let mut latest = scope.unless_canceled(async { Ok(slot.lock().await) }).await?;
        // A custom deploy is a command like any other, and keeps its slot.
        let is_last_work =
            index + 1 == job.resource.images.len() && job.resource.custom_deploy().is_none();
        let steps_done = || {
            if is_last_work {
                shared.report_run(job, RunReport::BuildsDone);
            }
        };
        // Whatever a build has to wait for might make its base.
        let waits_for_nothing = index == 0 && job.resource.resource_deps.is_empty();
        let request = image::BuildRequest {
            image,
            built: &built,
            cluster: cluster.map(Cluster::info),
            default_registry: inputs.registry.as_ref(),
            force: recipe.force,
            // A trigger is the way to get an image with no old content in its lower layers.
            may_patch: job.settings.of_image(image).patch && !recipe.released,
            is_base: job.resource.images.iter().any(|other| other.bases.contains(&image.name)),
            is_watched: !shared.options.ci,
            round: (recipe.first && waits_for_nothing)
                .then_some(image::Round { run: job.run, due_since: recipe.good_since[index] }),
            loads: &shared.builds.loads,
            steps_done: &steps_done,
        };
        let good =
            latest.as_ref().filter(|it| it.inputs == inputs && it.run >= recipe.good_since[index]);
        if let Some(finished) = good
            && is_still_there(shared, job, cluster, &finished.built, request, scope).await?
        {
            scope.log.info(format!("Using {}, already built", finished.built.in_cluster));
            steps_done();
            built.push(finished.built.clone());
            continue;
        }
        *latest = None;
        let fresh = build(shared, job, cluster, request, scope).await?;
        *latest = Some(FinishedBuild { inputs, run: job.run, built: fresh.clone() });
        built.push(fresh);
    }
    Ok(built)
}

/// Only a `docker_build` on this machine is sure to have left its image in Docker.
async fn is_still_there(
    shared: &Shared,
    job: &Job,
    cluster: Option<&Cluster>,
    built: &BuiltImage,
    request: image::BuildRequest<'_>,
    scope: &Scope,
) -> Result<bool> {
    let image = request.image;
    if !matches!(image.build, Build::Docker(_)) || job.settings.builder(image).is_in_cluster() {
        return Ok(true);
    }
    let docker = shared.systems.docker_for(cluster).await?;
    let look = |scope: Scope| async move {
        scope.unless_canceled(image::is_still_there(docker, built, request, &scope)).await
    };
    docker.unless_silent(scope, look).await
}

async fn build(
    shared: &Shared,
    job: &Job,
    cluster: Option<&Cluster>,
    request: image::BuildRequest<'_>,
    scope: &Scope,
) -> Result<BuiltImage> {
    let image = request.image;
    let limit = job.settings.of_image(image).timeout;
    if let ImageBuilder::Shipwright(settings) = job.settings.builder(image) {
        let cluster = cluster.context("Shipwright builds only for Kubernetes, not for Compose")?;
        let (limit, project) =
            (limit.unwrap_or(CLUSTER_BUILD_LIMIT), &shared.workspace.project.tiltfile);
        return image::shipwright::build(cluster, request, settings, limit, project, scope).await;
    }
    let building = |scope: Scope| async move {
        let scope = &scope;
        if !job.settings.builds_with_docker(image) {
            return image::build(None, request, scope).await;
        }
        let docker = shared.systems.docker_for(cluster).await?;
        let build = |scope| async move { image::build(Some(docker), request, &scope).await };
        let built = docker.unless_silent(scope, build).await?;
        shared.builds.unpruned.lock().add(&built, cluster.is_some(), job.options.prune);
        Ok(built)
    };
    match limit {
        Some(limit) => scope.within(limit, &format!("building {}", image.name), building).await,
        None => building(scope.clone()).await,
    }
}

/// The builds since old images were last pruned.
#[derive(Default)]
struct UnprunedBuilds {
    images: HashMap<String, BuiltImage>,
    builds: usize,
    for_cluster: bool,
    options: PruneOptions,
    pruned: Option<Instant>,
}

impl UnprunedBuilds {
    fn add(&mut self, built: &BuiltImage, for_cluster: bool, options: PruneOptions) {
        self.images.insert(built.name.clone(), built.clone());
        self.builds += 1;
        self.for_cluster |= for_cluster;
        self.options = options;
    }
}

/// Only builds make images, so this is called after each build, and needs no timer.
pub fn prune_if_due(shared: &Arc<Shared>) -> Option<impl Future<Output = ()> + use<>> {
    let mut unpruned = shared.builds.unpruned.lock();
    let options = unpruned.options;
    let due = unpruned.pruned.is_none_or(|at| match options.num_builds {
        Some(builds) => unpruned.builds >= builds,
        None => at.elapsed() >= options.interval,
    });
    if unpruned.builds == 0 || !due || !options.enabled || shared.options.ci {
        return None;
    }
    (unpruned.builds, unpruned.pruned) = (0, Some(Instant::now()));
    let images: Vec<_> = unpruned.images.values().cloned().collect();
    let (shared, for_cluster) = (shared.clone(), unpruned.for_cluster);
    Some(async move {
        let scope = shared.workspace.scope(&Name::tiltfile(), Source::Build);
        let pruned = async {
            let cluster = if for_cluster { Some(shared.systems.cluster().await?) } else { None };
            shared.systems.docker_for(cluster).await?.prune(&images, options, &scope).await
        };
        if let Err(error) = pruned.await {
            scope.log.warn(format!("Cannot prune old images: {error:#}"));
        }
    })
}
