//! `custom_build`, in each of its modes.

use super::{App, BASE};
use crate::project::assert_has;

fn declare(app: &App, command: &str, options: &str) {
    app.declare(&format!("custom_build('APP_IMAGE', '{command}', ['Dockerfile'], {options})"));
}

#[test]
#[ignore = "needs the rig"]
fn what_the_command_builds_is_retagged_by_content_and_pushed() {
    let app = App::new("", BASE);
    let pushed = format!("localhost:5001/{}", app.image);
    declare(
        &app,
        "echo $EXPECTED_REGISTRY/$EXPECTED_IMAGE:$EXPECTED_TAG > ../saw; docker build -qt $EXPECTED_REF .",
        "",
    );
    assert_has(&app.ok("ci"), "Pushing");
    assert_has(&app.read("../saw"), &format!("{pushed}:tilt-build-"));
    let image = app.deployed();
    assert_eq!(image.strip_prefix(&format!("{pushed}:tilt-")).map(str::len), Some(16), "{image}");

    declare(&app, "docker build -qt APP_IMAGE:dev .", "tag='dev', disable_push=True");
    assert!(!app.ok("ci").contains("Pushing"));
    assert_eq!(app.deployed(), image);

    let command = "docker build -qt $REGISTRY_HOST/APP_IMAGE:own . && echo $REGISTRY_HOST/APP_IMAGE:own > ../ref";
    declare(&app, command, "outputs_image_ref_to='../ref'");
    assert_has(&app.ok("ci"), "Pushing");
    assert_eq!(app.deployed(), format!("{pushed}:own"));

    declare(&app, "true", "outputs_image_ref_to='../ref'");
    assert_has(&app.fails("ci"), "must write a tagged image reference");
    declare(&app, "true", "");
    assert_has(&app.fails("ci"), "skips_local_docker=True");
}

#[test]
#[ignore = "needs the rig"]
fn skipping_local_docker_needs_none_and_never_repeats_a_tag() {
    let mut app = App::new("", "");
    app.project.set_env("DOCKER_HOST", &format!("unix://{}", app.scratch("none").display()));
    declare(&app, "echo $EXPECTED_REF > ../saw", "skips_local_docker=True");
    let [first, second] = [(); 2].map(|()| {
        app.ok("ci");
        assert_eq!(app.deployed(), app.read("../saw").trim());
        app.deployed()
    });
    assert_ne!(first, second);
}

#[test]
#[ignore = "needs the rig"]
fn the_command_is_told_its_image_deps() {
    let app = App::new(
        "docker_build('APP_IMAGE/base', '.')
custom_build('APP_IMAGE', 'echo $TILT_IMAGE_MAP_0 > ../saw; docker tag $TILT_IMAGE_0 $EXPECTED_REF', [],
             image_deps=['APP_IMAGE/base'])",
        &format!("{BASE}ENV WHO=base"),
    );
    app.ok("ci");
    assert_eq!(app.inside("echo $WHO"), "base");
    assert_eq!(app.read("../saw").trim(), format!("{}_base", app.image));
}

#[test]
#[ignore = "needs the rig"]
fn a_build_past_its_timeout_is_stopped_before_it_fails() {
    let app = App::new("custom_build('APP_IMAGE', 'sh slow.sh', [])", BASE);
    app.put("slow.sh", "trap 'echo stopped > ../ended; exit' TERM\nsleep 600 & wait");
    app.put("kilter.yaml", "images: {APP_IMAGE: {timeout: 3s}}");
    assert_has(&app.fails("ci"), &format!("building {} timed out after 3.0s", app.image));
    assert_eq!(app.read("../ended"), "stopped\n");
}
