//! The verdict as a table: what the cluster holds, and what is said of it.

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

#[test]
fn a_pods_trouble_comes_first_and_a_crash_loop_fails_between_crashes_too() {
    let one = |pod| deployed(Wait, &[web(1)]).pod("web-a", pod);
    let looped = "crash loop: container app exited with code 3 (pod web-a ";
    let mut bad_init = creating();
    bad_init["spec"]["initContainers"] = json!([{"name": "setup"}]);
    bad_init["status"]["initContainerStatuses"] = json!([{"name": "setup", "state": exited(1, 1)}]);
    check([
        (one(ready()), Ready, "pod web-a Running, 0 restarts"),
        (one(unready()), Starting, "pod web-a Running"),
        (one(creating()), Pending, "pod web-a ContainerCreating"),
        (one(unschedulable()), Pending, "cannot be scheduled: no room"),
        (one(pod("Pending", waiting("ErrImagePull"))), Crashed, "cannot pull its image web"),
        (
            one(pod("Pending", waiting("CreateContainerConfigError"))),
            Pending,
            "cannot start container app",
        ),
        (one(bad_init), Crashed, "exited with code 1: container setup"),
        (one(pod("Running", exited(3, 1))), Failing, "exited with code 3: container app"),
        (one(pod("Running", exited(0, 1))), Failing, "exited with code 0: container app"),
        (one(looping()), Failing, looped),
        (one(restarted(running(4), exited(3, 0))), Failing, looped),
        (one(restarted(running(5), exited(3, 0))), Ready, "pod web-a Running, 2 restarts"),
        (one(restarted(running(21), exited(3, 20))), Failing, looped),
        (one(restarted(running(30), exited(3, 20))), Ready, "pod web-a"),
        (
            one(restarted(running(1), exited(137, 900))),
            Failing,
            "out of memory: container app (OOMKilled",
        ),
        (one(restarted(running(5), exited(137, 900))), Ready, "pod web-a"),
        (one(restarted(running(1), exited(0, 900))), Ready, "pod web-a"),
    ]);
}

#[test]
fn every_workload_needs_its_replicas_of_the_current_revision() {
    let three = || deployed(Wait, &[web(3)]).pod("web-a", ready());
    let two_workloads = || by_command(&[web(1), plain("Deployment", "api")]);
    let set = |kind, spec, status| object(kind, "set", spec, status);
    let observed = |nodes| json!({"observedGeneration": 2, "desiredNumberScheduled": nodes});
    let daemons = |status| deployed(Wait, &[set("DaemonSet", json!({}), status)]);
    let updating = |strategy| {
        let spec = json!({"replicas": 2, "updateStrategy": strategy});
        deployed(Wait, &[set("StatefulSet", spec, json!({}))])
            .old_pod("set-0", ready())
            .pod("set-1", ready())
    };
    let edited =
        |status| by_command(&[set("StatefulSet", json!({}), status)]).pod("set-0", ready());
    let blocked = |status| deployed(Wait, &[object("Deployment", "web", json!({}), status)]);
    let late = |generation| {
        let why = json!({"type": "Progressing", "reason": "ProgressDeadlineExceeded"});
        blocked(json!({"observedGeneration": generation, "conditions": [why]}))
    };
    check([
        (deployed(Wait, &[web(1)]).old_pod("web-a", ready()), Pending, "no pod yet"),
        (
            deployed(Wait, &[web(1)]).old_pod("web-a", looping()).pod("web-b", ready()),
            Ready,
            "pod web-b",
        ),
        (
            deployed(Wait, &[web(1)]).pod("web-a", ready()).pod("web-b", failed()),
            Ready,
            "pod web-a",
        ),
        (deployed(Wait, &[web(1)]).pod("web-a", failed()), Failing, "exited with code"),
        (deployed(Wait, &[web(0)]), Ready, "Deployment/web is scaled to 0"),
        (three(), Starting, "1 of 3 replicas of Deployment/web are ready"),
        (three().pod("web-b", ready()).pod("web-c", ready()), Ready, "3 of 3"),
        (three().pod("web-b", looping()).pod("web-c", ready()), Failing, "crash loop"),
        (three().pod("web-b", unschedulable()), Ready, "1 of 3"),
        (three().pod("web-b", unschedulable()).pod("web-c", creating()), Starting, "1 of 3"),
        (three().pod("web-b", unschedulable()).old_pod("web-c", ready()), Starting, "cannot be"),
        (three().pod("web-b", unschedulable()).old_pod("web-c", unschedulable()), Ready, "1 of 3"),
        (two_workloads().pod("api-a", looping()).pod("web-a", ready()), Failing, "crash loop"),
        (two_workloads().pod("web-a", ready()), Pending, "no pod yet"),
        (daemons(json!({"desiredNumberScheduled": 0})), Pending, "no pod yet"),
        (daemons(json!({})).pod("set-a", ready()), Ready, "pod set-a"),
        (daemons(observed(2)).pod("set-a", ready()), Starting, "1 of 2"),
        (daemons(observed(0)), Ready, "no node suits DaemonSet/set"),
        (updating(json!({})), Starting, "1 of 2"),
        (updating(json!({"rollingUpdate": {"partition": 1}})), Ready, "2 of 2"),
        (
            updating(json!({"type": "OnDelete"})),
            Pending,
            "StatefulSet/set keeps pods of an earlier",
        ),
        (edited(json!({"observedGeneration": 1, "updatedReplicas": 1})), Pending, "no pod yet"),
        (edited(json!({"observedGeneration": 2})), Pending, "no pod yet"),
        (edited(json!({"observedGeneration": 2, "updatedReplicas": 1})), Ready, "pod set-0"),
        (edited(json!({})).unwatched(), Pending, "no pod yet"),
        (
            blocked(conditions(&[("ReplicaFailure", "True")])),
            Pending,
            "Deployment/web cannot make a pod: so it is",
        ),
        (late(2), Failing, "Deployment/web is not ready within"),
        (late(1), Pending, "no pod yet"),
    ]);
}

