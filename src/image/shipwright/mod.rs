//! Building a `docker_build` inside the cluster, as a Shipwright BuildRun. It needs no Docker.
//!
//! What the Dockerfile reads goes to the registry as a *bundle*. A BuildRun names it by digest, and
//! reports the digest of the image that it pushed. Runs outlive a crash, so they carry labels by
//! which the next kilter adopts them or clears them away.

mod buildrun;
mod bundle;
mod cluster;
mod contents;
mod doctor;
mod hashing;
mod parameters;
mod pod_view;
mod registry;
mod runs;
mod step_logs;

use std::{path::Path, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

pub use self::doctor::check;
use self::{
    buildrun::{BuildRun, Verdict},
    bundle::Bundle,
    cluster::Cluster,
    parameters::Parameters,
    pod_view::PodView,
    registry::Repository,
    runs::Runs,
};
use super::{
    Request,
    context::Context,
    naming::{Names, content_tag},
    recipe::Recipe,
};
use crate::{model::*, process::Scope, reference::Reference};

/// The error of a build that ran out of time, by kilter's clock or by Shipwright's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TimedOut(pub String);

/// Builds one image in the cluster, or finds it already in the registry. To end it early, cancel
/// the scope and let it return: dropping it would leave the BuildRun running.
pub async fn build(
    client: kube::Client,
    request: Request<'_>,
    settings: &Shipwright,
    timeout: Duration,
    project: &Path,
    scope: &Scope,
) -> Result<BuiltImage> {
    let deadline = Instant::now() + timeout;
    let name = &request.image.name;
    let (Build::Docker(build), Some(info)) = (&request.image.build, request.cluster) else {
        bail!(
            "Shipwright builds only a docker_build that is deployed to Kubernetes. \
             Remove `builder: shipwright` from {name}."
        );
    };
    let cluster = Cluster::new(client, info);
    let runs = Runs::new(&cluster, project, name, !build.secrets.is_empty(), scope)?;
    let names = names(name, request.registry())?;
    let late = || TimedOut(format!("the build of {name} did not start within {timeout:?}"));
    let pods = timeout_at(deadline, PodView::find(&cluster.client, info, request.default_registry));
    let pods = scope.unless_canceled(async { Ok(pods.await.map_err(|_| late())?) }).await?;
    let job = Job {
        request,
        settings,
        scope,
        timeout,
        // The strategy takes its layer cache from this tag, so it stays the same.
        output: names.tagged(&format!("kilter-{:.8}", runs.owner))?,
        // The login is still needed after a cancel, to remove the bundle.
        repository: Repository::new(
            names.local.clone(),
            Some(Scope::new(scope.host.clone(), scope.log.clone())),
        ),
        recipe: Recipe::new(build, request, |base| pods.name(base))?,
        context: Context::open(name, build).await?,
        pods,
        cluster,
        runs,
    };

    let bundle = Bundle::new(&job.repository, &job.runs.owner, &job.runs.image);
    let start = async { timeout_at(deadline, job.start(&bundle)).await.map_err(|_| late())? };
    let (key, start) = match scope.unless_canceled(start).await {
        Ok(started) => started,
        Err(error) => {
            job.runs.abandon_new().await;
            if bundle.was_sent() {
                bundle.remove(&scope.log).await;
            }
            return Err(error);
        }
    };
    let digest = match start {
        Start::UpToDate(digest) => {
            scope.log.info(format!("Image {name} is up to date"));
            digest
        }
        Start::Running(run) => {
            let deadline = match job.runs.is_new(&run) {
                true => deadline,
                false => Instant::now() + timeout.saturating_sub(run.age()),
            };
            let finished = job.runs.finish(*run, deadline, timeout).await;
            bundle.remove(&scope.log).await;
            let digest = finished?;
            if let Some(key) = key {
                job.context.remember(key, digest.clone()).await;
            }
            digest
        }
    };
    // Some deploys keep only the tag, and some registries expire an image that has none.
    let BuiltImage { name, local, in_cluster } = names.tagged(&content_tag(&digest))?;
    let tag = Reference::parse(&local)?.tag.unwrap_or_default();
    let tagging = async {
        if job.repository.digest_of(&tag).await?.as_ref() != Some(&digest) {
            job.repository.tag(&digest, &tag).await?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = scope.unless_canceled(async { Ok(tagging.await) }).await? {
        scope.log.warn(format!("Cannot tag {local}, so only its digest names it: {error:#}"));
    }
    let pin = |image| format!("{image}@{digest}");
    Ok(BuiltImage { name, local: pin(local), in_cluster: pin(in_cluster) })
}

fn names(image: &str, registry: Option<&Registry>) -> Result<Names> {
    let names = Names::new(image, registry)?;
    ensure!(
        !(names.local.is_on_hub() && names.local.path.starts_with("library/")),
        "Shipwright needs a registry for {image}, and the cluster announces none. \
         Call default_registry() in the Tiltfile."
    );
    Ok(names)
}

struct Job<'a> {
    request: Request<'a>,
    settings: &'a Shipwright,
    scope: &'a Scope,
    timeout: Duration,
    output: BuiltImage,
    repository: Repository,
    recipe: Recipe<'a>,
    context: Context,
    pods: PodView,
    cluster: Cluster,
    runs: Runs,
}

enum Start {
    UpToDate(String),
    Running(Box<BuildRun>),
}

impl Job<'_> {
    /// Also returns the key to remember the result under, if any key can cover this build.
    async fn start(&self, bundle: &Bundle<'_>) -> Result<(Option<String>, Start)> {
        let Self { request, settings, scope, recipe, context, runs, .. } = self;
        let (earlier, key) = tokio::try_join!(runs.earlier(), self.key())?;
        if let Some(key) = key.as_ref().filter(|_| !request.force)
            && let Some(digest) = context.recall(key).await
            && self.repository.digest_of(&digest).await?.is_some()
        {
            runs.clear(&earlier, None).await;
            // A run that outlived its kilter still has its bundle.
            if earlier.iter().any(|run| runs.is_of_image(run)) {
                let _ = bundle.delete().await;
            }
            return Ok((None, Start::UpToDate(digest)));
        }

        scope.log.info(format!("Building {} in the cluster", request.image.name));
        let declared = self.cluster.strategy_parameters(settings).await?;
        let parameters = Parameters::map(recipe, settings, declared, &runs.new_name, &scope.host)?;
        let part = contents::gather(self).await?;
        let (content, output) = (part.digest(), self.pods.name(&self.output));
        let inputs = format!("{content} {key:?} {recipe:?} {settings:?} {output}");
        let inputs = &blake3::hash(inputs.as_bytes()).to_hex()[..32];

        let mut adopted = None;
        for run in &earlier {
            let is_usable = match run.verdict() {
                _ if request.force || !runs.has_inputs(run, inputs) => false,
                None => !run.is_canceled(),
                Some(Verdict::Built(digest)) => {
                    key.is_some() && self.repository.digest_of(&digest).await?.is_some()
                }
                Some(_) => false,
            };
            adopted = adopted.or(is_usable.then_some(run));
        }
        runs.clear(&earlier, adopted).await;
        let run = match adopted {
            Some(run) => {
                scope.log.info(format!("Adopted BuildRun {}", run.name()));
                run.clone()
            }
            None => {
                let digest = bundle.push(context, part, &parameters.dockerfile, &scope.log).await?;
                // What was packed while a file changed must not be adopted for what was listed.
                let inputs = if context.is_tainted() { "unknown" } else { inputs };
                let spec = self.spec(&digest, &parameters).await?;
                runs.create(spec, inputs, &parameters.secrets).await?
            }
        };
        Ok((key, Start::Running(run.into())))
    }

    async fn key(&self) -> Result<Option<String>> {
        for base in self.request.bases()? {
            ensure!(
                self.version_of(Reference::parse(&base.local)?).await.is_some(),
                "the base image {} is not in the registry, so the cluster cannot build on it. \
                 Give it `builder: shipwright` too.",
                base.name
            );
        }
        let digest = self.recipe.digest(|image| self.version_of(image)).await;
        Ok(digest.map(|digest| format!("{digest} {:?} {:?}", self.settings, self.output)))
    }

    async fn version_of(&self, image: Reference) -> Option<String> {
        let (repository, version) = self.locate(&image);
        repository.digest_of(&version).await.ok()?
    }

    /// Where this machine finds an image that the build pod knows by this name, and its version.
    fn locate(&self, image: &Reference) -> (Repository, String) {
        let bases = self.request.bases().unwrap_or_default();
        let base = bases.iter().find(|base| self.pods.name(base) == image.to_string());
        let image =
            base.and_then(|base| Reference::parse(&base.local).ok()).unwrap_or(image.clone());
        let version = image.digest.clone().or(image.tag.clone()).unwrap_or("latest".into());
        (Repository::new(image, Some(self.scope.clone())), version)
    }

    async fn spec(&self, bundle: &str, parameters: &Parameters) -> Result<serde_json::Value> {
        let Self { settings, output, .. } = self;
        self.pods.warning(output).into_iter().for_each(|warning| self.scope.log.warn(warning));
        let output = self.pods.name(output);
        let repository = Reference::parse(&output).context("bad registry")?.name();
        Ok(json!({
            "serviceAccount": settings.service_account,
            "retention": {"ttlAfterSucceeded": "10m", "ttlAfterFailed": "1h"},
            // Beside `build`, these would pass the CRD and then fail the run.
            "build": {"spec": {
                "source": {"type": "OCI", "ociArtifact": {
                    "image": format!("{repository}@{bundle}"),
                    "pullSecret": settings.pull_secret.as_ref().or(settings.push_secret.as_ref()),
                }},
                "strategy": {"kind": cluster::strategy_kind(settings), "name": settings.strategy},
                "paramValues": parameters.values,
                "output": {
                    "image": output,
                    "pushSecret": settings.push_secret,
                    "insecure": self.repository.is_plain_http().await?,
                },
                "timeout": format!("{}s", self.timeout.as_secs_f64().ceil()),
            }},
        }))
    }
}
