//! What is deleted, and what never is.

use super::*;
use crate::project::{assert_has, until};

fn claim_spec(class: &str) -> Value {
    let size = json!({"requests": {"storage": "1Mi"}});
    json!({"accessModes": ["ReadWriteOnce"], "resources": size, "storageClassName": class})
}

pub fn claim(class: &str) -> Value {
    object("v1", "PersistentVolumeClaim", "data", json!({"spec": claim_spec(class)}))
}

#[test]
#[ignore = "needs the rig"]
fn only_down_deletes_a_volume_claim() {
    let db = || deployment("db", "echo started; sleep 1000");
    let project = deploying(&[db(), claim("slow")], "k8s_resource('db', objects=['data'])");
    let up = project.up();
    up.await_output("│ started");
    let original = uid(&project, "pvc/data");

    project.ok("trigger db");
    up.await_output("Deployment/db recreated");
    up.await_count("│ started", 2);

    declare(&project, &[db(), claim("fast")]);
    up.await_output("PersistentVolumeClaim/data cannot be changed in place, and is kept");

    project.ok("disable db");
    up.await_output("Keeping PersistentVolumeClaim/data: it may hold data");
    assert!(!stands(&project, "deploy/db"));
    up.quit();
    assert!(stands(&project, "pvc/data"));
    assert_eq!(uid(&project, "pvc/data"), original);

    project.ok("down");
    assert!(!stands(&project, "pvc/data"));
}

#[test]
#[ignore = "needs the rig"]
fn a_stateful_set_that_would_take_its_claims_along_does_not() {
    let spec = json!({
        "selector": {"matchLabels": {"app": "db"}},
        "template": template("db", "sleep 1000"),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec("none")}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
    });
    let project = deploying(&[object("apps/v1", "StatefulSet", "db", json!({"spec": spec}))], "");
    let up = project.up();
    let owner = || live(&project, "pvc/data-db-0", ".metadata.ownerReferences[0].kind");
    up.until("an owned claim", || owner() == "StatefulSet" && stands(&project, "pod/db-0"));
    project.ok("disable db");
    up.await_output("Deleted StatefulSet/db");
    until("the pod to go", || !stands(&project, "pod/db-0"));
    assert!(stands(&project, "pvc/data-db-0"));
    assert_eq!(owner(), "");
}

#[test]
#[ignore = "needs the rig"]
fn what_leaves_the_tiltfile_is_deleted_but_not_what_only_moves() {
    let [web, moved, dropped] = [
        deployment("web", "sleep 1000"),
        config_map("moved", json!({})),
        config_map("dropped", json!({})),
    ];
    let project = deploying(&[web.clone(), moved.clone(), dropped, claim("slow")], "");
    let up = project.up();
    up.await_output("Deployment/web created");
    let before = uid(&project, "cm/moved");

    let mut moved = moved;
    moved["metadata"]["namespace"] = project.namespace.clone().into();
    project.write("Tiltfile", project.read("Tiltfile") + "k8s_resource('web', objects=['moved'])");
    declare(&project, &[web, moved]);
    up.await_output("Deleted ConfigMap/dropped");
    up.await_output("Keeping PersistentVolumeClaim/data");
    assert!(stands(&project, "pvc/data"));
    assert_eq!(uid(&project, "cm/moved"), before);
}

#[test]
#[ignore = "needs the rig"]
fn down_keeps_namespaces_unless_asked_and_honours_the_policy() {
    let name = format!("test-{:08x}", fastrand::u32(..));
    let mut kept = config_map("kept", json!({}));
    kept["metadata"]["annotations"] = json!({"tilt.dev/down-policy": "keep"});
    let mut by_helm = config_map("by-helm", json!({}));
    by_helm["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let namespace = object("v1", "Namespace", &name, json!({}));
    let objects = [kept, by_helm, config_map("plain", json!({})), namespace];
    let project = deploying(&objects, "");
    project.ok("ci");
    assert_has(&project.ok("down"), "--delete-namespaces");
    assert!(stands(&project, &format!("ns/{name}")) && !stands(&project, "cm/plain"));
    project.ok("down --delete-namespaces");
    assert!(!stands(&project, &format!("ns/{name}")) && stands(&project, "cm/kept"));
    assert!(stands(&project, "cm/by-helm"));
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_resource_that_owns_or_labels_a_claim_is_kept() {
    let [crd, mut owner] = custom_kind();
    let mut plain = owner.clone();
    plain["metadata"]["name"] = "plain".into();
    let mut labelling = owner.clone();
    labelling["metadata"]["name"] = "minnie".into();
    let jerry = format!("{}/jerry", crd["metadata"]["name"].as_str().unwrap());
    let project = deploying(&[crd.clone(), owner.clone(), plain.clone(), labelling.clone()], "");
    let up = project.up();
    up.await_output("Mouse/jerry created");
    let original = uid(&project, &jerry);
    let mut owned = claim("slow");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": "Mouse", "name": "jerry", "uid": original}]);
    project.write("../claim.json", owned.to_string()).kubectl("create -f ../claim.json");

    let mut labelled = claim("slow");
    labelled["metadata"] = json!({"name": "pgdata-0", "labels": {"cluster-name": "minnie"}});
    project.write("../claim.json", labelled.to_string()).kubectl("create -f ../claim.json");

    owner["spec"]["colour"] = "grey".into();
    declare(&project, &[crd.clone(), owner, plain, labelling]);
    up.await_output("Mouse/jerry cannot be changed in place, and is kept");
    declare(&project, &[crd]);
    up.await_output("Keeping Mouse/jerry: it may hold data");
    up.await_output("Keeping Mouse/minnie: it may hold data");
    up.await_output("Deleted Mouse/plain");
    assert!(stands(&project, "pvc/data"));
    assert_eq!(uid(&project, &jerry), original);
    up.quit();
    project.ok("down");
}
