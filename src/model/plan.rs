use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{ApiObject, FileRead, IgnoreRules, Name, Registry, Resource};

/// The release of Tilt whose API and command line kilter has.
pub const TILT_VERSION: &str = "0.37.6";

/// The outcome of evaluating one Tiltfile.
#[derive(Clone, Debug)]
pub struct Load {
    /// An error's first line leads with `Tiltfile:LINE`.
    pub plan: Result<Arc<Plan>, String>,
    /// What was read, up to the failure if there was one. A change to any of it reloads.
    pub reads: Vec<FileRead>,
    /// `.tiltignore`, `watch_settings` and the like: they silence every watch of this Tiltfile.
    pub watch_ignores: Vec<IgnoreRules>,
    /// The first line of each of the first few.
    pub warnings: Vec<String>,
}

impl Load {
    pub fn failed(error: String) -> Self {
        Self {
            plan: Err(error),
            reads: Vec::new(),
            watch_ignores: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

/// Everything that one Tiltfile asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// In Tilt's order, followed by the extensions that run as Tiltfiles of their own.
    pub resources: Vec<Arc<Resource>>,
    /// The resources that the args or `config.set_enabled_resources` leave out.
    pub disabled: BTreeSet<Name>,
    /// What the `v1alpha1.*` calls declared.
    pub objects: Vec<Arc<ApiObject>>,
    pub options: Options,
}

/// Settings made in a Tiltfile. Only the main Tiltfile's count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// Only if the Tiltfile sets it, since it then holds to the letter.
    pub max_parallel_updates: Option<usize>,
    pub upsert_timeout: Duration,
    pub server_side_apply: bool,
    pub shows_secrets: bool,
    pub default_registry: Option<Registry>,
    pub ci: CiOptions,
    pub prune: PruneOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_parallel_updates: None,
            upsert_timeout: Duration::from_secs(30),
            server_side_apply: false,
            shows_secrets: false,
            default_registry: None,
            ci: CiOptions::default(),
            prune: PruneOptions::default(),
        }
    }
}

/// What `ci_settings` was given. A zero timeout means none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CiOptions {
    pub k8s_grace_period: Option<Duration>,
    pub timeout: Option<Duration>,
    pub readiness_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PruneOptions {
    pub enabled: bool,
    pub max_age: Duration,
    /// Prune after this many builds, instead of by `interval`.
    pub num_builds: Option<usize>,
    pub interval: Duration,
    pub keep_recent: usize,
}

impl Default for PruneOptions {
    fn default() -> Self {
        Self {
            enabled: true,
            max_age: Duration::from_hours(6),
            num_builds: None,
            interval: Duration::from_hours(1),
            keep_recent: 2,
        }
    }
}
