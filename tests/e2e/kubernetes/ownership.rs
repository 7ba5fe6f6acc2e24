//! Only what kilter or Tilt applied is deleted, and a `delete_cmd` only runs where it is safe.

use super::{data::claim, *};
use crate::project::{Running, assert_has};

/// Disables a resource, and waits until all that follows from it is done.
fn disable_and_quit(project: &Project, up: Running, name: &str) -> String {
    project.ok(&format!("disable {name}"));
    up.quit().all()
}

fn custom(apply_cmd: &str, delete_cmd: &str) -> Project {
    Project::on_rig(&format!(
        "allow_k8s_contexts('rig')\nlocal_resource('other', 'true')\n\
         k8s_custom_deploy('app', '{apply_cmd}', '{delete_cmd}', deps=[])"
    ))
}

#[test]
#[ignore = "needs the rig"]
fn an_object_is_kept_if_the_run_never_came_to_apply_it() {
    let mut web = deployment("web", "sleep 1000");
    pod_spec(&mut web)["containers"][0]["image"] = "web".into();
    let project = deploying(&[web], "docker_build('web', '.')");
    project.write("Dockerfile", "FROM localhost:5001/base\nRUN false\n");
    project.kubectl("create deploy web --image localhost:5001/base --replicas 0");
    let up = project.up();
    project.await_status("web", "update", "failed");
    disable_and_quit(&project, up, "web");
    assert!(stands(&project, "deploy/web"));
}

#[test]
#[ignore = "needs the rig"]
fn an_object_that_was_made_by_hand_is_never_replaced() {
    let secret = object("v1", "Secret", "login", json!({"type": "example.com/other"}));
    let project = deploying(&[secret], "");
    project.kubectl("create secret generic login --from-literal password=precious");
    let original = uid(&project, "secret/login");
    assert_has(&project.fails("ci"), "kilter did not make it. To replace it, run `kubectl delete");
    assert_eq!(uid(&project, "secret/login"), original);
}

