//! Noticing that something else has put another container in the place of a service's own.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::status::ContainerStatus;
use crate::model::ComposeService;

/// What a container was made from. One that is recreated from the same files has the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    config_hash: String,
    image: String,
    dir: String,
}

impl Origin {
    pub fn of(labels: Option<&HashMap<String, String>>) -> Self {
        let label = |key: &str| labels?.get(&format!("com.docker.compose.{key}")).cloned();
        let [config_hash, image, dir] = ["config-hash", "image", "project.working_dir"]
            .map(|key| label(key).unwrap_or_default());
        Self { config_hash, image, dir }
    }

    fn runs_like(&self, other: &Self) -> bool {
        (&self.config_hash, &self.image) == (&other.config_hash, &other.image)
    }
}

/// By project and service: the containers that kilter has started. It has none while it starts others.
#[derive(Default)]
pub struct Started(Mutex<HashMap<(String, String), Vec<Origin>>>);

fn key(service: &ComposeService) -> (String, String) {
    (service.project.name.clone(), service.service.clone())
}

impl Started {
    pub fn set(&self, service: &ComposeService, origins: Vec<Origin>) {
        self.0.lock().insert(key(service), origins);
    }

    /// Says so, if one of these containers does not run what kilter started.
    pub fn replacement(&self, service: &ComposeService, now: &[ContainerStatus]) -> Option<String> {
        let started = self.0.lock();
        let ours = started.get(&key(service)).filter(|ours| !ours.is_empty())?;
        let other = now.iter().find(|it| !ours.iter().any(|own| own.runs_like(&it.origin)))?;
        Some(format!(
            "container {} was replaced from outside, by Compose in {}. A trigger brings yours back",
            other.container.name, other.origin.dir
        ))
    }
}
