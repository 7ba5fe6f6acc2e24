//! Images that are patched instead of built.

mod random;

use crate::{
    images::{App, BASE},
    project::{KILTER, assert_has, until},
};

const BUILD: &str = "docker_build('APP_IMAGE', '.')";
const PATCHED: &str = "Patched";

fn layers(app: &App) -> usize {
    let count =
        app.shell(&format!("docker inspect -f '{{{{len .RootFS.Layers}}}}' {}", app.deployed()));
    count.parse().unwrap()
}

#[track_caller]
fn assert_patched(output: &str) {
    assert!(
        output.contains(PATCHED) && !output.contains("Building") && !output.contains("instead"),
        "{output}"
    );
}

#[test]
#[ignore = "needs the rig"]
fn edits_become_one_layer_until_something_needs_a_build() {
    let steps = "COPY deps /deps\nRUN cp /deps /installed\nCOPY --chown=7:8 src /src";
    let app = App::new(BUILD, &format!("{BASE}{steps}"));
    app.put("deps", "1").put("src/a", "one").put("src/b", "b").ok("ci");
    let (full, built_layers) = (app.deployed(), layers(&app));

    assert_patched(&app.put("src/a", "two").ok("ci"));
    app.put("src/new/c", "c").shell("rm src/b");
    assert_patched(&app.ok("ci"));
    assert_eq!(app.inside("cd /src; cat a new/c; stat -c %u:%g new; ls"), "twoc7:8\na\nnew");
    assert_eq!(layers(&app), built_layers + 1);
    let unchanged = app.ok("ci");
    assert!(unchanged.contains("is up to date") && !unchanged.contains(PATCHED), "{unchanged}");

    let patched = app.deployed();
    app.shell(&format!("docker rmi {patched}"));
    assert_patched(&app.ok("ci"));
    assert_eq!(app.deployed(), patched);

    app.put("src/a", "one").put("src/b", "b").shell("rm -r src/new");
    app.ok("ci");
    assert_eq!(app.deployed(), full);

    assert_has(&app.put("deps", "2").ok("ci"), "since line 3 reads deps");
    assert_eq!(app.inside("cat /installed"), "2");
    assert_has(
        &app.put("src/large", &"x".repeat(11_000_000)).ok("ci"),
        "would have grown past 10.0 MB",
    );
    assert_patched(&app.put("src/a", "three").ok("ci"));

    assert_has(&app.put("kilter.yaml", "images: {APP_IMAGE: {patch: false}}").ok("ci"), "Building");
    assert_eq!(layers(&app), built_layers);
}

#[test]
#[ignore = "needs the rig"]
fn a_pod_gets_each_patch_and_a_trigger_builds() {
    let app = App::new("", &format!("{BASE}COPY src /src\nCMD cat /src/page; exec sleep 600"));
    let steps = "[fall_back_on('src/page'), sync('src', '/src')]";
    app.declare(&format!("docker_build('APP_IMAGE', '.', live_update={steps})"));
    app.put("src/page", "one\n").put("src/synced", "old");
    app.shell("sed -i 's/replicas: 0/replicas: 1/; s/spec: {containers/spec: {terminationGracePeriodSeconds: 0, containers/' app.yaml");
    app.shell("sed -i /pod_readiness/d Tiltfile");
    let up = app.up();
    let in_pod = |file| app.sh(&format!("kubectl exec deployment/app -- cat /src/{file}")).stdout;
    app.await_status("app", "runtime", "ready");
    app.put("src/synced", "new");
    up.until("the sync", || in_pod("synced") == "new");

    app.put("src/page", "two\n");
    up.until("the new page", || app.sh("kubectl logs deployment/app").stdout == "two\n");
    assert_eq!(
        (up.count(PATCHED), up.count("Building"), up.count("instead")),
        (1, 1, 0),
        "{}",
        up.output()
    );
    until("Docker to have it", || {
        app.sh(&format!("docker inspect {}", app.deployed())).status.success()
    });
    assert_eq!(app.inside("cat /src/synced"), "new");

    app.ok("trigger app");
    up.await_count("Building", 2);
    up.quit();
}

