//! `plan`, and extensions from a repository.

mod encodings;

use serde_json::{Value, json};

use crate::project::*;

fn plan(project: &Project) -> Value {
    serde_json::from_str(&project.ok("plan --json")).unwrap()
}

#[test]
fn plan_shows_what_would_run_and_runs_none_of_it() {
    let project = Project::new(
        "print('note')
local_resource('gen', 'touch ran', deps=['src'], labels='tools', auto_init=False)
docker_build('web', '.', dockerfile_contents='FROM scratch')
k8s_yaml(blob('{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{image: web}]}}'))
k8s_resource('web', port_forwards='8080:80', resource_deps=['gen'])",
    );
    let src = project.path("src").display().to_string();
    assert_eq!(
        project.ok("plan gen"),
        format!(
            "web (kubernetes, disabled)\n  after     gen\n  builds    web\n  applies   Pod/web\n  forwards  8080:80\n\
             gen (local, not run at the start)\n  labels    tools\n  runs      touch ran\n  watches   {src}\n"
        )
    );
    let resources = &plan(&project)["resources"];
    assert_eq!(resources[0]["port_forwards"], json!([[8080, 80]]));
    assert_eq!(resources[1]["cmd"], json!(["sh", "-c", "touch ran"]));

    let result: Value = serde_json::from_str(&project.ok("alpha tiltfile-result")).unwrap();
    assert_eq!(result["EnabledManifests"], json!(["web", "gen"]));
    assert_eq!(result["Manifests"][0]["ImageTargets"][0]["selector"], "web");
    assert_eq!(result["Manifests"][1]["TriggerMode"], 3);
    assert!(!project.path("ran").exists());
}

#[test]
fn plan_hides_secrets_in_commands_and_links_but_not_in_names() {
    let project = Project::new(
        "k8s_yaml(blob('{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: postgres}}'))
local_resource('postgres', 'login postgres', links='http://app:postgres@localhost')",
    );
    assert_has(&project.ok("plan"), "runs      login [redacted secret s:k]");
    let resource = &plan(&project)["resources"][0];
    assert_eq!(resource["name"], "postgres");
    assert_eq!(resource.to_string().matches("postgres").count(), 1, "{resource}");
}

#[test]
fn a_ci_job_shows_nothing_of_a_slow_load_before_its_secrets_are_known() {
    // The command stays for longer than a load takes to show its stderr as progress.
    let project = Project::new(
        "local('echo + use $(cat password) >&2; sleep 0.6')
k8s_yaml(blob('{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter22}}'))
config.clear_enabled_resources()",
    );
    for command in ["$KILTER ci", "CI=true $KILTER plan"] {
        let output = project.write("password", "hunter22").sh(command).all();
        assert_has(&output, "+ use [redacted secret s:k]");
    }
}

#[test]
fn a_broken_tiltfile_gives_its_line_and_tilts_exit_code() {
    let project = Project::new("\nfail('no')");
    assert_has(&project.fails("plan"), "Tiltfile:2:1: fail: no");
    assert_has(&project.run("alpha tiltfile-result").expect_code(5).stderr, "Tiltfile:2:1");
}

#[test]
fn commands_find_a_tilt_that_gives_its_version() {
    let mut project = Project::new(
        "parts = str(local('tilt version')).split(', ')[0].replace('v', '').split('.')
local_resource('v%d.%d' % (int(parts[0]), int(parts[1])), 'true')",
    );
    project.set_env("PATH", "/usr/bin:/bin");
    assert_eq!(plan(&project)["resources"][0]["name"], "v0.37");
}

/// A project whose git takes the official repository's URL to a folder.
fn with_repository(tiltfile: &str) -> Project {
    let mut project = Project::new(tiltfile);
    let config = project.scratch("gitconfig");
    let rules = format!(
        "[url \"{}\"]\ninsteadOf = https://github.com/tilt-dev/tilt-extensions\n[user]\nname = test\nemail = test@example.com",
        project.scratch("origin").display()
    );
    std::fs::write(&config, rules).unwrap();
    project.set_env("GIT_CONFIG_GLOBAL", config.to_str().unwrap());
    project.sh("git init -b main ../origin").expect_code(0);
    publish(&project, "hello", "word = 'one'");
    project
}

