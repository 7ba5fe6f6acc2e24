//! Building a `docker_build` inside the cluster, as a Shipwright BuildRun. It needs no Docker.
//!
//! What the Dockerfile reads goes to the registry as a *bundle*. A BuildRun names it by digest, and
//! reports the digest of the image that it pushed. BuildRuns outlive a crash, so they carry labels
//! by which the next kilter adopts them or clears them away.

mod api;
mod buildrun;
mod buildruns;
mod bundle;
mod contents;
mod doctor;
mod parameters;
mod pod_registry;
mod step_logs;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::json;

pub use self::doctor::check;
use self::{
    buildrun::{BuildResult, BuildRun},
    buildruns::BuildRuns,
    bundle::Bundle,
    parameters::Parameters,
    pod_registry::{PodRegistry, name_in_pod},
};
use super::{
    BuildRequest,
    context::{Context, Made},
    naming::{ImageNames, content_tag},
    recipe::DockerRecipe,
    registry::Repository,
};
use crate::{formats::reference::Reference, k8s::Cluster, model::*, process::Scope};

/// Builds one image in the cluster, or finds it already in the registry. To end it early, cancel
/// the scope and let it return: dropping it would leave the BuildRun running.
pub async fn build(
    cluster: &Cluster,
    request: BuildRequest<'_>,
    settings: &Shipwright,
    timeout: Duration,
    project: &Path,
    scope: &Scope,
) -> Result<BuiltImage> {
    let began = Instant::now();
    let name = &request.image.name;
    let Build::Docker(build) = &request.image.build else {
        bail!("Shipwright can only run a docker_build, and {name} is not one");
    };
    let runs = BuildRuns::new(cluster, project, name, !build.secrets.is_empty(), scope)?;
    let names = names(name, request.registry())?;
    let in_pod = |base: &_| name_in_pod(base, cluster.info(), request.default_registry);
    let job = ClusterBuild {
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
        recipe: DockerRecipe::new(build, request, in_pod)?,
        context: Context::open(name, build).await?,
        cluster,
        runs,
    };

    let bundle = Bundle::new(&job.repository, &job.runs.owner, &job.runs.image);
    let start = job.start(&bundle);
    let start = |scope: Scope| async move { scope.unless_canceled(start).await };
    let (key, start) =
        match scope.within(timeout, &format!("starting the build of {name}"), start).await {
            Ok(started) => started,
            Err(error) => {
                job.runs.abandon(&job.runs.new_name).await;
                if bundle.was_sent() {
                    bundle.remove(&scope.log).await;
                }
                return Err(error);
            }
        };
    let digest = match start {
        Start::UpToDate { digest } => {
            scope.log.info(format!("Image {name} is up to date"));
            digest
        }
        Start::Running(run) => {
            let spent = if job.runs.is_new(&run) { began.elapsed() } else { run.age() };
            let finished = job.runs.finish(run, timeout.saturating_sub(spent), timeout).await;
            bundle.remove(&scope.log).await;
            let digest = finished?;
            if let Some(key) = key {
                job.context.remember(key, Made::in_full(digest.clone())).await;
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

fn names(image: &str, registry: Option<&Registry>) -> Result<ImageNames> {
    let names = ImageNames::new(image, registry)?;
    ensure!(
        !(names.local.is_on_hub() && names.local.path.starts_with("library/")),
        "Shipwright needs a registry for {image}, and the cluster announces none. \
         Call default_registry() in the Tiltfile."
    );
    Ok(names)
}

struct ClusterBuild<'a> {
    request: BuildRequest<'a>,
    settings: &'a Shipwright,
    scope: &'a Scope,
    timeout: Duration,
    /// What the BuildRun pushes its image as.
    output: BuiltImage,
    repository: Repository,
    recipe: DockerRecipe<'a>,
    context: Context,
    cluster: &'a Cluster,
    runs: BuildRuns<'a>,
}

enum Start {
    UpToDate { digest: String },
    Running(BuildRun),
}

impl ClusterBuild<'_> {
    /// Finds the image up to date, adopts a BuildRun or creates one. It also returns the key to
    /// remember the image under, which is `None` if the build must always run.
    async fn start(&self, bundle: &Bundle<'_>) -> Result<(Option<String>, Start)> {
        let Self { request, settings, scope, recipe, context, runs, .. } = self;
        let (earlier, key) = tokio::try_join!(runs.earlier(), self.key())?;
        if let Some(key) = key.as_ref().filter(|_| !request.force)
            && let Some(Made { image: digest, .. }) = context.recall(key, |_| true).await
            && self.repository.digest_of(&digest).await?.is_some()
        {
            runs.clear(&earlier, None).await;
            // A run that outlived its kilter still has its bundle.
            if earlier.iter().any(|run| runs.is_of_image(run)) {
                let _ = bundle.delete().await;
            }
            return Ok((None, Start::UpToDate { digest }));
        }

        scope.log.info(format!("Building {} in the cluster", request.image.name));
        let declared = api::strategy_parameters(self.cluster, settings).await?;
        let mut parameters =
            Parameters::map(recipe, settings, declared, &runs.new_name, &scope.host)?;
        let part = contents::gather(self).await?;
        let (content, output) = (part.digest(), self.name_in_pod(&self.output));
        let inputs = format!("{content} {key:?} {recipe:?} {settings:?} {output}");
        let inputs = &blake3::hash(inputs.as_bytes()).to_hex()[..32];

        let mut adopted = None;
        for run in &earlier {
            let is_usable = match run.result() {
                _ if request.force || !runs.has_inputs(run, inputs) => false,
                None => !run.is_canceled(),
                Some(BuildResult::Built { digest }) => {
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
                let inputs = if context.changed_while_read() { "unknown" } else { inputs };
                let mut output = Reference::parse(&output).context("bad registry")?;
                let registry = self.pod_registry(&output.domain).await?;
                if registry.is_plain_http {
                    parameters.allow_plain_http([&output.domain, &registry.host])?;
                }
                output.domain = registry.host;
                let spec = self.spec(&digest, &output, registry.is_plain_http, &parameters);
                runs.create(spec, inputs, &parameters.secrets, registry.alias).await?
            }
        };
        Ok((key, Start::Running(run)))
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
        let renamed = || {
            let (here, output) = (&self.request.registry()?.host, self.name_in_pod(&self.output));
            let in_pod = output.strip_suffix(self.output.local.strip_prefix(here)?)?;
            let path = image.to_string().strip_prefix(&format!("{in_pod}/"))?.to_owned();
            Reference::parse(&format!("{here}/{path}")).ok()
        };
        let image = renamed().unwrap_or(image.clone());
        let version = image.digest.clone().or(image.tag.clone()).unwrap_or("latest".into());
        (Repository::new(image, Some(self.scope.clone())), version)
    }

    fn name_in_pod(&self, image: &BuiltImage) -> String {
        name_in_pod(image, self.cluster.info(), self.request.default_registry)
    }

    async fn pod_registry(&self, known_as: &str) -> Result<PodRegistry> {
        let Self { cluster, settings, runs, .. } = self;
        let is_plain = self.repository.is_plain_http().await?;
        let registry =
            PodRegistry::find(&cluster.api, settings, known_as, is_plain, &runs.new_name).await;
        registry.warning.iter().for_each(|warning| self.scope.log.warn(warning));
        Ok(registry)
    }

    fn spec(
        &self,
        bundle: &str,
        output: &Reference,
        insecure: bool,
        parameters: &Parameters,
    ) -> serde_json::Value {
        let settings = self.settings;
        json!({
            "serviceAccount": settings.service_account,
            "retention": {"ttlAfterSucceeded": "10m", "ttlAfterFailed": "1h"},
            // Beside `build`, these would pass the CRD and then fail the run.
            "build": {"spec": {
                "source": {"type": "OCI", "ociArtifact": {
                    "image": format!("{}@{bundle}", output.name()),
                    "pullSecret": settings.pull_secret.as_ref().or(settings.push_secret.as_ref()),
                }},
                "strategy": {"kind": settings.strategy_kind, "name": settings.strategy},
                "paramValues": parameters.values(),
                "output": {
                    "image": output.to_string(),
                    "pushSecret": settings.push_secret,
                    "insecure": insecure,
                },
                "timeout": format!("{}s", self.timeout.as_secs_f64().ceil()),
            }},
        })
    }
}
