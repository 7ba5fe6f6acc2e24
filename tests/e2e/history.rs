//! What outlasts an instance: the logs of its start, snapshots, and what it leaves in a CI job's log.

mod services;
mod snapshots;

use regex::Regex;
use rustix::process::Signal;

use crate::project::*;

const SAYS: &str = "
local_resource('api', 'cat word', labels=['back'])
local_resource('web', 'echo from web', labels=['front'])
";

#[test]
fn the_last_start_and_the_one_before_can_be_read() {
    let project = Project::new(SAYS);
    assert_has(&project.fails("logs"), "not running");
    project.write("word", "first").ok("ci");
    assert_has(&project.fails("logs --previous"), "no earlier start");
    project.write("word", "second").ok("ci");

    let latest = project.sh("mkdir -p sub; cd sub; $KILTER logs api -f --tail 1").expect_code(0);
    assert_eq!(latest.stdout, "second\n");
    assert_has(&latest.stderr, "which has ended");
    assert_eq!(project.ok("logs --previous -l back --tail 1"), "          api │ first\n");
    assert_has(&project.fails("logs apy"), "Did you mean \"api\"?");
    assert_has(&project.sh("cd / && $KILTER logs").expect_code(1).stderr, "not running");

    let up = project.write("word", "third").up();
    project.ok("wait");
    assert_eq!(project.ok("logs api --tail 1"), "third\n");
    assert_eq!(project.ok("logs api --tail 1 --previous"), "second\n");
    assert!(!up.quit().all().contains("cleanly"));
    assert_eq!(project.ok("logs api --tail 1"), "third\n");
}

#[test]
fn an_unclean_end_loses_nothing_and_is_told_once() {
    let project = Project::new("fail('not yet')");
    let up = project.write("word", "last words").start("up --stream");
    up.await_output("not yet");
    project.write("Tiltfile", SAYS);
    up.await_output("last words");
    up.until("the labels", || {
        !project.sh("grep -l back $XDG_STATE_HOME/kilter/logs/*/labels.json").stdout.is_empty()
    });
    up.signal(Signal::KILL);
    up.wait();
    let log = project.run("logs -l back").expect_code(0);
    assert_has(&log.stdout, "last words");
    assert_has(&log.stderr, "which did not end cleanly");
    assert_has(&project.ok("ci"), "did not end cleanly. `kilter logs --previous`");
    assert!(!project.ok("ci").contains("cleanly"));
}

#[test]
fn each_checkout_and_each_named_or_isolated_instance_has_a_history_of_its_own() {
    let project = Project::new(SAYS);
    project.write("other/Tiltfile", SAYS).write("other/word", "other");
    project.write("word", "one").ok("ci");
    project.write("word", "named").ok("ci --port 7");
    project.write("word", "apart").ok("ci --isolate=apart");
    assert_has(&project.fails("logs --previous"), "no earlier start");
    project.sh("cd other && $KILTER ci").expect_code(0);
    project.write("word", "two").ok("ci");
    assert_eq!(project.ok("logs api --tail 1 --previous"), "one\n");
    assert_eq!(project.ok("logs api --tail 1 --port 7"), "named\n");
    assert_eq!(project.sh("cd other && $KILTER logs api --tail 1").stdout, "other\n");
}

#[test]
fn only_the_last_five_starts_are_kept() {
    let project = Project::new("local_resource('a', 'true')");
    (0..6).for_each(|_| drop(project.ok("ci")));
    let _up = project.up();
    until("the old logs to go", || {
        project.scratch("sta/kilter/logs").read_dir().unwrap().count() == 5
    });
}

#[test]
fn lines_are_chosen_by_label_and_by_their_own_level_and_can_show_their_time() {
    let mut project = Project::new(SAYS);
    project.set_env("TZ", "<+0530>-5:30");
    project.write("word", "INFO fine\n12:00 WARN slow\nlevel=error msg=down\n");
    let _up = project.up();
    project.ok("wait");
    assert_eq!(project.ok("logs -l back,front --level warn").lines().count(), 2);
    assert_eq!(project.ok("logs api --level error"), "level=error msg=down\n");
    assert_has(&project.ok("logs api --tail 1 --json"), r#""level":"error""#);
    let stamped = project.ok("logs -l front --tail 1 --timestamps");
    let shape = Regex::new(r"^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}\+05:30 +web │ from web\n$").unwrap();
    assert!(shape.is_match(&stamped), "{stamped}");
    assert_has(&project.fails("logs -l bak"), "Did you mean \"back\"?");
}
