//! The screen and `status` say what is wrong, with the cause first.

use super::pty::Terminal;
use crate::project::{Project, assert_has, free_port};

#[test]
fn a_failure_starts_with_what_its_command_said() {
    let project = Project::new(
        "local_resource('build', 'cat errors; exit 1')\n\
         local_resource('api', serve_cmd='cat trace; exit 2')",
    );
    project.write("errors", "compiling\ndb.go:4:9: undefined: pool\ndb.go:5:1: too many errors\n");
    project.write("trace", "Traceback (most recent call last):\nKeyError: 'PORT'\n");
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("build  db.go:4:9: undefined: pool").see("api  KeyError: 'PORT' (Server ended");
    assert_has(&project.ok("status"), "failed: db.go:4:9: undefined: pool (Command");
    terminal.press("q").expect_restored();
}

#[test]
fn a_tools_error_comes_before_its_command_line() {
    let project = Project::new("local('cat said >&2; exit 1', quiet=True)");
    project.write("said", "Error: parse error at (web/templates/pod.yaml:3)\n\nUse --debug\n");
    assert_has(
        &project.fails("ci"),
        "Tiltfile:1:1: local: parse error at (web/templates/pod.yaml:3)\n",
    );
}

#[test]
fn an_unready_server_shows_what_its_probe_said() {
    let project = Project::new(&format!(
        "local_resource('api', serve_cmd='sleep 600', \
         readiness_probe=probe(tcp_socket=tcp_socket_action({})))\n\
         local_resource('db', serve_cmd='sleep 600', \
         readiness_probe=probe(exec=exec_action(['sh', '-c', 'cat said && false'])))",
        free_port()
    ));
    let mut terminal = Terminal::start(project.write("said", "no schema\n"), "up");
    terminal.see("2 starting").press("G").see("  probe failed: no schema; cat said");
    terminal.press("k").see("Connection refused");
    terminal.press("q").expect_restored();
}

#[test]
fn a_failed_button_shows_where_it_was_pressed_until_it_works() {
    let project = Project::new(
        "local_resource('db', 'true')\n\
         v1alpha1.ui_button('seed', text='Seed', location={'component_type': 'Resource', 'component_id': 'db'})\n\
         v1alpha1.cmd('seed', args=['sh', 'seed.sh'], start_on={'ui_buttons': ['seed']})",
    );
    let mut terminal =
        Terminal::start(project.write("seed.sh", "echo 'error: no table'; exit 3"), "up");
    terminal.see("1/1 ready").press("Gb\r").see("[Seed: failed]").see("[Seed] failed: no table");
    assert_has(&project.ok("status"), "[Seed] failed: no table");
    project.write("seed.sh", "true");
    terminal.press("b\r").see("b [Seed]").press("q").expect_restored();
}

#[test]
fn marks_outlast_the_instance() {
    let project = Project::new("local_resource('a', 'echo one')\nlocal_resource('b', 'echo two')");
    Terminal::start(&project, "up").see("2/2 ready").press("Gakaq").expect_restored();
    Terminal::start(&project, "up").see(" 2 marked ").see("b │ two").press("q").expect_restored();
}
