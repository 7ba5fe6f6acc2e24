//! The API server is reached through a relay, which fails.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::*;
use crate::{
    project::{PATIENCE, assert_has, free_port, http_get},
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
fn a_log_says_where_an_outage_cost_it_lines_and_a_restart_costs_none() {
    let after =
        |script: &str| format!("echo started; until [ -e /tmp/go ]; do sleep 0.1; done; {script}");
    // The kubelet rotates a log that has passed 10 MiB.
    let flood = "yes $(printf %01000d 0) | head -n 11000; while sleep 1; do echo tick; done";
    let objects =
        [deployment("rotated", &after(flood)), deployment("restarted", &after("echo last words"))];
    let project = deploying(&objects, "");
    let relay = relayed(&project);
    let up = project.up();
    up.await_count("│ started", 2);

    relay.cut();
    let direct = |args: &str| project.sh(&format!("kubectl --kubeconfig ../direct {args}")).stdout;
    direct("exec deploy/restarted -- touch /tmp/go");
    direct("exec deploy/rotated -- touch /tmp/go");
    up.until("the rotation", || direct("logs deploy/rotated --limit-bytes 1").contains(['0', 't']));
    up.until("the restart", || direct("logs deploy/restarted") == "started\n");
    relay.restore();
    up.await_output("│ tick");
    up.await_output("│ last words");
    up.await_count("│ started", 3);
    assert_eq!(up.count("Lines of pod rotated-"), 1, "{}", up.output());
    assert_eq!(up.count("may be missing"), 1, "{}", up.output());
    std::fs::copy(project.scratch("direct"), project.scratch("kubeconfig")).unwrap();
}

#[test]
#[ignore = "needs the rig"]
fn a_reset_watch_ends_only_the_forwards_and_execs_that_do_not_answer() {
    let port = free_port();
    let echo = "nc -ll -p 8000 -e cat & until netstat -ltn | grep -q 8000; do :; done; echo listening; wait";
    // The step outlasts the wait for the answer to a ping.
    let step = "echo step $((1+0)); until [ -e /tmp/go ]; do sleep 0.1; done; sleep 12; echo step $((1+1))";
    let tiltfile = format!(
        "k8s_resource('web', port_forwards='{port}:8000')
custom_build('localhost:5001/base', ':', ['src'], live_update=[sync('src', '/tmp/src'), run('{step}')])"
    );
    let project = deploying(&[deployment("web", echo)], &tiltfile);
    project.write("src/file", "one");
    let relay = relayed(&project);
    let up = project.up();
    up.await_output("│ listening");
    project.await_status("web", "runtime", "ready");
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut echoes = || client.write_all(b"?").and_then(|()| client.read(&mut [0])).unwrap() == 1;
    assert!(echoes());
    project.write("src/file", "two");
    up.await_output("step 1");

    relay.reset_watches();
    project.kubectl("--kubeconfig ../direct exec deploy/web -- touch /tmp/go");
    up.await_output("step 2");
    project.await_status("web", "update", "succeeded");
    assert_eq!(up.count("step 1"), 1, "{}", up.output());
    assert!(echoes());

    relay.silence();
    relay.reset_watches();
    assert!(!echoes());
    std::fs::copy(project.scratch("direct"), project.scratch("kubeconfig")).unwrap();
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
