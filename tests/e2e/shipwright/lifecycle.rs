//! How a BuildRun ends, and what happens to it when kilter does.

use serde_json::{Value, json};

use super::controller::{Controller, name};
use crate::{
    images::BASE,
    project::{assert_has, free_port, until},
};

fn await_end(cluster: &Controller, result: &str) -> String {
    let status = cluster.await_status("app", "update", result);
    let last = status["runs"].as_array().unwrap().last().unwrap();
    last["message"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs the rig"]
fn each_of_shipwrights_results_ends_the_run() {
    let cluster = Controller::new("", BASE, "");
    let up = cluster.up();
    let details = json!({"failureDetails": {"reason": "DockerfileNotFound", "message": "look"}});
    for (status, reason, more, result, expected) in [
        ("False", "Failed", details, "failed", "DockerfileNotFound: look"),
        ("False", "BuildRunTimeout", json!({}), "timed_out", "BuildRunTimeout"),
        ("False", "SomethingNew", json!({}), "failed", "SomethingNew: from the controller"),
        ("False", "TaskRunCancelled", json!({}), "canceled", "TaskRunCancelled"),
        ("True", "Succeeded", json!({}), "failed", "no image digest"),
    ] {
        let run = cluster.next_run(&up);
        let bundle = cluster.unpack(&run);
        cluster.answer(&run, "Unknown", "BuildRunCanceled", json!({}));
        cluster.answer(&run, status, reason, more);
        assert_has(&await_end(&cluster, result), expected);
        assert!(!cluster.is_canceled(&run) && !cluster.keeps(&bundle));
        cluster.ok("trigger app");
    }
    let run = cluster.next_run(&up);
    cluster.kubectl(&format!("delete buildrun {}", name(&run)));
    assert_has(&await_end(&cluster, "failed"), "was deleted");
}

#[test]
#[ignore = "needs the rig"]
fn a_silent_controller_times_out_and_the_run_is_cancelled() {
    let cluster = Controller::new("", BASE, "timeout: 5s");
    assert_has(&cluster.fails("ci"), "No Shipwright controller has answered");
    assert!(cluster.is_canceled(&cluster.runs()[0]));
}

#[test]
#[ignore = "needs the rig"]
fn a_cancel_a_change_and_quitting_each_cancel_the_run() {
    let cluster = Controller::new("", BASE, "");
    let up = cluster.up();
    let superseded = cluster.next_run(&up);
    let watch = format!("get buildrun {} -w -o jsonpath={{.spec.state}}+", name(&superseded));
    let states = cluster.spawn(cluster.command("kubectl").args(watch.split(' ')));
    states.await_output("+");
    cluster.put("file", "new");
    states.await_output("BuildRunCanceled");

    let run = cluster.next_run(&up);
    let bundle = cluster.unpack(&run);
    cluster.ok("cancel app");
    await_end(&cluster, "canceled");
    assert!(cluster.is_canceled(&run));
    until("the bundle to go", || !cluster.keeps(&bundle));
    // The request came too late, but the run that kilter has ended stays as it is.
    let digest = format!("sha256:{:064}", 0);
    cluster.answer(&run, "True", "Succeeded", json!({"output": {"digest": digest}}));
    await_end(&cluster, "canceled");

    cluster.ok("trigger app");
    let run = cluster.next_run(&up);
    let bundle = cluster.unpack(&run);
    up.quit();
    assert!(cluster.is_canceled(&run) && !cluster.keeps(&bundle));
}

fn outlive_the_deadline(cluster: &Controller, run: &Value) {
    cluster.configure("timeout: 4s");
    let created: jiff::Timestamp =
        run["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    until("the deadline", || jiff::Timestamp::now().duration_since(created).as_secs() > 4);
}

/// Starts kilter, and kills it once it has made a run.
fn crash(cluster: &Controller) -> Value {
    cluster.next_run(&cluster.start("ci"))
}

#[test]
#[ignore = "needs the rig"]
fn after_a_crash_a_result_counts_before_the_deadline_does() {
    let cluster = Controller::new("", BASE, "");
    let run = crash(&cluster);
    let ci = cluster.start("ci");
    ci.await_output(&format!("Adopted BuildRun {}", name(&run)));
    drop(ci);

    let (bundle, digest) = (cluster.unpack(&run), cluster.succeed(&run));
    outlive_the_deadline(&cluster, &run);
    cluster.ok("ci");
    assert!(!cluster.keeps(&bundle));
    assert!(cluster.deployed().ends_with(&digest));
    assert_eq!(cluster.runs().len(), 1);
}

#[test]
#[ignore = "needs the rig"]
fn leftovers_are_cleared_but_never_another_users() {
    let mut cluster = Controller::new("", &format!("{BASE}COPY . /"), "");
    let theirs = crash(&cluster);
    let state = cluster.scratch("other-user");
    cluster.app.project.set_env("XDG_STATE_HOME", state.to_str().unwrap());
    let left = cluster.unpack(&crash(&cluster));
    cluster.put("file", "new");
    let current = crash(&cluster);
    assert!(!cluster.keeps(&left) && cluster.keeps(&cluster.unpack(&theirs)));
    let mut expected = [name(&theirs), name(&current)];
    expected.sort();
    assert_eq!(cluster.runs().iter().map(name).collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs the rig"]
fn a_failed_write_is_retried() {
    let cluster = Controller::new("", BASE, "");
    let namespace = cluster.namespace.as_ref().unwrap();
    let uid = cluster.kubectl(&format!("get namespace {namespace} -o jsonpath={{.metadata.uid}}"));
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid});
    // While nothing listens for this webhook, the API server fails this namespace's writes.
    cluster.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace, "ownerReferences": [owner]},
        "webhooks": [{
            "name": "down.kilter.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{
                "apiGroups": ["shipwright.io"],
                "apiVersions": ["*"],
                "resources": ["buildruns"],
                "operations": ["CREATE"],
            }],
        }],
    }));
    let ci = cluster.start("ci");
    ci.await_output("Cannot create the BuildRun");
    cluster.kubectl(&format!("delete validatingwebhookconfiguration {namespace}"));
    cluster.succeed(&cluster.next_run(&ci));
    ci.wait().expect_code(0);
}

