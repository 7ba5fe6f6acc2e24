//! The versions of the images that a Dockerfile builds on, as the engine's builder will find them.

use std::path::Path;

use itertools::Itertools;
use parking_lot::Mutex;

use super::{Docker, naming::is_content_tag, recipe::DockerRecipe, store};
use crate::{formats::reference::Reference, process::Scope, support::dirs};

pub struct Bases<'a> {
    docker: &'a Docker,
    recipe: &'a DockerRecipe<'a>,
    /// The name of the image that is built on them.
    image: &'a str,
    scope: &'a Scope,
    /// Those whose registry gave no answer, so that its last one stands in.
    unchecked: Mutex<Vec<Reference>>,
}

impl<'a> Bases<'a> {
    pub fn new(
        docker: &'a Docker,
        recipe: &'a DockerRecipe<'a>,
        image: &'a str,
        scope: &'a Scope,
    ) -> Self {
        Self { docker, recipe, image, scope, unchecked: Mutex::default() }
    }

    /// The builder takes the engine's own copy of an image if it has one for the platform, except
    /// that with containerd's image store it asks the registry first.
    pub async fn version_of(&self, base: Reference) -> Option<String> {
        let Some(local) = self.docker.image(&base.to_string()).await.ok()? else {
            return self.version_in_registry(base).await;
        };
        let in_containerd = local.descriptor.is_some()
            || local.graph_driver.is_some_and(|it| it.name == "overlayfs");
        let architecture = local.architecture.unwrap_or_default();
        match &self.recipe.platform {
            Some(platform) if !platform.split('/').any(|part| part == architecture) => {
                Some(local.id? + &self.version_in_registry(base).await?)
            }
            _ if in_containerd && !base.tag.as_deref().is_some_and(is_content_tag) => {
                Some(local.id? + &self.version_in_registry(base).await.unwrap_or_default())
            }
            _ => {
                // A builder that keeps the base which it pulled has not changed its version.
                let last: String = store::load(&self.record(&base));
                let is_last = |name: &String| name.rsplit('@').next() == Some(&last);
                if local.repo_digests.iter().flatten().any(is_last) { Some(last) } else { local.id }
            }
        }
    }

    /// Offline, it is the version that this image's last look found.
    async fn version_in_registry(&self, base: Reference) -> Option<String> {
        let record = self.record(&base);
        let current = self.docker.base_digest(&base, self.scope).await;
        let last: String = store::load(&record);
        match &current {
            Some(current) if *current != last => store::save(&record, current),
            None if !last.is_empty() => {
                self.unchecked.lock().push(base);
                return Some(last);
            }
            _ => {}
        }
        current
    }

    fn record(&self, base: &Reference) -> String {
        let owner = self.recipe.build.context.join(self.image);
        format!("{}.{}", dirs::key(&owner), dirs::key(Path::new(&base.to_string())))
    }

    /// For when a build is skipped on the word of [`Self::version_of`].
    pub fn warn_if_unchecked(&self) {
        let bases = self.unchecked.lock().iter().unique().join(", ");
        if !bases.is_empty() {
            let image = self.image;
            self.scope.log.warn(format!(
                "Cannot look up {bases}, so the recorded build of {image} may have an older base"
            ));
        }
    }
}
