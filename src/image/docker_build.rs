//! `docker_build` on a Docker engine: skipped if nothing changed, then tagged and delivered.

use anyhow::Result;

use super::{
    BuildRequest, Docker,
    bases::Bases,
    buildkit, classic,
    context::Context,
    delivery::{self, Age},
    docker::Builder,
    naming::{ImageNames, content_tag},
    recipe::DockerRecipe,
};
use crate::{model::*, process::Scope};

pub async fn run(
    docker: &Docker,
    build: &DockerBuild,
    request: BuildRequest<'_>,
    names: &ImageNames,
    scope: &Scope,
) -> Result<BuiltImage> {
    let name = &request.image.name;
    let recipe = DockerRecipe::new(build, request, |base| base.local.clone())?;
    let bases = Bases::new(docker, &recipe, name, scope);
    let digest = || recipe.digest(|base| bases.version_of(base));
    let (context, before) = tokio::join!(Context::open(name, build), digest());
    let context = context?;

    let (id, tags, age) = if let Some(before) = before.as_ref().filter(|_| !request.force)
        && let Some(id) = context.recall(before).await
        && let Some(image) = docker.image(&id).await?
    {
        scope.log.info(format!("Image {name} is up to date"));
        bases.warn_if_unchecked();
        (id, image.repo_tags.unwrap_or_default(), Age::Reused)
    } else {
        scope.log.info(format!("Building {name} from {}", recipe.source()));
        let id = match docker.builder {
            Builder::BuildKit => {
                buildkit::build(docker, &recipe, &context, request.steps_done, scope).await?
            }
            Builder::Classic | Builder::Podman => {
                classic::build(docker, &recipe, &context, scope).await?
            }
        };
        // If a base was retagged meanwhile, there is no telling which one was used.
        if let Some(after) = digest().await.filter(|after| before.as_ref() == Some(after)) {
            context.remember(after, id.clone()).await;
        }
        (id, Vec::new(), Age::New)
    };

    (request.steps_done)();
    let built = names.tagged(&content_tag(&id))?;
    for tag in [&built.local].into_iter().chain(&build.extra_tags).filter(|tag| !tags.contains(tag))
    {
        docker.tag(&id, tag).await?;
    }
    delivery::deliver(docker, &built, age, request, scope).await?;
    Ok(built)
}
