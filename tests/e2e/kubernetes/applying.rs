use super::*;
use crate::project::{assert_has, until};

const IDLE: &str = "sleep 1000";

#[test]
#[ignore = "needs the rig"]
fn a_restart_skips_what_matches_and_mends_what_drifted() {
    let objects =
        [deployment("web", IDLE), job("seed", "true"), config_map("notes", json!({"a": "1"}))];
    let project = deploying(&objects, "");
    project.ok("ci");
    let job_before = uid(&project, "job/seed");
    project.kubectl(r#"patch cm notes -p '{"data": {"a": "edited", "theirs": "2"}}'"#);
    project.kubectl("delete pod -l app=seed");

    let output = project.ok("ci");
    assert_has(&output, "Deployment/web unchanged");
    assert_has(&output, "ConfigMap/notes updated");
    assert_eq!(live(&project, "cm/notes", ".data"), r#"{"a":"1","theirs":"2"}"#);
    assert_eq!(uid(&project, "job/seed"), job_before);
}

#[test]
#[ignore = "needs the rig"]
fn an_immutable_field_recreates_but_an_invalid_manifest_deletes_nothing() {
    let project = deploying(&[job("seed", "echo first")], "");
    assert_has(&project.ok("ci"), "│ first");
    declare(&project, &[job("seed", "echo second")]);
    assert_has(&project.ok("ci"), "│ second");

    let before = uid(&project, "job/seed");
    let mut invalid = job("seed", "echo third");
    pod_spec(&mut invalid)["dnsPolicy"] = "Sometimes".into();
    declare(&project, &[invalid]);
    assert_has(&project.fails("ci"), "cannot apply Job/seed");
    assert_eq!(uid(&project, "job/seed"), before);
}

#[test]
#[ignore = "needs the rig"]
fn unknown_fields_and_large_objects_are_applied_on_either_side() {
    for server_side in ["false", "true"] {
        let large = "x".repeat(400_000);
        let mut odd = config_map("odd", json!({}));
        odd["colour"] = "blue".into();
        let settings = format!("update_settings(k8s_server_side_apply='{server_side}')");
        let project =
            deploying(&[odd, config_map("large", json!({"a": large, "b": "2"}))], &settings);
        assert_has(&project.ok("ci"), r#"unknown field "colour""#);
        declare(&project, &[config_map("large", json!({"a": large}))]);
        project.ok("ci");
        assert_eq!(live(&project, "cm/large", ".data.b"), "");
        assert_has(&project.ok("ci"), "ConfigMap/large unchanged");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_crd_is_established_before_its_objects() {
    let [crd, mouse] = custom_kind();
    let name = crd["metadata"]["name"].as_str().unwrap().to_owned();
    let project = deploying(std::slice::from_ref(&mouse), "");
    assert_has(&project.fails("ci"), "is its CRD installed?");
    declare(&project, &[mouse, crd]);
    assert_has(&project.ok("ci"), "Mouse/jerry created");
    project.ok("down");
    until("the CRD to go", || !stands(&project, &format!("crd/{name}")));
}

#[test]
#[ignore = "needs the rig"]
fn tilt_and_kilter_take_turns() {
    let keeping = |names: &[&str]| {
        let mut web = deployment("web", IDLE);
        let env = names.iter().map(|name| json!({"name": name, "value": "1"})).collect_vec();
        pod_spec(&mut web)["containers"][0]["env"] = env.into();
        let data = names.iter().map(|name| (*name, "1")).collect::<Value>();
        let service = json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
        [web, object("v1", "Service", "web", service), config_map("notes", data)]
    };
    let project = deploying(&keeping(&[]), "");
    let mut uids = Vec::new();
    for (tool, names) in
        [("tilt", &["A", "B", "C"][..]), ("$KILTER", &["B", "C"]), ("tilt", &["C"])]
    {
        declare(&project, &keeping(names));
        project.sh(&format!("{tool} ci --port 0")).expect_code(0);
        let env = live(&project, "deploy/web", ".spec.template.spec.containers[0].env[*].name");
        assert_eq!(env, names.join(" "), "after {tool}");
        assert_eq!(live(&project, "cm/notes", ".data.*").split(' ').count(), names.len());
        uids.push([uid(&project, "deploy/web"), uid(&project, "service/web")]);
    }
    assert!(uids.iter().all_equal());
}

#[test]
#[ignore = "needs the rig"]
fn a_removed_field_goes_whichever_tool_applied_it_and_on_whichever_side() {
    let settings = "if os.getenv('SERVER') == 'true': update_settings(k8s_server_side_apply='true')\n\
                    k8s_resource('web', pod_readiness='ignore')";
    let project = deploying(&[], settings);
    let [kubectl, tilt, kilter] =
        ["kubectl apply -f k8s.yaml", "tilt ci --port 0", "$KILTER ci --port 0"];
    let turns = [
        (kubectl, false),
        (tilt, false),
        (kilter, false),
        (kilter, true),
        (kilter, true),
        (kilter, false),
        (kilter, true),
        (kilter, true),
        (kilter, false),
    ];
    for (turn, (tool, server_side)) in turns.into_iter().enumerate() {
        // Each turn adds a name, and drops the one that was added three turns before.
        let names = (turn..turn + 3).map(|number| format!("K{number:02}")).collect_vec();
        let mut web = deployment("web", IDLE);
        web["spec"]["replicas"] = 0.into();
        let env = names.iter().map(|name| json!({"name": name, "value": "1"})).collect_vec();
        pod_spec(&mut web)["containers"][0]["env"] = env.into();
        let notes = config_map("notes", names.iter().map(|name| (name, "1")).collect());
        declare(&project, &[web, notes]);
        project.sh(&format!("SERVER={server_side} {tool}")).expect_code(0);
        if turn == 0 {
            project.kubectl(r#"patch cm notes -p '{"data": {"theirs": "2"}}'"#);
        }
        let env = live(&project, "deploy/web", ".spec.template.spec.containers[0].env[*].name");
        assert_eq!(env, names.join(" "), "turn {turn}");
        let data: Value = serde_json::from_str(&live(&project, "cm/notes", ".data")).unwrap();
        let keys = data.as_object().unwrap().keys().join(" ");
        assert_eq!(keys, names.join(" ") + " theirs", "turn {turn}");
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_deploy_is_judged_by_its_new_pods_and_stays_on_the_first_context() {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')\n\
         k8s_custom_deploy('web', 'kubectl apply -f k8s.yaml -o yaml', \
                           'touch deleted; kubectl delete -f k8s.yaml', deps=['k8s.yaml'])",
    );
    declare(&project, &[deployment("web", IDLE)]);
    project.ok("ci");
    let mut broken = deployment("web", IDLE);
    pod_spec(&mut broken)["containers"][0]["image"] = "localhost:5001/absent".into();
    declare(&project, &[broken]);
    assert_has(&project.fails("ci"), "cannot pull its image localhost:5001/absent");

    declare(&project, &[deployment("web", "echo mended; sleep 1000")]);
    let up = project.up();
    up.await_output("│ mended");
    let kubeconfig = std::fs::read(project.scratch("kubeconfig")).unwrap();
    project.kubectl("config unset current-context");
    project.ok("trigger web");
    up.await_count("→ Deployment/web", 2);
    up.quit();
    assert!(!project.path("deleted").exists());

    std::fs::write(project.scratch("kubeconfig"), kubeconfig).unwrap();
    project.ok("down");
    assert!(!stands(&project, "deploy/web"));
}

#[test]
#[ignore = "needs the rig"]
fn a_custom_deploy_that_hangs_times_out() {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')\nupdate_settings(k8s_upsert_timeout_secs=1)\n\
         k8s_custom_deploy('web', 'sleep 1000', 'true', deps=[])",
    );
    assert_has(&project.fails("ci"), "timed out after 1.0s running apply_cmd");
}

#[test]
#[ignore = "needs the rig"]
fn a_helm_test_hook_runs_only_when_triggered() {
    let project = Project::on_rig("allow_k8s_contexts('rig')\nk8s_yaml(helm('chart'))");
    let mut hook = job("check", "echo checked");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "test"});
    project.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    project.write("chart/templates/hook.yaml", format!("{hook:#}"));
    project.write("chart/templates/notes.yaml", format!("{:#}", config_map("notes", json!({}))));
    project.ok("ci");
    assert!(stands(&project, "cm/notes") && !stands(&project, "job/check"));
    let up = project.up();
    up.await_output("ConfigMap/notes unchanged");
    project.ok("trigger check");
    up.await_output("│ checked");
}

#[test]
#[ignore = "needs the rig"]
fn a_bare_pod_that_uses_up_its_grace_period_is_still_replaced() {
    let pod = |script| {
        let spec =
            json!({"terminationGracePeriodSeconds": 15, "containers": [container("app", script)]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec})
    };
    let project =
        deploying(&[pod("exec sleep 600")], "update_settings(k8s_upsert_timeout_secs=14)");
    project.ok("ci");
    declare(&project, &[pod("exec sleep 601")]);
    assert_has(&project.ok("ci"), "Pod/app recreated");
}
