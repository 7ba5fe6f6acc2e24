use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use super::*;
use crate::project::{PATIENCE, assert_has, free_port, http_get};

fn forwarding(web: Value) -> (Project, u16) {
    let port = free_port();
    (deploying(&[web], &format!("k8s_resource('web', port_forwards='{port}:8000')")), port)
}

/// Sends, closes its own half, and reads to the end.
fn echoed(port: u16, bytes: &[u8]) -> Vec<u8> {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut reply = vec![0; bytes.len() - 1];
    thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(&bytes[..bytes.len() - 1]).unwrap());
        (&stream).read_exact(&mut reply).unwrap();
    });
    // The runtime leaves only a second for the reply to what comes last.
    (&stream).write_all(&bytes[bytes.len() - 1..]).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    (&stream).read_to_end(&mut reply).unwrap();
    reply
}

#[test]
#[ignore = "needs the rig"]
fn a_forward_carries_many_large_and_half_closed_connections_and_makes_none_of_its_own() {
    let script = "echo 'echo >>/tmp/seen; exec cat' >/tmp/echo; touch /tmp/seen; \
                  nc -ll -p 8000 -e sh /tmp/echo & \
                  until netstat -ltn | grep -q 8000; do :; done; echo listening; wait";
    let (project, port) = forwarding(deployment("web", script));
    let up = project.up();
    up.await_output("│ listening");
    project.await_status("web", "runtime", "ready");

    let bytes = std::iter::repeat_with(|| fastrand::u8(..)).take(20_000_000).collect_vec();
    // They connect one by one, since `nc` has a short queue, and then all stay open.
    let mut open = Vec::new();
    for _ in 0..40 {
        let stream = open.push_mut(TcpStream::connect(("127.0.0.1", port)).unwrap());
        stream.write_all(b"?").unwrap();
        stream.read_exact(&mut [0]).unwrap();
    }
    assert!(echoed(port, &bytes) == bytes);
    thread::scope(|scope| {
        for (mut stream, part) in open.iter().zip(bytes.chunks(50_000)) {
            scope.spawn(move || {
                let mut reply = vec![0; part.len()];
                stream.write_all(part).unwrap();
                stream.read_exact(&mut reply).unwrap();
                assert!(reply == part);
            });
        }
    });
    assert_eq!(project.kubectl("exec deploy/web -- sh -c 'wc -l </tmp/seen'"), "41");
}

#[test]
#[ignore = "needs the rig"]
fn a_client_that_stops_reading_holds_up_no_other() {
    let serve = "read w; [ $w = flood ] || exec cat; \
                 while head -c 100000 /dev/zero; do echo >>/tmp/sent; done";
    let script = format!(
        "echo '{serve}' >/tmp/serve; touch /tmp/sent; nc -ll -p 8000 -e sh /tmp/serve & \
         until netstat -ltn | grep -q 8000; do :; done; echo listening; wait"
    );
    let (project, port) = forwarding(deployment("web", &script));
    let up = project.up();
    up.await_output("│ listening");
    project.await_status("web", "runtime", "ready");
    let asking = |request: &[u8]| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request).unwrap();
        stream.read_exact(&mut [0]).unwrap();
        stream
    };
    let (mut talker, _stalled) = (asking(b"echo\n?"), asking(b"flood\n"));
    let mut sent = Vec::new();
    up.until("the flood to back up into the pod", || {
        sent.push(project.kubectl("exec deploy/web -- wc -l /tmp/sent"));
        talker.write_all(b"?").unwrap();
        talker.read_exact(&mut [0]).expect("an echo");
        sent.len() > 5 && sent.iter().rev().take(5).all_equal()
    });
}

#[test]
#[ignore = "needs the rig"]
fn the_port_stays_open_while_the_pod_changes() {
    let (project, port) = forwarding(deployment("web", &serving("one")));
    let up = project.up();
    up.until("the first page", || http_get(port, "/").as_deref() == Some("one"));
    let stays_open_until = |page: &str, pods: usize| {
        up.until(page, || {
            TcpStream::connect(("127.0.0.1", port)).expect("an open port");
            up.count("Successfully pulled") >= pods && http_get(port, "/").as_deref() == Some(page)
        });
    };
    declare(&project, &[deployment("web", &serving("two"))]);
    stays_open_until("two", 2);
    project.ok("trigger web");
    stays_open_until("two", 3);
}

