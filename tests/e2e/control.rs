//! Talking to a running instance, and finding the right one.

use std::{
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::PathBuf,
};

use rustix::process::Signal;

use crate::project::{Project, assert_has, is_alive, until};

const CHAIN: &str = "local_resource('db', serve_cmd='exec sleep 600', labels=['data'])
local_resource('api', 'echo built >> builds', resource_deps=['db'], deps=['src'])
local_resource('web', 'true')
";

fn socket(project: &Project) -> PathBuf {
    let files =
        project.scratch("run/kilter").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.into_iter().find(|path| path.extension().is_some_and(|it| it == "sock")).unwrap()
}

/// Ends a background instance even if its test fails.
struct Detached<'a>(&'a Project);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.0.run("stop");
    }
}

#[test]
fn trigger_enable_disable_and_args() {
    let project = Project::new(CHAIN);
    let _up = project.up();
    project.await_status("api", "update", "succeeded");
    assert_has(&project.ok("trigger api --wait"), "Running cmd: echo built");
    assert_eq!(project.read("builds"), "built\nbuilt\n");
    assert_has(&project.fails("trigger apo"), r#"Did you mean "api"?"#);

    let db = project.status("db")["pid"].as_u64().unwrap() as u32;
    project.fails("disable web nobody");
    assert_eq!(project.status("web")["update"], "succeeded");
    project.ok("disable api -l data");
    until("db to stop", || !is_alive(db));
    assert_has(&project.fails("trigger api"), "disabled");
    project.ok("enable --only api");
    assert_eq!(project.status("web")["update"], "disabled");
    project.await_status("api", "update", "succeeded");

    project.ok("args web");
    project.await_status("api", "update", "disabled");
    assert_has(&project.ok("why '(Tiltfile)'"), "args changed");
    project.sh("EDITOR='echo db >' $KILTER args").expect_code(0);
    project.await_status("web", "update", "disabled");
    project.ok("args --clear");
    project.await_status("api", "update", "succeeded");
}

#[test]
fn why_follows_the_chain_and_names_the_changed_file() {
    let project = Project::new(
        "local_resource('seed', 'true', auto_init=False)
local_resource('db', 'true', resource_deps=['seed'])
local_resource('api', 'true', resource_deps=['db'], deps=['src'])",
    );
    let _up = project.up();
    project.await_status("api", "update", "waiting");
    assert_has(
        &project.ok("why api"),
        "api waits for db\n  db waits for seed\n    seed waits for a trigger",
    );
    project.ok("trigger seed");
    project.await_status("api", "update", "succeeded");
    project.write("src/main.go", "x").ok("wait --for=condition=Ready uiresource/api");
    assert_has(&project.ok("why api"), "src");
    assert_has(&project.ok("status"), " changed");
}

#[test]
fn logs_can_be_filtered_followed_and_cut_short() {
    let project =
        Project::new("local_resource('a', 'seq 200000')\nlocal_resource('b', 'echo from b')");
    let up = project.up();
    project.await_status("b", "update", "succeeded");
    assert_eq!(project.ok("logs a --tail 2"), "199999\n200000\n");
    assert_has(&project.ok("logs b --json"), r#""message":"from b"#);
    assert_eq!(project.sh("$KILTER logs | head -1").expect_code(0).stderr, "");
    assert_has(&project.fails("logs c"), "does not exist");
    let follower = project.start("logs -f b");
    project.ok("trigger b");
    follower.await_count("\nfrom b", 2);
    up.quit();
    follower.wait().expect_code(0);
}

#[test]
fn each_project_finds_its_own_instance_even_deep_down() {
    let project = Project::new("local_resource('outer', 'true')");
    let deep = ["a-very-long-folder-name"; 12].join("/");
    project
        .write(format!("{deep}/Tiltfile"), "local_resource('inner', 'true')")
        .write("sub/file", "");
    let _outer = project.up();
    let inner = project.start(&format!("up -f {deep}/Tiltfile --port 7"));
    inner.await_output("inner │ Running");
    assert_has(&project.sh("cd sub && $KILTER status").stdout, "outer");
    assert_has(&project.sh(&format!("cd {deep} && $KILTER status")).stdout, "inner");
    assert_has(&project.sh("cd / && TILT_PORT=7 $KILTER status").stdout, "inner");
    assert_has(&project.sh("cd / && $KILTER status").expect_code(1).stderr, "not running here");
}

#[test]
fn a_second_up_starts_nothing_but_a_killed_one_does_not_block() {
    let project = Project::new(CHAIN);
    let first = project.up();
    project.await_status("api", "update", "succeeded");
    assert_has(&project.fails("up"), "kilter attach");
    assert_has(&project.fails("up --detach"), "kilter attach");
    assert_eq!(project.read("builds"), "built\n");
    first.signal(Signal::KILL);
    first.wait();
    assert_has(&project.fails("status"), "not running");
    let _second = project.up();
    project.await_status("api", "update", "succeeded");
}

/// Sockets and records, in every folder of the project's.
fn instance_files(project: &Project) -> String {
    project.sh("find .. -name '*.sock' -o -name '*.json' ! -path '*/kilter/logs/*'").stdout
}

#[test]
fn an_instance_outlives_its_runtime_folder() {
    let mut project = Project::new(
        "local_resource('server', serve_cmd='echo >> starts; exec sleep 600')
local_resource('script', 'cd / && tilt get uiresource server && cat $KUBECONFIG')",
    );
    // Too long for the address of a socket.
    let state = project.scratch(&["long"; 25].join("-"));
    project.set_env("XDG_STATE_HOME", state.to_str().unwrap());
    project.write(
        "../no-kubeconfig",
        "{current-context: mine, contexts: [{name: mine, context: {cluster: none}}]}",
    );
    let _guard = Detached(&project);
    project.ok("up --detach --wait");
    let server = project.status("server")["pid"].as_u64().unwrap() as u32;

    project.sh("rm -r $XDG_RUNTIME_DIR; mkdir ../next").expect_code(0);
    for shell in ["", "env -u XDG_RUNTIME_DIR", "XDG_RUNTIME_DIR=$PWD/../next"] {
        let run = |args, code| project.sh(&format!("{shell} $KILTER {args}")).expect_code(code);
        assert_has(&run("up --detach", 1).stderr, "already running");
        assert_has(&run("trigger script --wait", 0).stdout, r#""current-context": "mine""#);
    }
    project.ok("stop");
    assert!(!is_alive(server));
    assert_eq!(project.read("starts"), "\n");
    assert_eq!(
        project.sh("find .. -path '*/kubeconfigs/*'").stdout + &instance_files(&project),
        ""
    );
}

#[test]
fn an_instance_outlives_its_state_folder() {
    let project = Project::new("local_resource('show', 'cat word')");
    let up = project.write("word", "before\n").up();
    up.await_output("│ before");
    project.write("word", "after\n").sh("rm -r $XDG_STATE_HOME").expect_code(0);
    assert_has(&project.fails("up"), "already running");
    project.ok("trigger show --wait");
    up.await_output("│ after");
    let log = project.ok("logs show");
    assert!(log.contains("before\n") && log.ends_with("after\n"), "{log}");
}

#[test]
fn another_users_runtime_folder_is_left_alone() {
    let mut project = Project::new("local_resource('a', 'tilt get uiresource a')");
    // Only root can give a folder away. For anyone else, this one is root's.
    let given = project.sh("chown 1 $XDG_RUNTIME_DIR").status.success();
    let theirs = if given { project.scratch("run") } else { "/usr".into() };
    project.set_env("XDG_RUNTIME_DIR", theirs.to_str().unwrap());
    project.ok("ci");
    assert!(!theirs.join("kilter").exists());
}

#[test]
fn a_command_finds_its_own_run_under_way() {
    // A snapshot of so many resources takes a while, and so they come seldom.
    let project = Project::new(
        "[local_resource('idle%d' % n, 'true', auto_init=False) for n in range(500)]
check = 'tilt get uiresource %s -o jsonpath={.status.updateStatus} | grep in_progress'
[local_resource(name, check % name) for name in ['a', 'b', 'c', 'd']]",
    );
    project.ok("ci");
}

#[test]
fn records_go_with_their_instance_or_after_it_was_killed() {
    let project = Project::new(CHAIN);
    project.ok("ci");
    assert_eq!(instance_files(&project), "");
    drop(project.up());
    assert_ne!(instance_files(&project), "");
    project.write("other/Tiltfile", "local_resource('a', 'true')").ok("ci -f other/Tiltfile");
    assert_eq!(instance_files(&project), "");
}

#[test]
fn every_command_says_that_a_suspended_instance_does_not_answer() {
    let project = Project::new("local_resource('slow', 'echo began; sleep 600', auto_init=False)");
    let up = project.up();
    project.await_status("slow", "update", "idle");
    let midway = [
        ("trigger slow --wait", "began"),
        ("logs -f", "began"),
        ("get uiresources --watch", "slow"),
        ("wait -v --for=condition=Ready uiresource/slow --timeout=1h", "Talking to"),
    ]
    .map(|(args, sign)| {
        let command = project.start(args);
        command.await_output(sign);
        command
    });
    up.signal(Signal::STOP);
    let later = [
        "status",
        "stop",
        "wait --for=condition=Ready uiresource/slow --timeout=1s",
        "why slow",
        "disable slow",
        "dump engine",
    ]
    .map(|args| project.start(args));
    for command in midway.into_iter().chain(later) {
        let error = command.wait().expect_code(1).stderr;
        assert_has(&error, "does not answer");
        assert_has(&error, &format!("kill -CONT {}", up.pid()));
    }
    assert_has(&project.fails("up"), "already running");
    up.signal(Signal::CONT);
    project.ok("cancel slow");
    project.await_status("slow", "update", "canceled");
    project.ok("stop");
}

#[test]
fn an_instance_that_takes_its_time_is_waited_for() {
    let project = Project::new(
        "local_resource('slow', serve_cmd='trap \"sleep 4; echo > done; exit\" TERM; echo up; sleep 600 & wait')",
    );
    let up = project.up();
    up.await_output("│ up");
    let follower = project.start("logs -f");
    follower.await_output("│ up");
    project.ok("stop");
    assert!(project.path("done").exists());
    follower.wait().expect_code(0);
}

#[test]
fn no_client_can_hurt_the_instance() {
    let project = Project::new("local_resource('loud', 'seq 100000')");
    let _up = project.up();
    let socket = socket(&project);
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let greeting = concat!("kilter ", env!("CARGO_PKG_VERSION"), "\n");
    let say = |bytes: &[u8]| {
        let (mut stream, mut reply) = (UnixStream::connect(&socket).unwrap(), Vec::new());
        let _ = stream.write_all(bytes);
        let _ = stream.read_to_end(&mut reply);
        String::from_utf8(reply).unwrap()
    };
    assert_has(&say(b"kilter 99.0.0\n"), "another version");
    assert_has(&say(format!("{greeting}{{\"Command\": 7}}\n").as_bytes()), "malformed");
    assert_has(&say(format!("{greeting}{}\n", "[".repeat(100_000)).as_bytes()), "malformed");
    say(&[greeting.as_bytes(), &vec![b'x'; 17 << 20]].concat());

    let mut deaf = UnixStream::connect(&socket).unwrap();
    deaf.write_all(
        (greeting.to_owned() + "\"Follow\"\n" + &"{\"List\":\"UIResource\"}\n".repeat(2000))
            .as_bytes(),
    )
    .unwrap();
    project.await_status("(Tiltfile)", "update", "succeeded");
    project.ok("trigger loud --wait");
    project.ok("stop");
}

#[test]
fn detach_wait_gives_the_verdict_and_stop_leaves_nothing() {
    let project = Project::new(
        "local_resource('slow', serve_cmd='trap \"sleep 0.2; exit\" TERM; sleep 600 & wait')",
    );
    let _guard = Detached(&project);
    assert_has(&project.ok("up --detach --wait"), "SUCCESS");
    let server = project.status("slow")["pid"].as_u64().unwrap() as u32;
    project.ok("stop");
    assert!(!is_alive(server));
    project.fails("stop");

    project.write("Tiltfile", "local_resource('bad', 'exit 7')");
    assert_has(&project.fails("up --detach --wait"), "exit status 7");
    assert_eq!(project.status("bad")["update"], "failed");
}

#[test]
fn the_tilt_on_a_commands_path_is_its_own_instance() {
    let mut project = Project::new(
        "local_resource('target', 'true', auto_init=False)
local_resource('script', 'cd / && tilt trigger target && tilt version')",
    );
    project.write("bin/tilt", "#!/bin/sh\nexit 9").sh("chmod +x bin/tilt");
    project.set_env("PATH", &format!("{}:/usr/bin:/bin", project.path("bin").display()));
    let output = project.ok("ci");
    assert_has(&output, "target │ Running cmd");
    assert_has(&output, "script │ v0.37.");
}

#[test]
fn what_only_tilt_has_is_said() {
    let project = Project::new("local_resource('a', 'true')");
    assert_has(&project.ok("ci --web-mode=prod"), "--web-mode has no effect");
    assert_has(&project.fails("explain cmd"), "kilter does not have");
}

#[test]
fn the_shell_completes_resource_names() {
    let project = Project::new(CHAIN);
    let _up = project.up();
    project.await_status("web", "update", "succeeded");
    assert_has(&project.ok("completion fish"), "KILTER_COMPLETE");
    assert_eq!(project.sh("KILTER_COMPLETE=fish $KILTER -- kilter trigger a").stdout, "api\n");
}

#[test]
fn flags_may_be_written_as_tilt_allows() {
    let project = Project::new("");
    project.write("other/Tiltfile", "local_resource('a', 'true')");
    assert_has(&project.ok("-f other/Tiltfile --debug=false ci --keep-going=true"), "SUCCESS");
    project.ok("down --file=other/Tiltfile --delete-volumes=false");
}

#[test]
fn trigger_wait_fails_for_a_dying_server_and_a_dead_end() {
    let project = Project::new(
        "local_resource('dies', serve_cmd='exit 3', auto_init=False,
  readiness_probe=probe(exec=exec_action(['false'])))
local_resource('never', 'true', auto_init=False)
local_resource('held', 'true', resource_deps=['never'])",
    );
    let _up = project.up();
    project.await_status("held", "update", "waiting");
    assert_has(&project.fails("trigger dies --wait"), "Error: dies: Server ended: exit status 3");
    assert_has(
        &project.fails("trigger held --wait"),
        "held waits for never, which waits for a trigger",
    );
}
