//! Making snapshots, and opening them.

use rustix::process::Signal;

use crate::{project::*, terminal::pty::Terminal};

/// A snapshot's state, unpacked as its description says.
fn state_of(project: &Project, file: &str, name: &str) -> serde_json::Value {
    let line = project.sh(&format!("gzip -dc < {file} | sed -n 2p")).stdout;
    let state: serde_json::Value = serde_json::from_str(&line).unwrap();
    state["resources"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

#[test]
fn a_running_instance_is_saved_to_a_file_or_a_pipe_without_its_secrets() {
    let project = Project::new(
        "k8s_yaml('secret.yaml')
local_resource('api', serve_cmd='cat password; exec sleep 600', links=['db://me:hunter2@localhost'])
config.set_enabled_resources(['api'])",
    );
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {key: hunter2}}";
    project.write("secret.yaml", secret).write("password", "it is hunter2\n");
    assert_has(&project.fails("snapshot create bug"), "not running");
    let up = project.up();
    up.await_output("it is [redacted");
    project.ok("snapshot create out/bug");
    assert!(!project.sh("gzip -dc < out/bug").expect_code(0).stdout.contains("hunter2"));
    assert_eq!(project.ok("snapshot view out/bug"), project.ok("logs"));
    for file in ["", "/dev/stdout"] {
        let piped =
            project.sh(&format!("$KILTER snapshot create {file} | $KILTER snapshot view -"));
        assert_has(&piped.expect_code(0).stdout, "api │ it is [redacted secret db:key]");
    }
    assert_has(&project.fails("snapshot create password/bug"), "cannot write");
    assert_has(&project.fails("snapshot view Tiltfile"), "Tiltfile: it is not a snapshot");
}

#[test]
fn ci_leaves_a_snapshot_however_it_ends() {
    let project = Project::new("local_resource('task', 'sh script')");
    let ci = |script: &str| project.write("script", script).start("ci --output-snapshot-on-exit s");
    ci("echo passed").wait().expect_code(0);
    assert_has(&project.ok("snapshot view s"), "task │ passed");

    ci("echo broke; exit 1").wait().expect_code(1);
    assert_has(&project.ok("snapshot view s"), "task │ broke");
    assert_eq!(state_of(&project, "s", "task")["update"]["Finished"], "Failed");

    let running = ci("exec sleep 600");
    project.await_status("task", "update", "running");
    running.quit().expect_code(1);
    assert_has(&project.ok("snapshot view s"), "ERROR: ci failed: kilter was stopped");
    assert_eq!(state_of(&project, "s", "task")["update"], "Running");

    let failed =
        project.write("script", "").fails("ci --output-snapshot-on-exit script/s --junit j");
    assert_has(&failed, "cannot write script/s");
    assert_has(&project.read("j"), "task");
}

#[test]
fn up_saves_how_things_stood_and_does_not_wait_for_a_slow_end() {
    let project = Project::new("local_resource('api', serve_cmd='exec sh server')");
    let server = "trap 'until [ -e go ]; do sleep 0.1; done; echo bye; exit' TERM
        while true; do sleep 0.1; done";
    let up = project.write("server", server).start("up --output-snapshot-on-exit s");
    project.await_status("api", "verdict", "ready");
    up.signal(Signal::TERM);
    up.until("the early snapshot", || project.path("s").exists());
    project.write("go", "");
    up.wait().expect_code(0);
    assert_eq!(state_of(&project, "s", "api")["workload"]["health"], "Ready");
    assert_has(&project.ok("snapshot view s"), "api │ bye");
}

#[test]
fn a_failed_run_is_examined_in_the_ui_which_starts_nothing() {
    let mut project = Project::new(
        "local_resource('api', 'cat said; seq 500; exit 1', links=['http://localhost:1'])",
    );
    project.write("said", "INFO fine\nWARN slow\nsaid:2: needle\n");
    project.fails("ci --output-snapshot-on-exit s");
    project.write("program", "echo started > started");
    let program = format!("sh {}", project.path("program").display());
    ["EDITOR", "BROWSER"].iter().for_each(|name| project.set_env(name, &program));

    let mut terminal = Terminal::start(&project, "snapshot view s");
    terminal.see("snapshot of").see("1 failed").see("500");
    terminal.press("G\r/needle\r").see("said:2: needle");
    let has = |it: &mut Terminal, text| it.screen().contents().contains(text);
    for key in ["o", "1", "r", "s", "d"] {
        terminal.press(key).see("it is read-only").press("L");
        terminal.until("the notice to go", |it| !has(it, "read-only"));
    }
    terminal.press("l").until("only warnings", |it| has(it, "WARN slow") && !has(it, "INFO fine"));
    terminal.press("H").see("run 1 ").press("S").see("critical path");
    terminal.press("q").expect_restored();
    assert!(!project.path("started").exists() && !has(&mut terminal, "running"));
    assert_eq!(project.sh("find $XDG_STATE_HOME/kilter/ui -type f").stdout, "");
}

/// Never write this file anew: it stands for all that users have kept.
#[test]
fn a_file_of_version_1_still_opens() {
    let project = Project::new("");
    project.write("v1", include_bytes!("v1.snapshot"));
    assert_has(&project.ok("snapshot view v1"), "api │ dying words");
    let mut terminal = Terminal::start(&project, "snapshot view v1");
    terminal.see("snapshot of 2027-01-0").see("1 failed").see("exited with code 3");
    terminal.press("S").see("critical path").press("q").expect_restored();
}
