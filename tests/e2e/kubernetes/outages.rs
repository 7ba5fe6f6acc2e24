//! The API server is reached through a relay, which fails.

use super::*;
use crate::{
    project::{assert_has, free_port, http_get},
    relay::Relay,
};

/// Points kilter's kubeconfig at a relay. `direct` in the scratch folder still goes around it.
pub fn relayed(project: &Project) -> Relay {
    std::fs::copy(project.scratch("kubeconfig"), project.scratch("direct")).unwrap();
    let server =
        project.kubectl("config view --minify -o 'jsonpath={.clusters[0].cluster.server}'");
    let relay = Relay::to(server.trim_start_matches("https://").parse().unwrap());
    project.kubectl(&format!("config set-cluster rig --server https://127.0.0.1:{}", relay.port));
    relay
}

/// Watch, log and forward must all outlive `fault`, and the log must come out whole.
fn survives(fault: impl Fn(&Relay, &Project)) {
    let counting = "(i=0; while :; do i=$((i+1)); echo count $i; usleep 20000; done) &";
    let port = free_port();
    let project = deploying(
        &[deployment("web", &format!("{counting} {}", serving("hello")))],
        &format!("k8s_resource('web', port_forwards='{port}:8000')"),
    );
    let relay = relayed(&project);
    let up = project.up();
    let serves = || http_get(port, "/").as_deref() == Some("hello");
    up.until("the page", serves);
    up.await_output("│ count 10\n");

    fault(&relay, &project);
    let written = project.kubectl("--kubeconfig ../direct logs deploy/web --tail 1");
    up.until("the page again", serves);
    let goal = written.trim_start_matches("count ").parse::<usize>().unwrap() + 50;
    up.await_output(&format!("│ count {goal}\n"));
    let output = up.output();
    let counts = output.lines().filter_map(|line| line.split_once("│ count ")?.1.parse().ok());
    assert_eq!(counts.take(goal).collect::<Vec<usize>>(), (1..=goal).collect_vec());

    project.kubectl("--kubeconfig ../direct delete pod -l app=web --wait=false");
    up.await_count("│ count 1\n", 2);
    up.until("the new pod's page", serves);
    std::fs::copy(project.scratch("direct"), project.scratch("kubeconfig")).unwrap();
}

#[test]
#[ignore = "needs the rig"]
fn everything_resumes_after_the_api_server_restarts() {
    survives(|relay, project| {
        relay.cut();
        crate::project::until("the outage to show", || {
            project.status("web").to_string().contains("cannot watch the pods")
        });
        relay.restore();
    });
}

#[test]
#[ignore = "needs the rig"]
fn everything_resumes_after_the_connections_go_silent() {
    survives(|relay, _| relay.silence());
}

#[test]
#[ignore = "needs the rig"]
fn a_cluster_that_is_down_is_named_and_used_once_it_is_back() {
    let project = deploying(&[config_map("notes", json!({"a": "1"}))], "");
    let relay = relayed(&project);
    let named = "Check that its cluster is running";
    relay.cut();
    assert_has(&project.fails("ci"), named);
    let up = project.up();
    let is_held = || project.status("uncategorized").to_string().contains(named);
    up.until("the hold", is_held);
    relay.restore();
    up.await_output("ConfigMap/notes created");

    relay.cut();
    declare(&project, &[config_map("notes", json!({"a": "2"}))]);
    up.until("the second hold", is_held);
    relay.restore();
    up.await_output("ConfigMap/notes updated");
    std::fs::copy(project.scratch("direct"), project.scratch("kubeconfig")).unwrap();
}