fn publish(project: &Project, extension: &str, tiltfile: &str) {
    project.write(format!("../origin/{extension}/Tiltfile"), tiltfile);
    project.sh("cd ../origin && git add . && git commit -m next").expect_code(0);
}

const USES_HELLO: &str = "load('ext://hello', 'word')\nlocal_resource(word, 'true')";

#[test]
fn a_cached_extension_loads_offline() {
    let project = with_repository(USES_HELLO);
    assert_has(
        &project.run("plan").expect_code(0).stderr,
        "Cloning https://github.com/tilt-dev/tilt-extensions",
    );
    project.sh("rm -rf ../origin").expect_code(0);
    assert_eq!(plan(&project)["resources"][0]["name"], "one");
    assert_has(&project.ok("ci"), "its cached copy is used");
    project.sh("rm -rf \"$XDG_CACHE_HOME\"/kilter/ext*").expect_code(0);
    assert_has(&project.fails("plan"), "Tiltfile:1:6: loading extension hello: its repository");
}

#[test]
fn up_refreshes_for_the_next_start_and_ci_for_this_one() {
    let project = with_repository(USES_HELLO);
    project.ok("plan");
    publish(&project, "hello", "word = 'two'");
    let up = project.up();
    up.until("the fetch", || {
        !project.sh("find \"$XDG_CACHE_HOME\" -name kilter-next").stdout.is_empty()
    });
    project.await_status("one", "name", "one");
    up.quit();
    assert_eq!(plan(&project)["resources"][0]["name"], "two");
    publish(&project, "hello", "word = 'three'");
    assert_has(&project.ok("ci"), "three");
}

#[test]
fn an_extension_that_is_newer_than_the_cache_is_fetched() {
    let project = with_repository(USES_HELLO);
    project.ok("plan");
    publish(&project, "newer", "local_resource('newer', 'true')");
    project.write("Tiltfile", "include('ext://newer')");
    assert_eq!(plan(&project)["resources"][0]["name"], "newer");
}

#[test]
fn each_ref_has_its_own_checkout() {
    let project = with_repository(&format!(
        "v1alpha1.extension_repo('old', url='https://github.com/tilt-dev/tilt-extensions', ref='v1', load_host='old')
load('ext://old/hello', old='word')
local_resource(old, 'true')
{USES_HELLO}"
    ));
    project.sh("git -C ../origin tag v1").expect_code(0);
    publish(&project, "hello", "word = 'two'");
    assert_eq!(
        project.ok("plan").lines().step_by(2).collect::<Vec<_>>(),
        ["one (local)", "two (local)"]
    );
}

#[test]
fn an_extension_of_its_own_follows_its_args_and_goes_with_its_call() {
    let tiltfile = |call: &str| {
        format!(
            "v1alpha1.extension_repo('r', url='file://' + os.path.abspath('repo'))\nlocal_resource('main', 'true')\n{call}"
        )
    };
    let with_arg = |arg| {
        tiltfile(&format!(
            "v1alpha1.extension('ext', repo_name='r', repo_path='e', args=['--word={arg}'])"
        ))
    };
    let project = Project::new(&with_arg("one"));
    project.write(
        "repo/e/Tiltfile",
        "config.define_string('word')
local_resource('server', serve_cmd='echo $$ > pid; echo serving-%s; exec sleep 600' % config.parse()['word'].upper())",
    );
    let up = project.up();
    up.await_output("│ serving-ONE");
    assert_eq!(
        project.await_status("server", "name", "server")["labels"],
        json!(["extension.ext"])
    );
    project.write("Tiltfile", with_arg("two"));
    up.await_output("│ serving-TWO");
    let server = project.pid("repo/e/pid");

    project.write(
        "Tiltfile",
        tiltfile("v1alpha1.extension('lost', repo_name='r', repo_path='nowhere')"),
    );
    up.until("its server to stop", || !is_alive(server) && project.status("ext").is_null());
    up.await_output("no extension tiltfile found at");
}
