//! What must hold on every engine. `.ci/engines` runs these on each that the rig can give.

use crate::{
    compose::Stack,
    images::{App, BASE},
    project::*,
    relay::Relay,
};

const BUILD: &str = "docker_build('APP_IMAGE', '.')";
const SKIPPED: &str = "is up to date";

fn is_on(engine: &str) -> bool {
    std::env::var("RIG_ENGINE").expect("the rig's environment") == engine
}

fn delivers(output: &str) -> bool {
    output.contains(if is_on("kind") { "into kind" } else { "Pushing" })
}

/// Takes an image away from where the cluster gets it.
fn lose(app: &App, image: &str) {
    let tag = image.rsplit_once(':').unwrap().1;
    let manifests = format!("http://localhost:5001/v2/{}/manifests", app.image);
    let types = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                 application/vnd.docker.distribution.manifest.v2+json";
    let curl = format!("curl -sf --noproxy '*' -H 'Accept: {types}'");
    app.shell(&match is_on("kind") {
        true => format!("docker exec rig-control-plane ctr -n k8s.io images rm docker.io/library/{image}"),
        false => format!("{curl} -X DELETE {manifests}/sha256:$({curl} {manifests}/{tag} | sha256sum | cut -c-64)"),
    });
}

#[test]
#[ignore = "needs the rig"]
fn an_image_is_delivered_and_rolled_out_only_when_it_has_changed() {
    let custom = "custom_build('APP_IMAGE', 'docker build -qt $EXPECTED_REF .', ['page'])";
    for build in [BUILD, custom] {
        let app = App::new(build, &format!("{BASE}COPY page /\nCMD cat /page; sleep 600"));
        assert!(delivers(&app.put("page", "one\n").ok("ci")));
        let unchanged = app.ok("ci");
        assert!(!delivers(&unchanged), "{unchanged}");
        assert_has(&unchanged, "Deployment/app unchanged");

        lose(&app, &app.deployed());
        assert!(delivers(&app.ok("ci")));

        app.shell(
            "sed -i 's/replicas: 0/replicas: 1/' app.yaml && sed -i /pod_readiness/d Tiltfile",
        );
        let edited = app.put("page", "two\n").ok("ci");
        assert!(delivers(&edited) && !edited.contains("instead"), "{edited}");
        until("the new page", || app.sh("kubectl logs deployment/app").stdout == "two\n");
    }
}

#[test]
#[ignore = "needs the rig"]
fn an_edit_reaches_the_pod_and_docker_as_a_patch_where_the_engine_allows() {
    let app = App::new(BUILD, &format!("{BASE}COPY src /src\nCMD cat /src/*; exec sleep 600"));
    app.put("src/a", "one\n").put("src/b", "gone\n").ok("ci");
    let full = app.deployed();
    let edit = |text: &str| {
        let output = app.put("src/a", text).ok("ci");
        assert_eq!(app.inside("cat /src/*"), text.trim());
        output
    };
    let in_pod = |text: &str| {
        app.kubectl("scale deployment app --replicas 1");
        until("the pod", || app.sh("kubectl logs deployment/app").stdout == text);
    };
    app.shell("rm src/b");
    let output = edit("two\n");
    assert_eq!(output.contains("Patched"), !is_on("podman"), "{output}");
    assert_eq!(output.contains("Building"), is_on("podman"), "{output}");
    assert!(delivers(&output) && !output.contains("instead"), "{output}");

    // The patch is sent whole to a cluster that has lost what lies under it.
    lose(&app, &app.deployed());
    lose(&app, &full);
    edit("three\n");
    in_pod("three\n");
    assert!(!edit("four\n").contains("Cannot"));
    in_pod("four\n");
}

#[test]
#[ignore = "needs the rig"]
fn the_recorded_build_serves_while_its_base_cannot_be_looked_up() {
    let registry = Relay::to(([127, 0, 0, 1], 5001).into());
    let base = format!("127.0.0.1:{}/base", registry.port);
    let app = App::new(BUILD, &format!("FROM {base}\nLABEL test=APP_IMAGE\nCOPY page /"));
    app.put("page", "one");
    // Podman keeps the base that it pulls, and then has nothing to look up.
    let start = || {
        let output = app.ok("ci");
        app.sh(&format!("docker rmi {base}"));
        output
    };
    start();
    let online = start();
    assert!(online.contains(SKIPPED) && !online.contains("Cannot look up"), "{online}");

    registry.cut();
    let offline = start();
    assert_has(&offline, SKIPPED);
    assert_has(&offline, &format!("Cannot look up {base}, so the recorded build"));
    let edited = app.put("page", "two").run("ci").all();
    assert!(!edited.contains(SKIPPED), "{edited}");
}

