//! `teardown` and `--down-on-exit`.

use rustix::process::Signal;

use crate::{
    compose::Stack,
    project::{Project, assert_has, until},
    terminal::pty::Terminal,
};

const TILTFILE: &str = "local_resource('seed', 'true', resource_deps=['db'], env={'WHO': 'seed'})
local_resource('db', 'true', env={'WHO': 'db'})
local_resource('web', serve_cmd='exec sleep 600', resource_deps=['seed'])
";

fn project() -> Project {
    let project = Project::new(TILTFILE);
    project
        .write("kilter.yaml", "resources: {'*': {teardown: 'echo gone-$WHO; echo $WHO >> gone'}}");
    project
}

/// Whose teardown has run since the last call.
fn gone(project: &Project) -> String {
    let gone = project.read("gone").trim().replace('\n', " ");
    project.write("gone", "");
    gone
}

#[test]
fn teardowns_run_dependents_first_and_only_for_down() {
    let project = project();
    project.ok("ci");
    assert_eq!(gone(&project), "");
    project.ok("down");
    assert_eq!(gone(&project), "seed db");
    project.ok("down db");
    assert_eq!(gone(&project), "db");

    let settings = "resources:
  seed: {teardown: exec sleep 600, timeout: 100ms}
  db: {teardown: echo db > gone; exit 3}";
    let output = project.write("kilter.yaml", settings).fails("down");
    assert_has(&output, "the teardown of seed failed: it timed out after 100ms");
    assert_has(&output, "the teardown of db failed");
    assert_eq!(gone(&project), "db");

    project.write("kilter.yaml", "resources: {web: {teardown: 'true'}}");
    assert_has(&project.fails("down"), "kilter.yaml:1: `teardown` is for a local cmd");
}

#[test]
fn every_way_of_quitting_takes_everything_down() {
    let project = project();
    for signal in [Signal::INT, Signal::TERM] {
        let up = project.start("up --stream --down-on-exit");
        project.await_status("web", "runtime", "ready");
        up.signal(signal);
        assert_has(&up.wait().expect_code(0).stdout, "gone-db");
        assert_eq!(gone(&project), "seed db");
    }

    let mut terminal = Terminal::start(&project, "--down-on-exit");
    terminal.see("3/3 ready").press("q").see("gone-db").expect_restored();
    assert_eq!(gone(&project), "seed db");

    project.ok("up --detach --wait --down-on-exit");
    assert_has(&project.ok("stop"), "gone-db");
    assert_eq!(gone(&project), "seed db");

    project.ok("ci --down-on-exit");
    assert_eq!(gone(&project), "seed db");
    project.write("Tiltfile", TILTFILE.replace("'seed', 'true'", "'seed', 'false'"));
    project.fails("ci --down-on-exit");
    assert_eq!(gone(&project), "seed db");
}

#[test]
fn quitting_takes_down_what_the_instance_had_even_if_the_tiltfile_is_broken() {
    let project = project();
    let on_down = "if config.tilt_subcommand == 'down': local('echo load >> gone')";
    project.write("Tiltfile", format!("{TILTFILE}{on_down}"));
    project.ok("up --detach --wait --down-on-exit db");
    project.ok("enable seed");
    project.ok("stop");
    assert_eq!(gone(&project), "load seed db");

    project.ok("up --detach --wait --down-on-exit");
    project.write("Tiltfile", "broken(");
    assert_has(&project.ok("stop"), "its last good load");
    assert_eq!(gone(&project), "seed db");
}

#[test]
fn a_second_signal_gives_up_and_says_what_is_left() {
    let project = project();
    let settings = "resources: {seed: {teardown: touch began; exec sleep 600}, db: {teardown: echo db > gone}}";
    project.write("kilter.yaml", settings).ok("up --detach --wait --down-on-exit");
    let first = project.start("stop");
    until("the teardown", || project.path("began").exists());
    assert_has(&project.fails("stop"), "Not taken down: seed, db. Run `kilter down`");
    first.wait().expect_code(1);

    let up = project.start("up --stream --down-on-exit");
    project.await_status("web", "runtime", "ready");
    up.signal(Signal::INT);
    up.await_output("touch began");
    assert_has(&up.quit().expect_code(1).stderr, "Not taken down: seed, db");
    assert_eq!(gone(&project), "");
}

#[test]
#[ignore = "needs the rig"]
fn a_teardown_runs_between_the_services_around_it() {
    let stack = Stack::new(
        "compose()
local_resource('seed', 'true', resource_deps=['db'])
dc_resource('web', resource_deps=['seed'])",
        "\n  db: {<<: *base}\n  web: {<<: *base}",
    );
    let running = "docker ps --filter name=$STACK --format '{{.Names}}' > running";
    stack.write("kilter.yaml", format!("resources: {{seed: {{teardown: {running:?}}}}}"));
    stack.ok("ci --down-on-exit");
    let running = stack.read("running");
    assert!(running.contains("-db-") && !running.contains("-web-"), "{running}");
    assert_eq!(stack.docker("ps -aq --filter name=$STACK"), "");
}
