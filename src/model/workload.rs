//! What a run leaves running: a server, pods or containers.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AppliedObject, Link, Part};

/// The state of what keeps running after an update: a server, a pod or a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub health: Health,
    /// In words, for the log's header: `pod api-7d9f Running, 0 restarts`, or what is wrong.
    pub message: String,
    /// It is not ready as a whole, but one replica of each of its workloads is, so dependents may start.
    #[serde(skip)]
    pub partly_ready: bool,
    /// Trouble that does not change `health`, such as a spare replica that cannot be scheduled.
    pub warnings: Vec<String>,
    /// Where its port-forwards listen.
    pub links: Vec<Link>,
    /// The containers of every current pod, or a Compose service's.
    pub containers: Vec<Container>,
    /// Newest first.
    pub pods: Vec<Pod>,
    /// Every pod, each followed by its containers, and then the other objects. Unlike `pods`, it has
    /// those that are outdated or being deleted too.
    #[serde(default, skip_serializing_if = "<[Part]>::is_empty")]
    pub parts: Arc<[Part]>,
    /// The process id of a local server.
    pub pid: Option<u32>,
    /// A Compose health check's verdict: `starting`, `healthy`, `unhealthy`.
    pub health_check: Option<String>,
}

impl Workload {
    /// Notes that a forward cannot listen. Call it once `health` is known: while the pods are not
    /// ready either, theirs is the trouble to tell first, and this one is a warning.
    pub fn port_is_taken(&mut self, problem: String) {
        self.partly_ready = false;
        match self.health {
            Health::Ready => (self.health, self.message) = (Health::PortTaken, problem),
            _ => self.warnings.push(problem),
        }
    }

    /// Without the fields that do not cross the socket, so that every front end gets the same.
    pub fn summary(&self) -> Self {
        let container = |it: &Container| Container {
            id: it.id.clone(),
            name: it.name.clone(),
            image: it.image.clone(),
            pod: it.pod.clone(),
            state: it.state,
            ready: it.ready,
            restarts: it.restarts,
            ..Container::default()
        };
        Self {
            message: self.message.clone(),
            warnings: self.warnings.clone(),
            links: self.links.clone(),
            containers: self.containers.iter().map(container).collect(),
            pods: self.pods.iter().map(|pod| Pod { detail: None, ..pod.clone() }).collect(),
            parts: self.parts.clone(),
            health_check: self.health_check.clone(),
            ..*self
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    /// Nothing runs, or nothing has been deployed yet.
    #[default]
    None,
    /// Deployed, but not running yet.
    Pending,
    /// Running, but not ready.
    Starting,
    Ready,
    /// A Job or a Compose service that ended with success.
    Completed,
    /// Its pods are ready, but a forward cannot listen, as when another program holds the port. It is
    /// shown as failed and holds its dependents. `ci` and `wait` give the port a moment to come free.
    PortTaken,
    /// It has failed, and may recover by itself: a crash loop, or a kill for lack of memory. It is
    /// shown as failed, but `ci` and `wait` give it time.
    Failing,
    /// It has failed, and stays so until something is changed.
    Crashed,
}

impl Health {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::PortTaken | Self::Failing | Self::Crashed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Container {
    /// Changes when the container restarts. Empty until it has been created.
    pub id: String,
    pub name: String,
    /// The image, as the container's spec names it.
    pub image: String,
    /// Its pod's namespace and name. It is `None` for a Compose container.
    pub pod: Option<(String, String)>,
    pub state: ContainerState,
    pub ready: bool,
    pub restarts: u32,
    #[serde(skip)]
    pub pod_uid: String,
    /// The applied object that its pod comes from, until the pod has finished.
    #[serde(skip)]
    pub owner: Option<Box<AppliedObject>>,
    /// The digest and the lasting paths of each mark that a live update has left on it.
    #[serde(skip)]
    pub marks: Vec<(String, String)>,
    /// Where it mounts the volumes that its successor will have too.
    #[serde(skip)]
    pub volumes: Vec<PathBuf>,
}

impl Container {
    /// Unlike `id`, it stays when a pod's container restarts, as the files in an `emptyDir` do.
    pub fn lasting_id(&self) -> String {
        match self.pod {
            Some(_) => format!("{}/{}", self.pod_uid, self.name),
            None => self.id.clone(),
        }
    }

    /// Only a selector finds its pod, so it is not kilter's to replace.
    pub fn is_borrowed(&self) -> bool {
        self.pod.is_some() && self.owner.is_none()
    }

    /// `pod/container`, or a Compose container's name.
    pub fn full_name(&self) -> String {
        match &self.pod {
            Some((_, pod)) => format!("{pod}/{}", self.name),
            None => self.name.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContainerState {
    #[default]
    Waiting,
    Running,
    /// Exited, or in a crash loop.
    Ended,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub phase: String,
    /// As `kubectl get pods` shows it: `Running`, `CrashLoopBackOff`.
    pub status: String,
    pub created: Timestamp,
    #[serde(skip)]
    pub detail: Option<Arc<PodDetail>>,
}

impl Pod {
    /// Whether something would make another if it were deleted. A Job would count that as a failure.
    pub fn would_be_replaced(&self) -> bool {
        let owner = self.detail.as_ref().and_then(|detail| detail.owner.as_ref());
        owner.is_some_and(|owner| owner.kind != "Job")
    }
}

/// What only a `KubernetesDiscovery` shows of a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodDetail {
    pub conditions: Vec<PodCondition>,
    pub owner: Option<PodOwner>,
    /// The ports that each container declares, by the container's name.
    pub ports: BTreeMap<String, Vec<i32>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodCondition {
    pub kind: String,
    pub status: String,
    pub since: Option<Timestamp>,
    pub reason: Option<String>,
    pub message: Option<String>,
}

/// The object directly above a pod, such as its ReplicaSet.
#[derive(Clone, Debug, PartialEq)]
pub struct PodOwner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub created: Option<Timestamp>,
}
