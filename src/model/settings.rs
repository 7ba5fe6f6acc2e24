//! What `kilter.yaml` sets, with its defaults.

use std::{collections::BTreeMap, time::Duration};

use super::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub watch: WatchSettings,
    pub profiles: BTreeMap<String, Vec<Name>>,
    /// What `'*'` sets.
    pub defaults: ResourceSettings,
    /// Each already merged over `defaults`.
    pub resources: BTreeMap<Name, ResourceSettings>,
    /// By image name. `'*'` has been spread over the plan's images.
    pub images: BTreeMap<String, ImageSettings>,
}

impl Settings {
    pub fn of(&self, resource: &str) -> &ResourceSettings {
        self.resources.get(resource).unwrap_or(&self.defaults)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WatchSettings {
    pub debounce: Duration,
    pub poll: bool,
    pub gitignore: bool,
}

impl Default for WatchSettings {
    fn default() -> Self {
        Self { debounce: Duration::from_millis(10), poll: false, gitignore: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSettings {
    /// Of one run.
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub restart: Restart,
    /// `None` cancels a `docker_build` and queues anything else.
    pub on_change: Option<OnChange>,
    pub rerun_with_deps: bool,
    pub stop: Stop,
    pub tty: bool,
    pub debounce: Option<Duration>,
    pub restart_on_config: bool,
    pub cache: bool,
}

impl Default for ResourceSettings {
    fn default() -> Self {
        Self {
            timeout: None,
            retries: 0,
            restart: Restart::Never,
            on_change: None,
            rerun_with_deps: false,
            stop: Stop::default(),
            tty: false,
            debounce: None,
            restart_on_config: true,
            cache: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    Never,
    OnFailure,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    Queue,
    Cancel,
}

/// How a process tree is ended: `cmd`, then `signal`, then SIGKILL once `grace` is over.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub signal: i32,
    pub grace: Duration,
    /// A shell script, run with the directory and environment of the process that it stops.
    pub cmd: Option<String>,
}

impl Default for Stop {
    fn default() -> Self {
        Self { signal: libc::SIGTERM, grace: Duration::from_secs(30), cmd: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImageSettings {
    /// Of one build.
    pub timeout: Option<Duration>,
    /// `None` builds with Docker.
    pub shipwright: Option<Shipwright>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shipwright {
    pub strategy: String,
    /// The strategy is a namespaced `BuildStrategy`, not a `ClusterBuildStrategy`.
    pub namespaced_strategy: bool,
    pub push_secret: Option<String>,
    pub pull_secret: Option<String>,
    pub service_account: Option<String>,
    /// Further strategy parameters: a string or a list of strings each.
    pub params: BTreeMap<String, serde_json::Value>,
}
