//! Pods get the edits of the ConfigMaps and Secrets that they read.

use super::*;
use crate::project::assert_has;

#[test]
#[ignore = "needs the rig"]
fn an_edited_config_map_restarts_the_pods_that_read_it_as_environment() {
    let reading = |mut workload: Value| {
        pod_spec(&mut workload)["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "env"}}]);
        workload
    };
    let objects = |word| {
        let web = reading(deployment("web", "echo says $WORD; sleep 1000"));
        [config_map("env", json!({"WORD": word})), web, reading(job("seed", "echo seeded"))]
    };
    let project = deploying(&objects("one"), "");
    let up = project.up();
    up.await_output("│ says one");
    up.await_output("│ seeded");
    let job_before = uid(&project, "job/seed");
    declare(&project, &objects("two"));
    up.await_output("│ says two");
    assert_eq!(uid(&project, "job/seed"), job_before);
}

#[test]
#[ignore = "needs the rig"]
fn a_resource_is_ready_only_once_its_pods_have_the_edit_of_a_mounted_config() {
    let objects = |word| {
        let mut web = deployment("web", "echo says $(cat /etc/web/word); sleep 1000");
        let spec = pod_spec(&mut web);
        spec["volumes"] = json!([{"name": "files", "configMap": {"name": "files"}}]);
        spec["containers"][0]["volumeMounts"] = json!([{"name": "files", "mountPath": "/etc/web"}]);
        [config_map("files", json!({"word": word})), web]
    };
    let project = deploying(&objects("one"), "");
    let up = project.up();
    up.await_output("│ says one");
    declare(&project, &objects("two"));
    project.ok("wait");
    let read =
        "for pod in $(kubectl get pods -o name); do kubectl exec $pod -- cat /etc/web/word; done";
    assert_has(&project.sh(read).stdout, "two");
    up.await_output("│ says two");
}

#[test]
#[ignore = "needs the rig"]
fn pods_restart_when_a_late_owner_applies_their_config_and_not_before() {
    let objects = |word| {
        let mut web = deployment("web", "echo says $WORD; sleep 1000");
        pod_spec(&mut web)["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "env"}}]);
        [config_map("env", json!({"WORD": word})), web]
    };
    let project = deploying(
        &objects("one"),
        "k8s_resource(new_name='env', objects=['env'], trigger_mode=TRIGGER_MODE_MANUAL,
                      auto_init=not os.path.exists('late'))",
    );
    let generation = || live(&project, "deploy/web", ".metadata.generation");
    let up = project.up();
    up.await_output("│ says one");
    declare(&project, &objects("two"));
    project.await_status("env", "verdict", "outdated");
    project.ok("wait web");
    assert_eq!(generation(), "1");
    project.ok("trigger env");
    up.await_output("│ says two");
    up.quit();

    // One start deploys only the reader, and the next the owner too.
    project.write("late", "").ok("ci");
    declare(&project, &objects("three"));
    project.ok("ci");
    assert_eq!(generation(), "2");
    project.sh("rm late");
    project.up().await_output("│ says three");
}