#[test]
#[ignore = "needs the rig"]
fn hosts_caches_and_networks_reach_the_build() {
    let app = App::new("", "");
    let step = "RUN echo saw-$((1 + 1)) $(wget -qO- http://127.0.0.1:5001/v2/ || grep -c eth /proc/net/dev) \
                $(grep -sw db /etc/hosts) in APP_IMAGE";
    for (network, expected) in [("none", "saw-2 0 "), ("host", "saw-2 {} 10.1.2.3 db ")] {
        app.put("Dockerfile", &format!("{BASE}{step} {network}")).declare(&format!(
            "docker_build('APP_IMAGE', '.', network='{network}', extra_hosts=['db:10.1.2.3', 'b=::1'],
                cache_from=['localhost:5001/APP_IMAGE:none'])"
        ));
        assert_has(&app.ok("ci"), expected);
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_refused_push_gives_the_registrys_reason() {
    let app = App::new("", BASE);
    let (_registry, address) = app.private_registry();
    app.declare(&format!(
        "default_registry('{address}', host_from_cluster='inside:5000')\n{BUILD}"
    ));
    app.restrict("deployments.apps,replicasets.apps,pods,events");
    let output = app.fails("ci");
    let refusal = output.lines().find(|line| line.contains("cannot push")).expect(&output);
    assert_has(refusal, "auth");
    assert!(
        !refusal.contains("stopped answering") && !refusal.contains("errorDetail"),
        "{refusal}"
    );
}

#[test]
#[ignore = "needs the rig"]
fn the_engine_is_found_at_podmans_socket_and_named() {
    let mut stack = Stack::new("compose()", "\n  idle: {<<: *base}");
    let socket = rig_docker().replace("unix://", "");
    stack.0.set_env("SOCKET", &socket);
    stack.sh("mkdir $XDG_RUNTIME_DIR/podman && ln -s $SOCKET $XDG_RUNTIME_DIR/podman/podman.sock");
    // An empty /run hides the machine's own engine.
    let script = "mount -t tmpfs tmpfs /run && $KILTER doctor && $KILTER ci";
    let output =
        stack.sh(&format!("env -u DOCKER_HOST HOME=$PWD unshare --mount sh -c '{script}'"));
    let output = output.expect_code(0).stdout;
    let found = output.lines().find(|line| line.contains("podman/podman.sock")).expect(&output);
    assert_has(found, if is_on("podman") { "✓ Podman " } else { "✓ Docker " });
}

#[test]
#[ignore = "needs the rig"]
fn a_services_log_and_health_are_followed_through_live_updates() {
    let stack = Stack::new(
        "compose()\ndocker_build(STACK, 'app', live_update=[sync('app', '/app')])",
        "
  app:
    <<: *base
    image: $STACK
    tty: true
    command: sh -c 'printf un; sleep 0.2; echo broken; sleep 999'
    healthcheck: {test: 'grep -q well /app/state && if [ -e /stall ]; then touch /stalled; sleep 99; fi',
                  interval: 200ms, timeout: 99s, retries: 1}",
    );
    stack
        .write("app/Dockerfile", "FROM localhost:5001/base\nCOPY . /app")
        .write("app/state", "well");
    let socket = rig_docker().replace("unix://", "");
    // Podman leaves the timing of health checks to systemd, which the rig lacks.
    let check = format!(
        "[ $RIG_ENGINE != podman ] || curl -s --unix-socket {socket} \
         http://podman/v5.0.0/libpod/containers/$STACK-app-1/healthcheck"
    );
    let up = stack.up();
    let await_runtime = |runtime: &str| {
        up.until(runtime, || {
            stack.sh(&check).status.success() && stack.status("app")["runtime"] == runtime
        })
    };
    await_runtime("ready");
    up.await_output("│ unbroken");
    let container = stack.container("app");
    stack.write("app/state", "ill");
    await_runtime("crashed");
    stack.write("app/state", "well");
    await_runtime("ready");
    assert_eq!(stack.container("app"), container);

    // Podman has a health of its own for a container that ends in the middle of a check.
    stack.exec("app", "touch /stall");
    let checking = stack.spawn(stack.command("sh").args(["-c", &check]));
    up.until("the check to stall", || stack.exec("app", "ls /stalled").contains("stalled"));
    stack.docker("kill $STACK-app-1");
    checking.wait();
    stack.ok("disable app");
    up.await_output("Removed container");
}

#[test]
fn compose_1_is_refused() {
    let project = Project::new("docker_compose('compose.yaml')");
    project.write("compose.yaml", "services: {}").write(
        "bin/docker-compose",
        "#!/bin/sh\n[ $1 = version ] && echo 'docker-compose version 1.29.2, build unknown'",
    );
    for choice in ["PATH=$PWD/bin", "TILT_DOCKER_COMPOSE_CMD=$PWD/bin/docker-compose"] {
        let run = |verb| project.sh(&format!("chmod +x bin/*; {choice} $KILTER {verb}")).all();
        let refusal = "kilter needs Compose 2 or later, and found docker-compose version 1.29.2";
        assert_has(&run("doctor"), &format!("✗ Compose         {refusal}"));
        assert_has(&run("ci"), refusal);
    }
}