#[test]
#[ignore = "needs the rig"]
fn an_object_that_was_there_before_is_updated_but_never_deleted() {
    for settings in ["", "update_settings(k8s_server_side_apply='true')"] {
        let objects =
            |word| [config_map("dns", json!({"ours": word})), deployment("web", "sleep 99")];
        let project = deploying(&objects("one"), settings);
        project.kubectl("create configmap dns --from-literal theirs=precious");
        project.write("../web.json", objects("")[1].to_string()).kubectl("create -f ../web.json");
        project.ok("ci");
        assert_has(&project.ok("ci"), "ConfigMap/dns unchanged");
        declare(&project, &objects("two"));
        let up = project.up();
        project.ok("wait");
        let kept = "Keeping ConfigMap/dns: it was there before kilter first applied it";
        assert_has(&disable_and_quit(&project, up, "uncategorized"), kept);
        assert_has(&project.ok("down"), kept);
        assert_eq!(live(&project, "cm/dns", ".data"), r#"{"ours":"two","theirs":"precious"}"#);
        assert!(stands(&project, "deploy/web"));
    }
}

#[test]
#[ignore = "needs the rig"]
fn an_adopted_workload_outlasts_tilts_turn_and_a_trigger_until_it_runs_a_built_image() {
    let project = deploying(&[deployment("web", "sleep 1000")], "");
    project.kubectl("apply -f k8s.yaml");
    let original = uid(&project, "deploy/web");
    project.sh("$KILTER ci && tilt ci --port 0").expect_code(0);
    let up = project.up();
    project.ok("wait");
    project.ok("trigger web --wait");
    up.quit();
    project.ok("down");
    assert_eq!(uid(&project, "deploy/web"), original);

    let mut web = deployment("web", "sleep 1000");
    pod_spec(&mut web)["containers"][0]["image"] = "web".into();
    declare(&project, &[web]);
    let build = "docker_build('web', '.', dockerfile_contents='FROM localhost:5001/base')";
    project.write("Tiltfile", project.read("Tiltfile") + build).ok("ci");
    project.ok("down");
    assert!(!stands(&project, "deploy/web"));
}

#[test]
#[ignore = "needs the rig"]
fn down_deletes_what_kilter_or_tilt_applied_and_nothing_else_of_that_name() {
    let project =
        deploying(&[], "if os.getenv('SSA'): update_settings(k8s_server_side_apply='true')");
    let tools = [
        ("kilter", "$KILTER ci", true),
        ("server", "SSA=true $KILTER ci", true),
        ("tilt", "tilt ci --port 0", true),
        ("turns", "kubectl apply -f k8s.yaml && tilt ci --port 0 && $KILTER ci", true),
        ("applied", "kubectl apply -f k8s.yaml", false),
        ("created", "kubectl create -f k8s.yaml", false),
    ];
    let named = |name: &str| {
        let mut data = claim("none");
        data["metadata"]["name"] = name.into();
        [data, config_map(name, json!({}))]
    };
    for (name, command, _) in tools {
        declare(&project, &named(name));
        project.sh(command).expect_code(0);
    }
    declare(&project, &tools.map(|(name, ..)| named(name)).concat());
    assert_has(
        &project.ok("down"),
        "Keeping ConfigMap/created: neither kilter nor Tilt applied it",
    );
    for ((name, _, goes), kind) in tools.into_iter().cartesian_product(["pvc", "cm"]) {
        assert_eq!(stands(&project, &format!("{kind}/{name}")), !goes, "{kind}/{name}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn of_a_failed_deploy_only_what_went_in_and_is_still_there_is_deleted() {
    let maps = ["ours", "replaced"].map(|name| config_map(name, json!({})));
    let refused = config_map("refused", json!({"not a key": ""}));
    let project = deploying(&[&maps[..], &[refused]].concat(), "");
    project.kubectl("create configmap refused");
    let up = project.up();
    project.await_status("uncategorized", "update", "failed");
    project.kubectl("delete configmap replaced");
    project.kubectl("create configmap replaced");
    let output = disable_and_quit(&project, up, "uncategorized");
    assert!(output.contains("Keeping ConfigMap/replaced: it is not the one"), "{output}");
    assert!(!stands(&project, "cm/ours"));
    assert!(stands(&project, "cm/replaced") && stands(&project, "cm/refused"));
}

#[test]
#[ignore = "needs the rig"]
fn a_helm_release_with_data_is_uninstalled_only_by_down() {
    let project = custom(
        "helm upgrade --install app chart >&2 && helm get manifest app | kubectl get -f - -o yaml",
        "helm uninstall app",
    );
    let secret = object("v1", "Secret", "password", json!({"stringData": {"key": "value"}}));
    let objects = [claim("none"), secret, deployment("db", "sleep 1000")];
    project.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    project.write("chart/templates/all.yaml", objects.iter().join("\n---\n"));
    let up = project.up();
    project.await_status("app", "update", "succeeded");
    let kept = || ["pvc/data", "secret/password"].map(|object| uid(&project, object));
    let original = kept();

    project.ok("disable app");
    up.await_output("Not running delete_cmd, since PersistentVolumeClaim/data may hold data");
    up.await_output("Deleted Deployment/db");
    project.ok("enable app");
    project.await_status("app", "update", "succeeded");
    assert!(stands(&project, "deploy/db"));

    let whole = project.read("Tiltfile");
    project.write("Tiltfile", whole.split("k8s_custom_deploy").next().unwrap());
    up.await_count("Deleted Deployment/db", 2);
    up.quit();
    assert!(stands(&project, "pvc/data"));
    assert_eq!(kept(), original);

    project.write("Tiltfile", whole).ok("down");
    assert!(!stands(&project, "pvc/data") && !stands(&project, "secret/password"));
}

#[test]
#[ignore = "needs the rig"]
fn delete_cmd_runs_on_a_disable_only_after_an_apply_cmd_that_said_what_it_made() {
    for (apply_cmd, update, deletes) in [
        ("kubectl apply -f k8s.yaml -o yaml", "succeeded", true),
        ("kubectl apply -f k8s.yaml >&2", "succeeded", true),
        ("kubectl apply -f k8s.yaml; false", "failed", false),
    ] {
        let project = custom(apply_cmd, "touch deleted");
        declare(&project, &[config_map("plain", json!({}))]);
        let up = project.up();
        project.await_status("app", "update", update);
        disable_and_quit(&project, up, "app");
        assert_eq!(project.path("deleted").exists(), deletes, "{apply_cmd}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_deploy_that_becomes_manifests_keeps_what_they_list() {
    let project = custom("kubectl apply -f k8s.yaml -o yaml", "kubectl delete -f k8s.yaml");
    let [stays, goes] = ["app", "goes"].map(|name| deployment(name, "sleep 1000"));
    declare(&project, &[stays.clone(), goes]);
    let up = project.up();
    project.await_status("app", "update", "succeeded");
    let original = uid(&project, "deploy/app");
    project.write("new.yaml", stays.to_string());
    project.write("Tiltfile", "allow_k8s_contexts('rig')\nk8s_yaml('new.yaml')");
    up.await_output("Deleted Deployment/goes");
    up.quit();
    assert_eq!(uid(&project, "deploy/app"), original);
}
