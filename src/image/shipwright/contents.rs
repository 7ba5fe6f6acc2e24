//! What goes into a bundle: the files that the Dockerfile reads, and no others.

use anyhow::{Context as _, Result, ensure};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::ClusterBuild;
use crate::{
    formats::dockerfile::{self, BaseImage, BuildOptions},
    image::{context::ContextPart, secrets},
};

pub async fn gather(build: &ClusterBuild<'_>) -> Result<ContextPart> {
    let ClusterBuild { recipe, scope, .. } = build;
    let reads = build_options(build).await?.reads(&recipe.dockerfile);
    let reads =
        reads.with_context(|| format!("cannot tell which files {} reads", recipe.source()))?;
    let (context, secrets) =
        (build.context.clone(), secrets::files(&recipe.build.secrets, &scope.host));
    let part = spawn_blocking(move || context.part(&reads, &secrets)).await??;
    for path in part.paths() {
        ensure!(
            !path.rsplit('/').next().unwrap_or_default().starts_with(".wh."),
            "Shipwright would drop {path}, as a name that starts with .wh. Rename it, or ignore it."
        );
    }
    for path in &part.withheld {
        scope.log.info(format!("Leaving {path} out of the context, since it is a build secret"));
    }
    Ok(part)
}

async fn build_options(build: &ClusterBuild<'_>) -> Result<BuildOptions> {
    let ClusterBuild { recipe, settings, .. } = build;
    let options = recipe.build;
    let param = |name| settings.params.iter().find(|(key, _)| *key == name).map(|(_, value)| value);
    let more_args = param("build-args").and_then(Value::as_array).into_iter().flatten();
    let more_args = more_args.filter_map(|pair| pair.as_str()?.split_once('='));
    let mut build_args = options.build_args.clone();
    build_args.extend(more_args.map(|(name, value)| (name.into(), value.into())));

    let bases =
        dockerfile::images(&recipe.dockerfile, &build_args)?.into_iter().map(async |image| {
            let (repository, version) = build.locate(&image);
            let config = repository.config(&version).await.ok()?;
            let list = |key| Vec::deserialize(&config["config"][key]).unwrap_or_default();
            Some((image, BaseImage { env: list("Env"), triggers: list("OnBuild") }))
        });
    Ok(BuildOptions {
        bases: join_all(bases).await.into_iter().flatten().collect(),
        target: options.target.clone().or_else(|| Some(param("target")?.as_str()?.into())),
        builds_unused_stages: settings.strategy.contains("kaniko"),
        build_args,
    })
}
