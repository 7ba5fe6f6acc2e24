//! kilter is killed in the middle of its work, or what it depends on goes away. What becomes of
//! watches, logs and forwards in an outage is in `kubernetes/outages.rs`.

use itertools::Itertools;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    images::{App, BASE},
    kubernetes::{outages::relayed, *},
    project::*,
    relay::Relay,
};

fn kill(running: Running) {
    running.signal(Signal::KILL);
    running.wait();
}

#[track_caller]
fn await_hold(project: &Project, up: &Running, name: &str, words: &str) {
    up.until(words, || project.status(name)["hold"].as_str().is_some_and(|it| it.contains(words)));
}

/// An image with the file `page` in it, and then these lines.
fn page_app(tiltfile: &str, lines: &str) -> App {
    let builds = format!("docker_build('APP_IMAGE', '.', only=['page'])\n{tiltfile}");
    let app = App::new(&builds, &format!("{BASE}COPY page /page\n{lines}\n"));
    app.put("page", "one");
    app
}

/// A build step that lasts for as long as the page says. The name keeps it out of the shared cache.
const SLOW_STEP: &str =
    "RUN echo began $(cat /page) APP_IMAGE; if grep -q slow /page; then sleep 3; fi";

#[test]
#[ignore = "needs the rig"]
fn a_build_that_was_killed_is_not_taken_for_done() {
    let app = page_app("", SLOW_STEP);
    app.ok("ci");
    app.put("page", "slow");
    let up = app.up();
    up.await_output("began slow");
    kill(up);
    app.ok("ci");
    assert_eq!(app.inside("cat /page"), "slow");
}

#[test]
#[ignore = "needs the rig"]
fn an_apply_that_was_killed_is_finished_by_the_next_start() {
    let maps = (0..60).map(|n| config_map(&format!("map{n}"), json!({}))).collect_vec();
    let objects = |script| [maps.clone(), vec![job("seed", script)]].concat();
    let project = deploying(&objects("echo first"), "");
    let up = project.start("up --stream");
    up.await_output(" created");
    kill(up);
    project.ok("ci");
    assert_eq!(project.kubectl("get cm -o name").matches("/map").count(), 60);

    // The finalizer stops it between deleting the old Job and creating the new one.
    project.kubectl(r#"patch job seed -p '{"metadata": {"finalizers": ["example.com/hold"]}}'"#);
    declare(&project, &objects("echo second"));
    let up = project.up();
    up.until("the deletion", || !stands(&project, "job/seed"));
    kill(up);
    let ci = project.start("ci");
    ci.await_output("Waiting for the old Job/seed to go away");
    project.kubectl(r#"patch job seed --type merge -p '{"metadata": {"finalizers": null}}'"#);
    assert_has(&ci.wait().expect_code(0).stdout, "│ second");
}

#[test]
#[ignore = "needs the rig"]
fn an_apply_cmd_dies_with_kilter() {
    let project = Project::on_rig(
        "allow_k8s_contexts('rig')\n\
         k8s_custom_deploy('web', 'sleep 1000 & echo $! >pid; wait', 'true', deps=[])",
    );
    let up = project.up();
    let child = project.pid("pid");
    kill(up);
    until("its child to end", || !is_alive(child));
}

#[test]
#[ignore = "needs the rig"]
fn a_sync_that_was_killed_is_done_again_by_the_next_start() {
    let step = "echo began; until [ -e /go ]; do sleep 0.1; done; cp /page /built";
    let builds = format!(
        "docker_build('APP_IMAGE', '.', only=['page'], live_update=[sync('page', '/page'), run('{step}')])"
    );
    let app = App::new(&builds, &format!("{BASE}COPY page /page\nRUN cp /page /built\n"));
    let mut running = deployment("app", "echo started; sleep 1000");
    running["spec"]["template"]["spec"]["containers"][0]["image"] = "APP_IMAGE".into();
    app.put("page", "one").put("app.yaml", &running.to_string());
    let in_pod = |script| app.sh(&format!("kubectl exec deploy/app -- sh -c '{script}'")).stdout;

    let up = app.up();
    up.await_output("│ started");
    app.put("page", "two");
    up.until("the step", || up.output().lines().any(|line| line.ends_with(" began")));
    kill(up);
    // Undone while nothing watches, so that the image and the pod are both kept.
    app.put("page", "one");
    in_pod("cp /page /built; touch /go");
    let up = app.up();
    up.until("the pod to lose the edit", || in_pod("cat /page /built") == "oneone");
}

fn through_relay(app: &mut App) -> Relay {
    let relay = Relay::to_docker();
    app.project.set_env("DOCKER_HOST", &format!("tcp://127.0.0.1:{}", relay.port));
    relay
}

#[test]
#[ignore = "needs the rig"]
fn docker_may_be_down_at_the_start_go_away_in_a_build_and_go_silent() {
    let mut app = page_app("local_resource('local', 'echo carried on')", SLOW_STEP);
    let relay = through_relay(&mut app);
    relay.cut();
    let up = app.up();
    up.await_output("│ carried on");
    await_hold(&app, &up, "app", "Docker");
    relay.restore();
    up.await_output("Deployment/app created");

    app.put("page", "slow");
    up.await_output("began slow");
    relay.cut();
    await_hold(&app, &up, "app", "Docker");
    relay.restore();
    up.await_output("Deployment/app updated");
    assert_eq!(app.inside("cat /page"), "slow");

    relay.silence();
    app.put("page", "three");
    up.await_count("Deployment/app updated", 2);
    assert_eq!(app.inside("cat /page"), "three");
}

#[test]
#[ignore = "needs the rig"]
fn a_push_that_failed_is_named_and_done_by_the_next_start() {
    let relay = Relay::to("127.0.0.1:5001".parse().unwrap());
    let app = page_app(&format!("default_registry('127.0.0.1:{}')", relay.port), "");
    app.restrict("deployments,replicasets,pods");
    relay.cut();
    assert_has(&app.fails("ci"), "Check that the registry is up");
    assert!(!stands(&app, "deploy/app"));
    relay.restore();
    assert_has(&app.ok("ci"), "Pushing 127.0.0.1:");
    let tags = http_get(5001, &format!("/v2/{}/tags/list", app.image)).unwrap();
    assert_has(&tags, app.deployed().rsplit(':').next().unwrap());
}

#[test]
#[ignore = "needs the rig"]
fn what_happens_while_the_cluster_is_away_is_done_when_it_is_back() {
    let more = "local_resource('local', 'echo carried on')";
    let objects = |word| [deployment("web", "sleep 1000"), config_map("notes", json!({"a": word}))];
    let project = deploying(&objects("one"), more);
    let relay = relayed(&project);
    relay.cut();
    let up = project.up();
    up.await_output("│ carried on");
    relay.restore();
    project.await_status("web", "runtime", "ready");

    relay.cut();
    project.ok("disable web");
    up.await_output("will be deleted when the cluster is back");
    declare(&project, &objects("two"));
    await_hold(&project, &up, "uncategorized", "the cluster");
    relay.restore();
    up.until("both", || {
        !stands(&project, "deploy/web") && live(&project, "cm/notes", ".data.a") == "two"
    });

    relay.silence();
    declare(&project, &objects("three"));
    up.until("the edit", || live(&project, "cm/notes", ".data.a") == "three");
    // The namespace is deleted after the relay has gone.
    std::fs::copy(project.scratch("direct"), project.scratch("kubeconfig")).unwrap();
}
