//! The short commands of a working day.

use crate::project::*;

const LABELLED: &str = "
local_resource('a', 'echo a >> ran', labels=['back'], allow_parallel=True)
local_resource('b', 'echo from b; test ! -e broken', labels=['back'], allow_parallel=True)
local_resource('c', 'echo c >> ran', labels=['front'], allow_parallel=True)
local_resource('slow', 'exec sleep 600', labels=['front'], auto_init=False, allow_parallel=True)
";

#[test]
fn a_label_stands_for_its_resources_wherever_names_are_taken() {
    let project = Project::new(LABELLED);
    let _up = project.up();
    assert_eq!(project.ok("wait -l back"), "a is ready\nb is ready\n");
    assert_eq!(project.ok("wait -l front"), "c is ready\n");
    let names = |args| {
        let table = project.ok(args);
        table
            .lines()
            .skip(1)
            .map(|row| row.split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(names("status c -l back"), ["c", "a", "b"]);
    assert_has(&project.ok("why -l back"), "\n\nb is done");

    project.write("ran", "").ok("trigger a c --wait");
    assert_eq!(project.read("ran").lines().count(), 2);
    let failed = project.write("broken", "").fails("trigger -l back --wait");
    assert_has(&failed, "b │ from b");
    assert_has(&failed, "exit status 1");

    project.ok("trigger slow");
    project.await_status("slow", "update", "running");
    project.ok("cancel -l front");
    project.await_status("slow", "update", "canceled");

    project.write("ran", "").ok("disable b");
    assert_eq!(project.ok("trigger -l back").lines().count(), 1, "a disabled one is left out");
    assert_has(&project.fails("trigger c nope"), r#"resource "nope" does not exist"#);
    assert_has(&project.fails("status -l bakc"), r#"Did you mean "back"?"#);
    for command in ["disable", "enable", "trigger", "status", "why", "wait", "cancel"] {
        assert_has(&project.fails(&format!("{command} back")), "Did you mean `-l back`?");
    }
}

#[test]
fn a_start_takes_labels_beside_names() {
    let project = Project::new(
        "local_resource('db', 'touch db')
local_resource('api', 'touch api', resource_deps=['db'], labels=['back'])
local_resource('web', 'touch web', labels=['front'])
local_resource('docs', 'touch docs')",
    );
    let ran = || ["db", "api", "web", "docs"].map(|file| project.path(file).exists());
    project.ok("ci -l back");
    assert_eq!(ran(), [true, true, false, false]);
    project.ok("ci docs -l back");
    assert_eq!(ran(), [true, true, false, true]);
    assert_has(&project.fails("ci -l frnot"), r#"Did you mean "front"?"#);
    assert_has(&project.fails("plan front"), "Did you mean `-l front`?");
}

#[test]
fn a_watched_status_prints_each_change_until_kilter_ends() {
    let project = Project::new(LABELLED);
    let up = project.up();
    project.ok("wait");
    let (table, json) = (project.start("status b -w"), project.start("status b --watch --json"));
    table.await_output("succeeded");
    json.await_output(r#""update":"succeeded""#);
    project.write("broken", "").ok("trigger b");
    table.await_output("failed");
    json.await_output(r#""update":"failed""#);
    up.quit();
    assert_eq!(table.wait().expect_code(0).stdout.matches("RESOURCE").count(), 1);
}

#[test]
fn args_exits_with_the_result_of_the_load() {
    let project = Project::new(
        "config.define_string('mode')
mode = config.parse().get('mode')
if mode == 'bad': fail('no such mode')
if mode == 'inner': local('tilt args -- --mode=last')
local_resource('switch', 'tilt args -- --mode=other', auto_init=False)
print('mode is', mode)",
    );
    let up = project.up();
    assert_has(&project.fails("args -- --mode=bad"), "no such mode");
    project.ok("args -- --mode=good");
    assert_has(&project.ok("logs"), "mode is good");
    project.ok("trigger switch --wait");
    project.ok("args -- --mode=inner");
    up.await_output("mode is last");
}

#[test]
fn press_gives_a_button_its_inputs() {
    let project = Project::new(
        "v1alpha1.ui_button('seed', text='Seed data', requires_confirmation=True,
    location={'component_type': 'Global', 'component_id': 'nav'},
    inputs=[{'name': 'WHO', 'text': {'default_value': 'all'}}, {'name': 'WIPE', 'bool': {}},
        {'name': 'SIZE', 'choice': {'choices': ['small', 'large']}}])
v1alpha1.cmd('seed', args=['sh', '-c', 'echo \"$WHO $WIPE $SIZE\" >> seeded'], dir='.',
    start_on={'ui_buttons': ['seed']})",
    );
    let up = project.up();
    project.ok("wait");
    assert_has(&project.ok("press"), "WHO WIPE SIZE");
    for (args, error) in [
        ("seed", "add --yes"),
        ("sead -y", r#"Did you mean "seed"?"#),
        ("seed -y --input WIP=true", r#"Did you mean "WIPE"?"#),
        ("seed -y --input WIPE=maybe", "takes true or false"),
        ("seed -y --input SIZE=huge", "one of small, large"),
    ] {
        assert_has(&project.fails(&format!("press {args}")), error);
    }
    project.ok("press 'seed data' -y --input 'WHO=a=$(b)' --input WIPE=true --input SIZE=large");
    up.until("the command", || project.read("seeded") == "a=$(b) true large\n");
}

#[test]
fn help_lists_the_daily_commands_first() {
    let project = Project::new("");
    for args in ["--help", "-h", "help"] {
        let help = project.ok(args);
        let at = |text| help.find(text).unwrap_or_else(|| panic!("{text} is not in {help}"));
        assert!(at("Run a project:\n  up ") < at("  status ") && at("  status ") < at("  patch "));
    }
    assert_has(&project.ok("help status"), "--watch");
}
