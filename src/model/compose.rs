use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{FileSet, Name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ComposeProject {
    pub name: String,
    pub dir: PathBuf,
    pub files: Vec<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub profiles: Vec<String>,
    pub wait: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ComposeService {
    pub project: Arc<ComposeProject>,
    /// Its name in the project, which a renamed resource no longer has.
    pub service: String,
    /// Its resolved configuration. The service updates when this changes.
    pub config: serde_json::Value,
    /// The image that its container runs.
    pub image: String,
    /// What causes a rebuild, if Compose builds the image itself.
    pub build_watch: Option<FileSet>,
    /// Its `depends_on`, by resource name. Each is among the `resource_deps` too.
    pub depends_on: Vec<(Name, Condition)>,
}

impl ComposeService {
    /// Each place in its container where something is mounted, with the path on this machine that
    /// a bind mount shows there.
    pub fn mounts(&self) -> Vec<(PathBuf, Option<PathBuf>)> {
        // Compose doubles each `$` that it prints.
        let path =
            |text: &serde_json::Value| Some(PathBuf::from(text.as_str()?.replace("$$", "$")));
        let volumes = self.config["volumes"].as_array().into_iter().flatten();
        let source = |it: &serde_json::Value| path(&it["source"]).filter(|_| it["type"] == "bind");
        volumes.filter_map(|it| Some((path(&it["target"])?, source(it)))).collect()
    }
}

/// What a dependent waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    Started,
    /// Ready, which for a service with a health check means healthy.
    #[default]
    Ready,
    Completed,
}
