//! Secrets that no manifest of the Tiltfile has are kept out of the log too.

use super::{
    access::{PRINT_TOKEN, hire, with_plugin},
    *,
};
use crate::project::assert_has;

#[test]
#[ignore = "needs the rig"]
fn what_a_pod_reads_from_a_secret_of_the_cluster_is_hidden() {
    let mut seed = job("seed", "echo $user $password $(cat /keys/signing)");
    let spec = pod_spec(&mut seed);
    spec["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "db"}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "keys", "mountPath": "/keys"}]);
    spec["volumes"] = json!([{"name": "keys", "secret": {"secretName": "keys"}}]);
    let project = deploying(&[seed], "secret_settings(disable_scrub=os.path.exists('shown'))");
    project.kubectl(
        "create secret generic db --from-literal user=admin --from-literal password=hunter",
    );
    project.kubectl("create secret generic keys --from-literal signing=9f86d081");
    let hidden = "│ admin [redacted secret db:password] [redacted secret keys:signing]";
    assert_has(&project.ok("ci"), hidden);
    project.kubectl("delete job seed");
    assert_has(&project.write("shown", "").ok("ci"), "│ admin hunter 9f86d081");
}

#[test]
#[ignore = "needs the rig"]
fn a_secret_that_a_custom_deploy_returns_is_hidden_even_in_its_own_stderr() {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')
k8s_custom_deploy('db', 'echo use hunter22 >&2; kubectl apply -f k8s.yaml -o yaml', 'true', deps=[])
local_resource('after', 'cat password', resource_deps=['db'])",
    );
    declare(&project, &[object("v1", "Secret", "db", json!({"stringData": {"key": "hunter22"}}))]);
    let output = project.write("password", "hunter22").ok("ci");
    assert_has(&output, "db │ use [redacted secret db:key]");
    assert_has(&output, "after │ [redacted secret db:key]");
    assert!(!output.contains("hunter22"), "{output}");

    let _up = project.up();
    project.ok("wait");
    let log = project.ok("logs");
    assert!(log.contains("db │ use ********") && !log.contains("hunter22"), "{log}");
}

#[test]
#[ignore = "needs the rig"]
fn a_secret_that_the_returned_pods_read_is_hidden_also_after_it_has_changed() {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')
k8s_custom_deploy('web', 'echo use hunter22 >&2; kubectl apply -f k8s.yaml -o yaml', 'true', deps=[])
local_resource('say', 'printf admin:rotated-value | base64', auto_init=False)",
    );
    let mut web = deployment("web", "echo began; sleep 1000");
    pod_spec(&mut web)["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "db"}}]);
    declare(&project, &[web]);
    project.kubectl("create secret generic db --from-literal key=hunter22");
    let output = project.ok("ci");
    assert_has(&output, "web │ use [redacted secret db:key]");
    // `ci` ends as soon as the pod is ready, but not before its first lines are in the log.
    assert_has(&output, "web │ began");

    let up = project.up();
    project.ok("wait");
    project.kubectl(r#"patch secret db -p '{"stringData": {"key": "rotated-value"}}'"#);
    up.until("the new value to be hidden", || {
        project.ok("trigger say --wait").contains("YWRtaW46[redacted secret db:key]")
    });
}

#[test]
#[ignore = "needs the rig"]
fn the_right_to_get_secrets_is_enough_for_one_that_comes_after_its_pod() {
    let mut seed = job("seed", "echo says $key");
    pod_spec(&mut seed)["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "db"}}]);
    let project = deploying(&[seed], "allow_k8s_contexts('limited')");
    hire(&project, "first");
    with_plugin(&project, PRINT_TOKEN);
    let account = format!("{}:first", project.namespace.as_ref().unwrap());
    project.kubectl("create role more --verb get --resource secrets");
    project.kubectl("create role jobs --verb '*' --resource jobs");
    for role in ["more", "jobs"] {
        project.kubectl(&format!(
            "create rolebinding {role} --role {role} --serviceaccount {account}"
        ));
    }
    let up = project.start("up --stream --context limited");
    up.until("its pod", || {
        project.status("seed").to_string().contains("CreateContainerConfigError")
    });
    project.kubectl("create secret generic db --from-literal key=hunter22");
    up.await_output("│ says [redacted secret db:key]");
}