#[test]
#[ignore = "needs the rig"]
fn a_port_in_use_is_named_and_taken_once_it_is_free() {
    let mut web = deployment("web", &serving("hello"));
    pod_spec(&mut web)["containers"][0]["ports"] = json!([{"containerPort": 8000}]);
    let port = free_port();
    let project = deploying(&[web], &format!("k8s_resource('web', port_forwards={port})"));
    let occupant = TcpListener::bind(("127.0.0.1", port)).unwrap();
    // Not its pid, which a process that another test is forking may share for a moment.
    let named = format!("port {port} is in use by e2e");
    assert_has(&project.fails("ci"), &named);
    drop(occupant);

    let occupant = TcpListener::bind(("::1", port)).unwrap();
    let detached = project.run("up --detach --wait --host 0.0.0.0");
    let status = project.status("web");
    project.run("stop");
    assert_has(&detached.expect_code(1).all(), &named);
    assert_ne!(status["runtime"], "ready");

    let up = project.up();
    assert_has(&project.await_status("web", "runtime", "failing").to_string(), &named);
    up.await_output(&format!("port_forwards='{port}:8000'"));
    drop(occupant);
    project.await_status("web", "runtime", "ready");
    up.until("the page", || http_get(port, "/").as_deref() == Some("hello"));
}

#[test]
#[ignore = "needs the rig"]
fn a_port_that_kilter_itself_holds_is_named_as_such() {
    let (shared, served) = (free_port(), free_port());
    let pods = ["first", "second", "third"].map(|name| deployment(name, &serving(name)));
    let tiltfile = format!(
        "k8s_resource('first', port_forwards='{shared}:8000')
k8s_resource('second', port_forwards='{shared}:8000', resource_deps=['first'])
local_resource('server', serve_cmd='exec python3 -m http.server -b 127.0.0.1 {served}',
               readiness_probe=probe(period_secs=1, tcp_socket=tcp_socket_action({served})))
k8s_resource('third', port_forwards='{served}:8000', resource_deps=['server'])"
    );
    let project = deploying(&pods, &tiltfile);
    let up = project.up();
    up.await_output(&format!("port {shared} is in use by a forward of first"));
    up.await_output("), which another resource runs");

    let (other, _) = forwarding(deployment("web", &serving("other")));
    other.write("kilter.yaml", format!("resources: {{web: {{forwards: [{{port: {shared}}}]}}}}"));
    assert_has(&other.fails("ci"), &format!("in use by kilter (pid {})", up.pid()));

    project.ok("disable first");
    project.await_status("second", "runtime", "ready");
    up.until("the page", || http_get(shared, "/").as_deref() == Some("second"));
}

#[test]
#[ignore = "needs the rig"]
fn requests_that_were_refused_do_not_hold_up_later_ones() {
    let script = format!("until [ -e /tmp/go ]; do sleep 0.1; done; {}", serving("hello"));
    let (project, port) = forwarding(deployment("web", &script));
    let up = project.up();
    project.await_status("web", "runtime", "ready");
    for _ in 0..15 {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        let end = stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{end:?}");
    }
    up.await_output("nothing listens there");
    project.kubectl("exec deploy/web -- touch /tmp/go");
    up.until("the page", || http_get(port, "/").as_deref() == Some("hello"));
}

#[test]
#[ignore = "needs the rig"]
fn a_forward_falls_back_to_a_websocket() {
    let (mut project, port) = forwarding(deployment("web", &serving("hello")));
    let proxy_port = free_port();
    // Plain SPDY opens with a POST, and a WebSocket with a GET.
    let (port_flag, rejected) = (format!("--port={proxy_port}"), "--reject-methods=^POST$");
    project.ok("ci --disable-port-forwards");
    let proxy = project.spawn(project.command("kubectl").args(["proxy", &port_flag, rejected]));
    proxy.await_output("Starting to serve");
    let kubeconfig = project.scratch("through-proxy");
    std::fs::copy(project.scratch("kubeconfig"), &kubeconfig).unwrap();
    project.set_env("KUBECONFIG", kubeconfig.to_str().unwrap());
    project.kubectl(&format!("config set-cluster rig --server http://127.0.0.1:{proxy_port}"));
    let up = project.up();
    up.until("the page", || http_get(port, "/").as_deref() == Some("hello"));
}
