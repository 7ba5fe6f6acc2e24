//! Pods, and the kinds that Kubernetes itself has.

use super::*;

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
