//! `wait` says ready only of what runs the latest edit, and fails with the cause.

use crate::{compose::Stack, project::*};

#[test]
fn wait_fails_at_once_with_the_cause_that_why_names() {
    let project = Project::new(
        "local_resource('slow', 'until [ -e go ]; do sleep 0.05; done', allow_parallel=True)
local_resource('gen', 'cat source; grep -q good source', deps=['source'], allow_parallel=True)
local_resource('api', serve_cmd='exec sleep 600', resource_deps=['slow', 'gen'], allow_parallel=True)",
    );
    project.write("source", "first error\n");
    let _up = project.up();
    let cause = "api waits for slow, and needs gen\n  gen failed: first error (Command";
    for args in ["wait api", "wait --for=condition=Ready uiresource/api --timeout=1h"] {
        let error = project.fails(args);
        assert_has(&error, cause);
        assert_has(&error, "\n  first error\n");
    }
    assert_has(&project.ok("why api"), cause);

    assert_eq!(project.write("source", "good\n").write("go", "").ok("wait api"), "api is ready\n");
    project.write("source", "second error\n");
    for args in ["wait", "wait api", "wait --for=condition=UpToDate uiresource/api --timeout=1h"] {
        let error = project.fails(args);
        assert_has(&error, "\n  second error\n");
        assert!(!error.contains("first error"), "{error}");
    }
    let api = project.status("api");
    assert_eq!([&api["verdict"], &api["reason"]], ["waiting", "waits for gen"]);
    assert_eq!(project.write("source", "good\n").ok("wait"), "Everything is ready\n");
}

#[test]
fn wait_does_not_sit_out_what_will_never_run() {
    let tiltfile =
        "local_resource('manual', 'true', deps=['source'], trigger_mode=TRIGGER_MODE_MANUAL)
local_resource('idle', 'true', auto_init=False)
";
    let project = Project::new(tiltfile);
    let _up = project.up();
    project.ok("wait manual");
    assert_has(&project.fails("wait idle"), "idle waits for a trigger");
    assert_has(&project.fails("wait manuel"), r#"Did you mean "manual"?"#);
    assert_has(
        &project.fails("wait --for=condition=Ready uiresource/idle --timeout=50ms"),
        "timed out waiting for the condition on uiresources/idle: Unknown: waits for a trigger",
    );

    let outdated = "manual waits for a trigger: source changed";
    assert_has(&project.write("source", "new").fails("wait manual"), outdated);
    assert_has(&project.run("wait").expect_code(0).stderr, outdated);
    project.ok("trigger manual");
    project.ok("wait manual");

    project.write("Tiltfile", format!("{tiltfile}local_resource('new', 'true')")).ok("wait new");
    project.write(
        "Tiltfile",
        format!("{tiltfile}local_resource('held', 'true', resource_deps=['idle'])"),
    );
    assert_has(&project.fails("wait held"), "can never finish: held waits for idle");
    assert_has(&project.write("Tiltfile", "nonsense()").fails("wait newer"), "Tiltfile:1");
}

/// Takes its time to start, and to stop. It serves `/app/page` as that was at its start.
const SERVER: &str = "mkdir -p /www; page=$(cat /app/page); sleep 1; echo $page >/www/page
(trap '' TERM; exec httpd -f -p 8000 -h /www) &
trap 'sleep 1; kill -KILL $!; exit' TERM
wait";

/// Does what the `restart_process` extension has `entr` do, with a pipe as the watched file.
const ENTR: &str = "#!/bin/sh
mkfifo /restart
while :; do setsid sh /server & read -r _ </restart; kill -TERM -$!; wait; done";

#[test]
#[ignore = "needs the rig"]
fn wait_covers_a_restarted_process_and_an_init_containers_image() {
    let tiltfile = "
def build(name, steps, **options):
    docker_build(STACK + '-' + name, '.', only=[name, 'server', 'entr'], build_args={'NAME': name},
                 live_update=[sync(name, '/app')] + steps, **options)
build('app', [run('date > /restart')], entrypoint=['/tilt-restart-wrapper'])
build('init', [])
build('service', [restart_container()])
k8s_yaml(blob(str(read_file('app.yaml')).replace('STACK', STACK)))
compose()";
    let stack = Stack::new(
        tiltfile,
        "\n  service: {<<: *base, image: $STACK-service, command: sh /server}",
    );
    let dockerfile = "FROM localhost:5001/base
COPY server entr /
RUN chmod +x /entr && printf '#!/bin/sh\\nexec /entr' >/tilt-restart-wrapper && chmod +x /tilt-restart-wrapper
ARG NAME
COPY $NAME /app";
    let pod = "apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: seed, emptyDir: {}}]
  initContainers:
  - {name: init, image: STACK-init, command: [cp, /app/page, /seed], volumeMounts: [{name: seed, mountPath: /seed}]}
  containers:
  - {name: app, image: STACK-app, volumeMounts: [{name: seed, mountPath: /seed}]}";
    stack.write("Dockerfile", dockerfile).write("app.yaml", pod);
    stack.write("server", SERVER).write("entr", ENTR);
    for name in ["app", "init", "service"] {
        stack.write(format!("{name}/page"), "first");
    }
    let up = stack.up();
    let get = "wget -qO- 127.0.0.1:8000/page";
    let in_pod = |script| stack.sh(&format!("kubectl exec app -c app -- {script}")).stdout;
    up.until("the servers", || in_pod(get) + &stack.exec("service", get) == "first\nfirst\n");

    stack.write("app/page", "second").ok("wait app");
    assert_eq!(in_pod(get), "second\n");
    stack.write("service/page", "second").ok("wait service");
    assert_eq!(stack.exec("service", get), "second\n");
    stack.write("init/page", "second").ok("wait app");
    assert_eq!(in_pod("cat /seed/page"), "second");
    up.await_output("Rebuilding: no container keeps running");
}
