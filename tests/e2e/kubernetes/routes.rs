//! Which pod a forward leads to.

use super::*;
use crate::project::{assert_has, free_port, http_get};

fn service(name: &str, app: &str, ports: Value) -> Value {
    object("v1", "Service", name, json!({"spec": {"selector": {"app": app}, "ports": ports}}))
}

/// It serves its own name on port 8000, which it declares as `site`.
fn site(name: &str) -> Value {
    let mut site = deployment(name, &serving(name));
    pod_spec(&mut site)["containers"][0]["ports"] =
        json!([{"containerPort": 8000, "name": "site"}]);
    site
}

#[test]
#[ignore = "needs the rig"]
fn a_release_is_reached_at_the_pod_that_has_the_port() {
    let (declared, served) = (free_port(), free_port());
    let tiltfile = format!(
        "allow_k8s_contexts('rig')
k8s_custom_deploy('shop', 'kubectl apply -f k8s.yaml -o yaml', 'true', deps=['k8s.yaml'])
k8s_resource('shop', port_forwards=['{declared}:8000', {served}])"
    );
    let project = Project::on_rig(&tiltfile);
    let admin = deployment("admin", &serving("admin").replace("8000", "9000"));
    let admin_service = service("admin", "admin", json!([{"port": served, "targetPort": 9000}]));
    declare(
        &project,
        &[site("web"), admin, admin_service, deployment("worker", &serving("worker"))],
    );
    let up = project.up();
    let answers = |port, page: &str| {
        up.until(page, || http_get(port, "/").inspect(|got| assert_eq!(got, page)).is_some());
    };
    answers(declared, "web");
    answers(served, "admin");
    project.await_status("shop", "runtime", "ready");

    project.kubectl("delete pod -l app=web");
    answers(declared, "web");
}

#[test]
#[ignore = "needs the rig"]
fn the_settings_aim_a_forward_at_pods_that_someone_else_made() {
    let [named, numbered, selected] = [(); 3].map(|()| free_port());
    let project = deploying(
        &[deployment("operator", &serving("operator"))],
        &format!(
            "k8s_resource('operator', port_forwards=port_forward({named}, 8000, link_path='/cart'))"
        ),
    );
    let aim = |to: &str| {
        let forwards = format!(
            "    - {{port: {named}, service: db, to: {to}}}
    - {{port: {numbered}, service: db, to: 81}}
    - {{port: {selected}, selector: {{app: replica}}, to: site}}"
        );
        project
            .write("kilter.yaml", format!("resources:\n  operator:\n    forwards:\n{forwards}\n"));
    };
    aim("main");
    let up = project.up();
    let says =
        |text: &str| up.until(text, || project.status("operator").to_string().contains(text));
    says("there is no Service db");
    assert_ne!(project.status("operator")["runtime"], "ready");

    let ports = json!([
        {"name": "other", "port": 81, "targetPort": 8000},
        {"name": "main", "port": 80, "targetPort": "site"},
    ]);
    let made = [service("db", "primary", ports), site("primary"), site("replica")];
    project.write("made.yaml", made.iter().join("\n---\n")).kubectl("apply -f made.yaml");
    assert_has(&project.await_status("operator", "runtime", "ready").to_string(), "/cart");
    let answers =
        |port, page: &str| up.until(page, || http_get(port, "/").as_deref() == Some(page));
    answers(named, "primary");
    answers(numbered, "primary");
    answers(selected, "replica");

    project.kubectl(r#"patch service db -p '{"spec": {"selector": {"app": "replica"}}}'"#);
    answers(named, "replica");
    aim("mian");
    says("Service db has no TCP port named mian. It has: other 81, main 80");
}
