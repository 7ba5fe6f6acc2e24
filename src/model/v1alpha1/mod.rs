//! The objects of Tilt's API, as a Tiltfile or a script declares them.
//!
//! JSON comes in through [`Declaration::from_json`], and goes out through [`Declaration::to_json`]
//! with exactly the fields that were given. A status is never stored: `api::objects` computes it.

mod fields;
mod json;
mod specs;

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::{fields::*, specs::*};
use super::Name;

pub const API_VERSION: &str = "tilt.dev/v1alpha1";

/// Every kind that `get` knows, spelled as in Tilt. Only those in [`Spec`] can be declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ObjectKind {
    Cluster,
    Cmd,
    CmdImage,
    ConfigMap,
    DockerComposeService,
    DockerImage,
    Extension,
    ExtensionRepo,
    FileWatch,
    ImageMap,
    KubernetesApply,
    KubernetesDiscovery,
    LiveUpdate,
    PodLogStream,
    PortForward,
    Session,
    Tiltfile,
    UIButton,
    UIResource,
    UISession,
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Spec {
    Cmd(Box<CmdSpec>),
    /// A ConfigMap has `data` where the others have a `spec`.
    ConfigMap(TextMap),
    Extension(ExtensionSpec),
    ExtensionRepo(ExtensionRepoSpec),
    FileWatch(FileWatchSpec),
    KubernetesApply(Box<KubernetesApplySpec>),
    KubernetesDiscovery(KubernetesDiscoverySpec),
    UIButton(UIButtonSpec),
}

impl Declaration {
    pub fn new(name: &str, spec: Spec) -> Self {
        Self { metadata: Metadata { name: name.to_owned().into(), ..Metadata::default() }, spec }
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn kind(&self) -> ObjectKind {
        match self.spec {
            Spec::Cmd(_) => ObjectKind::Cmd,
            Spec::ConfigMap(_) => ObjectKind::ConfigMap,
            Spec::Extension(_) => ObjectKind::Extension,
            Spec::ExtensionRepo(_) => ObjectKind::ExtensionRepo,
            Spec::FileWatch(_) => ObjectKind::FileWatch,
            Spec::KubernetesApply(_) => ObjectKind::KubernetesApply,
            Spec::KubernetesDiscovery(_) => ObjectKind::KubernetesDiscovery,
            Spec::UIButton(_) => ObjectKind::UIButton,
        }
    }

    /// No two objects have the same key.
    pub fn key(&self) -> (ObjectKind, String) {
        (self.kind(), self.name().into())
    }

    /// `Kind/name`, which names its hidden resource. The name of a shown resource has no `/`.
    pub fn full_name(&self) -> Name {
        format!("{}/{}", self.kind(), self.name()).into()
    }

    /// The resource whose log gets this object's output.
    pub fn log(&self) -> Option<Name> {
        self.metadata.annotations.get("tilt.dev/resource").map(|name| name.as_str().into())
    }

    pub fn is_about_extensions(&self) -> bool {
        matches!(self.spec, Spec::Extension(_) | Spec::ExtensionRepo(_))
    }

    /// The object is disabled while it has some of these ConfigMap keys, and all of them are true.
    pub fn disable_sources(&self) -> impl Iterator<Item = &ConfigMapDisableSource> {
        let source = match &self.spec {
            Spec::Cmd(spec) => spec.disable_source.given(),
            Spec::FileWatch(spec) => spec.disable_source.given(),
            Spec::KubernetesApply(spec) => spec.disable_source.given(),
            _ => None,
        };
        source.into_iter().flat_map(|it| it.every_config_map.iter().chain(it.config_map.given()))
    }

    pub fn starts_on_click(&self, button: &str, at: Timestamp) -> bool {
        let start_on = if let Spec::Cmd(cmd) = &self.spec { cmd.start_on.given() } else { None };
        let lists = [start_on.map(|on| &on.ui_buttons), self.restart_on().map(|on| &on.ui_buttons)];
        lists.into_iter().flatten().any(|buttons| buttons.iter().any(|name| name == button))
            && start_on.and_then(|on| on.start_after.time()).is_none_or(|after| after <= at)
    }

    /// Whether a change that the `FileWatch` of this name sees starts the object anew.
    pub fn starts_on_change(&self, watch: &str) -> bool {
        self.restart_on().is_some_and(|on| on.file_watches.iter().any(|name| name == watch))
    }

    fn restart_on(&self) -> Option<&RestartOnSpec> {
        match &self.spec {
            Spec::Cmd(spec) => spec.restart_on.given(),
            Spec::KubernetesApply(spec) => spec.restart_on.given(),
            _ => None,
        }
    }

    /// Which containers of its pods have their logs streamed.
    pub fn pod_logs(&self) -> Option<&PodLogStreamTemplateSpec> {
        match &self.spec {
            Spec::KubernetesApply(spec) => spec.pod_log_stream_template_spec.given(),
            Spec::KubernetesDiscovery(spec) => spec.pod_log_stream_template_spec.given(),
            _ => None,
        }
    }
}
