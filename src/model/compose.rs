use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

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

impl ComposeProject {
    /// The folder's name, by Compose's rules.
    pub fn default_name(dir: &Path) -> String {
        let mut name = dir.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.retain(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        name.trim_start_matches(['_', '-']).into()
    }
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
    /// The Tiltfile's images that Compose builds it on: the [`super::Image::name`] of each, and the
    /// reference by which the build asks for it.
    pub bases: Vec<(String, String)>,
    /// Its `depends_on`, by resource name. Each is among the `resource_deps` too.
    pub depends_on: Vec<(Name, Condition)>,
    /// The checkout is isolated, and uses the same containers as the others for this service.
    pub shared: bool,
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

    /// What it uses of other services' containers, by their names in the project.
    pub fn shares(&self) -> impl Iterator<Item = (&str, SharedPart)> {
        let keys = [
            ("network_mode", SharedPart::Network),
            ("ipc", SharedPart::Ipc),
            ("pid", SharedPart::Processes),
        ];
        let namespaces = keys.into_iter().filter_map(|(key, shared)| {
            Some((self.config[key].as_str()?.strip_prefix("service:")?, shared))
        });
        let sources = self.config["volumes_from"].as_array().into_iter().flatten();
        let services =
            sources.filter_map(|it| it.as_str()).filter(|it| !it.starts_with("container:"));
        namespaces
            .chain(services.filter_map(|it| Some((it.split(':').next()?, SharedPart::Volumes))))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SharedPart {
    Network,
    Ipc,
    Processes,
    Volumes,
}

impl fmt::Display for SharedPart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Network => "network",
            Self::Ipc => "IPC namespace",
            Self::Processes => "processes",
            Self::Volumes => "volumes",
        })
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
