//! Finding Docker, logging in, and getting the image to the cluster.

use super::{App, BASE, LOGIN};
use crate::project::{assert_has, rig_docker};

const BUILD: &str = "docker_build('APP_IMAGE', '.')";

#[test]
#[ignore = "needs the rig"]
fn pushes_and_pulls_use_the_users_login() {
    let mut app = App::new("", BASE);
    let (_registry, address) = app.private_registry();
    app.declare(&format!(
        "default_registry('{address}', host_from_cluster='inside:5000')\n{BUILD}"
    ));
    app.restrict("deployments.apps,replicasets.apps,pods,events");
    app.docker_config("{}");
    assert_has(&app.fails("ci"), &format!("docker login {address}"));

    app.fake(
        "docker-credential-test",
        &format!("[ $1 = get ] && [ $(cat) = {address} ] && echo '{LOGIN}'"),
    );
    app.docker_config(&format!(r#"{{"credHelpers": {{"{address}": "test"}}}}"#));
    app.ok("ci");
    let pushed = app.deployed().replace("inside:5000/", &format!("{address}/"));
    assert_ne!(pushed, app.deployed());

    app.shell(&format!("docker rmi {pushed}"));
    app.docker_config(&format!(
        r#"{{"auths": {{"http://{address}": {{"auth": "bWU6b3Blbi1zZXNhbWU="}}}}}}"#
    ));
    app.put("Dockerfile", &format!("FROM {pushed}\nENV A=1")).ok("ci");
}

#[test]
#[ignore = "needs the rig"]
fn kind_without_a_registry_is_loaded() {
    let mut app = App::new(BUILD, BASE);
    app.restrict("deployments.apps,replicasets.apps,pods,events");
    app.shell(
        "sed -i 's/cluster: rig/cluster: kind-mine/; 0,/name: rig/s//name: kind-mine/' $KUBECONFIG",
    );
    app.fake("kind", &format!("echo $@ > {}", app.scratch("saw").display()));
    app.ok("ci");
    assert_eq!(
        app.read("../saw").trim(),
        format!("load docker-image {} --name mine", app.deployed())
    );
}

#[test]
#[ignore = "needs the rig"]
fn docker_is_found_through_its_context_also_over_ssh() {
    let mut app = App::new(BUILD, &format!("{BASE}COPY Dockerfile /"));
    let saw = app.scratch("saw");
    let dial = format!("exec env -u DOCKER_CONFIG docker -H {} system dial-stdio", rig_docker());
    app.project.set_env("DOCKER_HOST", "");
    app.fake("ssh", &format!("echo $@ > {}; {dial}", saw.display()));
    app.docker_config(r#"{"currentContext": "far"}"#);
    app.shell(
        "docker --context default context create far --docker host=ssh://me@builder.invalid:2222",
    );
    app.ok("ci");
    assert_has(&app.read(saw), "-l me -p 2222 -- builder.invalid docker system dial-stdio");
}
