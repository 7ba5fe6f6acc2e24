//! What is not built, sent or pushed again, and what must be.

use super::{App, BASE};
use crate::project::{assert_has, until};

const BUILD: &str = "docker_build('APP_IMAGE', '.')";
const SKIPPED: &str = "is up to date";

#[test]
#[ignore = "needs the rig"]
fn a_restart_builds_only_when_what_the_build_read_has_changed() {
    let app = App::new(BUILD, &format!("{BASE}COPY src /src"));
    app.put("kilter.yaml", "images: {APP_IMAGE: {patch: false}}");
    app.put("src/a", "one").put("src/deep/b", "b").put("unread", "1");
    assert_has(&app.ok("ci"), "Sent 2 of 2 files");

    app.put("unread", "2").shell("touch src/deep/b");
    let unchanged = app.ok("ci");
    assert!(unchanged.contains(SKIPPED) && !unchanged.contains("Pushing"), "{unchanged}");

    app.put("src/deep/b", "b2").ok("ci");
    // A file that was written just before one look is not trusted until the next.
    app.put("src/a", "uno").ok("ci");
    app.shell("cp -p src/a ../then && printf two > src/a && touch -r ../then src/a");
    assert_has(&app.ok("ci"), "Sent 1 of 2 files");
    assert_eq!(app.inside("cat /src/a"), "two");

    app.shell("chmod 755 src/a && rm src/deep/b");
    app.ok("ci");
    assert_eq!(app.inside("stat -c %a /src/a; ls /src/deep"), "755");
}

#[test]
#[ignore = "needs the rig"]
fn a_lost_image_or_a_damaged_record_is_made_again() {
    let app = App::new(BUILD, BASE);
    app.ok("ci");
    let image = app.deployed();

    let url = format!("http://localhost:5001/v2/{}/manifests", app.image);
    let digest = app.shell(&format!("docker inspect -f '{{{{index .RepoDigests 0}}}}' {image}"));
    let digest = digest.split_once('@').unwrap().1;
    app.shell(&format!("curl -sf --noproxy '*' -X DELETE {url}/{digest}"));
    let output = app.ok("ci");
    assert!(output.contains(SKIPPED) && output.contains("Pushing"), "{output}");

    app.shell(&format!("docker rmi {image}"));
    assert_has(&app.ok("ci"), "Building");
    app.shell("for record in $XDG_CACHE_HOME/kilter/images/*; do echo junk >> $record; done");
    assert_has(&app.ok("ci"), "Building");
}

#[test]
#[ignore = "needs the rig"]
fn a_new_base_image_is_seen_in_docker_and_in_a_registry() {
    let app = App::new(BUILD, "FROM localhost:5001/APP_IMAGE-base");
    let base = format!("localhost:5001/{}-base", app.image);
    let make = |version| {
        app.put("../base/Dockerfile", &format!("{BASE}ENV V={version}"));
        app.shell(&format!("docker build -q -t {base} ../base"))
    };
    let publish = || app.shell(&format!("docker push -q {base} && docker rmi {base}"));
    for version in 1..=4 {
        make(version);
        if version > 2 {
            publish();
        }
        app.ok("ci");
        assert_eq!(app.inside("echo $V"), version.to_string());
    }
    assert_has(&app.ok("ci"), SKIPPED);
}

#[test]
#[ignore = "needs the rig"]
fn a_trigger_and_pull_always_build() {
    let app = App::new(BUILD, BASE);
    let up = app.up();
    app.await_status("app", "update", "succeeded");
    app.ok("trigger app");
    up.await_count("Building", 2);
    up.quit();

    app.declare("docker_build('APP_IMAGE', '.', pull=True)").ok("ci");
    assert_has(&app.ok("ci"), "Building");
}

#[test]
#[ignore = "needs the rig"]
fn a_superseded_build_stops_in_the_engine() {
    let seconds = fastrand::u32(100_000..1_000_000).to_string();
    let app = App::new(BUILD, &format!("{BASE}COPY time /\nRUN sleep $(cat time)"));
    app.put("time", &seconds);
    let up = app.up();
    let is_sleeping = || app.sh(&format!("pgrep -f '^sleep {seconds}'")).status.success();
    up.until("the step to run", is_sleeping);
    app.put("time", "0");
    until("the step to be killed", || !is_sleeping());
    app.await_status("app", "update", "succeeded");
    assert_eq!(app.inside("cat /time"), "0");
}

#[test]
#[ignore = "needs the rig"]
fn pruning_takes_only_kilters_own_old_images() {
    let app = App::new(BUILD, BASE);
    let repository = format!("localhost:5001/{}", app.image);
    let old_image = |repository: &str, day: u32, label: &str| {
        let layer = app
            .shell("mkdir -p ../old && cd ../old && tar cf layer -T /dev/null && sha256sum layer");
        let config = serde_json::json!({
            "os": "linux",
            "created": format!("2020-01-0{day}T00:00:00Z"),
            "config": {"Labels": {label: "true", "test": app.image}},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{layer:.64}")]},
        });
        app.put("../old/config", &config.to_string());
        let loaded = format!("{repository}:loaded");
        let manifest =
            serde_json::json!([{"Config": "config", "Layers": ["layer"], "RepoTags": [loaded]}]);
        app.put("../old/manifest.json", &manifest.to_string())
            .shell("tar c -C ../old . | docker load");
        let id = app.shell(&format!("docker inspect -f {{{{.Id}}}} {loaded}"));
        let tag = format!("{repository}:tilt-{}", &id[7..23]);
        app.shell(&format!("docker tag {loaded} {tag} && docker rmi {loaded}"));
        tag
    };
    let tilts = old_image(&repository, 1, "dev.tilt.gc");
    let [oldest, older, old] = [2, 3, 4].map(|day| old_image(&repository, day, "dev.kilter.built"));
    app.up().await_output("Old images pruned: 1");
    let exists = |tag: &String| app.sh(&format!("docker inspect {tag}")).status.success();
    assert!(!exists(&oldest));
    assert!([tilts, older, old, app.deployed()].iter().all(exists));

    // An image for Compose has no registry in its name.
    let [oldest, ..] = [5, 6, 7].map(|day| old_image(&app.image, day, "dev.kilter.built"));
    app.put("compose.yaml", "services: {app: {image: APP_IMAGE}}");
    app.put("Tiltfile", &format!("docker_compose('compose.yaml')\n{BUILD}"));
    assert_has(&app.ok("docker-prune"), "Old images pruned: 1");
    assert!(!exists(&oldest));
}
