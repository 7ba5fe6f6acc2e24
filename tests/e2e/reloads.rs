//! The Tiltfile's own row, and `kilter.yaml`.

use crate::project::{Project, assert_has, is_alive, until};

fn server(name: &str) -> String {
    format!("local_resource('{name}', serve_cmd='exec sleep 600')\n")
}

fn pid(project: &Project, name: &str) -> u32 {
    project.await_status(name, "runtime", "ready")["pid"].as_u64().unwrap() as u32
}

fn runs(project: &Project, name: &str) -> usize {
    project.status(name)["runs"].as_array().map_or(0, Vec::len)
}

#[test]
fn a_reload_starts_the_new_stops_the_removed_and_leaves_the_rest() {
    let project = Project::new(&(server("kept") + &server("gone")));
    let _up = project.up();
    let (kept, gone) = (pid(&project, "kept"), pid(&project, "gone"));
    project.write("Tiltfile", server("kept") + &server("new"));
    pid(&project, "new");
    until("the removed server to end", || !is_alive(gone));
    assert_eq!(pid(&project, "kept"), kept);
    assert_has(&project.ok("why '(Tiltfile)'"), "Tiltfile changed");
}

#[test]
fn a_failed_load_keeps_the_last_good_plan_running() {
    let project = Project::new(&server("api"));
    let up = project.up();
    let api = pid(&project, "api");
    project.write("Tiltfile", server("api") + "nonsense()\n");
    project.await_status("(Tiltfile)", "update", "failed");
    up.await_output("ERROR: Tiltfile:2");
    assert_has(
        &project.fails("wait --for=condition=Ready uiresource/api --timeout 0"),
        "(Tiltfile) failed",
    );
    project.write("Tiltfile", server("api"));
    project.ok("wait --for=condition=Ready uiresource/api");
    assert_eq!(pid(&project, "api"), api);
}

#[test]
fn a_load_can_be_canceled_and_quitting_cancels_it() {
    let project = Project::new("local('echo $$ >> pids; exec sleep 600')");
    let up = project.up();
    let loads = || project.pids("pids");
    until("the load", || loads().len() == 1);
    project.ok("cancel '(Tiltfile)'");
    project.await_status("(Tiltfile)", "update", "canceled");
    project.ok("trigger '(Tiltfile)'");
    until("the second load", || loads().len() == 2);
    up.quit().expect_code(0);
    assert!(!loads().into_iter().any(is_alive));
}

#[test]
fn saving_a_tiltfile_whose_first_load_was_canceled_loads_it() {
    let project = Project::new("local('touch began; exec sleep 600')");
    let _up = project.up();
    until("the load", || project.path("began").exists());
    project.ok("cancel '(Tiltfile)'");
    project.await_status("(Tiltfile)", "update", "canceled");
    project.write("Tiltfile", server("api"));
    pid(&project, "api");
}

#[test]
fn a_missing_tiltfile_is_awaited() {
    let project = Project::new("");
    std::fs::remove_file(project.path("Tiltfile")).unwrap();
    let _up = project.up();
    project.await_status("(Tiltfile)", "update", "failed");
    project.write("Tiltfile", server("api"));
    pid(&project, "api");
}

#[test]
fn settings_reload_on_save_and_a_mistake_keeps_the_last_good_ones() {
    let project = Project::new("local_resource('slow', 'sleep 600', auto_init=False)");
    let up = project.up();
    project.await_status("slow", "update", "idle");
    project.write("kilter.yaml", "resources:\n  slow: {timeout: 20ms}\n");
    up.await_count("Successfully loaded", 2);
    project.write("kilter.yaml", "resources:\n  slwo: {timeout: 1h}\n");
    up.await_output(r#"kilter.yaml:2: no resource is named "slwo". Did you mean "slow"?"#);
    assert_has(&project.fails("trigger slow --wait"), "timed out after 20ms");
    assert_eq!(project.status("slow")["update"], "timed_out");
}

#[test]
fn a_profile_enables_its_resources_and_what_they_need() {
    let project = Project::new(
        "local_resource('db', 'touch db')
local_resource('api', 'touch api', resource_deps=['db'])
local_resource('web', 'touch web')",
    );
    project.write("kilter.yaml", "profiles: {backend: [api]}").ok("ci --profile backend");
    assert_eq!(["db", "api", "web"].map(|file| project.path(file).exists()), [true, true, false]);
    assert_has(&project.fails("ci --profile backned"), r#"Did you mean "backend"?"#);
}

#[test]
fn ci_waits_for_retries_and_restarts() {
    let project = Project::new(
        "local_resource('task', 'test -e task || { touch task; exit 1; }')
local_resource('server', serve_cmd='test -e server || { touch server; exit 1; }; touch up; exec sleep 600',
  readiness_probe=probe(exec=exec_action(['test', '-e', 'up'])))",
    );
    project.write("kilter.yaml", "resources: {task: {retries: 1}, server: {restart: on-failure}}");
    assert_has(&project.ok("ci"), "Restarting in 1.0s");
}

#[test]
fn on_change_cancel_ends_the_superseded_command() {
    let project = Project::new(
        "local_resource('test', 'cat input; test -e done || sleep 600', deps=['input'])",
    );
    project.write("input", "old\n").write("kilter.yaml", "resources: {test: {on_change: cancel}}");
    let up = project.up();
    up.await_output("│ old");
    project.write("done", "").write("input", "new\n");
    let status = project.await_status("test", "update", "succeeded");
    up.await_output("│ new");
    assert!(status["runs"].as_array().unwrap().len() >= 2);
}

#[test]
fn rerun_with_deps_runs_after_each_run_of_a_dependency() {
    let project = Project::new(
        "local_resource('a', 'true')\nlocal_resource('b', 'true', resource_deps=['a'])",
    );
    project.write("kilter.yaml", "resources: {b: {rerun_with_deps: true}}");
    let _up = project.up();
    project.await_status("b", "update", "succeeded");
    project.ok("trigger a");
    until("b's second run", || runs(&project, "b") == 2);
    assert_has(&project.ok("why b"), "a updated");
}

#[test]
fn cache_skips_a_first_run_only_for_the_same_inputs() {
    let tiltfile = |mode: &str| {
        format!(
            "local_resource('gen', 'echo >> runs; test -s input', deps=['input'], env={{'MODE': '{mode}'}})"
        )
    };
    let project = Project::new(&tiltfile("a"));
    project.write("kilter.yaml", "resources: {gen: {cache: true}}");
    let runs_after = |input: &str| {
        project.write("input", input).run("ci");
        project.read("runs").len()
    };
    assert_eq!(["one", "one", "two", "", "", "two", "two"].map(runs_after), [1, 1, 2, 3, 4, 5, 5]);
    project.write("Tiltfile", tiltfile("b"));
    assert_eq!(runs_after("two"), 6);
    project.write("Tiltfile", tiltfile("b") + "\nos.putenv('MODE', 'other')");
    assert_eq!(["two", "two"].map(runs_after), [7, 7]);
}

#[test]
fn a_warning_marks_the_tiltfile_until_it_is_gone() {
    let project = Project::new("warn('careful\\nnow')\nlocal_resource('a', 'true')");
    let up = project.up();
    let row = project.await_status("(Tiltfile)", "update", "succeeded");
    assert_eq!(row["warnings"], serde_json::json!(["careful"]));
    project.write("Tiltfile", "local_resource('a', 'true')");
    up.until("it to go", || project.status("(Tiltfile)")["warnings"] == serde_json::json!([]));
}
