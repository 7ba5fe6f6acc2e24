//! Syncs into a cluster that is far away, or behind a proxy.

use std::time::Duration;

use super::*;
use crate::kubernetes::outages::relayed;

#[test]
#[ignore = "needs the rig"]
fn a_far_sync_is_compressed_and_its_steps_run_before_any_answer_has_come() {
    let stack =
        pods("sync('app', '/app'), run('cp src/page copy'), run('wc -c <copy >size')", 1, "");
    let relay = relayed(&stack);
    relay.delay_replies(Duration::from_millis(20));
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    stack.write("app/src/page", "second");
    stack.await_runs(&up, "app", 2);

    relay.delay_replies(PATIENCE);
    let before = relay.sent();
    stack.write("app/src/page", "0123456789".repeat(60_000));
    let size = || stack.sh("kubectl --kubeconfig ../direct exec deploy/app -- cat size").stdout;
    up.until("the last step", || size() == "600000\n");
    assert!(relay.sent() - before < 60_000, "{} bytes", relay.sent() - before);
    relay.delay_replies(Duration::ZERO);
}

#[test]
#[ignore = "needs the rig"]
fn a_sync_falls_back_to_a_websocket() {
    let stack = pods("sync('app', '/app'), run('sh src/page')", 1, "");
    stack.ok("ci");
    // Plain SPDY opens with a POST, and a WebSocket with a GET.
    let port = free_port();
    let port_flag = format!("--port={port}");
    let flags = [&*port_flag, "--reject-methods=^POST$", "--reject-paths=^$"];
    let proxy = stack.spawn(stack.command("kubectl").arg("proxy").args(flags));
    proxy.await_output("Starting to serve");
    stack.sh("cp ../kubeconfig ../direct").expect_code(0);
    stack.kubectl(&format!("config set-cluster rig --server http://127.0.0.1:{port}"));
    let up = stack.up();
    stack.await_runs(&up, "app", 1);
    stack.write("app/src/page", "echo it has arrived");
    up.await_output("│ it has arrived");
    stack.await_runs(&up, "app", 2);
    assert_eq!(full_updates(&stack), 1);
    stack.sh("cp ../direct ../kubeconfig");
}
