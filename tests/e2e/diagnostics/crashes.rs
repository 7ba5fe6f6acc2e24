use std::fs;

use rustix::process::Signal;

use super::SECRET;
use crate::{
    kubernetes::{deploying, deployment},
    project::{Project, assert_has, is_alive, until},
    terminal::pty::Terminal,
};

/// `gate` keeps `ci` waiting until the test lets it go. The server notes its stop signal.
const TILTFILE: &str = r#"
local_resource('api', serve_cmd='trap "echo > stopped; exit" TERM; echo $$ >> pid; while :; do sleep 0.1; done')
local_resource('gate', 'echo > waiting; until [ -e go ]; do sleep 0.05; done', deps=['input'], resource_deps=['api'])
"#;
const MESSAGE: &str = "kilter hit a bug of its own: boom [redacted secret db:password]";

fn with_test_points(mut project: Project) -> Project {
    let dir = project.scratch("panics");
    fs::create_dir(&dir).unwrap();
    project.set_env("KILTER_TEST_PANICS", dir.to_str().unwrap());
    project
}

fn project() -> Project {
    with_test_points(Project::new(&format!("{SECRET}{TILTFILE}")))
}

/// Makes kilter panic whenever it passes this point.
fn arm(project: &Project, point: &str) {
    let draft = project.scratch("message");
    fs::write(&draft, "boom hunter2-hunter2").unwrap();
    fs::rename(draft, project.scratch("panics").join(point)).unwrap();
}

fn disarm(project: &Project, point: &str) {
    fs::remove_file(project.scratch("panics").join(point)).unwrap();
}

/// Once all runs, arms the point and gives the watcher and the engine something to do.
fn crash(project: &Project, point: &str) {
    until("the gate to wait", || project.path("waiting").exists() && server_is_alive(project));
    arm(project, point);
    project.write(if point == "watcher" { "input" } else { "go" }, "");
}

#[track_caller]
fn assert_reported(output: &str) {
    assert_has(output, MESSAGE);
    let (_, rest) = output.rsplit_once("Please attach ").expect(output);
    let report = fs::read_to_string(rest.split(' ').next().unwrap()).unwrap();
    assert_has(&report, concat!("kilter ", env!("CARGO_PKG_VERSION")));
    assert_has(&report, "boom [redacted secret db:password] (src/");
    assert!(!output.contains("hunter2") && !report.contains("hunter2"), "{output}{report}");
}

fn server_is_alive(project: &Project) -> bool {
    project.pids("pid").into_iter().any(is_alive)
}

#[track_caller]
fn assert_stopped_gracefully(project: &Project) {
    assert!(project.path("stopped").exists() && !server_is_alive(project));
}

#[test]
fn a_crash_ends_a_headless_kilter() {
    for (command, point) in
        [("up --stream", "engine"), ("up --stream", "watcher"), ("ci", "engine")]
    {
        let project = project();
        let kilter = project.start(command);
        crash(&project, point);
        assert_reported(&kilter.wait().expect_code(1).stderr);
        assert_stopped_gracefully(&project);
    }
}

#[test]
fn a_crash_restores_the_terminal_and_is_then_shown() {
    for point in ["engine", "watcher", "ui"] {
        let project = project();
        let mut terminal = Terminal::start(&project, "up");
        terminal.until("the gate to wait", |_| project.path("waiting").exists());
        crash(&project, point);
        if point == "ui" {
            terminal.press("j");
        }
        terminal.expect_restored_with_code(1);
        let output = String::from_utf8_lossy(&terminal.bytes);
        assert_reported(output.rsplit_once("\x1b[?1049l").unwrap().1);
        assert_stopped_gracefully(&project);
    }
}

#[test]
fn a_crash_in_the_background_reaches_all_who_wait() {
    let project = project();
    let waiting = project.start("up --detach --wait");
    waiting.await_output("runs in the background");
    let mut terminal = Terminal::start(&project, "attach");
    terminal.until("the gate to wait", |_| project.path("waiting").exists());
    crash(&project, "engine");
    assert_reported(&waiting.wait().expect_code(1).stderr);
    terminal.expect_restored_with_code(1);
    assert_has(&terminal.screen().contents(), MESSAGE);
    until("kilter to end", || !project.run("status").status.success());
    assert_stopped_gracefully(&project);
    assert_has(&project.run("doctor").stdout, "Last crash");
}

#[test]
fn ctrl_c_skips_the_grace_period_after_a_crash() {
    let project = project();
    project.write("Tiltfile", project.read("Tiltfile").replace("stopped; exit", "stopped"));
    project.write("kilter.yaml", "resources: {api: {stop: {grace: 1h}}}");
    let kilter = project.up();
    crash(&project, "engine");
    kilter.until("the stop signal", || project.path("stopped").exists());
    kilter.signal(Signal::INT);
    assert_reported(&kilter.wait().expect_code(1).stderr);
    assert!(!server_is_alive(&project));
}

#[test]
fn a_panic_of_a_run_or_a_server_fails_only_its_resource() {
    let project = project();
    let kilter = project.write("go", "").up();
    project.await_status("gate", "update", "succeeded");
    for (point, name) in [("run", "gate"), ("server", "api")] {
        arm(&project, point);
        assert_reported(&project.fails(&format!("trigger --wait {name}")));
        until("only a failed server to end", || server_is_alive(&project) == (point == "run"));
        disarm(&project, point);
        project.ok(&format!("trigger --wait {name}"));
    }
    kilter.quit().expect_code(0);
}

#[test]
#[ignore = "needs the rig"]
fn a_panic_of_a_follower_fails_its_resource_until_the_next_deploy() {
    let project = with_test_points(deploying(&[deployment("web", "sleep 600")], SECRET));
    let kilter = project.up();
    project.await_status("web", "runtime", "ready");
    // The follower of the first deploy is retargeted, and then panics.
    arm(&project, "follower");
    project.ok("trigger web");
    project.await_status("web", "runtime", "crashed");
    assert_reported(&project.ok("logs web"));
    disarm(&project, "follower");
    project.ok("trigger web");
    project.await_status("web", "runtime", "ready");
    kilter.quit().expect_code(0);
}
