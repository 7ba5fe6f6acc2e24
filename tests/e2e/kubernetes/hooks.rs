//! The order of a Helm chart's hooks and workloads.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{config_map, deployment, job, live, object, pod_spec, stands};
use crate::project::{Project, assert_has};

fn hook(name: &str, events: &str, weight: i32, script: &str) -> Value {
    let mut hook = job(name, script);
    hook["metadata"]["annotations"] =
        json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string()});
    hook
}

fn service(name: &str) -> Value {
    let spec = json!({"selector": {"app": name}, "ports": [{"port": 8000}]});
    object("v1", "Service", name, json!({"spec": spec}))
}

fn write_chart(project: &Project, name: &str, objects: &[Value]) {
    let head = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
    project.write(format!("{name}/Chart.yaml"), head);
    let text = objects.iter().map(|object| format!("{object:#}")).join("\n---\n");
    project.write(format!("{name}/templates/all.yaml"), text);
}

/// Each resource that follows others, as `name<first,second`.
fn order(project: &Project, tiltfile: &str) -> String {
    project.write("Tiltfile", format!("allow_k8s_contexts('rig')\n{tiltfile}"));
    let plan: Value = serde_json::from_str(&project.ok("plan --json")).unwrap();
    let waits = plan["resources"].as_array().unwrap().iter().filter_map(|resource| {
        let earlier = resource["helm_order"].as_array()?.iter().filter_map(Value::as_str).join(",");
        Some(format!("{}<{earlier}", resource["name"].as_str()?))
    });
    waits.sorted().join(" ")
}

#[test]
#[ignore = "needs the rig"]
fn nothing_waits_for_a_hook_that_may_need_it() {
    let project = Project::on_rig("");
    let migrate = |script| hook("migrate", "pre-install", 0, script);
    let planned = |hook: Value, more: &str| {
        let url = json!({"stringData": {"URL": "postgres://u:p@db.shop.svc:5432/x"}});
        let mut objects = vec![hook, object("v1", "Secret", "url", url)];
        objects.push(object("v1", "ServiceAccount", "app", json!({})));
        objects.extend(["app", "db"].into_iter().flat_map(|it| [deployment(it, ""), service(it)]));
        write_chart(&project, "shop", &objects);
        order(&project, &format!("k8s_yaml(helm('shop', namespace='shop'))\n{more}"))
    };
    assert_eq!(planned(migrate(""), ""), "app<migrate db<migrate");
    for script in ["nc -z ${HOST:-db} 1", "nc -z $DB_SERVICE_HOST 1", "kubectl wait deploy/db"] {
        assert_eq!(planned(migrate(script), ""), "app<migrate", "{script}");
    }

    let mut configured = migrate("");
    pod_spec(&mut configured)["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "url"}}]);
    pod_spec(&mut configured)["serviceAccountName"] = "app".into();
    assert_eq!(planned(configured.clone(), ""), "app<migrate");
    assert_eq!(planned(configured, "k8s_resource('app', objects=['app:serviceaccount'])"), "");

    let through_a_command = "local_resource('seed', 'true', resource_deps=['db'])
k8s_resource('migrate', resource_deps=['seed'])";
    assert_eq!(planned(migrate(""), through_a_command), "app<migrate");
    assert_eq!(planned(migrate("nc db"), "k8s_resource('db', resource_deps=['app'])"), "");

    // Its own image may know any host, but not that of a server which is built too.
    let mut built = migrate("");
    pod_spec(&mut built)["containers"][0]["image"] = "own".into();
    let build = |name| format!("docker_build('{name}', '.', dockerfile_contents='FROM scratch')\n");
    assert_eq!(planned(built.clone(), &build("own")), "");
    let both = build("own") + &build("localhost:5001/base");
    assert_eq!(planned(built, &both), "app<migrate db<migrate");

    // Each chart has its own order, and their hooks may need each other's workloads.
    write_chart(
        &project,
        "a",
        &[hook("ha", "pre-upgrade", 0, "nc b"), deployment("a", ""), service("a")],
    );
    write_chart(
        &project,
        "b",
        &[hook("hb", "pre-install", 0, "nc a"), deployment("b", ""), service("b")],
    );
    assert_eq!(order(&project, "k8s_yaml([helm('a'), helm('b')])"), "a<ha");
    write_chart(&project, "b", &[hook("hb", "post-install", 0, ""), deployment("b", "")]);
    assert_eq!(order(&project, "k8s_yaml([helm('a'), helm('b')])"), "a<ha hb<b");
}

#[test]
#[ignore = "needs the rig"]
fn hooks_run_by_weight_around_the_workloads() {
    let project = Project::on_rig("allow_k8s_contexts('rig')\nk8s_yaml(helm('shop'))");
    let chart = |first: &str| {
        // The variable is there only if the database was applied before this pod started.
        let needs_db = "test -n \"$DB_SERVICE_HOST\"";
        let mut migrate = hook("a-migrate", "pre-install,pre-upgrade", 10, needs_db);
        pod_spec(&mut migrate)["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "settings"}}]);
        let objects = [
            hook("z-prepare", "pre-install", 2, first),
            migrate,
            hook("notify", "post-install", -5, "true"),
            deployment("app", "exec sleep 600"),
            deployment("db", "exec sleep 600"),
            service("db"),
            config_map("settings", json!({})),
        ];
        write_chart(&project, "shop", &objects);
    };
    chart("exit 1");
    assert_has(&project.fails("ci"), "z-prepare");
    assert!(!stands(&project, "job/a-migrate") && !stands(&project, "deploy/app"));

    chart("sleep 2");
    project.ok("ci");
    let made = |object| live(&project, object, ".metadata.creationTimestamp");
    let ended = |job: &str| {
        let path = "{.items[0].status.containerStatuses[0].state.terminated.finishedAt}";
        let ran = format!("-l app={job} --field-selector status.phase=Succeeded");
        project.kubectl(&format!("get pods {ran} -o 'jsonpath={path}'"))
    };
    let times = [
        ended("z-prepare"),
        made("job/a-migrate"),
        ended("a-migrate"),
        made("deploy/app"),
        made("job/notify"),
    ];
    assert!(times.is_sorted() && !times[0].is_empty(), "{times:?}");

    // A hook that is not enabled is neither run nor waited for.
    project.ok("down");
    project.ok("ci app");
    assert!(!stands(&project, "job/z-prepare"));
}
