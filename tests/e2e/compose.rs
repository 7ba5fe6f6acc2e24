//! Compose projects, on the real Compose and Docker.

mod joined;

use std::ops::Deref;

use crate::{project::*, relay::Relay};

/// A project whose containers, volumes and images are deleted with it. Its Compose project is named
/// by `$STACK`, which is the start of each image's name too.
pub struct Stack(pub Project);

impl Stack {
    /// In the Tiltfile, `compose` is `docker_compose` for this project.
    pub fn new(tiltfile: &str, services: &str) -> Self {
        let prelude = "STACK = os.getenv('STACK')
allow_k8s_contexts('rig')
def compose(files='compose.yaml', **options): docker_compose(files, project_name=STACK, **options)
";
        let mut project = Project::on_rig(&format!("{prelude}{tiltfile}\n"));
        project.set_env("STACK", &project.namespace.clone().unwrap());
        let stack = Self(project);
        stack.set_services(services);
        stack
    }

    /// `<<: *base` makes a service that idles, and stops at once.
    pub fn set_services(&self, services: &str) {
        let base = "{image: localhost:5001/base, command: sleep 999, stop_signal: SIGKILL, network_mode: none}";
        self.write("compose.yaml", format!("x-base: &base {base}\nservices:{services}\n"));
    }

    #[track_caller]
    pub fn docker(&self, args: &str) -> String {
        self.sh(&format!("docker {args}")).expect_code(0).stdout.trim().to_owned()
    }

    /// The id of a service's running container, or nothing.
    pub fn container(&self, service: &str) -> String {
        self.docker(&format!("ps -q --filter name=$STACK-{service}-1"))
    }

    /// What a script prints in a service's container.
    pub fn exec(&self, service: &str, script: &str) -> String {
        self.sh(&format!("docker exec $STACK-{service}-1 sh -c '{script}'")).stdout
    }

    /// Waits until the resource has had exactly this many runs, and is ready.
    #[track_caller]
    pub fn await_runs(&self, up: &Running, name: &str, runs: usize) {
        up.until(&format!("run {runs} of {name}"), || {
            let status = self.status(name);
            let last = status["runs"]
                .as_array()
                .and_then(|all| all.iter().filter_map(|it| it["number"].as_u64()).max());
            last == Some(runs as u64)
                && status["update"] == "succeeded"
                && status["runtime"] == "ready"
        });
    }
}

impl Deref for Stack {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.sh(
            "for project in $STACK $STACK-other; do docker compose -p $project down -t0 -v; done
                 docker rmi $(docker images --format {{.Repository}}:{{.Tag}} | grep $STACK)",
        );
    }
}

#[test]
fn a_missing_compose_is_named() {
    let mut project = Project::new("docker_compose('compose.yaml')");
    project.write("compose.yaml", "services: {}");
    project.set_env("PATH", "/nowhere");
    let output = project.fails("ci");
    assert_has(&output, "Tiltfile:1");
    assert_has(&output, "install Docker Compose");
}

#[test]
#[ignore = "needs the rig"]
fn ci_honours_conditions_and_health_checks() {
    let stack = Stack::new(
        "compose()",
        "
  db:
    <<: *base
    command: sh -c 'sleep 1; touch /data/up; sleep 999'
    volumes: [data:/data]
    healthcheck: {test: test -e /data/up, interval: 200ms, retries: 300}
  migrate:
    <<: *base
    command: sh -c 'test -e /data/up && sleep 0.5 && touch /data/migrated && printf migrated'
    volumes: [data:/data]
    depends_on: {db: {condition: service_healthy}}
  api:
    <<: *base
    command: sh -c 'test -e /data/migrated && sleep 999'
    volumes: [data:/data]
    depends_on: {migrate: {condition: service_completed_successfully}}
  none: {<<: *base, scale: 0}
volumes: {data: }",
    );
    assert_has(&stack.ok("ci"), "migrate │ migrated\n");
    assert_ne!(stack.container("api"), "");
    stack.ok("down");
    assert_eq!(stack.docker("ps -aq --filter name=$STACK"), "");
}

#[test]
#[ignore = "needs the rig"]
fn ci_fails_with_the_cause_and_every_line() {
    let stack = Stack::new("compose(wait=os.getenv('WAIT') == '1')", "");
    let fails = |services: &str, wait: u8| {
        stack.set_services(services);
        stack.sh(&format!("WAIT={wait} $KILTER ci")).expect_code(1).all()
    };
    for wait in [0, 1] {
        let output = fails(
            "\n  job: {<<: *base, command: sh -c 'seq 20000; exit 3', healthcheck: {test: 'false'}}",
            wait,
        );
        assert_has(&output, "exited with code 3");
        let numbers =
            output.lines().filter_map(|line| line.split_once("job │ ")?.1.parse::<u32>().ok());
        assert!(numbers.eq(1..=20000));
    }
    let output =
        fails("\n  db: {<<: *base, healthcheck: {test: echo no disk; false, interval: 100ms}}", 0);
    assert_has(&output, "healthcheck: no disk");
    assert_has(&output, "health check failed: no disk (container ");
    assert_has(&output, "is unhealthy");
    assert_has(&fails("\n  db: {<<: *base, prots: []}", 0), "prots");
}

