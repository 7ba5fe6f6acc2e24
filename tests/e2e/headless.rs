//! `ci`, `demo --ci`, and what they report.

use rustix::process::Signal;

use crate::project::{Project, assert_has, is_alive};

#[test]
fn the_demo_passes_anywhere() {
    let output = Project::new("").ok("demo --ci");
    assert_has(&output, "server │ Now serving: HELLO, KILTER!");
    assert!(output.ends_with("SUCCESS. All workloads are healthy.\n"));
}

#[test]
fn ci_runs_in_dependency_order_and_stops_its_servers() {
    let project = Project::new(
        "local_resource('second', 'echo second >> order; until [ -s pid ]; do sleep 0.01; done', resource_deps=['server'])
local_resource('server', 'echo first >> order', serve_cmd='echo $$ > pid; exec sleep 600')
local_resource('never', 'echo never >> order', auto_init=False)",
    );
    let output = project.ok("--ci");
    assert_eq!(project.read("order"), "first\nsecond\n");
    assert!(!is_alive(project.pid("pid")));
    let summary: Vec<Vec<_>> =
        output.lines().map(|line| line.split_whitespace().take(2).collect()).collect();
    for row in [["second", "ok"], ["server", "ok"], ["never", "skipped"]] {
        assert!(summary.contains(&row.to_vec()), "{output}");
    }
}

#[test]
fn a_failure_is_explained_with_its_last_lines() {
    let project = Project::new(
        "local_resource('bad', 'seq 100; exit 3')\nlocal_resource('after', 'true', resource_deps=['bad'])",
    );
    let output = project.run("ci").expect_code(1);
    assert_eq!(output.stderr, "Error: Command \"seq 100; exit 3\" failed: exit status 3\n");
    let (_, last) = output.stdout.split_once("Last lines of bad:").unwrap();
    assert!(last.contains("  100\n") && !last.contains("  50\n"), "{last}");
    assert_has(&output.stdout, "waits for bad");
}

#[test]
fn a_server_that_dies_at_once_fails() {
    assert_has(
        &Project::new("local_resource('s', serve_cmd='true')").fails("ci"),
        "s: Server ended: exit status 0",
    );
}

#[test]
fn bad_input_names_its_file_and_line() {
    let project = Project::new("x = 1\ny = (\n");
    assert_has(&project.fails("ci"), "Error: Tiltfile:");
    project
        .write("Tiltfile", "\nk8s_yaml('app.yaml')")
        .write("app.yaml", "kind: Pod\nmetadata: [\n");
    assert_has(&project.fails("ci"), "app.yaml:");
    project.write("Tiltfile", "\n\ndocker_build('web', '.')");
    let missing = project.fails("ci");
    assert!(missing.contains("Tiltfile:3") && missing.contains("Dockerfile"), "{missing}");
    project.write("Tiltfile", "");
    assert_has(&project.fails("ci"), "No resources found");
    assert_has(&project.fails("ci -f nowhere/Tiltfile"), "nowhere/Tiltfile");
}

#[test]
fn a_dead_end_or_a_timeout_says_what_holds_it() {
    let project = Project::new(
        "local_resource('a', 'true', auto_init=False)\nlocal_resource('b', 'true', resource_deps=['a'])",
    );
    assert_has(&project.fails("ci"), "can never finish: b waits for a, which has auto_init=False");
    project.write("Tiltfile", "local_resource('slow', 'sleep 600')");
    assert_has(&project.fails("ci --timeout 50ms"), "Timeout after 50ms: ");
}

#[test]
fn a_missing_cluster_fails_with_advice() {
    let project =
        Project::new("k8s_yaml(blob('{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}'))");
    assert_has(&project.fails("ci"), "cannot reach the cluster: no Kubernetes context is set");
}

#[test]
fn an_interrupted_ci_fails() {
    let project = Project::new("local_resource('slow', 'echo began; sleep 600')");
    let ci = project.start("ci");
    ci.await_output("│ began");
    ci.signal(Signal::TERM);
    assert_has(&ci.wait().expect_code(1).stderr, "stopped before it had finished");
}

#[test]
fn reports_cover_every_resource_whatever_its_name_or_output() {
    let project = Project::new(
        r#"local_resource('<a & "b">', "printf 'x\\001]]>\\357\\277\\276\\377y\\n'; exit 1")
local_resource('independent', 'echo ran')
local_resource('blocked', 'true', resource_deps=['<a & "b">'])"#,
    );
    project.fails("ci --keep-going --junit out/report.xml --log-dir out/logs");
    let report = project.read("out/report.xml");
    assert_has(&report, r#"tests="4""#);
    assert_has(&report, r#"failures="1""#);
    assert_has(&report, "name=\"&lt;a &amp; &quot;b&quot;&gt;\"");
    assert!(!report.contains(['\u{1}', '\u{fffe}']) && !report.contains("]]>"), "{report}");
    assert_has(&project.read("out/logs/independent.log"), "\nran\n");
    assert_eq!(project.path("out/logs").read_dir().unwrap().count(), 4);
}

#[test]
fn a_secret_in_an_error_stays_hidden() {
    let project = Project::new(
        "k8s_yaml(blob('{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter2hunter2}}'))
fail('oops: hunter2hunter2')",
    );
    for command in ["ci --junit report.xml", "plan", "down"] {
        let output = project.fails(command) + &project.read("report.xml");
        assert!(
            output.contains("oops: [redacted") && !output.contains("hunter2"),
            "{command}: {output}"
        );
    }
}

#[test]
fn a_flags_value_is_never_taken_for_the_command() {
    let project =
        Project::new("local_resource('a', 'echo ran a')\nlocal_resource('b', 'echo ran b')");
    project.write("kilter.yaml", "profiles: {down: [a]}");
    let output = project.ok("--profile down --ci");
    assert!(output.contains("│ ran a") && !output.contains("│ ran b"), "{output}");
    project.start("--stream up").await_output("│ ran b");
}

#[test]
fn a_log_filter_that_names_no_resource_is_pointed_out() {
    let ci =
        Project::new("local_resource('api', 'true')").run("ci --log-resource apj").expect_code(0);
    assert_has(&ci.stderr, r#"resource "apj" does not exist. Did you mean "api"?"#);
}
