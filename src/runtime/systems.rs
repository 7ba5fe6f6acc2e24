//! Docker and the cluster, connected when first needed.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::sync::OnceCell;

use super::{Workspace, prompt, shared::Shared};
use crate::{
    compose::Compose,
    engine::Event,
    image::Docker,
    k8s::{Cluster, Prompts},
    model::{Product, System, backoff},
};

/// A refused connection costs nothing, and whoever has just started Docker is waiting.
const MAX_RETRY: Duration = Duration::from_secs(2);

pub struct Systems {
    /// What the cluster's credential plugin has said, while it runs.
    pub login_prompt: prompt::Shown,
    prompts: Prompts,
    workspace: Arc<Workspace>,
    cluster: OnceCell<Cluster>,
    docker: OnceCell<Docker>,
    minikube: OnceCell<Docker>,
    compose: OnceCell<Compose>,
}

impl Systems {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        let (cluster, docker, minikube, compose) = Default::default();
        let login_prompt = prompt::Shown::default();
        let prompts = prompt::prompts(workspace.store.clone(), login_prompt.clone());
        Self { login_prompt, prompts, workspace, cluster, docker, minikube, compose }
    }

    pub async fn cluster(&self) -> Result<&Cluster> {
        let connect = || async {
            Cluster::connect_with(self.workspace.kubeconfig()?, self.prompts.clone()).await
        };
        self.cluster.get_or_try_init(connect).await
    }

    pub async fn docker(&self) -> Result<&Docker> {
        self.docker.get_or_try_init(|| Docker::connect(&self.workspace.host, None)).await
    }

    /// The engine whose images this cluster runs.
    pub async fn docker_for(&self, cluster: Option<&Cluster>) -> Result<&Docker> {
        match cluster.map(Cluster::info).filter(|info| info.context.product == Product::Minikube) {
            None => self.docker().await,
            info => {
                self.minikube.get_or_try_init(|| Docker::connect(&self.workspace.host, info)).await
            }
        }
    }

    pub async fn compose(&self) -> Result<&Compose> {
        let connect = || async { Ok(Compose::new(self.docker().await?.clone())) };
        self.compose.get_or_try_init(connect).await
    }

    /// After a deploy it always is.
    pub fn connected_cluster(&self) -> Option<&Cluster> {
        self.cluster.get()
    }

    pub fn connected_compose(&self) -> Option<&Compose> {
        self.compose.get()
    }

    /// Whether it answers now.
    pub async fn reach(&self, system: System) -> Result<()> {
        match (system, self.cluster.get(), self.docker.get()) {
            (System::Cluster, Some(cluster), _) => cluster.ping().await,
            (System::Cluster, None, _) => self.cluster().await.map(drop),
            (System::Docker, _, Some(docker)) => docker.ping().await,
            (System::Docker, _, None) => self.docker().await.map(drop),
        }
    }

    /// Returns once it answers, and tells `failed` of each attempt until then.
    pub async fn await_reach(&self, system: System, mut failed: impl FnMut(String)) {
        for failures in 0.. {
            let Err(error) = self.reach(system).await else { return };
            failed(format!("{error:#}"));
            tokio::time::sleep(backoff(failures).min(MAX_RETRY)).await;
        }
    }
}

pub async fn connect(shared: Arc<Shared>, system: System) {
    let report = |result| shared.report(Event::Connected { system, result });
    shared.systems.await_reach(system, |error| report(Err(error))).await;
    report(Ok(()));
}
