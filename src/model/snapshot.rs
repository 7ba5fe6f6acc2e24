use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Button, CiOptions, Hold, KubeContext, Link, Moment, Name, Outcome, Reason, Run, TriggerMode,
    Uptime, Workload, no_such_resource,
};

/// What an instance is doing, for front ends to show. All of it crosses the socket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub instance: Arc<Instance>,
    /// The main Tiltfile, then the rest in Tiltfile order.
    pub resources: Vec<Arc<ResourceStatus>>,
    pub buttons: Vec<Button>,
    /// The main Tiltfile's args.
    pub args: Vec<String>,
    pub ci: CiOptions,
    /// What `kilter env` prints.
    #[serde(default)]
    pub variables: Arc<BTreeMap<String, String>>,
    /// It has been told to quit, and is stopping its processes.
    pub stopping: bool,
    /// A bug of kilter's own has made it stop. This says which, and where the crash report is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash: Option<String>,
    /// Why `--down-on-exit` has left something up. Only the last snapshot can have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub down_failure: Option<String>,
    /// What the cluster's credential plugin has written to stderr, while it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login_prompt: Option<String>,
}

impl Snapshot {
    pub fn resource(&self, name: &str) -> Option<&ResourceStatus> {
        self.resources.iter().map(|resource| &**resource).find(|resource| &*resource.name == name)
    }

    /// As [`Self::resource`], with an error that suggests the nearest name.
    pub fn find(&self, name: &str) -> Result<&ResourceStatus, String> {
        self.resource(name).ok_or_else(|| {
            no_such_resource(name, self.resources.iter().map(|resource| &resource.name))
        })
    }

    /// A Tiltfile is loading or about to, so the resources may yet change.
    pub fn is_loading(&self) -> bool {
        let mut tiltfiles =
            self.resources.iter().filter(|resource| resource.kind == ResourceType::Tiltfile);
        tiltfiles.any(|resource| matches!(resource.update, Update::Running | Update::Held(_)))
    }
}

/// What never changes while an instance runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    /// The main Tiltfile, by its absolute path. Its folder is the project.
    pub tiltfile: PathBuf,
    pub pid: u32,
    pub started: Moment,
    pub context: Option<KubeContext>,
    /// A copy of the kubeconfig that stays on `context`.
    pub kubeconfig: Option<PathBuf>,
    /// The name under which the checkout is isolated, if it is.
    #[serde(default)]
    pub isolation: Option<String>,
    /// It is `kilter ci`, and watches no files.
    pub ci: bool,
    /// It takes everything down when it quits.
    pub down_on_exit: bool,
}

impl Instance {
    pub fn project(&self) -> &std::path::Path {
        self.tiltfile.parent().unwrap_or(&self.tiltfile)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceStatus {
    pub name: Name,
    pub kind: ResourceType,
    pub labels: Vec<String>,
    /// Declared links, then those of its port-forwards.
    pub links: Vec<Link>,
    pub trigger_mode: TriggerMode,
    pub auto_init: bool,
    /// The dependencies that exist. A name that matches no resource is left out.
    pub resource_deps: Vec<Name>,
    /// The resources that must get further before it can be ready: a dependency that holds its first
    /// run, and a Tiltfile or dependency through which an edit may still reach it.
    pub awaits: Vec<Name>,
    /// Where a relative path in its output is resolved.
    pub dir: PathBuf,
    /// Its process has a pseudo-terminal that can be typed into.
    pub tty: bool,
    pub update: Update,
    /// Why it will run next, or would if triggered.
    pub pending: Vec<Reason>,
    /// Oldest first; the last may be running. Only the latest [`ResourceStatus::HISTORY`] are kept.
    pub runs: Arc<Vec<Run>>,
    pub workload: Workload,
    /// When `workload.health` last changed, other than between starting and failing.
    pub health_since: Moment,
    /// When its last run ended.
    pub last_ended: Uptime,
    /// Its server has exited this many times in a row, and will be started again.
    pub restarting: Option<u32>,
    /// How often its server has been started again after an exit, since its last run.
    #[serde(default)]
    pub server_restarts: u32,
    /// When it was last enabled, or came back into the Tiltfile.
    #[serde(default)]
    pub enabled: Option<Timestamp>,
    /// When it first started to run since then, and was first ready.
    pub first_started: Option<Timestamp>,
    pub first_ready: Option<Timestamp>,
    /// Trouble that fails nothing: a spare replica with no room, a watch that broke.
    pub warnings: Vec<String>,
}

impl ResourceStatus {
    pub const HISTORY: usize = 50;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResourceType {
    #[default]
    Tiltfile,
    Local {
        cmd: bool,
        server: bool,
    },
    Kubernetes {
        job: bool,
    },
    Compose,
}

/// Where a resource's updates stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Update {
    Disabled,
    /// It has never run, and is not due.
    #[default]
    Idle,
    /// It is due, and has not started for this reason.
    Held(Hold),
    Running,
    /// Its last run is over. If [`ResourceStatus::pending`] is not empty, it awaits a trigger.
    Finished(Outcome),
}
