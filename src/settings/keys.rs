//! The keys of `kilter.yaml`, as they are written. Their doc comments go into its JSON Schema, and
//! editors show them to users.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{
    forwards::ForwardKeys,
    values::{ByName, GoDuration, Signal, TimeLimit},
};
use crate::model::{OnChange, ReadyWhen, Restart, StrategyKind};

/// kilter's settings for one project. The file lies beside the Tiltfile.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "kilter.yaml"))]
#[serde(default, deny_unknown_fields)]
pub struct SettingsFile {
    /// How files are watched.
    pub watch: Option<WatchKeys>,
    /// Named lists of resources. `--profile NAME` enables only those, and what they depend on.
    #[cfg_attr(test, schemars(with = "ByName<Vec<String>>"))]
    pub profiles: ByName<Vec<Spanned<String>>>,
    /// Settings by the name of a resource. Those of `'*'` apply to every resource.
    pub resources: ByName<ResourceKeys>,
    /// Settings by the name of an image. Those of `'*'` apply to every image.
    pub images: ByName<ImageKeys>,
    /// `worktrees` isolates every linked git worktree, as if it were started with `--isolate`.
    pub isolate: Option<IsolateWhen>,
    /// What all checkouts use one of: resources by name, and Kubernetes objects as `Kind/name`.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub shared: Option<Vec<Spanned<String>>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum IsolateWhen {
    Never,
    Worktrees,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct WatchKeys {
    /// How long the files must be quiet before a run starts. The default is 10ms.
    pub debounce: Option<GoDuration>,
    /// Scan for changes. Use it on mounts that send no file events.
    pub poll: bool,
    /// Also ignore what `.gitignore` files list.
    pub gitignore: bool,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ResourceKeys {
    /// The longest that one run may take. `0` lifts a limit that `'*'` has set.
    pub timeout: Option<TimeLimit>,
    /// How often to repeat a run that failed or timed out. The default is 0.
    pub retries: Option<u32>,
    /// Whether to start a `serve_cmd` again when it ends. The default is `never`.
    pub restart: Option<Restart>,
    /// What a change does to a run under way. By default, only a `docker_build` is canceled.
    pub on_change: Option<OnChange>,
    /// Run again after each successful run of one of its `resource_deps`.
    pub rerun_with_deps: Option<bool>,
    /// How its processes are stopped.
    pub stop: Option<StopKeys>,
    /// Give its local commands a terminal, which you can type into from the UI.
    pub tty: Option<bool>,
    /// How long its files must be quiet. The default is `watch.debounce`.
    pub debounce: Option<GoDuration>,
    /// What makes its custom objects ready: a condition or a JSONPath, or one for each kind.
    pub ready_when: Option<ReadyWhen>,
    /// With `false`, its pods are not replaced when a ConfigMap or Secret that they read changes.
    pub restart_on_config: Option<bool>,
    /// Skip its local `cmd` at the start, if that and its `deps` are as at its last success.
    pub cache: Option<bool>,
    /// A shell script that undoes its local `cmd`. `kilter down` runs it.
    pub teardown: Option<String>,
    /// Port-forwards to a Service, to pods with certain labels, or to its own pods.
    #[cfg_attr(test, schemars(with = "Option<Vec<ForwardKeys>>"))]
    pub forwards: Option<Vec<Spanned<ForwardKeys>>>,
}

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct StopKeys {
    /// The signal that asks them to end. The default is TERM.
    pub signal: Option<Signal>,
    /// How long they get before SIGKILL. The default is 30s.
    pub grace: Option<GoDuration>,
    /// A shell script that runs before the signal is sent.
    pub cmd: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ImageKeys {
    /// `shipwright` builds the image in the cluster. The default is `docker`.
    pub builder: Option<BuilderName>,
    /// The longest that one build may take. With Shipwright, the default is 30m.
    pub timeout: Option<TimeLimit>,
    /// With `false`, every change builds the image, and none is added to the last build as a layer.
    pub patch: Option<bool>,
    /// The name of Shipwright's build strategy. The default is `buildkit`.
    pub strategy: Option<String>,
    /// The kind of that strategy. The default is `ClusterBuildStrategy`.
    pub strategy_kind: Option<StrategyKind>,
    /// The Secret with which Shipwright pushes the image.
    pub push_secret: Option<String>,
    /// The Secret with which Shipwright pulls the source files. The default is `push_secret`.
    pub pull_secret: Option<String>,
    /// The account that Shipwright's build runs as. `.generate` makes one for each build.
    pub service_account: Option<String>,
    /// Further parameters of the strategy. Each is a string or a list.
    pub params: Option<BTreeMap<String, serde_json::Value>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum BuilderName {
    Docker,
    Shipwright,
}
