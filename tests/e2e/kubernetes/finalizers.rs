//! `down` and finalizers. The test itself plays the operator.

use serde_json::{Value, json};

use super::{config_map, custom_kind, deploying, deployment, live, stands, uid};
use crate::project::{Project, assert_has, until};

fn release(project: &Project, kind: &str, name: &str) {
    let patch = json!({"metadata": {"finalizers": null}});
    project.kubectl(&format!("patch {kind} {name} --type merge -p '{patch}'"));
}

#[test]
#[ignore = "needs the rig"]
fn an_operator_and_its_crd_outlast_the_finalizers() {
    let [crd, mut jerry] = custom_kind();
    jerry["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    let mut stray = jerry.clone();
    stray["metadata"]["name"] = "stray".into();
    let kind = crd["metadata"]["name"].as_str().unwrap().to_owned();
    let mut operator = deployment("operator", "");
    operator["spec"]["replicas"] = 0.into();
    let objects: [Value; 5] =
        [crd, jerry, operator, config_map("client", json!({})), config_map("rules", json!({}))];
    let project = deploying(
        &objects,
        "k8s_resource('operator', pod_readiness='ignore')
k8s_resource(new_name='jerry', objects=['jerry'])
k8s_resource(new_name='client', objects=['client'], resource_deps=['jerry'])",
    );
    project.ok("ci");
    project.write("stray.json", stray.to_string()).kubectl("create -f stray.json");
    let is_whole = || ["deploy/operator", "cm/rules"].iter().all(|it| stands(&project, it));

    let output = project.fails("down --timeout 1s");
    assert_has(&output, "still waiting for Mouse/jerry (finalizer example.com/cleanup) after 1.0s");
    assert_has(&output, "Not taken down: operator, jerry, uncategorized");
    assert!(!stands(&project, "cm/client") && stands(&project, &format!("crd/{kind}")));
    assert!(is_whole());

    let down = project.start("down --timeout 0");
    down.await_output("Waiting for Mouse/jerry");
    release(&project, &kind, "jerry");
    down.await_output("(the finalizers of its objects)");
    assert!(is_whole());
    release(&project, &kind, "stray");
    down.wait().expect_code(0);
    for object in ["deploy/operator", "cm/rules", &format!("crd/{kind}")] {
        assert_eq!(uid(&project, object), "", "{object}");
    }

    // The same code runs on quitting.
    project.write("k8s.yaml", objects[2].to_string());
    project.write("Tiltfile", "allow_k8s_contexts('rig')\nk8s_yaml('k8s.yaml')\nk8s_resource('operator', pod_readiness='ignore')");
    assert_has(&project.ok("ci --down-on-exit"), "Deleted Deployment/operator");
    assert_eq!(uid(&project, "deploy/operator"), "");
}

#[test]
#[ignore = "needs the rig"]
fn what_a_delete_cmd_leaves_to_an_operator_is_awaited_by_each_down() {
    let [crd, mut jerry] = custom_kind();
    jerry["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    let kind = crd["metadata"]["name"].as_str().unwrap();
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')
for name in ['operator', 'jerry']:
    k8s_custom_deploy(name, 'false', 'kubectl delete --wait=false -f %s.json' % name, deps=[])",
    );
    project.write("operator.json", crd.to_string()).write("jerry.json", jerry.to_string());
    project.kubectl("create -f operator.json");
    project.kubectl("wait --for condition=Established -f operator.json");
    until("the new kind", || project.sh("kubectl create -f jerry.json").status.success());

    assert_has(&project.fails("down --timeout 3s"), "still waiting for Mouse/jerry");
    // Another checkout has resources of the same names, and must not take the mark for its own.
    let mark =
        live(&project, &format!("{kind}/jerry"), r".metadata.annotations.kilter\.dev/deleted-with");
    assert_eq!(mark, format!("{}/jerry", project.namespace.as_ref().unwrap()));
    let down = project.start("down");
    down.await_output("Waiting for Mouse/jerry (finalizer example.com/cleanup)");
    assert!(stands(&project, &format!("crd/{kind}")));
    release(&project, kind, "jerry");
    assert_has(&down.wait().expect_code(0).stdout, "Deleted Mouse/jerry");
    assert!(!stands(&project, &format!("crd/{kind}")));
}
