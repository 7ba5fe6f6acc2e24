//! Objects that wait for a controller to act. The test itself plays the controller.

use super::{
    access::{PRINT_TOKEN, hire, with_plugin},
    *,
};
use crate::project::{assert_has, until};

/// A kind with a `status` subresource and these columns.
fn with_status(columns: Value) -> [Value; 2] {
    let [mut crd, mouse] = custom_kind();
    let version = &mut crd["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    (version["subresources"], version["additionalPrinterColumns"]) =
        (json!({"status": {}}), columns);
    [crd, mouse]
}

fn name(crd: &Value) -> &str {
    crd["metadata"]["name"].as_str().unwrap()
}

fn report(project: &Project, crd: &Value, ready: &str) {
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
    let kind = name(crd);
    project.kubectl(&format!("patch {kind} jerry --subresource status --type merge -p '{status}'"));
}

#[test]
#[ignore = "needs the rig"]
fn a_new_object_waits_for_its_first_status_unless_its_kind_gets_none() {
    let [crd, jerry] =
        with_status(json!([{"name": "Fed", "type": "string", "jsonPath": ".status.fed"}]));
    let [silent_crd, mut silent] = with_status(json!([]));
    silent["metadata"]["name"] = "silent".into();
    let project = deploying(
        &[crd.clone(), silent_crd, jerry, silent],
        "k8s_resource(new_name='jerry', objects=['jerry'])
k8s_resource(new_name='silent', objects=['silent'])",
    );
    let up = project.up();
    let waiting = project.await_status("jerry", "runtime", "starting").to_string();
    assert_has(&waiting, "waiting for the operator of Mouse/jerry");
    project.await_status("silent", "runtime", "ready");
    assert_eq!(project.status("jerry")["runtime"], "starting");
    report(&project, &crd, "True");
    project.await_status("jerry", "runtime", "ready");
    up.quit();
    project.ok("down");
}

#[test]
#[ignore = "needs the rig"]
fn an_object_whose_kind_may_not_be_watched_is_waited_for_all_the_same() {
    let [crd, jerry] = with_status(json!([]));
    let more = "allow_k8s_contexts('limited')\nk8s_resource(new_name='jerry', objects=['jerry'])";
    let project = deploying(&[jerry], more);
    project.write("../crd.json", crd.to_string()).kubectl("create -f ../crd.json");
    until("the new kind", || project.sh("kubectl apply -f k8s.yaml").status.success());
    report(&project, &crd, "False");
    hire(&project, "first");
    with_plugin(&project, PRINT_TOKEN);
    let (kind, namespace) = (name(&crd), project.namespace.as_ref().unwrap());
    project.kubectl(&format!("create role mice --verb get,patch --resource {kind}"));
    project.kubectl(&format!(
        "create rolebinding mice --role mice --serviceaccount {namespace}:first"
    ));

    let up = project.start("up --stream --context limited");
    project.await_status("jerry", "runtime", "starting");
    for (ready, runtime) in [("True", "ready"), ("False", "starting")] {
        report(&project, &crd, ready);
        project.await_status("jerry", "runtime", runtime);
    }
    up.quit();
    project.kubectl(&format!("delete crd {kind} --wait=false"));
}

#[test]
#[ignore = "needs the rig"]
fn a_suspended_job_is_not_done() {
    let mut seed = job("seed", "true");
    seed["spec"]["suspend"] = true.into();
    let project =
        deploying(&[seed], "local_resource('after', 'echo went', resource_deps=['seed'])");
    let up = project.up();
    up.until("the reason", || project.status("seed").to_string().contains("Job/seed is suspended"));
    assert_eq!(project.status("seed")["runtime"], "pending");
    assert_eq!(up.count("│ went"), 0);
    project.kubectl(r#"patch job seed -p '{"spec": {"suspend": false}}'"#);
    up.await_output("│ went");
}

#[test]
#[ignore = "needs the rig"]
fn a_disable_keeps_what_an_operator_would_clean_up_after_unless_it_runs_a_built_image() {
    let [crd, mut bucket] = custom_kind();
    bucket["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    let [mut runner, mut charted] = [bucket.clone(), bucket.clone()];
    (runner["metadata"]["name"], runner["spec"]["colour"]) = ("runner".into(), "runner".into());
    charted["metadata"]["name"] = "charted".into();
    let kind = name(&crd);
    let project = deploying(
        &[crd.clone(), runner],
        "k8s_kind('Mouse', image_json_path='{.spec.colour}', pod_readiness='ignore')
docker_build('runner', '.', dockerfile_contents='FROM localhost:5001/base')
k8s_yaml('bucket.json')
k8s_custom_deploy('charted', 'kubectl apply -f charted.json -o yaml', 'touch deleted', deps=[])",
    );
    project.write("bucket.json", bucket.to_string()).write("charted.json", charted.to_string());
    let up = project.up();
    project.ok("wait");
    project.ok("disable jerry runner charted");
    up.await_output("Keeping Mouse/jerry: it has a finalizer");
    up.await_output("Not running delete_cmd, since Mouse/charted may hold data");
    up.await_output("Deleted Mouse/runner");
    up.quit();
    for (mouse, stays) in [("jerry", true), ("charted", true), ("runner", false)] {
        assert_eq!(stands(&project, &format!("{kind}/{mouse}")), stays, "{mouse}");
        let release = json!({"metadata": {"finalizers": null}});
        project.kubectl(&format!("patch {kind} {mouse} --type merge -p '{release}'"));
    }
    project.kubectl(&format!("delete crd {kind} --wait=false"));
}

#[test]
#[ignore = "needs the rig"]
fn a_disable_keeps_what_an_operator_reports_on_unless_it_has_pods() {
    let [crd, topic] = with_status(json!([]));
    let mut cache = topic.clone();
    cache["metadata"]["name"] = "cache".into();
    let (kind, project) = (name(&crd), deploying(&[crd.clone(), topic, cache.clone()], ""));
    let up = project.up();
    project.ok("wait");
    report(&project, &crd, "True");
    let status = r#"--subresource status --type merge -p '{"status": {"up": true}}'"#;
    project.kubectl(&format!("patch {kind} cache {status}"));
    let mut pods = deployment("cache", "sleep 1000");
    pods["metadata"]["ownerReferences"] = json!([{"apiVersion": cache["apiVersion"],
        "kind": "Mouse", "name": "cache", "uid": uid(&project, &format!("{kind}/cache"))}]);
    project.write("../pods.json", pods.to_string()).kubectl("create -f ../pods.json");
    until("its pod", || !project.kubectl("get pods -o name").is_empty());

    project.ok("disable uncategorized");
    up.await_output("Keeping Mouse/jerry: it has a status and no pods");
    up.await_output("Deleted Mouse/cache");
    up.quit();
    assert!(stands(&project, &format!("{kind}/jerry")));
    project.ok("down");
}

#[test]
#[ignore = "needs the rig"]
fn a_status_from_before_an_edit_does_not_count_at_once() {
    let [mut crd, mut jerry] = with_status(json!([]));
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"]["size"] = json!({"type": "integer"});
    let more = "k8s_resource(new_name='jerry', objects=['jerry'])";
    let project = deploying(&[crd.clone(), jerry.clone()], more);
    let up = project.up();
    up.await_output("Mouse/jerry created");
    report(&project, &crd, "True");
    project.ok("wait jerry");

    jerry["spec"]["size"] = 2.into();
    declare(&project, &[crd.clone(), jerry]);
    up.until("the wait", || project.status("jerry").to_string().contains("to see the edit"));
    assert_eq!(project.status("jerry")["verdict"], "starting");
    // An operator that has nothing new to say never writes.
    project.ok("wait jerry");
    up.quit();
    project.ok("down");
}
