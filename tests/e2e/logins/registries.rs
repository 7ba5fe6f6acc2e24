//! Registry logins in a real build.

use crate::images::{App, BASE, LOGIN};

#[test]
#[ignore = "needs the rig"]
fn the_variable_beats_a_helper_and_a_helper_is_asked_once_in_a_build() {
    let mut app = App::new("", BASE);
    let (_registry, address) = app.private_registry();
    app.declare(&format!("default_registry('{address}')\ndocker_build('APP_IMAGE', '.')"));
    app.restrict("deployments.apps,replicasets.apps,pods,events");
    let helper = format!("echo >>{}; echo '{LOGIN}'", app.scratch("runs").display());
    app.fake("docker-credential-test", &helper);
    app.docker_config(&format!(r#"{{"credHelpers": {{"{address}": "test"}}}}"#));
    let variable = format!(r#"{{"auths": {{"{address}": {{"auth": "bWU6b3Blbi1zZXNhbWU="}}}}}}"#);
    app.project.set_env("DOCKER_AUTH_CONFIG", &variable);
    app.ok("ci");
    assert_eq!(app.read("../runs"), "");

    // This build looks its base up, pulls it, and pushes.
    let pushed = app.deployed();
    app.shell(&format!("docker rmi {pushed}"));
    app.project.set_env("DOCKER_AUTH_CONFIG", "");
    app.put("Dockerfile", &format!("FROM {pushed}\nENV A=1")).ok("ci");
    assert_eq!(app.read("../runs"), "\n");
}
