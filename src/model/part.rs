//! The parts of a resource, as the pod view lists them, and what can be asked of each.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Container, Health, ObjectId};

/// A pod, a container, or any other object that a resource has deployed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub id: PartId,
    /// `None` for what neither runs nor fails, such as a ConfigMap.
    pub health: Health,
    /// In a word or two: `CrashLoopBackOff`, `2/3 ready`.
    pub state: String,
    /// When it was created, or for a container, when it last started.
    pub since: Option<Timestamp>,
    /// Only pods and containers have a count.
    pub restarts: Option<u32>,
    /// `OOMKilled (137)`. Empty if it has never ended.
    pub last_exit: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartId {
    /// For a pod's container, the pod. A Compose container has no API version.
    pub object: ObjectId,
    pub uid: String,
    /// Which of the pod's containers it is.
    pub container: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartAction {
    /// Answers with what it logged before its last restart.
    PreviousLog,
    Events,
    /// Answers with its live YAML, with secrets hidden.
    Yaml,
    /// Changes nothing, and is refused if `Delete` would be.
    MayDelete,
    /// For a pod's container, the pod is deleted.
    Delete,
    /// Makes a Job from a CronJob.
    RunNow,
}

impl PartId {
    pub fn pod(namespace: &str, name: &str, uid: &str) -> Self {
        let (api_version, kind, namespace) = ("v1".into(), "Pod".into(), Some(namespace.into()));
        let object = ObjectId { api_version, kind, namespace, name: name.into() };
        Self { object, uid: uid.into(), container: None }
    }

    /// A container of the engine's, with no pod around it.
    pub fn is_of_compose(&self) -> bool {
        self.object.api_version.is_empty()
    }

    /// Whether it is a pod or a container, and so has a log and may have a shell.
    pub fn has_processes(&self) -> bool {
        self.is_of_compose() || (&*self.object.api_version, &*self.object.kind) == ("v1", "Pod")
    }

    pub fn is_cron_job(&self) -> bool {
        (self.object.group(), &*self.object.kind) == ("batch", "CronJob")
    }

    /// Its own name, as kubectl or docker takes it.
    pub fn name(&self) -> &str {
        self.container.as_ref().unwrap_or(&self.object.name)
    }
}

/// As [`Container::full_name`], for a container.
impl fmt::Display for PartId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.object.name)?;
        self.container.iter().try_for_each(|container| write!(f, "/{container}"))
    }
}

impl From<&Container> for PartId {
    fn from(Container { id, name, pod, pod_uid, .. }: &Container) -> Self {
        match pod {
            Some((namespace, pod)) => {
                Self { container: Some(name.clone()), ..Self::pod(namespace, pod, pod_uid) }
            }
            None => {
                let object = ObjectId {
                    kind: "Container".into(),
                    name: name.clone(),
                    ..ObjectId::default()
                };
                Self { object, uid: id.clone(), container: None }
            }
        }
    }
}

/// Something that happened to a part, by the cluster's or Docker's account.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartEvent {
    pub at: Timestamp,
    pub is_warning: bool,
    pub text: String,
}