#[test]
#[ignore = "needs the rig"]
fn the_trigger_that_lets_an_edit_through_builds_too() {
    let manual = format!("trigger_mode(TRIGGER_MODE_MANUAL)\n{BUILD}");
    let app = App::new(&manual, &format!("{BASE}COPY src /src"));
    let up = app.put("src/a", "one").up();
    app.ok("wait");
    // This wait returns once the edit has been seen.
    app.put("src/a", "two").ok("wait");
    app.ok("trigger app --wait");
    up.await_count("Building", 2);
    assert_eq!(up.count(PATCHED), 0, "{}", up.output());
    assert_eq!(app.inside("cat /src/a"), "two");
    up.quit();
}

#[test]
#[ignore = "needs the rig"]
fn a_second_checkout_builds_nothing() {
    let app = App::new(BUILD, &format!("{BASE}COPY src /src"));
    app.put("src/a", "one").ok("ci");
    for edit in ["true", "echo two > src/a"] {
        app.shell(&format!("{edit} && $KILTER ci"));
        let image = app.deployed();
        let output = app.shell("cd $(mktemp -dp ..) && cp -r ../project/. . && touch -d 2001-02-03 src/a && $KILTER ci");
        assert!(output.contains("is up to date") && app.deployed() == image, "{output}");
    }
    assert_patched(
        &app.shell("cp -r . ../third && cd ../third && echo three > src/a && $KILTER ci"),
    );
}

#[test]
#[ignore = "needs the rig"]
fn a_linked_worktree_builds_nothing_though_all_of_it_is_copied() {
    let app = App::new(BUILD, &format!("{BASE}COPY . /app\nRUN true"));
    app.shell(
        "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a
         git worktree add -q ../linked && $KILTER ci",
    );
    assert_has(&app.shell("cd ../linked && $KILTER ci"), "is up to date");
}

#[test]
#[ignore = "needs the rig"]
fn a_step_that_a_base_adds_is_not_overlooked() {
    let app = App::new(
        "",
        "FROM APP_IMAGE-base AS first\nFROM localhost:5001/base\nCOPY --from=first /made /\nCOPY src /src",
    );
    app.put("base/Dockerfile", &format!("{BASE}ONBUILD COPY src/a /made"));
    app.declare(&format!("docker_build('APP_IMAGE-base', 'base')\n{BUILD}"));
    app.put("src/a", "one").ok("ci");
    assert_has(&app.put("src/a", "two").ok("ci"), "since an ONBUILD");
    assert_eq!(app.inside("cat /made /src/a"), "twotwo");
}

#[test]
#[ignore = "needs the rig"]
fn an_image_is_built_on_the_patch_of_its_base() {
    let app = App::new("", "FROM APP_IMAGE-base\nRUN cp /files/a /made");
    app.put("base/Dockerfile", &format!("{BASE}COPY files /files"));
    app.declare(&format!("docker_build('APP_IMAGE-base', 'base')\n{BUILD}"));
    app.put("base/files/a", "one").ok("ci");
    assert_has(&app.put("base/files/a", "two").ok("ci"), PATCHED);
    assert_eq!(app.inside("cat /made"), "two");

    let tagged = "docker_build('APP_IMAGE', '.', extra_tag='APP_IMAGE:release')";
    app.declare(&format!("docker_build('APP_IMAGE-base', 'base')\n{tagged}"));
    let output = app.ok("ci");
    assert_has(&output, "-base from base/Dockerfile, since an extra_tag or a custom_build could");
    assert!(!app.put("base/files/a", "three").ok("ci").contains(PATCHED));
}

#[test]
#[ignore = "needs the rig"]
fn old_content_is_not_pushed_to_a_registry_elsewhere_that_lacks_it() {
    let app = App::new("", &format!("{BASE}COPY src /src"));
    app.restrict("deployments.apps,replicasets.apps,pods,events");
    app.declare(&format!("default_registry('localhost:5001')\n{BUILD}"));
    app.put("src/a", "a password").ok("ci");
    assert_patched(&app.put("src/a", "none").ok("ci"));

    // kilter takes this address for another machine's. The push fails or succeeds after the build.
    app.declare(&format!("default_registry('0.0.0.0:5001/elsewhere')\n{BUILD}"));
    let ci = app.start("ci");
    ci.await_output("since its registry lacks the last full build");
}

