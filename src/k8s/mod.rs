//! The Kubernetes cluster.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::sync::watch;

use crate::{logs::Log, model::*, process::Scope};

/// The user's kubeconfig as it was at the start, on one context.
#[derive(Clone)]
pub struct Kubeconfig;

impl Kubeconfig {
    /// `None` if there is no kubeconfig or no current context. It connects to nothing.
    pub fn load(_context: Option<&str>, _namespace: Option<&str>) -> Result<Option<Self>> {
        Ok(None)
    }
    pub fn context(&self) -> KubeContext {
        todo!()
    }
    /// Writes a copy for child processes, readable by this user alone.
    pub fn write_to(&self, _path: &Path) -> Result<()> {
        todo!()
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Cluster;

pub struct Deployment<'a> {
    pub spec: &'a Kubernetes,
    pub images: &'a [Arc<Image>],
    pub built: &'a [BuiltImage],
    /// A trigger: recreate the workloads, and apply what only a trigger applies.
    pub force: bool,
    /// Every ConfigMap and Secret in the plan, for restarting the pods that read an edited one.
    pub configs: &'a [Arc<Object>],
    pub restart_on_config: bool,
    pub options: &'a Options,
}

/// The ConfigMaps and Secrets among `configs` that this resource's pods read only when they start.
/// When that list changes, the resource is deployed again.
pub fn configs_read_at_start(_spec: &Kubernetes, _configs: &[Arc<Object>]) -> Vec<Arc<Object>> {
    Vec::new()
}

/// What `follow` follows.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// The run that applied it.
    pub run: RunId,
    pub spec: Arc<Kubernetes>,
    pub applied: Arc<Applied>,
    /// Where a forward with no host of its own binds. Empty for loopback.
    pub host: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deletion {
    /// A removed line or a disable: volumes, namespaces and CRDs are kept, and the log says so.
    Removal,
    Down {
        namespaces: bool,
    },
}

impl Cluster {
    /// An error says what is wrong and what to try.
    pub async fn connect(_kubeconfig: &Kubeconfig) -> Result<Self> {
        todo!()
    }
    pub fn info(&self) -> &ClusterInfo {
        todo!()
    }
    /// Whether it answers now.
    pub async fn ping(&self) -> Result<()> {
        todo!()
    }
    /// Applies objects or runs a custom deploy. What already matches the cluster is skipped.
    pub async fn deploy(&self, _deployment: Deployment<'_>, _scope: &Scope) -> Result<Applied> {
        todo!()
    }
    /// In reverse order, honouring `tilt.dev/down-policy`. What is already gone is no error.
    pub async fn delete(
        &self,
        _objects: &[ObjectId],
        _deletion: Deletion,
        _timeout: Duration,
        _scope: &Scope,
    ) -> Result<()> {
        todo!()
    }
    /// Until dropped: reports the state of the target's pods (tagged with its `run`), streams their
    /// logs and events, and forwards its ports. Local ports stay open from one target to the next.
    pub async fn follow(
        &self,
        _target: watch::Receiver<Target>,
        _log: Log,
        _report: impl Fn(RunId, Workload) + Send + Sync + 'static,
    ) {
        todo!()
    }
    /// Starts a process in a pod's container.
    pub async fn exec(
        &self,
        _container: &Container,
        _argv: &[String],
    ) -> Result<crate::live_update::Pipes> {
        todo!()
    }
}
