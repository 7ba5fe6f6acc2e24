//! Building images and delivering them to the cluster.
//!
//! A build has three parts. [`naming`] says what the image is called here and in the cluster. A
//! builder makes it: Docker from a Dockerfile, the user's own command, or [`shipwright`]. Then
//! [`delivery`] puts it where the cluster can pull it. Where an edit changes only copied files,
//! [`patch`] stands in for both. Cancelling a build's scope stops it.

mod bases;
mod buildkit;
mod classic;
mod context;
mod credentials;
mod custom_build;
mod delivery;
mod docker;
mod docker_build;
mod kind;
mod naming;
mod patch;
mod progress;
mod prune;
mod recipe;
mod registry;
mod secrets;
pub mod shipwright;
mod store;

use anyhow::{Context, Result, bail};
use tokio_util::task::TaskTracker;

use self::naming::ImageNames;
pub use self::{
    bases::Round,
    delivery::is_still_there,
    docker::{Docker, WentSilent, engine_env},
};
use crate::{model::*, process::Scope};

#[derive(Clone, Copy)]
pub struct BuildRequest<'a> {
    pub image: &'a Image,
    /// The images built so far for this resource, its bases among them.
    pub built: &'a [BuiltImage],
    /// `None` for a Compose service, whose image is neither renamed nor pushed.
    pub cluster: Option<&'a ClusterInfo>,
    pub default_registry: Option<&'a Registry>,
    /// A trigger sets this, to build even if nothing changed.
    pub force: bool,
    pub may_patch: bool,
    /// Another image of the resource is built on it.
    pub is_base: bool,
    /// Edits may follow, so it pays to prepare for a patch.
    pub is_watched: bool,
    /// Set if nothing that the build has waited for can have changed its bases.
    pub round: Option<Round>,
    /// Takes the loads into Docker that no deploy waits for, and that kilter finishes before it quits.
    pub loads: &'a TaskTracker,
    /// A `docker_build` calls this, perhaps more than once, when only its export and delivery
    /// remain.
    pub steps_done: &'a (dyn Fn() + Sync),
}

impl<'a> BuildRequest<'a> {
    fn registry(&self) -> Option<&'a Registry> {
        self.cluster?.registry.as_ref().or(self.default_registry)
    }

    fn bases(&self) -> Result<Vec<&'a BuiltImage>> {
        let find = |name: &String| {
            let built = self.built.iter().find(|built| built.name == *name);
            built.with_context(|| format!("the base image {name} has not been built"))
        };
        self.image.bases.iter().map(find).collect()
    }
}

/// Builds, tags and delivers one image, or finds that all that is already done.
/// `docker` is `None` only for a `custom_build` with `skips_local_docker`.
pub async fn build(
    docker: Option<&Docker>,
    request: BuildRequest<'_>,
    scope: &Scope,
) -> Result<BuiltImage> {
    let names = ImageNames::new(&request.image.name, request.registry())?;
    if let Some(docker) = docker {
        for base in request.bases()? {
            scope.cancel.run_until_cancelled(docker.errands.until_loaded(&base.local)).await;
        }
    }
    match &request.image.build {
        Build::Docker(build) => {
            let docker = docker.context("docker_build needs Docker")?;
            // This and the largest futures within it are boxed, or a debug build overflows its stack.
            let run = Box::pin(docker_build::run(docker, build, request, &names, scope));
            scope.unless_canceled(run).await
        }
        Build::Custom(build) => custom_build::run(docker, build, request, &names, scope).await,
        Build::SyncOnly(_) => bail!("{} has no build", request.image.name),
    }
}