#[test]
#[ignore = "needs the rig"]
fn a_deleted_file_is_not_pushed_to_a_registry_elsewhere() {
    let build = "docker_build('APP_IMAGE', '.', secret='id=token,src=../token')";
    let app = App::new("", &format!("{BASE}COPY src /src"));
    app.declare(&format!("default_registry('localhost:5001')\n{build}"));
    app.restrict("deployments.apps,replicasets.apps,pods,events");
    app.put("src/a", "a").put("src/private", "p").put("../token", "t").ok("ci");
    assert_patched(&app.put(".dockerignore", "src/private").ok("ci"));

    // kilter takes this address for another machine's. Without its secret, the build ends before a push.
    app.declare(&format!("default_registry('0.0.0.0:5001')\n{build}")).shell("rm ../token");
    assert_has(&app.fails("ci"), "since src/private is gone, and must not leave this machine");
}

#[test]
#[ignore = "needs the rig"]
fn a_later_step_that_wrote_the_same_bytes_still_wins() {
    let first = "FROM localhost:5001/base AS first\nCOPY fixed /fixed\n";
    let app =
        App::new(BUILD, &format!("{first}{BASE}COPY src /app\nCOPY --from=first /fixed /app"));
    app.put("src/a", "same").put("fixed/a", "same").shell("touch -r src/a fixed/a");
    app.ok("ci");
    app.put("src/a", "edited").ok("ci");
    assert_eq!(app.inside("cat /app/a"), "same");
}

#[test]
#[ignore = "needs the rig"]
fn instances_that_build_one_image_at_once_all_get_it() {
    let app = App::new(BUILD, &format!("{BASE}COPY page /\nRUN sleep 1"));
    app.put("page", "one");
    let start = |name: &str| {
        let script = format!(
            "cp -r . ../{name} && cd ../{name} && sed -i \"s/'app'/'{name}'/\" Tiltfile
             sed -i 's/metadata: {{name: app/metadata: {{name: {name}/' app.yaml && {KILTER} ci"
        );
        app.spawn(app.command("sh").args(["-c", &script]))
    };
    for instance in ["app", "b", "c", "d"].map(start) {
        instance.wait().expect_code(0);
    }
    assert_eq!(app.inside("cat /page"), "one");
}

#[test]
#[ignore = "needs the rig"]
fn a_patch_reaches_a_registry_that_has_lost_the_full_build() {
    let mut app = App::new("", &format!("{BASE}COPY page /"));
    app.restrict("deployments.apps,replicasets.apps,pods,events");
    let mut registries = Vec::new();
    for (edit, expected) in [("one", "Building"), ("two", "Sending it through Docker instead")] {
        let (registry, address) = app.private_registry();
        app.docker_config(&format!(
            r#"{{"auths": {{"{address}": {{"auth": "bWU6b3Blbi1zZXNhbWU="}}}}}}"#
        ));
        app.declare(&format!("default_registry('{address}')\n{BUILD}"));
        assert_has(&app.put("page", edit).ok("ci"), expected);
        registries.push(registry);
    }
    let pulled = |app: &App| {
        app.shell(&format!("docker rmi {0} && docker pull -q {0}", app.deployed()));
        app.inside("cat /page")
    };
    assert_eq!(pulled(&app), "two");
}

#[test]
#[ignore = "needs the rig"]
fn a_compose_service_gets_its_patch() {
    let app = App::new("", &format!("{BASE}COPY page /\nCMD exec sleep 600"));
    let service = "services: {app: {image: APP_IMAGE, network_mode: none, stop_grace_period: 0s}}";
    app.put("compose.yaml", service);
    app.put(
        "Tiltfile",
        &format!("docker_compose('compose.yaml', project_name='APP_IMAGE')\n{BUILD}"),
    );
    app.put("page", "one").ok("ci");
    let output = app.put("page", "two").run("ci").all();
    let page = app.sh(&format!("docker exec {}-app-1 cat /page", app.image)).stdout;
    app.ok("down");
    assert_patched(&output);
    assert_eq!(page, "two");
}
