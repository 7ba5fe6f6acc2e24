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
    assert_has(&project.fails("snapshot create out.json"), "kilter does not have");
    assert_has(&project.fails("lsp start"), "kilter does not have");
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
        "local_resource('dies', serve_cmd='exit 3', auto_init=False)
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
