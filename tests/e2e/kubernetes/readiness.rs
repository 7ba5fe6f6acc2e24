//! When a resource is ready, and what is said when it is not.

use super::*;
use crate::project::assert_has;

const IDLE: &str = "exec sleep 1000";

fn by_command(objects: &[Value]) -> Project {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')\n\
         k8s_custom_deploy('app', 'kubectl apply -f k8s.yaml -o yaml', 'true', deps=['k8s.yaml'])",
    );
    declare(&project, objects);
    project
}

fn of_kind(kind: &str, name: &str, script: &str) -> Value {
    let mut workload = deployment(name, script);
    workload["kind"] = kind.into();
    workload
}

/// Gives its pods `/shared`, a folder of the project on the rig's node.
fn sharing(project: &Project, mut workload: Value) -> Value {
    let folder = json!({"path": project.path("shared"), "type": "DirectoryOrCreate"});
    let spec = pod_spec(&mut workload);
    spec["volumes"] = json!([{"name": "shared", "hostPath": folder}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "shared", "mountPath": "/shared"}]);
    workload
}

#[track_caller]
fn await_said(project: &Project, name: &str, runtime: &str, words: &str) {
    let mut status = Value::Null;
    let is_said = crate::project::poll(|| {
        status = project.status(name);
        status["runtime"] == runtime && status.to_string().contains(words)
    });
    assert!(is_said, "{name} never became {runtime} with {words:?}: {status:#}");
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_deploys_job_counts_and_runs_again_after_it_has_failed() {
    let project = by_command(&[]);
    let seed = sharing(&project, job("seed", "sleep 2; test -e /shared/mended"));
    declare(&project, &[seed, deployment("web", IDLE)]);
    assert_has(&project.fails("ci"), "; Job/seed failed (BackoffLimitExceeded)");
    project.write("shared/mended", "");
    assert_has(&project.ok("ci"), "Job/seed failed earlier, and will run again");
    let finished = uid(&project, "job/seed");
    project.ok("ci");
    assert_eq!(uid(&project, "job/seed"), finished);
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_deploy_may_print_the_pods_and_replica_sets_of_its_workloads() {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')
for name, kinds in [('web', 'all'), ('api', 'deploy,pods')]:
    k8s_custom_deploy(name, '''kubectl apply -f k8s.yaml -l app={0} >&2
        until kubectl get pods -l app={0} -o name | grep -q .; do sleep 0.2; done
        kubectl get {1} -l app={0} -o yaml'''.format(name, kinds), 'true', deps=[])",
    );
    let labelled = |name| {
        let mut workload = deployment(name, IDLE);
        workload["metadata"]["labels"] = json!({"app": name});
        workload
    };
    declare(&project, &["web", "api"].map(labelled));
    let up = project.up();
    project.await_status("web", "runtime", "ready");
    project.await_status("api", "runtime", "ready");
    project.kubectl("delete pods --all");
    project.ok("wait");
    assert_eq!(up.count("deleted from outside"), 0, "{}", up.output());
}

#[test]
#[ignore = "needs the rig"]
fn a_job_that_is_cleaned_away_during_its_apply_cmd_passes_only_if_it_completed() {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')
update_settings(k8s_upsert_timeout_secs=120)
for name in ['good', 'bad']:
    cmd = 'kubectl apply -f {0}.yaml -o yaml; kubectl wait --for=delete job/{0} --timeout=2m >&2'
    k8s_custom_deploy(name, cmd.format(name), 'true', deps=[])",
    );
    for (name, script) in [("good", "true"), ("bad", "false")] {
        let mut job = job(name, script);
        job["spec"]["ttlSecondsAfterFinished"] = 0.into();
        project.write(format!("{name}.yaml"), job.to_string());
    }
    let _up = project.up();
    project.await_status("good", "runtime", "completed");
    await_said(&project, "bad", "crashed", "Job/bad was deleted before kilter saw it complete");
}

#[test]
#[ignore = "needs the rig"]
fn a_job_may_use_its_retries_needs_all_its_completions_and_runs_again_after_it_has_failed() {
    let project = deploying(&[], "");
    let mut retried = job("retried", "mkdir /shared/tried && exit 1; exit 0");
    retried["spec"]["backoffLimit"] = 1.into();
    let mut pair = job("pair", "mkdir /shared/first && sleep 3 && touch /shared/both; exit 0");
    (pair["spec"]["completions"], pair["spec"]["parallelism"]) = (2.into(), 2.into());
    let seed = job("seed", "test -e /shared/mended");
    declare(&project, &[retried, pair, seed].map(|job| sharing(&project, job)));
    assert_has(&project.fails("ci --keep-going"), "Job/seed failed");
    assert!(project.path("shared/both").exists());
    project.write("shared/mended", "");
    let output = project.ok("ci");
    assert_has(&output, "Job/seed recreated");
    assert_has(&output, "Job/retried unchanged");
}