#[test]
#[ignore = "needs the rig"]
fn an_adopted_runs_deadline_counts_from_its_creation_and_its_timeout_says_why() {
    let cluster = Controller::new("", BASE, "");
    for (reason, expected) in [
        (None, "No Tekton controller has answered"),
        (
            Some("ExceededNodeResources"),
            "Its last state was ExceededNodeResources: from the controller",
        ),
        (Some("Running"), "Its steps were still running"),
    ] {
        cluster.configure("");
        let run = crash(&cluster);
        cluster.take(&run);
        if let Some(reason) = reason {
            cluster.answer(&run, "Unknown", reason, json!({}));
        }
        outlive_the_deadline(&cluster, &run);
        let expected = format!("BuildRun {} did not end within 4s. {expected}", name(&run));
        assert_has(&cluster.fails("ci"), &expected);
        assert!(cluster.is_canceled(&run));
    }
}

#[test]
#[ignore = "needs the rig"]
fn ci_says_what_holds_the_pod_and_fails_when_someone_else_cancels_the_run() {
    let cluster = Controller::new("", BASE, "");
    let ci = cluster.start("ci");
    let run = cluster.next_run(&ci);
    cluster.answer(&run, "Unknown", "PullImageFailed", json!({}));
    ci.await_output("PullImageFailed: from the controller");
    cluster.answer(&run, "False", "BuildRunCanceled", json!({}));
    assert_has(&ci.wait().expect_code(1).all(), "BuildRunCanceled: from the controller");
}
