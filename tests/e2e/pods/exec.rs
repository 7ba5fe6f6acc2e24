//! `kilter exec`, and which replica a line is from.

use itertools::Itertools;
use serde_json::Value;

use crate::{compose::Stack, kubernetes::*, project::*, terminal::pty::Terminal};

/// Input, both outputs, odd words and the exit code, and then a terminal.
fn passes_all_through(project: &Project, place: &str) {
    let script = r#"'cat; echo "$0"; echo oops >&2; exit 7' '-a $b'"#;
    let output = project.sh(&format!("echo in | $KILTER exec {place} -- sh -c {script}"));
    let output = output.expect_code(7);
    assert_eq!(output.stdout, "in\n-a $b\n");
    assert_has(&output.stderr, "oops");

    let script = "test -t 0 && test -t 1 && echo asking; read answer; exit $answer";
    let mut terminal = Terminal::launch(project, &format!("exec {place} -- sh -c '{script}'"));
    assert_eq!(terminal.see("asking").press("5\r").wait_unread().code(), Some(5));
}

#[test]
fn a_local_command_gets_its_resources_folder_and_environment() {
    let project = Project::new(
        "os.putenv('SHARED', 'all')
local_resource('api', serve_cmd='sleep 999', serve_dir='api', serve_env={'OWN': 'mine'})",
    );
    let _up = project.write("api/page", "here ").up();
    project.ok("wait");
    passes_all_through(&project, "api");
    assert_eq!(project.ok("exec api -- sh -c 'cat page; echo $SHARED $OWN'"), "here all mine\n");
    assert_eq!(project.ok("exec api ls -d page"), "page\n");
    assert_has(&project.fails("exec api -- no-such-program"), "not found");
    assert_has(&project.fails("exec api -c app -- true"), "no pods or containers");
}

#[test]
#[ignore = "needs the rig"]
fn each_replica_is_named_in_its_lines_and_can_be_entered() {
    let stack = Stack::new(
        "k8s_yaml('k8s.yaml')\ncompose()",
        "\n  service: {<<: *base, scale: 2, command: sh -c 'echo hello; sleep 999'}",
    );
    let script = "echo from $HOSTNAME; while sleep 0.2; do cat /tmp/say; done 2>/dev/null";
    declare(&stack, &[deployment("web", script)]);
    let up = stack.up();
    stack.ok("wait");
    up.await_output("web │ from web-");
    passes_all_through(&stack, "web");
    passes_all_through(&stack, "service -c 2");

    // The first pod's lines get its name once it has company.
    let first = stack.ok("exec web -- hostname").trim().to_owned();
    let ending = first.rsplit('-').next().unwrap();
    stack.kubectl("scale deployment/web --replicas 2");
    up.await_output("] from web-");
    stack.ok(&format!("exec web --pod {ending} -- sh -c 'echo still here >/tmp/say'"));
    up.await_output(&format!("[web-{ending}] still here"));
    assert_eq!(up.count(&format!("from {first}")), 1);
    assert_has(&stack.fails("exec web --pod nope -- true"), &first);

    let json = stack.ok("logs --json");
    let lines = json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect_vec();
    let saying = |text: &'static str| {
        lines.iter().filter(move |line| line["message"].as_str().unwrap().contains(text))
    };
    assert_eq!(saying("from web-").count(), 2);
    for line in saying("from web-") {
        assert!(line["message"].as_str().unwrap().ends_with(line["pod"].as_str().unwrap()));
        assert_eq!(line["container"], "web");
    }
    assert_eq!(
        saying("] hello").map(|line| line["container"].as_str().unwrap()).unique().count(),
        2
    );
}
