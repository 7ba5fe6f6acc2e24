//! The verdict as a table: what the cluster holds, and what is said of it.

mod built_in;
mod custom;

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::{
    k8s::{
        follow::{first_status::FirstStatus, owners::Lineage},
        manifest::id_of,
    },
    model::{AppliedObject, Health::*, Kubernetes, PodReadiness::*},
};

/// Seconds since the epoch.
const NOW: i64 = 1000;

/// A resource named `shop`. An object's name is its uid, and a pod's name begins with its owner's.
#[derive(Clone, Default)]
struct Case {
    resource: Option<&'static str>,
    spec: Kubernetes,
    objects: Vec<Value>,
    pods: Vec<(String, Value, Relation)>,
    is_deleted: bool,
    is_unwatched: bool,
    is_listing: bool,
    first_status: FirstStatus,
}

fn deployed(readiness: PodReadiness, objects: &[Value]) -> Case {
    let spec = Kubernetes { pod_readiness: readiness, ..Kubernetes::default() };
    Case { spec, objects: objects.to_vec(), ..Case::default() }
}

fn by_command(objects: &[Value]) -> Case {
    deployed(Auto, objects).with(|case| case.spec.deploy = Deploy::Custom(Box::default()))
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Each is newer than the one before.
    fn pod(self, name: &str, pod: Value) -> Self {
        self.with(|case| case.pods.push((name.into(), pod, Relation::Current)))
    }

    fn old_pod(self, name: &str, pod: Value) -> Self {
        self.with(|case| case.pods.push((name.into(), pod, Relation::Outdated)))
    }

    fn deleted(self) -> Self {
        Self { is_deleted: true, ..self }
    }

    fn unwatched(self) -> Self {
        Self { is_unwatched: true, ..self }
    }

    fn ready_when(self, written: impl Into<Value>) -> Self {
        self.with(|case| case.spec.ready_when = written.into().try_into().unwrap())
    }

    fn selecting(self) -> Self {
        self.with(|it| it.spec.pod_selectors.push([("a".into(), "b".into())].into_iter().collect()))
    }

    fn workload(&self) -> Workload {
        let track = |live: &Value| {
            let id = id_of(live);
            let applied = AppliedObject { uid: id.name.clone(), id, live: Arc::new(live.clone()) };
            let mut object = Tracked::new(&applied);
            (object.is_deleted, object.is_watched) = (self.is_deleted, !self.is_unwatched);
            object.first_status = self.first_status;
            object
        };
        let view = |(age, (name, pod, relation)): (usize, &(String, Value, Relation))| {
            let mut pod = pod.clone();
            pod["metadata"] = json!({"name": name, "creationTimestamp": at(age as i64)});
            let uids = vec![name.clone(), name.split('-').next().unwrap().into()];
            let lineage = Lineage { uids, ..Lineage::default() };
            (PodView::of(serde_json::from_value(pod).unwrap(), lineage), *relation)
        };
        let objects = self.objects.iter().map(track).collect_vec();
        let pods = self.pods.iter().enumerate().map(view).collect_vec();
        let target = FollowTarget {
            resource: self.resource.unwrap_or("shop").into(),
            spec: Arc::new(self.spec.clone()),
            ..FollowTarget::default()
        };
        let evidence = Evidence {
            target: &target,
            objects: objects.iter().collect(),
            pods: pods.iter().rev().map(|(pod, relation)| (pod, *relation)).collect(),
            has_all_pods: !self.is_listing,
            is_superseded: false,
            now: at(NOW),
        };
        judge(&evidence).workload
    }
}

/// Each row is a case, its health, and how its message begins.
#[track_caller]
fn check(table: impl IntoIterator<Item = (Case, Health, &'static str)>) {
    for (row, (case, health, start)) in table.into_iter().enumerate() {
        let found = case.workload();
        assert!(
            found.health == health && found.message.starts_with(start),
            "row {row}: expected {health:?} {start:?}, found {:?} {:?}",
            found.health,
            found.message
        );
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn object(kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let version = if kind == "Db" { "example.com/v1" } else { "v1" };
    let metadata = json!({"name": name, "generation": 2});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn plain(kind: &str, name: &str) -> Value {
    object(kind, name, json!({}), json!({}))
}

fn web(replicas: u32) -> Value {
    object("Deployment", "web", json!({"replicas": replicas}), json!({}))
}

fn conditions(all: &[(&str, &str)]) -> Value {
    let one = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "reason": "Why", "message": "so it\nis"});
    json!({"conditions": all.iter().map(one).collect_vec()})
}

fn db(all: &[(&str, &str)]) -> Value {
    object("Db", "db", json!({}), conditions(all))
}

fn pod(phase: &str, state: Value) -> Value {
    let ready = state.get("running").is_some();
    let app = json!({"name": "app", "ready": ready, "state": state});
    let mut status = conditions(&[("Ready", if ready { "True" } else { "False" })]);
    (status["phase"], status["containerStatuses"]) = (phase.into(), json!([app]));
    let policy = if phase == "Succeeded" || phase == "Failed" { "Never" } else { "Always" };
    let spec = json!({"restartPolicy": policy, "containers": [{"name": "app", "image": "web"}]});
    json!({"spec": spec, "status": status})
}

fn running(seconds: i64) -> Value {
    json!({"running": {"startedAt": at(NOW - seconds)}})
}

fn waiting(reason: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": "why"}})
}

fn exited(code: i32, after_seconds: i64) -> Value {
    let reason = if code == 137 { "OOMKilled" } else { "Error" };
    let (start, end) = (at(0), at(after_seconds));
    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": start, "finishedAt": end}})
}

fn ready() -> Value {
    pod("Running", running(100))
}

fn unready() -> Value {
    let mut pod = ready();
    pod["status"]["conditions"][0]["status"] = "False".into();
    pod
}

fn creating() -> Value {
    pod("Pending", waiting("ContainerCreating"))
}

fn succeeded() -> Value {
    pod("Succeeded", exited(0, 1))
}

fn failed() -> Value {
    pod("Failed", exited(7, 1))
}

fn restarted(state: Value, last: Value) -> Value {
    let mut pod = pod("Running", state);
    let app = &mut pod["status"]["containerStatuses"][0];
    (app["lastState"], app["restartCount"]) = (last, 2.into());
    pod
}

fn looping() -> Value {
    restarted(waiting("CrashLoopBackOff"), exited(3, 1))
}

fn unschedulable() -> Value {
    let why = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"});
    json!({"spec": ready()["spec"], "status": {"phase": "Pending", "conditions": [why]}})
}
