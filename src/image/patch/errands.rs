//! What patches share between builds: work in the background, and connections to registries.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use crate::{formats::reference::Reference, image::registry::Repository, process::Scope};

#[derive(Default)]
pub struct Errands {
    /// The images on their way into Docker, by name and by ID. A token is cancelled on arrival.
    loading: Mutex<HashMap<String, CancellationToken>>,
    /// These two are by the image's declared name.
    surveys: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
    survey_turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// Surveys that nothing waits for take turns, since each reads a whole image.
    pub(super) in_background: tokio::sync::Mutex<()>,
    /// By domain. `None` is a registry that is left to Docker.
    registries: Mutex<HashMap<String, Option<Repository>>>,
}

impl Errands {
    /// Returns at once, unless this image is on its way into Docker.
    pub async fn until_loaded(&self, image: &str) {
        let loading = self.loading.lock().get(image).cloned();
        if let Some(loaded) = loading {
            loaded.cancelled().await;
        }
    }

    pub(super) fn load_later(
        &self,
        names: [String; 2],
        tasks: &TaskTracker,
        load: impl Future<Output = ()> + Send + 'static,
    ) {
        let (loaded, mut loading) = (CancellationToken::new(), self.loading.lock());
        loading.retain(|_, loaded| !loaded.is_cancelled());
        loading.extend(names.map(|name| (name, loaded.clone())));
        tasks.spawn(async move {
            let _announce = loaded.drop_guard();
            load.await
        });
    }

    /// Ends the survey of the image's earlier build.
    pub(super) fn survey_later(
        &self,
        image: &str,
        survey: impl Future<Output = ()> + Send + 'static,
    ) {
        self.surveys.lock().insert(image.into(), AbortOnDropHandle::new(tokio::spawn(survey)));
    }

    pub(super) async fn turn_to_survey(&self, image: &str) -> OwnedMutexGuard<()> {
        let turn = self.survey_turns.lock().entry(image.into()).or_default().clone();
        turn.lock_owned().await
    }

    pub(super) fn repository(&self, image: &Reference, scope: &Scope) -> Option<Repository> {
        let mut registries = self.registries.lock();
        let first = || Some(Repository::new(image.clone(), None));
        let registry = registries.entry(image.domain.clone()).or_insert_with(first).as_ref()?;
        Some(registry.beside(image.clone(), Some(scope.clone())))
    }

    /// The next push connects anew, with a fresh login, or else it is left to Docker.
    pub(super) fn hang_up(&self, image: &Reference, may_retry: bool) {
        let next = may_retry.then(|| Repository::new(image.clone(), None));
        self.registries.lock().insert(image.domain.clone(), next);
    }
}
