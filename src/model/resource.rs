use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{ComposeService, Condition, Image, Kubernetes, Link, Local, Name};

/// A resource, as its Tiltfile declares it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub name: Name,
    pub labels: Vec<String>,
    /// Declared links and a Compose service's published ports. Port-forwards add theirs when run.
    pub links: Vec<Link>,
    pub trigger_mode: TriggerMode,
    pub auto_init: bool,
    /// Each names a resource of the same plan.
    pub resource_deps: Vec<Name>,
    /// The hooks and workloads of its Helm chart that go before it, and what it waits for of each.
    pub helm_order: Vec<(Name, Condition)>,
    /// Every image that it needs, bases first.
    pub images: Vec<Arc<Image>>,
    pub kind: Kind,
}

impl Resource {
    /// An automatic resource with no labels, links, dependencies or images.
    pub fn new(name: impl Into<Name>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            labels: Vec::new(),
            links: Vec::new(),
            trigger_mode: TriggerMode::Auto,
            auto_init: true,
            resource_deps: Vec::new(),
            helm_order: Vec::new(),
            images: Vec::new(),
            kind,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Tiltfile(Box<Tiltfile>),
    Local(Box<Local>),
    Kubernetes(Box<Kubernetes>),
    Compose(Box<ComposeService>),
}

/// A Tiltfile is a resource like any other: its run is a load, and it owns the resources that it declares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tiltfile {
    pub origin: Origin,
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// The project's own Tiltfile, by absolute path.
    Main(PathBuf),
    /// A `v1alpha1.extension`. `repo` is `None` if no `extension_repo` is named `repo_name`.
    Extension { name: String, repo_name: String, repo: Option<ExtensionRepo>, path: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExtensionRepo {
    pub url: String,
    pub git_ref: String,
    pub git_subpath: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TriggerMode {
    #[default]
    Auto,
    Manual,
}

impl TriggerMode {
    /// Tilt's API has one number for this and `auto_init`.
    pub fn tilt_number(self, auto_init: bool) -> u8 {
        match (self, auto_init) {
            (Self::Auto, true) => 0,
            (Self::Manual, true) => 1,
            (Self::Manual, false) => 2,
            (Self::Auto, false) => 3,
        }
    }
}