#[test]
#[ignore = "needs the rig"]
fn a_crash_loop_beside_a_healthy_workload_fails_until_it_recovers() {
    let project = by_command(&[]);
    let old = deployment("old", &format!("test -e /shared/mended && {IDLE}; sleep 2; exit 3"));
    declare(&project, &[sharing(&project, old), deployment("new", IDLE)]);
    let up = project.up();
    await_said(&project, "app", "failing", "exited with code 3");
    // Through a whole run, in which Kubernetes calls the container ready.
    up.until("the next crash", || {
        let status = project.status("app");
        assert_eq!(status["runtime"], "failing", "{status:#}");
        status.to_string().contains("2 restarts")
    });
    project.write("shared/mended", "");
    project.await_status("app", "runtime", "ready");
}

#[test]
#[ignore = "needs the rig"]
fn every_replica_is_needed_but_a_dependent_starts_at_the_first() {
    let more = "local_resource('after', 'echo started', resource_deps=['web'])";
    let project = deploying(&[], more);
    let script = "mkdir /shared/first || until test -e /shared/go; do sleep 0.2; done; touch /up";
    let mut web = sharing(&project, deployment("web", &format!("{script}; {IDLE}")));
    web["spec"]["replicas"] = 2.into();
    pod_spec(&mut web)["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["test", "-e", "/up"]}, "periodSeconds": 1});
    let mut crowded = deployment("crowded", IDLE);
    crowded["spec"]["replicas"] = 2.into();
    let alone = json!({"labelSelector": crowded["spec"]["selector"], "topologyKey": "kubernetes.io/hostname"});
    pod_spec(&mut crowded)["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [alone]}});
    let mut idle = deployment("idle", IDLE);
    idle["spec"]["replicas"] = 0.into();
    let size =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    let claim = object("v1", "PersistentVolumeClaim", "unbound", json!({"spec": size}));
    let balanced =
        json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service = object("v1", "Service", "web", json!({"spec": balanced}));
    declare(&project, &[web, crowded, idle, claim, service, of_kind("DaemonSet", "agent", IDLE)]);

    let up = project.up();
    up.await_output("│ started");
    await_said(&project, "web", "starting", "1 of 2 replicas of Deployment/web are ready");
    await_said(&project, "crowded", "ready", "cannot be scheduled");
    project.write("shared/go", "");
    for name in ["web", "idle", "agent", "uncategorized"] {
        project.await_status(name, "runtime", "ready");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_object_is_ready_when_it_says_so() {
    let [mut kind, mouse] = custom_kind();
    kind["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let names = ["plain", "phased", "ignored", "spare"];
    let mice =
        names.map(|name| object(mouse["apiVersion"].as_str().unwrap(), "Mouse", name, json!({})));
    let project = deploying(
        &[&[kind.clone()], &mice[..]].concat(),
        "k8s_resource(new_name='plain', objects=['plain'])\n\
         k8s_resource(new_name='phased', objects=['phased'])\n\
         k8s_resource(new_name='ignored', objects=['ignored'], pod_readiness='ignore')",
    );
    let crd = kind["metadata"]["name"].as_str().unwrap();
    let report = |name: &str, status: Value| {
        project.kubectl(&format!(
            "patch {crd} {name} --type merge -p '{}'",
            json!({"status": status})
        ));
    };
    let saying = |kind, status| json!({"conditions": [{"type": kind, "status": status, "message": "no cheese"}]});

    let up = project.up();
    project.await_status("plain", "runtime", "ready");
    project.write("kilter.yaml", "resources: {phased: {ready_when: '{.status.phase}=Fed'}}");
    await_said(&project, "phased", "starting", "{.status.phase} is");
    project.await_status("ignored", "runtime", "ready");
    names.iter().for_each(|name| report(name, saying("Ready", "False")));
    await_said(&project, "plain", "starting", "Mouse/plain is not ready: no cheese");
    await_said(&project, "ignored", "ready", "no cheese");
    await_said(&project, "uncategorized", "ready", "Mouse/spare is not ready: no cheese");
    assert_has(&project.ok("why uncategorized"), "\nWarning: Mouse/spare is not ready: no cheese");
    report("phased", json!({"phase": "Fed"}));
    project.await_status("phased", "runtime", "ready");
    report("plain", saying("Stalled", "True"));
    await_said(&project, "plain", "failing", "Stalled=True");
    report("plain", json!({"conditions": null, "observedGeneration": 1}));
    await_said(&project, "plain", "starting", "has not seen the latest edit");
    report("plain", json!({"observedGeneration": null}));
    project.await_status("plain", "runtime", "ready");
    up.quit();
    project.kubectl(&format!("delete crd {crd} --wait=false"));
}

#[test]
#[ignore = "needs the rig"]
fn what_is_deleted_from_outside_is_said_and_a_trigger_brings_it_back() {
    let bare = object("v1", "Pod", "bare", template("bare", IDLE));
    let objects = [deployment("web", IDLE), bare, config_map("notes", json!({}))];
    let project = deploying(&objects, "k8s_resource(new_name='notes', objects=['notes'])");
    let cases = [("web", "Deployment/web"), ("bare", "Pod/bare"), ("notes", "ConfigMap/notes")];
    let up = project.up();
    for (name, object) in cases {
        project.await_status(name, "runtime", "ready");
        project.kubectl(&format!("delete {object} --wait=false"));
        let said = format!("{object} was deleted from outside. `kilter trigger {name}` brings");
        await_said(&project, name, "crashed", &said);
        project.ok(&format!("trigger {name}"));
        project.await_status(name, "runtime", "ready");
        assert!(stands(&project, object));
    }
    // What kilter deletes itself, or what only loses its label, is not missed.
    project.kubectl("label cm notes app.kubernetes.io/managed-by-");
    project.ok("trigger web");
    up.await_output("Deployment/web recreated");
    project.await_status("web", "runtime", "ready");
    assert_eq!(up.count("WARNING: Deployment/web was deleted"), 1, "{}", up.output());
    assert_eq!(project.status("notes")["runtime"], "ready");
}

#[test]
#[ignore = "needs the rig"]
fn a_corrected_template_replaces_the_broken_pod_of_a_stateful_set_or_a_replica_set() {
    let mut sets = [("StatefulSet", "db"), ("ReplicaSet", "cache"), ("StatefulSet", "queue")]
        .map(|(kind, name)| of_kind(kind, name, IDLE));
    sets[2]["spec"]["updateStrategy"] = json!({"type": "RollingUpdate"});
    let mut broken = sets.clone();
    for set in &mut broken[..2] {
        pod_spec(set)["containers"][0]["image"] = "localhost:5001/base:lastest".into();
    }
    pod_spec(&mut broken[2])["nodeSelector"] = json!({"disk": "gold"});
    let project = deploying(&broken, "");
    let _up = project.up();
    for name in ["db", "cache"] {
        await_said(&project, name, "crashed", "cannot pull its image localhost:5001/base:lastest");
    }
    await_said(&project, "queue", "pending", "cannot be scheduled");
    declare(&project, &sets);
    for name in ["db", "cache", "queue"] {
        project.await_status(name, "runtime", "ready");
    }
}

#[test]
#[ignore = "needs the rig"]
fn an_unready_pod_shows_what_its_probe_said_and_a_database_its_own_scheme() {
    let (project, port) = (deploying(&[], ""), crate::project::free_port());
    let mut cache = sharing(&project, deployment("cache", IDLE));
    let probe = ["sh", "-c", "test -e /shared/mended || { echo still loading; false; }"];
    pod_spec(&mut cache)["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": probe}, "periodSeconds": 1, "timeoutSeconds": 30});
    declare(&project, &[cache]);
    let forward = format!("k8s_resource('cache', port_forwards='{port}:6379')");
    project
        .write("Tiltfile", format!("allow_k8s_contexts('rig')\nk8s_yaml('k8s.yaml')\n{forward}"));
    let _up = project.up();
    await_said(&project, "cache", "starting", "probe failed: still loading (pod cache-");
    project.kubectl(r#"patch deployment cache -p '{"spec":{"progressDeadlineSeconds":1}}'"#);
    await_said(
        &project,
        "cache",
        "failing",
        "probe failed: still loading (Deployment/cache is not",
    );
    project.write("shared/mended", "");
    project.await_status("cache", "runtime", "ready");
    let status = project.ok("status");
    assert_has(&status, &format!("redis://localhost:{port}"));
    assert!(!status.contains("probe failed"), "{status}");
}
