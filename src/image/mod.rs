//! Building images and delivering them to the cluster.

use anyhow::Result;

use crate::{
    model::*,
    process::{Host, Scope},
};

/// A connected Docker engine. Cheap to clone.
#[derive(Clone)]
pub struct Docker;

pub struct Request<'a> {
    pub image: &'a Image,
    /// The images built so far for this resource, its bases among them.
    pub built: &'a [BuiltImage],
    /// `None` for a Compose service: nothing is renamed or pushed.
    pub cluster: Option<&'a ClusterInfo>,
    pub default_registry: Option<&'a Registry>,
    /// A trigger: build even if nothing changed.
    pub force: bool,
}

impl Docker {
    /// The engine that the `docker` command would use, or with `cluster`, the one that builds for
    /// it (minikube's own). An error says what is wrong and what to try.
    pub async fn connect(_host: &Host, _cluster: Option<&ClusterInfo>) -> Result<Self> {
        todo!()
    }
    pub fn api(&self) -> &bollard::Docker {
        todo!()
    }
    /// Whether it answers now.
    pub async fn ping(&self) -> Result<()> {
        todo!()
    }
    /// Removes kilter's own old builds of these images.
    pub async fn prune(
        &self,
        _images: &[BuiltImage],
        _options: PruneOptions,
        _scope: &Scope,
    ) -> Result<()> {
        todo!()
    }
}

/// Builds, tags and delivers one image, or finds that all that is already done.
/// `docker` is `None` only for a `custom_build` with `skips_local_docker`.
pub async fn build(
    _docker: Option<&Docker>,
    _request: Request<'_>,
    _scope: &Scope,
) -> Result<BuiltImage> {
    todo!()
}