#[test]
fn a_dependent_may_start_once_each_workload_has_a_ready_replica() {
    let first = by_command(&[web(3)]).pod("web-a", ready()).pod("web-b", creating());
    assert!(first.workload().partly_ready);
    assert!(!by_command(&[web(3)]).pod("web-a", unready()).workload().partly_ready);
    for other in [plain("Job", "seed"), plain("Deployment", "api"), db(&[("Ready", "False")])] {
        assert!(!first.clone().with(|case| case.objects.push(other)).workload().partly_ready);
    }
}

#[test]
fn a_job_is_judged_by_its_own_conditions() {
    let job = |spec, status| object("Job", "seed", spec, status);
    let seed = |status| deployed(Succeeded, &[job(json!({"backoffLimit": 1}), status)]);
    let active = || seed(json!({}));
    let tried_twice = || active().pod("seed-a", failed()).pod("seed-b", failed());
    let pair = || deployed(Succeeded, &[job(json!({"completions": 2}), json!({}))]);
    let beside_web = |job| by_command(&[web(1), job]).pod("web-a", ready());
    let lost = || conditions(&[("Failed", "True")]);
    check([
        (active().pod("seed-a", ready()), Starting, "pod seed-a Running"),
        (active().pod("seed-a", failed()), Starting, "a try of Job/seed has failed: exited with"),
        (active().pod("seed-a", failed()).pod("seed-b", succeeded()), Completed, "Job/seed has"),
        (active().pod("seed-a", looping()), Failing, "crash loop"),
        (active().pod("seed-a", pod("Pending", waiting("ErrImagePull"))), Crashed, "cannot pull"),
        (tried_twice(), Starting, "a try of"),
        (tried_twice().unwatched(), Crashed, "exited with code 7: container app"),
        (seed(lost()).pod("seed-a", failed()), Crashed, "exited with code 7"),
        (seed(lost()).deleted(), Crashed, "so it is; Job/seed failed (Why)"),
        (seed(conditions(&[("Complete", "True")])).deleted(), Completed, "Job/seed has completed"),
        (pair().pod("seed-a", ready()).pod("seed-b", succeeded()), Starting, "pod seed-a"),
        (pair().pod("seed-a", succeeded()), Starting, "pod seed-a"),
        (pair().pod("seed-a", succeeded()).pod("seed-b", succeeded()), Completed, "Job/seed has"),
        (
            deployed(Succeeded, &[job(json!({"suspend": true}), json!({}))]),
            Pending,
            "Job/seed is suspended",
        ),
        (beside_web(job(json!({"suspend": true}), json!({}))), Ready, "Job/seed is suspended"),
        (deployed(Wait, &[plain("Job", "seed")]).pod("seed-a", ready()), Ready, "pod seed-a"),
        (beside_web(plain("Job", "seed")).pod("seed-a", ready()), Pending, "pod seed-a Running"),
        (beside_web(plain("Job", "seed")).pod("seed-a", succeeded()), Ready, "pod web-a"),
        (beside_web(job(json!({}), lost())), Crashed, "so it is; Job/seed failed"),
        (by_command(&[plain("Job", "seed")]).pod("seed-a", succeeded()), Completed, "Job/seed has"),
    ]);
}

