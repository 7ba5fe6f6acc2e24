//! A declared `v1alpha1` object, with what has been worked out for running it.

use std::{ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Applied, Button, Resource, v1alpha1::Declaration};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiObject {
    /// Its paths are absolute.
    pub declaration: Declaration,
    /// The hidden resource that carries the object out, named by [`Declaration::full_name`].
    ///
    /// | kind | resource |
    /// |---|---|
    /// | `Cmd` | a local `serve_cmd` with its probe, which has `auto_init` unless it has `startOn` |
    /// | `FileWatch` | a local resource with nothing but `deps`, and no `auto_init` |
    /// | `KubernetesApply` | manifests or a custom deploy |
    /// | `KubernetesDiscovery` | no manifests, but forwards and selectors |
    ///
    /// An `Extension` that a script made has a shown resource instead, under its own name.
    pub resource: Option<Arc<Resource>>,
    /// A `UIButton`, as the UI shows it.
    pub button: Option<Button>,
    /// The objects whose pods a `KubernetesDiscovery` looks for.
    pub discovers: Option<Arc<Applied>>,
}

impl ApiObject {
    pub fn new(declaration: Declaration) -> Self {
        Self { declaration, resource: None, button: None, discovers: None }
    }
}

impl Deref for ApiObject {
    type Target = Declaration;

    fn deref(&self) -> &Declaration {
        &self.declaration
    }
}
