//! `docker_build` on a Docker engine: skipped if nothing changed, patched if that gives the same
//! files, and otherwise built. Then it is tagged and delivered.

use anyhow::Result;
use bollard::models::ImageInspect;

use super::{
    BuildRequest, Docker,
    bases::Bases,
    buildkit, classic,
    context::{Context, Made},
    delivery::{self, Age},
    docker::Builder,
    naming::{ImageNames, content_tag},
    patch::{self, Patched, ReadsChange},
    recipe::DockerRecipe,
};
use crate::{model::*, process::Scope};

/// How often a build is tried that collides with another instance's.
const ATTEMPTS: usize = 4;

/// One image on its way.
pub struct Building<'a> {
    pub docker: &'a Docker,
    pub request: BuildRequest<'a>,
    pub recipe: &'a DockerRecipe<'a>,
    pub context: Context,
    pub names: &'a ImageNames,
    pub scope: &'a Scope,
    /// An image that Docker was asked for while the bases were looked up.
    foreseen: Option<ImageInspect>,
}

pub async fn run(
    docker: &Docker,
    build: &DockerBuild,
    request: BuildRequest<'_>,
    names: &ImageNames,
    scope: &Scope,
) -> Result<BuiltImage> {
    let name = &request.image.name;
    let recipe = &DockerRecipe::new(build, request, |base| base.local.clone())?;
    let bases = &Bases::new(docker, recipe, name, scope);
    let digest = |round| recipe.digest(move |base| bases.version_of(base, round));
    let open = async {
        let context = Context::open(name, build).await?;
        let inspect = async |id: Option<String>| match id.filter(|_| !request.force) {
            Some(id) => docker.image(&id).await,
            None => Ok(None),
        };
        // Unless a start may find a patch unchanged, the image of use is the full build in any case.
        let foreseen = match context.last().filter(|it| !it.is_patch() || request.round.is_none()) {
            Some(last) => tokio::join!(context.list_ahead(), inspect(Some(last.full.clone()))).1?,
            None => inspect(context.likely_image().await).await?,
        };
        anyhow::Ok((context, foreseen))
    };
    let (opened, before) = tokio::join!(open, digest(request.round));
    let (context, foreseen) = opened?;
    let building = Building { docker, request, recipe, context, names, scope, foreseen };

    let mut refusal = None;
    if let Some(before) = before.as_ref().filter(|_| !request.force) {
        match Box::pin(building.without_a_build(before)).await? {
            Ok(built) => {
                bases.warn_if_unchecked();
                return Ok(built);
            }
            Err(why) => refusal = why,
        }
    }

    let why = refusal.as_ref().map(|why| format!(", since {why:#}")).unwrap_or_default();
    scope.log.info(format!("Building {name} from {}{why}", recipe.source()));
    let context = &building.context;
    let (id, readers) = Box::pin(building.build()).await?;
    // If a base was retagged meanwhile, there is no telling which one was used.
    let Some(after) = digest(None).await.filter(|after| before.as_ref() == Some(after)) else {
        return building.deliver(&id, &[], Age::New).await;
    };
    let basis = patch::record_basis(&building, &readers).await.unwrap_or_default();
    let made = Made { basis, ..Made::in_full(id) };
    context.remember(after.clone(), made.clone()).await;
    let built = building.deliver(&made.image, &[], Age::New).await?;
    // Where edit after edit needs a build, reading each image would be wasted.
    let builds_anyway = refusal.is_some_and(|why| why.is::<ReadsChange>())
        && !context.last_made(&after).is_some_and(Made::is_patch);
    if !builds_anyway {
        patch::prepare(&building, made);
    }
    Ok(built)
}

impl Building<'_> {
    /// Returns the image's ID, and the names of the steps that may have read the context.
    async fn build(&self) -> Result<(String, Vec<String>)> {
        let Self { docker, request, recipe, context, scope, .. } = self;
        let mut attempt = 1;
        loop {
            let built = match docker.builder {
                Builder::BuildKit => {
                    buildkit::build(docker, recipe, context, request.steps_done, scope).await
                }
                Builder::Classic | Builder::Podman => {
                    classic::build(docker, recipe, context, scope).await.map(|id| (id, Vec::new()))
                }
            };
            if attempt == ATTEMPTS || !built.as_ref().is_err_and(is_collision) {
                return built;
            }
            scope.log.info("Another build stored the same image at that moment. Trying again");
            attempt += 1;
        }
    }

    /// The image with this ID, if it is in Docker.
    pub async fn image(&self, id: &str) -> Result<Option<ImageInspect>> {
        match self.foreseen.as_ref().filter(|image| image.id.as_deref() == Some(id)) {
            Some(image) => Ok(Some(image.clone())),
            None => self.docker.image(id).await,
        }
    }

    /// Reuses or patches an earlier build. The inner error is the reason to build, if it is worth
    /// telling.
    async fn without_a_build(
        &self,
        recipe: &str,
    ) -> Result<Result<BuiltImage, Option<anyhow::Error>>> {
        let Self { context, request, scope, .. } = self;
        let (may_patch, may_hide) = (request.may_patch, patch::may_hide_files(self));
        let takes_patch = may_patch && patch::check_whereabouts(self).is_ok();
        let will_do =
            move |made: &Made| (takes_patch || !made.is_patch()) && (may_hide || !made.hides_files);
        let (made, tags) = if let Some(made) = context.recall(recipe, will_do).await
            && let Some(image) = self.image(&made.image).await?
            && !patch::would_leak(self, &made).await
        {
            (made, image.repo_tags.unwrap_or_default())
        } else if !may_patch {
            return Ok(Err(None));
        } else {
            match patch::make(self, recipe).await {
                Ok(Patched::Needless(made)) => (made, Vec::new()),
                Ok(Patched::Image(made, image)) => {
                    // A record is used only if Docker has its image, so it can precede the delivery.
                    let remember = context.remember(recipe.to_owned(), made.clone());
                    let deliver = Box::pin(patch::deliver(self, &made, *image));
                    return Ok(tokio::join!(remember, deliver).1?.map_err(Some));
                }
                Err(why) => return Ok(Err(context.was_built().then_some(why))),
            }
        };
        scope.log.info(format!("Image {} is up to date", request.image.name));
        let remember = context.remember(recipe.to_owned(), made.clone());
        let ((), built) = tokio::join!(remember, self.deliver(&made.image, &tags, Age::Reused));
        if !made.is_patch() {
            patch::prepare(self, made);
        }
        built.map(Ok)
    }

    pub fn name_of(&self, id: &str) -> Result<BuiltImage> {
        self.names.tagged(&content_tag(id))
    }

    /// Names an image that is in Docker with these `tags`, and takes it to the cluster.
    pub async fn deliver(&self, id: &str, tags: &[String], age: Age) -> Result<BuiltImage> {
        let Self { docker, request, recipe, scope, .. } = self;
        (request.steps_done)();
        let built = self.name_of(id)?;
        if !tags.contains(&built.local) {
            docker.tag(id, &built.local).await?;
        }
        for tag in recipe.build.extra_tags.iter().filter(|tag| !tags.contains(tag)) {
            docker.tag(id, tag).await?;
            docker.base_looks.forget();
        }
        Box::pin(delivery::deliver(docker, &built, age, *request, scope)).await?;
        Ok(built)
    }
}

/// containerd's store gives each new image a stand-in name, and two builds that make the same image
/// at once race for it.
fn is_collision(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}");
    text.contains("moby-dangling") && text.contains("already exists")
}