#[test]
fn a_custom_object_is_as_ready_as_it_says() {
    let says = |all| deployed(Auto, &[db(all)]);
    let status = |status| deployed(Auto, &[object("Db", "db", json!({}), status)]);
    let stale =
        json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
    let phase = |phase| status(json!({"phase": phase})).ready_when("{.status.phase}=Up");
    let not_ready = "Db/db is not ready: so it is (Ready=False, Why)";
    let behind = "Db/db is not ready: its controller has not seen";
    let ignored = || deployed(Ignore, &[db(&[("Ready", "False")])]);
    check([
        (says(&[]), Ready, ""),
        (says(&[("Ready", "True")]), Ready, "Db/db is ready"),
        (says(&[("Ready", "False")]), Starting, not_ready),
        (says(&[("Ready", "Unknown")]), Starting, "Db/db is not ready"),
        (says(&[("Ready", "True"), ("Reconciling", "True")]), Starting, "Db/db is not ready"),
        (
            says(&[("Ready", "False"), ("Stalled", "True")]),
            Failing,
            "Db/db is not ready: so it is (Stalled",
        ),
        (says(&[("Ready", "True")]).pod("db-a", looping()), Failing, "crash loop"),
        (says(&[("Ready", "False")]).unwatched(), Starting, not_ready),
        (status(json!({"observedGeneration": 1})), Starting, behind),
        (status(json!({"observedGeneration": "a hash"})), Ready, ""),
        (status(stale), Starting, behind),
        (
            says(&[]).ready_when("Synced"),
            Starting,
            "Db/db is not ready: it has no Synced condition",
        ),
        (says(&[("Ready", "False"), ("Synced", "True")]).ready_when("condition=synced"), Ready, ""),
        (says(&[("Degraded", "False")]).ready_when("Degraded=False"), Ready, ""),
        (says(&[]).ready_when(json!({"Db": "Synced"})), Starting, "Db/db"),
        (says(&[]).ready_when(json!({"Cache": "Synced"})), Ready, ""),
        (phase("Up"), Ready, "Db/db is ready"),
        (phase("Down"), Starting, r#"Db/db is not ready: {.status.phase} is "Down", not "Up""#),
        (status(json!({"up": false})).ready_when("jsonpath={.status.up}"), Starting, "Db/db"),
        (status(json!({"up": 1})).ready_when("{.status.up}"), Ready, ""),
        (ignored(), Ready, ""),
        (ignored().ready_when("Ready"), Starting, not_ready),
        (
            ignored().ready_when("Ready").with(|it| it.resource = Some(Name::UNCATEGORIZED)),
            Ready,
            "",
        ),
    ]);
}

#[test]
fn the_wait_for_a_first_status_is_as_long_as_its_kind_warrants() {
    use FirstStatus::*;
    let aged = |first_status, seconds: i64, status| {
        let mut db = object("Db", "db", json!({}), status);
        db["metadata"]["creationTimestamp"] = json!(at(NOW - seconds));
        Case { first_status, ..deployed(Auto, &[db]) }
    };
    let waiting = "waiting for the operator of Db/db";
    check([
        (aged(NotExpected, 0, Value::Null), Ready, ""),
        (aged(Possible, 4, json!({})), Starting, waiting),
        (aged(Possible, 5, Value::Null), Ready, ""),
        (aged(Promised, 59, Value::Null), Starting, waiting),
        (aged(Promised, 60, Value::Null), Ready, "Db/db has no status"),
        (aged(Promised, 0, json!({"phase": "Up"})), Ready, ""),
        (aged(Promised, 0, Value::Null).with(|it| it.spec.pod_readiness = Ignore), Ready, ""),
        (aged(Promised, 60, Value::Null).ready_when("Ready"), Starting, "Db/db is not ready"),
    ]);
    assert!(aged(Possible, 5, Value::Null).workload().warnings.is_empty());
}

#[test]
fn pods_that_no_workload_accounts_for_count_too() {
    let operated = || deployed(Wait, &[db(&[])]);
    let selected = || deployed(Wait, &[web(1)]).selecting();
    let only_selected = || selected().with(|case| case.spec.selectors_only = true);
    let bare = |readiness, pod| deployed(readiness, &[plain("Pod", "app")]).pod("app", pod);
    let cron = |readiness| deployed(readiness, &[plain("CronJob", "cron")]);
    let inert = ["Service", "Ingress", "PersistentVolumeClaim"].map(|kind| plain(kind, kind));
    check([
        (operated(), Pending, "no pod yet"),
        (deployed(Wait, &[db(&[("Ready", "True")])]), Ready, "Db/db is ready"),
        (operated().pod("db-a", ready()).with(|it| it.is_listing = true), Pending, "looking for"),
        (operated().pod("db-a", failed()).pod("db-b", ready()), Ready, "pod db-b"),
        (operated().pod("db-a", unready()).pod("db-b", ready()), Starting, "1 of 2 pods"),
        (deployed(Succeeded, &[db(&[])]).pod("db-a", ready()), Starting, "pod db-a"),
        (deployed(Succeeded, &[db(&[])]).pod("db-a", succeeded()).deleted(), Completed, "pod db-a"),
        (selected().pod("web-a", ready()), Ready, "pod web-a"),
        (selected().pod("guest", looping()).pod("web-a", ready()), Failing, "crash loop"),
        (only_selected(), Pending, "no pod yet"),
        (only_selected().pod("guest", ready()), Ready, "pod guest"),
        (bare(Wait, ready()), Ready, "pod app"),
        (bare(Succeeded, ready()), Starting, "pod app"),
        (bare(Wait, succeeded()).deleted(), Completed, "pod app"),
        (bare(Wait, failed()), Crashed, "exited with code 7: container app"),
        (cron(Auto).pod("cron-a", failed()), Ready, "exited with code"),
        (cron(Wait), Pending, "no pod yet"),
        (by_command(&inert), Ready, ""),
        (by_command(&[]), Pending, "apply_cmd printed no objects"),
    ]);
}

#[test]
fn a_deleted_object_comes_with_the_way_back() {
    let mut hook = plain("Job", "seed");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install"});
    let brief = object("Job", "seed", json!({"ttlSecondsAfterFinished": 0}), json!({}));
    let said = "Deployment/web was deleted from outside. `kilter trigger shop` brings it back";
    check([
        (deployed(Wait, &[web(1)]).pod("web-a", ready()).deleted(), Crashed, said),
        (deployed(Succeeded, &[plain("Job", "seed")]).deleted(), Crashed, "Job/seed was deleted"),
        (deployed(Auto, &[plain("ConfigMap", "notes")]).deleted(), Crashed, "ConfigMap/notes was"),
        (deployed(Auto, &[db(&[("Ready", "True")])]).deleted(), Crashed, "Db/db was deleted"),
        (by_command(&[hook]).deleted(), Ready, ""),
        (by_command(&[brief]).deleted(), Crashed, "Job/seed was deleted before kilter saw"),
    ]);
}

#[test]
fn a_trigger_is_advised_for_outdated_pods_only_where_it_replaces_them() {
    let spec = json!({"updateStrategy": {"type": "OnDelete"}});
    let sets = [object("StatefulSet", "db", spec, json!({}))];
    let said = |case: Case| case.old_pod("db-0", ready()).workload().message;
    assert!(said(deployed(Wait, &sets)).ends_with("Delete them, or run `kilter trigger shop`"));
    assert!(said(by_command(&sets)).ends_with("Delete them"));
}

#[test]
fn trouble_that_holds_nothing_up_is_a_warning() {
    let crowded = deployed(Wait, &[web(2)]).pod("web-a", ready()).pod("web-b", unschedulable());
    let cases = [
        (crowded, "cannot be scheduled: no room"),
        (deployed(Ignore, &[web(1)]).pod("web-a", looping()), "crash loop"),
        (deployed(Ignore, &[web(1)]).deleted(), "was deleted from outside"),
        (deployed(Ignore, &[db(&[("Stalled", "True")])]), "Db/db is not ready"),
        (deployed(Auto, &[plain("CronJob", "cron")]).pod("cron-a", failed()), "code 7"),
    ];
    for (case, warning) in cases {
        let Workload { health, warnings, .. } = case.workload();
        assert!(
            health == Ready && matches!(&warnings[..], [it] if it.contains(warning)),
            "{warnings:?}"
        );
    }
    assert!(deployed(Wait, &[web(1)]).pod("web-a", looping()).workload().warnings.is_empty());
}
