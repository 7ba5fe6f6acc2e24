//! Status, logs and events.

use super::*;
use crate::project::assert_has;

#[test]
#[ignore = "needs the rig"]
fn ci_prints_all_of_a_failed_job_before_it_fails() {
    let mut seed = job("seed", "seq 5000; printf 'last words'; exit 7");
    pod_spec(&mut seed)["initContainers"] = json!([container("prepare", "echo prepared")]);
    let output = deploying(&[seed], "").fails("ci");
    assert_has(&output, "│ [prepare] prepared");
    assert_has(&output, "│ last words");
    assert_has(&output, "exited with code 7: container seed");
    let numbers = output.lines().filter_map(|line| line.split_once("│ ")?.1.parse::<u32>().ok());
    assert!(numbers.eq(1..=5000));
}

#[test]
#[ignore = "needs the rig"]
fn a_job_that_is_cleaned_away_at_once_still_counts() {
    let mut seed = job("seed", "echo seeded");
    seed["spec"]["ttlSecondsAfterFinished"] = 0.into();
    let after =
        "local_resource('after', 'while kubectl get job seed; do :; done', resource_deps=['seed'])";
    assert_has(&deploying(&[seed], after).ok("ci"), "│ seeded");
}

#[test]
#[ignore = "needs the rig"]
fn a_restarting_container_has_each_run_logged_once() {
    let mut web = deployment("web", "echo >>/runs/log; echo run $(wc -l </runs/log); exit 3");
    pod_spec(&mut web)["volumes"] = json!([{"name": "runs", "emptyDir": {}}]);
    pod_spec(&mut web)["containers"][0]["volumeMounts"] =
        json!([{"name": "runs", "mountPath": "/runs"}]);
    let project = deploying(&[web], "");
    let up = project.up();
    up.await_output("│ run 3");
    assert_eq!((up.count("│ run 1"), up.count("│ run 2")), (1, 1));
    assert_has(&up.output(), "Detected container restart.");
    up.await_output("Back-off restarting failed container");
    up.until("the crash loop", || project.status("web").to_string().contains("exited with code 3"));
}

#[test]
#[ignore = "needs the rig"]
fn an_unschedulable_pod_says_why() {
    let mut web = deployment("web", "sleep 1000");
    pod_spec(&mut web)["nodeSelector"] = json!({"disk": "gold"});
    let project = deploying(&[web], "");
    let up = project.up();
    up.await_output("[event: pod ");
    let why = "cannot be scheduled: 0/1 nodes are available";
    up.until("the reason", || project.status("web").to_string().contains(why));
}

#[test]
#[ignore = "needs the rig"]
fn a_selector_claims_a_pod_that_something_else_made() {
    let more =
        "k8s_resource(new_name='site', objects=['notes'], extra_pod_selectors={'app': 'guest'})";
    let project = deploying(&[config_map("notes", json!({}))], more);
    let up = project.up();
    up.await_output("ConfigMap/notes created");
    let mut guest = object("v1", "Pod", "guest", template("guest", "echo arrived; sleep 1000"));
    guest["spec"]["containers"].as_array_mut().unwrap().push(container("side", "sleep 1000"));
    project.write("guest.json", guest.to_string()).kubectl("create -f guest.json");
    up.await_output("site │ [guest] arrived");
    project.await_status("site", "runtime", "ready");
}

#[test]
#[ignore = "needs the rig"]
fn a_secret_that_a_pod_prints_is_scrubbed() {
    let secret = object("v1", "Secret", "login", json!({"stringData": {"PASSWORD": "opensesame"}}));
    let mut leak = job("leak", "printf open; sleep 0.3; echo sesame; echo is $PASSWORD");
    pod_spec(&mut leak)["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "login"}}]);
    let output = deploying(&[secret, leak], "").ok("ci");
    assert_eq!(output.matches("[redacted secret login:PASSWORD]").count(), 2, "{output}");
}
