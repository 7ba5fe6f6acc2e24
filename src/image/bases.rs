//! The versions of the images that a Dockerfile builds on, as the engine's builder will find them.

use std::{
    collections::HashMap,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use bollard::models::ImageInspect;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Docker, naming::is_content_tag, recipe::DockerRecipe, store};
use crate::{formats::reference::Reference, model::RunId, process::Scope, support::dirs};

/// A build that has waited longer than this for its turn looks at its bases by itself.
const SHARED_FOR: Duration = Duration::from_secs(2);

/// A build that can use another's look at a base, if that began after it became due.
#[derive(Clone, Copy)]
pub struct Round {
    pub run: RunId,
    /// The first run that began after this one became due.
    pub due_since: RunId,
}

/// The engine's answers about bases, for the builds that became due together to share.
#[derive(Default)]
pub struct Looks(Mutex<HashMap<Reference, Look>>);

#[derive(Clone)]
struct Look {
    run: RunId,
    began: Instant,
    found: Arc<OnceCell<Option<ImageInspect>>>,
}

impl Looks {
    /// Call it after anything that may have retagged an image.
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    fn of(&self, Round { run, due_since }: Round, base: &Reference) -> Look {
        let mut looks = self.0.lock();
        looks.retain(|_, look| look.run >= due_since && look.began.elapsed() < SHARED_FOR);
        let new = || Look { run, began: Instant::now(), found: Arc::default() };
        looks.entry(base.clone()).or_insert_with(new).clone()
    }
}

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
    pub async fn version_of(&self, base: Reference, round: Option<Round>) -> Option<String> {
        let name = base.to_string();
        let inspect = || self.docker.image(&name);
        let local = match round.map(|round| self.docker.base_looks.of(round, &base)) {
            Some(look) => look.found.get_or_try_init(inspect).await.cloned(),
            None => inspect().await,
        };
        let Some(local) = local.ok()? else {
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
        format!("{}.{}", dirs::key(Path::new(self.image)), dirs::key(Path::new(&base.to_string())))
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