#[test]
#[ignore = "needs the rig"]
fn long_and_unended_lines_arrive_whole_with_or_without_a_terminal() {
    let command = r#"[sh, -c, 'seq 3000; printf "%020000d\nend" 7; sleep 0.2']"#;
    let services = format!(
        "\n  pipe: {{<<: *base, command: {command}}}\n  term: {{<<: *base, command: {command}, tty: true}}"
    );
    let stack = Stack::new(
        "compose()",
        &format!(
            "{services}\n  last: {{<<: *base, depends_on: {{pipe: &done {{condition: service_completed_successfully}}, term: *done}}}}"
        ),
    );
    let output = stack.ok("ci");
    for name in ["pipe", "term"] {
        assert_has(&output, &format!("{name} │ {:020000}\n", 7));
        let prefix = format!("{name} │ ");
        let numbers =
            output.lines().filter_map(|line| line.split_once(&prefix)?.1.parse::<u32>().ok());
        assert!(numbers.eq((1..=3000).chain([7])));
        assert_has(&output, &format!("{name} │ end\n"));
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_service_that_cannot_start_fails_alone() {
    let stack = Stack::new(
        "compose()",
        "
  bad: {<<: *base, command: no-such-program}
  absent: {<<: *base, image: localhost:5001/no-such-image}
  good: *base",
    );
    let up = stack.up();
    stack.await_runs(&up, "good", 1);
    for (name, cause) in [("bad", "no-such-program"), ("absent", "no-such-image")] {
        stack.await_status(name, "update", "failed");
        assert_has(&stack.ok(&format!("logs {name}")), cause);
    }
}

#[test]
#[ignore = "needs the rig"]
fn only_down_with_the_flag_deletes_a_volume() {
    let services = |version| {
        format!(
            "\n  db: {{<<: *base, volumes: [data:/named, /anonymous], environment: [V={version}]}}\nvolumes: {{data: }}"
        )
    };
    let stack = Stack::new("compose()", &services(1));
    let up = stack.up();
    stack.await_runs(&up, "db", 1);
    stack.exec("db", "echo one >/named/file; echo two >/anonymous/file");
    let volumes = stack.docker("inspect -f '{{range .Mounts}}{{.Name}} {{end}}' $STACK-db-1");
    let assert_kept =
        || assert_eq!(stack.exec("db", "cat /named/file /anonymous/file"), "one\ntwo\n");

    let first = stack.container("db");
    stack.ok("trigger db");
    stack.await_runs(&up, "db", 2);
    assert_ne!(stack.container("db"), first);
    assert_kept();

    stack.set_services(&services(2));
    stack.await_runs(&up, "db", 3);
    assert_eq!(stack.exec("db", "echo $V"), "2\n");
    assert_kept();

    stack.ok("disable db");
    up.until("the container to stop", || stack.container("db").is_empty());
    stack.ok("enable db");
    stack.await_status("db", "runtime", "ready");
    assert_kept();

    stack.set_services("\n  early: *base");
    up.await_count("kept for its anonymous volumes", 2);
    stack.set_services("\n  late: *base");
    stack.await_runs(&up, "late", 1);
    stack.set_services(&services(2));
    stack.await_status("db", "runtime", "ready");
    assert_kept();

    up.quit().expect_code(0);
    stack.ok("down --delete-volumes");
    let left = stack.docker("volume ls -q");
    assert!(volumes.split(' ').all(|volume| !left.contains(volume)), "{volumes} in {left}");

    stack.ok("ci");
    let volumes = stack.docker("inspect -f '{{range .Mounts}}{{.Name}} {{end}}' $STACK-db-1");
    let anonymous = volumes.split(' ').find(|name| name.len() == 64).unwrap();
    assert_has(&stack.ok("down"), &format!("Keeping the anonymous volume {anonymous} of "));
    stack.docker(&format!("volume rm {volumes}"));
}

#[test]
#[ignore = "needs the rig"]
fn a_service_that_left_while_kilter_was_off_is_stopped_and_keeps_its_data() {
    let staying = "\n  web: *base\n  off: {<<: *base, profiles: [tools]}";
    let all = format!("{staying}\n  db: {{<<: *base, volumes: [/data]}}\n  cache: *base");
    let stack = Stack::new("compose()", &all);
    stack.ok("ci");
    stack.docker("compose -p $STACK up --detach off");
    stack.exec("db", "echo rows >/data/file");

    stack.set_services(staying);
    assert_has(&stack.ok("ci"), "kept for its anonymous volumes");
    assert_eq!(stack.container("db"), "");
    assert_eq!(stack.docker("ps -aq --filter name=$STACK-cache"), "");
    assert_ne!(stack.container("off"), "");

    stack.set_services(&all);
    stack.ok("ci");
    assert_eq!(stack.exec("db", "cat /data/file"), "rows\n");
}

#[test]
#[ignore = "needs the rig"]
fn down_spares_another_folders_project_of_the_same_name() {
    let stack = Stack::new("compose()", "\n  guest: {<<: *base, volumes: [/data]}");
    stack.write("elsewhere/compose.yaml", stack.read("compose.yaml"));
    stack.docker("compose -p $STACK -f elsewhere/compose.yaml up --detach");
    let guest = stack.container("guest");
    stack.set_services("\n  web: *base\n  old: *base");
    stack.ok("ci");
    stack.set_services("\n  web: *base");
    assert_has(&stack.ok("down --delete-volumes"), "-guest-1: Compose started it in ");
    assert_eq!(stack.docker("ps -aq --filter name=$STACK"), guest);
    assert_eq!(stack.container("guest"), guest);
}

#[test]
#[ignore = "needs the rig"]
fn down_spares_another_folders_service_of_the_same_name_until_a_start_takes_it_over() {
    let stack =
        Stack::new("compose()", "\n  db: {<<: *base, volumes: [data:/data]}\nvolumes: {data:}");
    stack.write("elsewhere/compose.yaml", stack.read("compose.yaml"));
    stack.docker("compose -p $STACK -f elsewhere/compose.yaml up --detach");
    let theirs = stack.container("db");
    stack
        .set_services("\n  db: {<<: *base, volumes: [data:/data]}\n  web: *base\nvolumes: {data:}");
    stack.ok("ci web");
    assert_has(&stack.ok("down --delete-volumes"), "-db-1: Compose started it in ");
    assert_eq!(stack.docker("ps -aq --filter name=$STACK"), theirs);
    assert_eq!(stack.container("db"), theirs);

    stack.ok("ci");
    stack.ok("down");
    assert_eq!(stack.docker("ps -aq --filter name=$STACK"), "");
}

#[test]
#[ignore = "needs the rig"]
fn a_reload_touches_only_what_changed() {
    let tiltfile = "
extra = {'services': {'a': {'labels': {'note': str(read_file('note'))}}}}
compose(['compose.yaml', encode_yaml(extra)], env_file='vars', profiles=['on'])
dc_resource('a', new_name='first')
docker_compose('other/compose.yaml', project_name=STACK + '-other')";
    let services = "
  a: *base
  b: {<<: *base, env_file: '${NAME}.env', profiles: ['on'], depends_on: [a]}
  off: {<<: *base, profiles: ['off']}";
    let stack = Stack::new(tiltfile, &format!("{services}\n  c: *base"));
    let other = "services: {a: {extends: {file: ../compose.yaml, service: a}, scale: 2, command: sh -c 'echo hi; sleep 999'}}";
    stack.write("other/compose.yaml", other);
    stack.write("note", "1").write("vars", "NAME=b").write("b.env", "V=1");
    let up = stack.up();
    ["first", "b", "c", "a"].iter().for_each(|name| stack.await_runs(&up, name, 1));
    assert!(stack.status("off").is_null());
    up.await_output("-other-a-2] hi");

    stack.write("b.env", "V=2");
    stack.await_runs(&up, "b", 2);
    assert_eq!(stack.exec("b", "echo $V"), "2\n");
    stack.write("note", "2");
    stack.await_runs(&up, "first", 2);
    stack.await_runs(&up, "c", 1);

    stack.set_services(services);
    up.until("the container to go", || stack.docker("ps -aq --filter name=$STACK-c-1").is_empty());
    [("first", 2), ("b", 2), ("a", 1)]
        .iter()
        .for_each(|(name, runs)| stack.await_runs(&up, name, *runs));
}

#[test]
#[ignore = "needs the rig"]
fn an_image_that_compose_builds_follows_its_context() {
    let port = free_port();
    let services = format!(
        "\n  web: {{build: web, stop_signal: SIGKILL, network_mode: bridge, volumes: [./web/mounted:/mounted], ports: ['127.0.0.1:{port}:80']}}"
    );
    let mut stack = Stack::new("compose()", &services);
    stack.0.set_env("TILT_DOCKER_COMPOSE_CMD", "docker-compose");
    let dockerfile = "FROM localhost:5001/base\nCOPY . /www\nCMD httpd -f -h /www\n";
    stack
        .write("web/Dockerfile", dockerfile)
        .write("web/.dockerignore", "*.log")
        .write("web/page", "one");
    stack.write("web/mounted/file", "");
    let up = stack.up();
    stack.await_runs(&up, "web", 1);
    assert_eq!(stack.status("web")["endpoints"][0], format!("http://localhost:{port}/"));

    stack.write("web/mounted/file", "edited").write("web/debug.log", "").write("web/page", "two");
    stack.await_runs(&up, "web", 2);
    assert_eq!(http_get(port, "/page").unwrap(), "two");
    assert!(!up.output().contains("debug.log") && !up.output().contains("mounted/file"));

    stack.write("web/Dockerfile", format!("{dockerfile}RUN printf three >/www/page\n"));
    stack.await_runs(&up, "web", 3);
    assert_eq!(http_get(port, "/page").unwrap(), "three");
}

#[test]
#[ignore = "needs the rig"]
fn the_log_is_whole_after_docker_was_cut_off_or_silent() {
    let count = "i=0; until [ -e /end ]; do i=$$((i+1)); echo out $$i; echo err $$i >&2; sleep 0.02; done; echo last $$i";
    let stack =
        Stack::new("compose()", &format!("\n  count: {{<<: *base, command: [sh, -c, '{count}']}}"));
    let relay = Relay::to_docker();
    let host = format!("tcp://127.0.0.1:{}", relay.port);
    let up = stack.spawn(stack.command(KILTER).args(["up", "--stream"]).env("DOCKER_HOST", host));
    up.await_output("out 10\n");

    relay.cut();
    let warnings = || stack.status("count")["warnings"].to_string();
    up.until("a warning", || warnings().contains("Docker"));
    relay.restore();
    up.until("the warning to go", || warnings() == "[]");
    up.await_count("│ out", up.count("│ out") + 10);

    relay.silence();
    stack.exec("count", "sleep 0.2; touch /end");
    stack.await_status("count", "runtime", "completed");
    let log = stack.ok("logs count");
    let numbers = |word: &str| {
        Vec::from_iter(log.lines().filter_map(|line| line.split_once(word)?.1.parse::<u32>().ok()))
    };
    let all = Vec::from_iter(1..=numbers("last ")[0]);
    assert_eq!((numbers("out "), numbers("err ")), (all.clone(), all));
}

#[test]
#[ignore = "needs the rig"]
fn a_service_that_fails_to_start_makes_no_other_run_twice() {
    let stack = Stack::new(
        "compose()",
        "
  seed: {<<: *base, command: sh -c 'echo seeded >> /out/runs', volumes: ['./out:/out']}
  broken: {<<: *base, command: /missing}",
    );
    let _up = stack.up();
    stack.await_status("broken", "update", "failed");
    stack.await_status("seed", "update", "succeeded");
    until("the seed to end", || stack.container("seed").is_empty());
    assert_eq!(stack.read("out/runs"), "seeded\n");
}

#[test]
#[ignore = "needs the rig"]
fn a_pruned_image_is_built_again_and_a_renamed_project_leaves_nothing() {
    let build = "docker_build(STACK, '.', dockerfile_contents='FROM localhost:5001/base\\nENV A=' + STACK, only=['none'])";
    let services = |version| {
        format!("\n  web: {{<<: *base, image: $STACK, labels: {{version: '{version}'}}}}")
    };
    let stack = Stack::new(&format!("{build}\ncompose()"), &services(1));
    let up = stack.up();
    stack.await_runs(&up, "web", 1);
    stack.docker("rmi -f $(docker images --format {{.Repository}}:{{.Tag}} $STACK)");
    stack.set_services(&services(2));
    stack.await_runs(&up, "web", 2);

    stack.write(
        "Tiltfile",
        stack.read("Tiltfile").replace("project_name=STACK", "project_name=STACK + '-other'"),
    );
    up.until("the new container", || !stack.container("other-web").is_empty());
    assert_eq!(stack.container("web"), "");
}

#[test]
#[ignore = "needs the rig"]
fn containers_that_kilter_did_not_start_are_kept() {
    let stack = Stack::new("compose()", "\n  web: {<<: *base}\n  guest: {<<: *base}");
    stack.write("other.yaml", stack.read("compose.yaml"));
    stack.docker("compose -p $STACK -f other.yaml up --detach");
    let theirs = || ["web", "guest"].map(|service| stack.container(service));
    let original = theirs();

    stack.set_services(
        "\n  web: {<<: *base, image: $STACK-web, build: nowhere}\n  ours: {<<: *base}",
    );
    stack.write("nowhere/Dockerfile", "FROM localhost:5001/base\nRUN false\n");
    let up = stack.up();
    stack.await_status("web", "update", "failed");
    stack.await_runs(&up, "ours", 1);
    stack.ok("disable web ours");
    up.quit();
    assert_eq!(theirs(), original);
    assert_eq!(stack.container("ours"), "");
}
