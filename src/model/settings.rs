//! What `kilter.yaml` sets, with its defaults.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Build, Cmd, Image, Kind, KubeContext, Name, PortForward, Product, ReadyWhen, Resource, System,
    suggestion,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub watch: WatchSettings,
    pub profiles: BTreeMap<String, Vec<Name>>,
    /// The settings of a resource that the file does not name: what `'*'` sets.
    pub defaults: ResourceSettings,
    /// Each value is already merged over `defaults`.
    pub resources: BTreeMap<Name, ResourceSettings>,
    pub image_defaults: ImageSettings,
    /// The key is an image's name. Each value is already merged over `image_defaults`.
    pub images: BTreeMap<String, ImageSettings>,
    /// `isolate: worktrees`
    pub isolate_worktrees: bool,
    pub shared: super::SharedList,
    /// Each resource that the file names, with the line that names it: `kilter.yaml:7`.
    pub mentions: Vec<(Name, String)>,
}

impl Settings {
    pub fn of(&self, resource: &Resource) -> &ResourceSettings {
        static BUILT_IN: LazyLock<ResourceSettings> = LazyLock::new(ResourceSettings::default);
        // `'*'` covers neither Tiltfiles nor hidden resources, where its timeout or retries would
        // surprise.
        let defaults = if matches!(resource.kind, Kind::Tiltfile(_)) || resource.name.contains('/')
        {
            &BUILT_IN
        } else {
            &self.defaults
        };
        self.resources.get(&resource.name).unwrap_or(defaults)
    }

    /// What `down` runs for a local `cmd`, in that one's folder and environment.
    pub fn teardown(&self, resource: &Resource) -> Option<Cmd> {
        let Cmd { argv, .. } = Cmd::shell(self.of(resource).teardown.as_ref()?);
        Some(Cmd { argv, ..resource.cmd()?.clone() })
    }

    pub fn of_image(&self, image: &Image) -> &ImageSettings {
        self.images.get(&image.name).unwrap_or(&self.image_defaults)
    }

    /// Only a `docker_build` has a choice of builder, whatever `'*'` says.
    pub fn builder(&self, image: &Image) -> &ImageBuilder {
        match image.build {
            Build::Docker(_) => &self.of_image(image).builder,
            Build::Custom(_) | Build::SyncOnly(_) => &ImageBuilder::Local,
        }
    }

    pub fn builds_with_docker(&self, image: &Image) -> bool {
        match &image.build {
            Build::Docker(_) => !self.builder(image).is_in_cluster(),
            Build::Custom(custom) => !custom.skips_local_docker,
            Build::SyncOnly(_) => false,
        }
    }

    /// What must be up for this resource to run.
    pub fn systems_needed(
        &self,
        resource: &Resource,
        context: Option<&KubeContext>,
    ) -> impl Iterator<Item = System> + use<> {
        // minikube builds in an engine of its own, which is reached through the cluster.
        let own_engine = context.is_some_and(|context| context.product == Product::Minikube);
        let builds = resource.images.iter().any(|image| self.builds_with_docker(image));
        let (cluster, docker) = match resource.kind {
            Kind::Kubernetes(_) => (true, builds && !own_engine),
            Kind::Compose(_) => (false, true),
            Kind::Tiltfile(_) | Kind::Local(_) => (false, false),
        };
        cluster.then_some(System::Cluster).into_iter().chain(docker.then_some(System::Docker))
    }

    /// Fails for the first mention of a resource that is not among `known`.
    pub fn check_resources(&self, known: &[Name]) -> Result<(), String> {
        let Some((name, location)) = self.mentions.iter().find(|(name, _)| !known.contains(name))
        else {
            return Ok(());
        };
        let nearest = suggestion(name, known.iter().map(|name| &**name));
        Err(format!("{location}: no resource is named {:?}{nearest}", &**name))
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
    /// The time limit of one run.
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub restart: Restart,
    /// `None` cancels a `docker_build` and queues anything else.
    pub on_change: Option<OnChange>,
    pub rerun_with_deps: bool,
    pub stop: Stop,
    pub tty: bool,
    pub debounce: Option<Duration>,
    pub ready_when: ReadyWhen,
    pub restart_on_config: bool,
    pub cache: bool,
    /// A shell script: see [`Settings::teardown`].
    pub teardown: Option<String>,
    pub forwards: Vec<PortForward>,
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
            ready_when: ReadyWhen::default(),
            restart_on_config: true,
            cache: false,
            teardown: None,
            forwards: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    Never,
    OnFailure,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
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

#[derive(Clone, Debug, PartialEq)]
pub struct ImageSettings {
    /// The time limit of one build.
    pub timeout: Option<Duration>,
    pub builder: ImageBuilder,
    /// Whether an edit may become a layer on the last build, in place of a new build.
    pub patch: bool,
}

impl Default for ImageSettings {
    fn default() -> Self {
        Self { timeout: None, builder: ImageBuilder::default(), patch: true }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ImageBuilder {
    /// This machine builds the image, with Docker or with a `custom_build`'s command.
    #[default]
    Local,
    Shipwright(Shipwright),
}

impl ImageBuilder {
    pub fn is_in_cluster(&self) -> bool {
        matches!(self, Self::Shipwright(_))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shipwright {
    pub strategy: String,
    pub strategy_kind: StrategyKind,
    pub push_secret: Option<String>,
    pub pull_secret: Option<String>,
    pub service_account: Option<String>,
    /// Further strategy parameters: a string or a list of strings each.
    pub params: BTreeMap<String, serde_json::Value>,
}

/// The variants are named as Shipwright's kinds are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(description = ""))]
pub enum StrategyKind {
    #[default]
    ClusterBuildStrategy,
    BuildStrategy,
}
