//! Building in the cluster. The API server and the registry are real; the controller is played.

mod controller;
mod lifecycle;

use serde_json::json;

use self::controller::{Controller, name};
use crate::{
    images::{BASE, LOGIN},
    project::{assert_has, free_port, http_get},
};

#[test]
#[ignore = "needs the rig"]
fn a_docker_build_runs_in_the_cluster_and_is_deployed_by_digest() {
    let cluster = Controller::new(
        r#"target='app', secret='id=token,src=../token', ignore='*.log',
           build_args={'PLAIN': "it's ok", 'ODD': '$(id) `id` "$HOME" it\'s \\'}"#,
        "FROM localhost:5001/base AS app\nARG PLAIN ODD=default\nCOPY . /src\n\
         RUN --mount=type=secret,id=token printf '%s|' \"$PLAIN\" \"$ODD\" $(cat /run/secrets/token) > /saw\n\
         FROM app\nRUN false",
        "push_secret: push, service_account: builder, params: {cache: disabled}, timeout: 5m",
    );
    cluster.put("../token", "hush").put("dir/file", "text").put("x.log", "");
    cluster.shell("ln -s dir folder && ln -s folder/../dir/file link");

    let ci = cluster.start("ci");
    let run = cluster.next_run(&ci);
    let spec = &run["spec"]["build"]["spec"];
    assert_eq!(run["spec"]["serviceAccount"], "builder");
    assert_eq!((&spec["timeout"], &spec["output"]["pushSecret"]), (&json!("300s"), &json!("push")));
    assert_eq!(spec["output"]["insecure"], true);
    assert_has(&spec["paramValues"].to_string(), "disabled");
    assert!(!run.to_string().contains("hush"));

    cluster.take(&run);
    cluster.answer(&run, "Unknown", "Pending", json!({}));
    let steps = [
        ("source-default", "echo fetched"),
        ("build", "echo building; sleep 600"),
        ("image-processing", "true"),
    ];
    cluster.start_pod(&run, &steps);
    cluster.answer(&run, "Unknown", "Running", json!({}));
    ci.await_output("[build] building");
    let (bundle, digest) = (cluster.unpack(&run), cluster.succeed(&run));
    let output = ci.wait().expect_code(0).all();
    assert!(!cluster.keeps(&bundle));
    let dockerfile = cluster.read("../source/.kilter.Dockerfile");
    assert!(!dockerfile.contains("HOME") && !dockerfile.contains("s ok"), "{dockerfile}");
    for once in
        ["[source-default] fetched", "[build] building", ": Pending", ": Running", ": Succeeded"]
    {
        assert_eq!(output.matches(once).count(), 1, "{once}\n{output}");
    }
    let image = cluster.deployed();
    assert!(image.ends_with(&format!("@{digest}")), "{image}");
    let tag = image.split_once('@').unwrap().0;
    assert!(tag.ends_with(&digest[7..23]), "{tag}");
    assert_has(&cluster.docker(&format!("docker pull {tag}")), &digest);
    let inside = |script| {
        cluster.docker(&format!("docker run --rm --network none {image} sh -c '{script}'"))
    };
    assert_eq!(inside("cat /saw"), r#"it's ok|$(id) `id` "$HOME" it's \|hush|"#);
    assert_eq!(inside("cat /src/link /src/folder/file"), "texttext");
    assert_eq!(inside("echo $(ls -A /src)"), ".dockerignore Dockerfile dir folder link");
    assert_eq!(cluster.kubectl("get secrets -o name"), "");

    assert_has(&cluster.ok("ci"), "is up to date");
}

#[test]
#[ignore = "needs the rig"]
fn a_bundle_holds_only_what_the_dockerfile_reads() {
    let cluster = Controller::new(
        "secret='id=token,src=src/token'",
        "FROM localhost:5001/base AS dev\nCOPY . /all\n\
         FROM localhost:5001/APP_IMAGE-base\nCOPY $CODE /src\n\
         RUN --mount=type=secret,id=token --mount=source=version,target=/v cat /v /run/secrets/token > /saw",
        "",
    );
    cluster.put("../base/Dockerfile", &format!("{BASE}ENV CODE=src\nONBUILD COPY *.json /\n"));
    let base = format!("localhost:5001/{}-base", cluster.image);
    cluster.docker(&format!("docker build -q -t {base} ../base && docker push {base}"));
    for file in [".env", "notes/todo", "package.json", "src/main", "src/token", "version"] {
        cluster.put(file, file);
    }
    let ci = cluster.start("ci");
    cluster.succeed(&cluster.next_run(&ci));
    assert_has(&ci.wait().expect_code(0).stdout, "Leaving src/token out");
    assert_eq!(
        cluster.shell("echo $(tar tzf ../blobs | grep -v '^.kilter.Dockerfile')"),
        "package.json src src/main version"
    );
    let run = format!("docker run --rm --network none {}", cluster.deployed());
    assert_eq!(
        cluster.docker(&format!("{run} cat /package.json /saw")),
        "package.jsonversionsrc/token"
    );
    let tags = http_get(5001, &format!("/v2/{}/tags/list", cluster.image)).unwrap();
    assert!(tags.contains("tilt-") && !tags.contains("source"), "{tags}");

    assert_has(&cluster.put(".env", "changed").ok("ci"), "is up to date");
    cluster.put("src/main", "changed").start("ci").await_output("Created BuildRun");
}

#[test]
#[ignore = "needs the rig"]
fn the_bundle_is_pushed_with_the_users_login_and_named_if_the_registry_keeps_it() {
    let mut cluster = Controller::new("", BASE, "");
    let (_registry, address) = cluster.private_registry();
    cluster.restrict("deployments.apps,pods,pods/log,events,buildruns.shipwright.io,buildruns.shipwright.io/status");
    assert_has(&cluster.fails("ci"), "default_registry()");

    let registry = format!("default_registry('{address}', host_from_cluster='inside.local:5000')");
    cluster.declare(&format!("{registry}\ndocker_build('APP_IMAGE', '.')"));
    cluster.app.docker_config("{}");
    assert_has(&cluster.fails("ci"), &format!("docker login {address}"));

    // A registry on a private address is reached directly, so a dead proxy does no harm.
    cluster.app.project.set_env("HTTP_PROXY", &format!("http://127.0.0.1:{}", free_port()));
    cluster.app.project.set_env("NO_PROXY", "");
    cluster.app.fake("docker-credential-test", &format!("echo '{LOGIN}'"));
    cluster.app.docker_config(r#"{"credsStore": "test"}"#);
    let ci = cluster.start("ci");
    let run = cluster.next_run(&ci);
    let kept = ci.quit().all();
    assert_has(&kept, "Cannot remove the bundle, which is tagged kilter-source-");
    assert_has(&kept, "405 Method Not Allowed");
    let bundle = &run["spec"]["build"]["spec"]["source"]["ociArtifact"]["image"];
    assert_has(bundle.as_str().unwrap(), &format!("inside.local:5000/{}@sha256:", cluster.image));
}

#[test]
#[ignore = "needs the rig"]
fn what_cannot_be_built_is_refused_with_the_reason() {
    let cluster = Controller::new("", &format!("{BASE}COPY . /src"), "");
    for (options, expected) in [
        ("ssh='default'", "no equivalent of `ssh`"),
        ("platform='linux/arm64'", "no parameter `platforms`"),
        ("target='a;b'", "cannot pass the name \"a;b\""),
        ("build_args={'A': '$x'}", "no `ARG A`"),
    ] {
        cluster.declare(&format!("docker_build('APP_IMAGE', '.', {options})"));
        assert_has(&cluster.fails("ci"), expected);
    }
    cluster.declare("docker_build('APP_IMAGE', '.')").shell("ln -s app.yaml link");
    assert_has(
        &cluster.fails("ci"),
        "symlink link leads to app.yaml, which is not in the build context",
    );
    cluster.shell("mkdir dir && rm link && ln -s ../dir dir/loop");
    assert_has(&cluster.fails("ci"), "symlink dir/loop leads to a folder that contains it");
    cluster.put("Dockerfile", &format!("{BASE}CPOY . /src"));
    assert_has(&cluster.fails("ci"), "cannot tell which files Dockerfile reads");
    assert!(cluster.runs().is_empty());
}

#[test]
#[ignore = "needs the rig"]
fn a_build_and_doctor_both_say_what_is_missing() {
    let cluster = Controller::new("", BASE, "strategy: kaniko");
    let both_say = |expected| {
        assert_has(&cluster.fails("ci"), expected);
        assert_has(&cluster.run("doctor").all(), expected);
    };
    both_say("Build strategy kaniko not found as a BuildStrategy. Available: buildkit.");
    cluster.restrict("deployments.apps,pods,events");
    both_say("default_registry()");
    cluster.declare("default_registry('localhost:5001')\ndocker_build('APP_IMAGE', '.')");
    both_say("cannot list resource \"buildruns\"");
    assert_has(&cluster.run("doctor").all(), "delete buildruns, get pods/log");
}

#[test]
#[ignore = "needs the rig"]
fn bases_and_live_update_work_as_for_any_image() {
    let mut cluster = Controller::new("", "FROM APP_IMAGE-base\nCOPY src /src\nCMD sleep 600", "");
    cluster.put("base/Dockerfile", BASE).put("src/page", "one").declare(
        "docker_build('APP_IMAGE-base', 'base')
docker_build('APP_IMAGE', '.', live_update=[sync('src', '/src')])",
    );
    cluster.app.project.set_env("DOCKER_HOST", &std::env::var("DOCKER_HOST").unwrap_or_default());
    assert_has(&cluster.fails("ci"), "Give it `builder: shipwright` too");

    cluster
        .shell("sed -i 's/replicas: 0/replicas: 1/' app.yaml && sed -i /pod_readiness/d Tiltfile");
    cluster
        .put("kilter.yaml", "images: {'*': {builder: shipwright, strategy_kind: BuildStrategy}}");
    let up = cluster.up();
    let base = cluster.succeed(&cluster.next_run(&up));
    cluster.succeed(&cluster.next_run(&up));
    assert_has(&cluster.read("../source/.kilter.Dockerfile"), &base);
    let page = || cluster.sh("kubectl exec deploy/app -- cat /src/page").stdout;
    cluster.await_status("app", "runtime", "ready");
    cluster.put("src/page", "two");
    up.until("the sync", || page() == "two");
    assert_eq!(cluster.runs().len(), 2);
}

#[test]
#[ignore = "needs the rig"]
fn builds_are_not_limited_by_this_machine() {
    let cluster = Controller::new("", BASE, "");
    cluster
        .put("kilter.yaml", "images: {'*': {builder: shipwright, strategy_kind: BuildStrategy}}");
    cluster.put(
        "Tiltfile",
        "allow_k8s_contexts('rig')
update_settings(max_parallel_updates=1)
for name in ['one', 'two', 'three']:
    docker_build('APP_IMAGE-' + name, '.')
    yaml = str(read_file('app.yaml')).replace('APP_IMAGE', 'APP_IMAGE-' + name)
    k8s_yaml(blob(yaml.replace('{name: app}', '{name: %s}' % name)))",
    );
    cluster.start("ci").until("three BuildRuns at once", || cluster.runs().len() == 3);
}

#[test]
#[ignore = "needs the rig"]
fn a_build_pod_gets_a_name_to_which_shipwright_speaks_plain_http() {
    let cluster = Controller::new("", BASE, "");
    assert_has(&cluster.ok("doctor"), "localhost:5001 is the pod itself");
    let namespace = cluster.namespace.as_ref().unwrap();
    let in_full = |service: &str| format!("{service}.svc.cluster.local:5000");
    let build_for = |host: &str| {
        let registry = format!("default_registry('localhost:5001', host_from_cluster='{host}')");
        cluster.declare(&format!("{registry}\ndocker_build('APP_IMAGE', '.')"));
        let ci = cluster.start("ci");
        let run = cluster.next_run(&ci);
        let spec = &run["spec"]["build"]["spec"];
        let [source, output] = [&spec["source"]["ociArtifact"], &spec["output"]]
            .map(|it| it["image"].as_str().unwrap().split_once('/').unwrap().0.to_owned());
        assert_eq!(source, output);
        (ci, run, output)
    };

    cluster.kubectl("create service clusterip images --tcp 5000");
    for (known_as, expected) in [
        ("10.0.0.5:5000", "10.0.0.5:5000".into()),
        ("k3d-registry.localhost:5000", "k3d-registry.localhost:5000".into()),
        ("registry.test", "registry.test".into()),
        ("images:5000", in_full(&format!("images.{namespace}"))),
        ("images.other.svc:5000", in_full("images.other")),
    ] {
        assert_eq!(build_for(known_as).2, expected);
    }

    cluster.put("Dockerfile", "FROM kind-registry:5000/base");
    let (ci, run, host) = build_for("kind-registry:5000");
    let alias = format!("kilter-{}", name(&run));
    assert_eq!(host, in_full(&format!("{alias}.{namespace}")));
    let insecure = json!([{"value": "kind-registry:5000"}, {"value": host}]);
    assert_has(&run["spec"].to_string(), &insecure.to_string());
    let read = format!("kubectl get service {alias} -o jsonpath={{.spec.externalName}},{{..kind}}");
    ci.until("the alias", || cluster.sh(&read).stdout == "kind-registry,Service BuildRun");
    // This machine looks the base up under its own name for the registry.
    let output = format!("localhost:5001/{}", cluster.image);
    cluster.docker(&format!("docker tag localhost:5001/base {output}"));
    cluster.push_result(&run, &output);
    ci.wait().expect_code(0);
    assert_has(&cluster.ok("ci"), "is up to date");

    cluster.configure("push_secret: login");
    let (ci, _, host) = build_for("kind-registry:5000");
    assert_eq!(host, "kind-registry:5000");
    ci.await_output("will not speak plain HTTP to kind-registry:5000");
    drop(ci);

    cluster.configure("");
    cluster.restrict("buildruns.shipwright.io,pods,pods/log");
    assert_has(&cluster.run("doctor").all(), ": create services.");
}
