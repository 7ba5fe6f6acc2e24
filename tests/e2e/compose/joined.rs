//! Services that depend on more than their own container: on another's, on a base image, on a port.

use std::net::TcpListener;

use super::Stack;
use crate::project::*;

#[test]
#[ignore = "needs the rig"]
fn a_service_is_recreated_with_the_one_whose_parts_it_shares() {
    let port = free_port();
    let services = format!(
        "
  host: {{<<: *base, network_mode: bridge, ports: ['{port}:8000'], ipc: shareable, volumes: [/data]}}
  net:
    <<: *base
    network_mode: service:host
    command: sh -c 'mkdir -p /www; printf hello >/www/index.html; exec httpd -f -p 8000 -h /www'
  pid: {{<<: *base, pid: 'service:host'}}
  ipc: {{<<: *base, ipc: 'service:host'}}
  files: {{<<: *base, volumes_from: ['host:ro']}}
  once: {{<<: *base, network_mode: 'service:host', command: 'true'}}"
    );
    let stack =
        Stack::new("compose()\ndc_resource('net', trigger_mode=TRIGGER_MODE_MANUAL)", &services);
    let up = stack.up();
    let all_work = || {
        stack.ok("wait");
        for (service, part) in [("net", "net"), ("pid", "pid"), ("ipc", "ipc")] {
            let namespace = |of| stack.exec(of, &format!("readlink /proc/self/ns/{part}"));
            assert_eq!(namespace(service), namespace("host"), "{}", up.output());
        }
        up.until("the page", || http_get(port, "/").as_deref() == Some("hello"));
    };
    stack.await_runs(&up, "net", 1);
    all_work();

    let files = stack.container("files");
    stack.ok("trigger host");
    stack.await_runs(&up, "host", 2);
    all_work();
    assert_ne!(stack.container("files"), files);
    up.await_output("host, whose network it shares, has started anew");

    let files = stack.container("files");
    stack.docker("restart -t0 $STACK-host-1");
    stack.await_runs(&up, "net", 3);
    all_work();
    assert_eq!(stack.container("files"), files);
    assert_eq!(stack.status("once")["runs"].as_array().unwrap().len(), 1);

    up.quit();
    stack.docker("restart -t0 $STACK-host-1");
    stack.ok("ci");
    assert_eq!(http_get(port, "/").as_deref(), Some("hello"));
}

#[test]
#[ignore = "needs the rig"]
fn a_build_section_is_built_on_the_tiltfiles_image() {
    let stack = Stack::new(
        "compose()\ndocker_build(STACK + '-base', 'base')",
        "
  app:
    build: {context: app, args: {BASE: $STACK-base}}
    command: sleep 999
    stop_signal: SIGKILL
    network_mode: none",
    );
    stack
        .write("base/Dockerfile", "FROM localhost:5001/base\nCOPY below /\n")
        .write("base/below", "a");
    stack.write("app/Dockerfile", "ARG BASE\nFROM $BASE\nCOPY above /\n").write("app/above", "1");
    let up = stack.up();
    let shows = |runs, text: &str| {
        stack.await_runs(&up, "app", runs);
        assert_eq!(stack.exec("app", "cat /below /above"), text);
    };
    shows(1, "a1");
    stack.write("base/below", "b");
    shows(2, "b1");
    stack.write("app/above", "2");
    shows(3, "b2");
    assert_eq!(up.count("Image not used"), 0);
}

#[test]
#[ignore = "needs the rig"]
fn a_published_port_that_another_program_answers_on_is_not_ready() {
    let port = free_port();
    let stack = Stack::new(
        "compose()",
        &format!("\n  web: {{<<: *base, network_mode: bridge, ports: ['127.0.0.1:{port}:8000']}}"),
    );
    let occupant = TcpListener::bind(("::1", port)).unwrap();
    let up = stack.up();
    let named = format!("port {port} is in use by e2e");
    up.until("the message", || stack.status("web").to_string().contains(&named));
    assert_has(&stack.fails("wait"), &named);
    drop(occupant);
    stack.await_status("web", "runtime", "ready");
}
