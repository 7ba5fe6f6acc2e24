//! The `v1alpha1` objects that a Tiltfile or a script declares.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Applied, Button, Name, Resource};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApiObject {
    /// As Tilt's API spells it: `Cmd`, `UIButton`.
    pub kind: String,
    pub name: String,
    /// As it was written, with `apiVersion`, `kind`, `metadata`, and `spec` or `data`.
    pub body: serde_json::Value,
    /// What runs for it, as a resource that is not shown, named by [`Self::resource_name`].
    ///
    /// | kind | resource |
    /// |---|---|
    /// | `Cmd` | a local `serve_cmd` with its probe, which has `auto_init` unless it has `startOn` |
    /// | `FileWatch` | a local resource with nothing but `deps`, and no `auto_init` |
    /// | `KubernetesApply` | manifests or a custom deploy |
    /// | `KubernetesDiscovery` | no manifests, but forwards and selectors |
    ///
    /// An `Extension` that a script made is a shown resource instead, under its own name.
    pub resource: Option<Arc<Resource>>,
    pub button: Option<Button>,
    /// ConfigMaps and keys. It is disabled while there are some, and all hold `true`.
    pub disable_source: Vec<(String, String)>,
    /// `startOn` and `restartOn`: a click, or a change that one of these watches sees, starts it anew.
    pub buttons: Vec<String>,
    pub file_watches: Vec<String>,
    /// Earlier clicks do not count.
    pub start_after: Option<Timestamp>,
    /// What a `KubernetesDiscovery` looks for.
    pub discovers: Option<Arc<Applied>>,
    /// Whose pod logs are streamed: only these containers if there are some, and never those.
    pub only_containers: Vec<String>,
    pub ignore_containers: Vec<String>,
    /// Of a `KubernetesApply`, over the Tiltfile's `update_settings`.
    pub timeout: Option<Duration>,
    pub server_side_apply: bool,
}

impl ApiObject {
    /// No resource's name has a `/`, so this cannot clash with one.
    pub fn resource_name(kind: &str, name: &str) -> Name {
        format!("{kind}/{name}").into()
    }

    /// The resource whose log gets its output.
    pub fn log(&self) -> Option<Name> {
        self.body["metadata"]["annotations"]["tilt.dev/resource"].as_str().map(Name::from)
    }
}

/// As Go reads a boolean.
pub fn is_true(text: &str) -> bool {
    matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE")
}
