//! Commands and servers: what survives them, how they stop, and when they are ready.

use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rustix::process::Signal;

use crate::project::{KILTER, Project, assert_has, free_port, is_alive};

/// Starts one process of each kind that is hard to end, and notes their pids in `$1.*`.
#[cfg(target_os = "linux")]
const SLIPPERY: &str = r#"
    stay() { echo "trap '' TERM; echo \$\$ > $1; exec sleep 600"; }
    sh -c "$(stay $1.stubborn)" &
    setsid sh -c "$(stay $1.session)" &
    (env -i setsid sh -c "$(stay $1.daemon)" > /dev/null 2>&1 &)
    sh -c "echo \$\$ > $1.suspended; kill -STOP \$\$" &
    echo $$ > $1.main
    wait
"#;

#[cfg(target_os = "linux")]
fn slippery_pids(project: &Project, name: &str) -> [u32; 5] {
    ["stubborn", "session", "daemon", "suspended", "main"]
        .map(|kind| project.pid(&format!("{name}.{kind}")))
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_survives_kilter_however_it_ends() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        let project = Project::new(
            "local_resource('server', serve_cmd='sh slippery server')
local_resource('command', 'sh slippery command', allow_parallel=True)
local_resource('terminal', serve_cmd='sh slippery terminal')",
        );
        project.write("slippery", SLIPPERY);
        project.write(
            "kilter.yaml",
            "resources: {'*': {stop: {grace: 100ms}}, terminal: {tty: true}}",
        );
        let up = project.up();
        let pids = ["server", "command", "terminal"].map(|it| slippery_pids(&project, it));
        let all_gone = || !pids.as_flattened().iter().any(|pid| is_alive(*pid));
        up.signal(signal);
        if signal == Signal::KILL {
            up.until("every process to end", all_gone);
        } else {
            up.wait();
            assert!(all_gone(), "{signal:?}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_survives_a_kilter_that_another_one_started() {
    let project = Project::new(&format!(
        "local_resource('inner', serve_cmd=['{KILTER}', 'up', '--stream'], serve_dir='inner')"
    ));
    project.write("inner/Tiltfile", "local_resource('server', serve_cmd='cd ..; sh slippery it')");
    project.write("slippery", SLIPPERY);
    let up = project.up();
    let pids = slippery_pids(&project, "it");
    up.signal(Signal::KILL);
    up.until("every process to end", || !pids.into_iter().any(is_alive));
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_that_exits_takes_its_daemons_with_it() {
    let project =
        Project::new("local_resource('server', serve_cmd='sh slippery it & read x < go')");
    project.write("slippery", SLIPPERY).sh("mkfifo go");
    let up = project.up();
    let pids = slippery_pids(&project, "it");
    project.sh("echo > go");
    up.await_output("Server ended: exit status 0");
    assert!(!pids.into_iter().any(is_alive));
}

#[cfg(target_os = "linux")]
#[test]
fn the_daemon_of_a_finished_command_is_not_touched() {
    let project = Project::new("local_resource('gradle', 'sh build')");
    let build = "setsid sh -c 'echo $$ > daemon; exec sleep 60' &
        sleep 600 & echo $! > job
        until [ -s daemon ]; do sleep 0.01; done";
    project.write("build", build).ok("ci");
    let [daemon, job] = ["daemon", "job"].map(|it| project.pid(it));
    assert_eq!((is_alive(daemon), is_alive(job)), (true, false));
    project.sh(&format!("kill {daemon}"));
}

#[test]
fn a_tiltfiles_background_job_lasts_as_long_as_kilter() {
    let project = Project::new(
        "local('sleep 600 & echo $! > job')
local_resource('check', 'sleep 0.2; kill -0 $(cat job) && echo still $((1+1))')",
    );
    let up = project.up();
    up.await_output("still 2");
    let job = project.pid("job");
    up.quit();
    crate::project::until("the job to end", || !is_alive(job));
}

#[test]
fn servers_get_to_clean_up_and_dependents_go_first() {
    let project = Project::new(
        "local_resource('db', serve_cmd='sh serve db 0; true')
local_resource('api', serve_cmd='sh serve api 0.3; true', resource_deps=['db'])",
    );
    let serve = r#"trap "sleep $2; echo $1 >> stopped; exit" TERM; echo $$ > $1; sleep 600 & wait"#;
    let up = project.write("serve", serve).up();
    project.pid("db");
    project.pid("api");
    up.quit();
    assert_eq!(project.read("stopped"), "api\ndb\n");
}

#[test]
fn a_second_interrupt_skips_the_grace_period() {
    let project = Project::new("local_resource('server', serve_cmd='sh serve')");
    project.write("serve", "trap 'echo not yet' TERM; echo $$ > pid; while :; do sleep 1; done");
    let up = project.write("kilter.yaml", "resources: {server: {stop: {grace: 1h}}}").up();
    let server = project.pid("pid");
    up.signal(Signal::INT);
    up.await_output("not yet");
    up.quit();
    assert!(!is_alive(server));
}

#[test]
fn ci_fails_on_a_server_that_dies_while_its_child_holds_the_pipe() {
    let project =
        Project::new("local_resource('api', serve_cmd='sleep 600 & printf %x 255; exit 3')");
    let output = project.fails("ci");
    assert_has(&output, "│ ff");
    assert_has(&output, "exit status 3");
}

#[test]
fn a_child_cannot_reach_kilters_terminal() {
    let project = Project::new("local_resource('grab', 'cat /dev/tty || cat')");
    let (mut screen, terminal) = pty_process::blocking::open().unwrap();
    let command = pty_process::blocking::Command::new(KILTER).arg("ci");
    let command = command.current_dir(&project.dir).envs(project.env().iter().cloned());
    let mut ci = command.spawn(terminal).unwrap();
    let mut shown = Vec::new();
    let _hung_up = screen.read_to_end(&mut shown);
    assert!(ci.wait().unwrap().success());
    assert_has(&String::from_utf8_lossy(&shown), "cat: /dev/tty: ");
}

#[test]
fn many_servers_fit_a_low_descriptor_limit_which_children_keep() {
    let project = Project::new(
        "for n in range(40): local_resource('s%d' % n, serve_cmd='echo limit $(ulimit -n); sleep 600')",
    );
    let ci = project.sh("ulimit -Sn 50; $KILTER ci").expect_code(0);
    assert_has(&ci.stdout, "limit 50");
}

#[test]
fn commands_start_with_default_signals_even_if_kilter_did_not() {
    let project = Project::new("local_resource('it', 'kill -INT $$')");
    assert_has(&project.sh("trap '' INT HUP; $KILTER ci").expect_code(1).all(), "SIGINT");
}

#[test]
fn each_kind_of_probe_waits_for_its_server() {
    let port = free_port();
    let project = Project::new(&format!(
        "def serve(name, **action):
    local_resource(name, serve_cmd='sleep 600', readiness_probe=probe(period_secs=1, failure_threshold=1, **action))
serve('exec', exec=exec_action(['test', '-e', 'ready']))
serve('tcp', tcp_socket=tcp_socket_action({port}))
serve('http', http_get=http_get_action({port}, path='/moved'))"
    ));
    let up = project.up();
    up.await_count("Readiness probe failed", 3);
    let names = ["exec", "tcp", "http"];
    names.iter().for_each(|name| drop(project.await_status(name, "runtime", "starting")));

    project.write("ready", "");
    let healthy = Arc::new(AtomicBool::new(true));
    let (listener, answer) = (TcpListener::bind(("127.0.0.1", port)).unwrap(), healthy.clone());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut request = [0; 4096];
            let status = match client.read(&mut request) {
                _ if request.starts_with(b"GET /moved") => "302 Found\r\nLocation: /",
                _ if answer.load(Ordering::Relaxed) => "200 OK",
                _ => "503 Service Unavailable",
            };
            let _ = client.write_all(format!("HTTP/1.0 {status}\r\n\r\n").as_bytes());
        }
    });
    names.iter().for_each(|name| drop(project.await_status(name, "runtime", "ready")));

    healthy.store(false, Ordering::Relaxed);
    project.await_status("http", "runtime", "starting");
    up.await_output("503 Service Unavailable");
    assert_eq!(up.count("Readiness probe failed"), 4, "{}", up.output());
}
