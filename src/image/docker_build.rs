//! `docker_build` on a Docker engine: skipped if nothing changed, then tagged and delivered.

use anyhow::Result;

use super::{
    BuildRequest, Docker, buildkit, classic,
    context::Context,
    delivery::{self, Age},
    naming::{ImageNames, content_tag},
    recipe::DockerRecipe,
};
use crate::{formats::reference::Reference, model::*, process::Scope};

pub async fn run(
    docker: &Docker,
    build: &DockerBuild,
    request: BuildRequest<'_>,
    names: &ImageNames,
    scope: &Scope,
) -> Result<BuiltImage> {
    let name = &request.image.name;
    let recipe = DockerRecipe::new(build, request, |base| base.local.clone())?;
    let digest = || recipe.digest(|image| version_of(image, &recipe, docker, scope));
    let (context, before) = tokio::join!(Context::open(name, build), digest());
    let context = context?;

    let (id, tags, age) = if let Some(before) = before.as_ref().filter(|_| !request.force)
        && let Some(id) = context.recall(before).await
        && let Some(image) = docker.image(&id).await?
    {
        scope.log.info(format!("Image {name} is up to date"));
        (id, image.repo_tags.unwrap_or_default(), Age::Reused)
    } else {
        scope.log.info(format!("Building {name} from {}", recipe.source()));
        let id = match docker.has_buildkit {
            false => classic::build(docker, &recipe, &context, scope).await?,
            true => buildkit::build(docker, &recipe, &context, request.steps_done, scope).await?,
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

/// The builder takes the engine's own copy of an image if it has one for the platform, except that
/// with containerd's image store it asks the registry first.
async fn version_of(
    image: Reference,
    recipe: &DockerRecipe<'_>,
    docker: &Docker,
    scope: &Scope,
) -> Option<String> {
    let Some(local) = docker.image(&image.to_string()).await.ok()? else {
        return docker.base_digest(&image, scope).await;
    };
    let in_containerd =
        local.descriptor.is_some() || local.graph_driver.is_some_and(|it| it.name == "overlayfs");
    let is_built_here = image
        .tag
        .as_ref()
        .is_some_and(|tag| tag.ends_with(&content_tag(local.id.as_deref().unwrap_or_default())));
    let architecture = local.architecture.unwrap_or_default();
    match &recipe.platform {
        Some(platform) if !platform.split('/').any(|part| part == architecture) => {
            Some(local.id? + &docker.base_digest(&image, scope).await?)
        }
        _ if in_containerd && !is_built_here => {
            Some(local.id? + &docker.base_digest(&image, scope).await.unwrap_or_default())
        }
        _ => local.id,
    }
}
