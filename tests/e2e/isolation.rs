//! Several checkouts of one project on one machine.

mod compose;
mod kubernetes;

use std::{fs, path::PathBuf};

use rustix::process::Signal;
use serde_json::Value;

use crate::project::*;

/// A working tree of the project. All of them share its XDG folders, as one user's do.
struct Checkout<'a> {
    project: &'a Project,
    dir: PathBuf,
}

/// Commits the project, and returns it with two linked worktrees. Dropping one takes it down.
fn checkouts(project: &Project) -> [Checkout<'_>; 3] {
    let script =
        "git init -qb main && git add . && git -c user.name=a -c user.email=a@b commit -qm a
                  git worktree add -q ../one && git worktree add -q ../two";
    project.sh(script).expect_code(0);
    ["project", "one", "two"].map(|name| Checkout { project, dir: project.scratch(name) })
}

impl Checkout<'_> {
    fn start(&self, args: &str) -> Running {
        let mut command = self.project.command(KILTER);
        self.project.spawn(command.current_dir(&self.dir).args(shlex::split(args).unwrap()))
    }

    #[track_caller]
    fn ok(&self, args: &str) -> String {
        self.start(args).wait().expect_code(0).stdout
    }

    #[track_caller]
    fn fails(&self, args: &str) -> String {
        self.start(args).wait().expect_code(1).all()
    }

    /// Once it has loaded.
    fn up(&self, flags: &str) -> Running {
        let up = self.start(&format!("up --stream {flags}"));
        up.await_output("Successfully loaded");
        up
    }

    /// What a script prints in a shell that has taken in `kilter env`.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let script = format!("cd {:?} && eval \"$(\"$KILTER\" env)\" && {script}", self.dir);
        self.project.sh(&script).expect_code(0).stdout.trim().to_owned()
    }

    fn write(&self, file: &str, content: &str) {
        fs::write(self.dir.join(file), content).unwrap();
    }

    fn var(&self, name: &str) -> String {
        let all: Value = serde_json::from_str(&self.ok("env --json")).unwrap();
        all[name].as_str().unwrap_or_else(|| panic!("no {name} in {all}")).to_owned()
    }

    fn port(&self, resource: &str) -> u16 {
        let address = self.var(&format!("KILTER_ENDPOINT_{}", resource.to_uppercase()));
        address.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Waits until the resource is ready, and its link leads to this text.
    #[track_caller]
    fn await_page(&self, up: &Running, resource: &str, text: &str) {
        let port = self.port(resource);
        up.until(text, || http_get(port, "/").as_deref() == Some(text));
        self.ok(&format!("wait {resource}"));
        assert_has(&self.ok("status"), &format!("http://localhost:{port}/"));
    }

    /// Its row in `ls`, or null.
    fn listed(&self) -> Value {
        let rows: Vec<Value> = serde_json::from_str(&self.project.ok("ls --json")).unwrap();
        let tiltfile = self.dir.join("Tiltfile");
        rows.into_iter()
            .find(|row| row["tiltfile"] == tiltfile.to_str().unwrap())
            .unwrap_or_default()
    }
}

impl Drop for Checkout<'_> {
    fn drop(&mut self) {
        if let Some(name) = self.listed()["name"].as_str() {
            self.project.run(&format!("ls --down {name}"));
        }
    }
}

fn crash(up: Running) {
    up.signal(Signal::KILL);
    up.wait();
}

#[test]
fn worktrees_get_lasting_names_and_offsets_and_are_listed_until_taken_down() {
    let project =
        Project::new("local_resource('say', 'echo \"[$KILTER_INSTANCE $KILTER_PORT_OFFSET]\"')");
    project.write("kilter.yaml", "isolate: worktrees\nresources: {say: {teardown: touch ../torn}}");
    let [main, one, two] = &checkouts(&project);
    assert_has(&one.start("plan").wait().stderr, "Isolated as one-");
    assert_eq!(one.listed(), Value::Null, "a plan leaves nothing behind");

    let ups = [main, one, two].map(|checkout| checkout.up(""));
    let name = one.var("KILTER_INSTANCE");
    ups[0].await_output("[ 0]");
    ups[1].await_output(&format!("[{name} 100]"));
    assert_eq!(two.sh("echo $KILTER_PORT_OFFSET"), "200");
    until("it to be ready", || one.listed()["state"] == "ready");
    assert_eq!((&one.listed()["branch"], &main.listed()["name"]), (&"one".into(), &Value::Null));
    let [plain, first, second] = ups;
    plain.quit();
    crash(first);
    second.quit();
    assert_has(&two.ok("ci"), " 200]");
    assert_has(&one.ok("ci"), &format!("[{name} 100]"));
    assert_has(&one.ok("ci --isolate=false"), "[ 0]");
    assert_has(&two.fails(&format!("ci --isolate={name}")), "belongs to");

    one.ok("down");
    assert!(project.scratch("torn").exists() && one.listed().is_null());
    fs::remove_dir_all(&two.dir).unwrap();
    assert_has(&project.ok("ls"), "two (gone)");
    project.ok(&format!("ls --down {}", two.listed()["name"].as_str().unwrap()));
    assert_has(&project.ok("ls"), "No kilter is running");
}

#[test]
fn a_slip_never_runs_or_takes_down_the_wrong_thing() {
    let project = Project::new("local_resource('say', 'true')");
    let [main, one, _] = &checkouts(&project);
    assert_has(&main.fails("ci --isolate=../up"), "lower-case letters");
    assert_has(&main.fails("ci --isolate --namespace a"), "has its own namespace");
    assert_has(&main.fails("ls --down none"), "no isolated checkout is named \"none\"");
    main.ok("ci --isolate=mine");
    assert_has(&main.fails("down"), "`kilter down --isolate=mine`");
    assert_has(&main.fails("down --isolate"), "`kilter down --isolate=mine`");

    one.write("kilter.yaml", "isolate: worktree");
    let up = one.start("up --stream");
    up.await_output("kilter.yaml:1: unknown value");
    one.write("kilter.yaml", "isolate: worktrees");
    up.await_output("Start kilter again");
    assert_has(&one.fails("trigger say"), "say");
    one.write("kilter.yaml", "shared: [Secret/none]");
    up.await_output("kilter.yaml:1: no object is named \"Secret/none\"");
}

#[test]
fn a_port_stays_from_start_to_start_unless_it_is_taken() {
    let written = free_port();
    let project = Project::new(&format!(
        "k8s_yaml('k8s.yaml')\nk8s_resource('web', port_forwards={written})"
    ));
    project.write("k8s.yaml", crate::kubernetes::deployment("web", "true").to_string());
    let [_, one, _] = &checkouts(&project);
    let port = || {
        let up = one.up("--isolate");
        (one.port("web"), up.quit()).0
    };
    let first = port();
    assert!(first >= written + 100 && port() == first);
    let taken = std::net::TcpListener::bind(("127.0.0.1", first)).unwrap();
    let second = port();
    drop(taken);
    assert!(second > first && port() == second);
    assert_has(&one.ok("plan --isolate"), &format!("{second}:{written}"));
}

#[test]
fn a_worktree_inside_the_main_checkout_never_talks_to_that_ones_instance() {
    let project = Project::new("local_resource('say', 'true')");
    let [main, ..] = &checkouts(&project);
    project.sh("git worktree add -q .agents/fix && mkdir plain").expect_code(0);
    let [inner, plain] =
        [".agents/fix", "plain"].map(|dir| Checkout { project: &project, dir: project.path(dir) });
    let up = main.up("");
    plain.ok("wait");
    assert_has(&inner.fails("wait --json"), "not running here");
    up.quit();
    assert_has(&inner.fails("logs"), "not running");
    inner.ok("ci --isolate=fix");
    assert_has(&inner.start("logs").wait().stderr, "fix/Tiltfile, isolated as fix, from");
}

#[test]
fn an_isolated_checkouts_commands_change_nothing_that_they_name_outside_it() {
    let project = Project::new(
        "local_resource('db', './docker-compose -p shop up')
local_resource('seed', 'true')
local_resource('own', 'true')",
    );
    project
        .write("docker-compose", "#!/bin/sh\necho \"$@\" >> ../ran")
        .sh("chmod +x docker-compose");
    let teardowns = "resources:
  db: {teardown: ./docker-compose down}
  seed: {teardown: ./docker-compose -p shop down -v}
  own: {teardown: ./docker-compose rm}";
    project.write("kilter.yaml", teardowns);
    let [_, one, _] = &checkouts(&project);
    let ran = || fs::read_to_string(project.scratch("ran")).unwrap_or_default();
    assert_has(&one.fails("plan --isolate"), "it changes the Compose project shop");
    assert_has(&one.fails("ci --isolate"), "`shared: [db]`");
    assert_eq!(ran(), "");

    one.write("kilter.yaml", &format!("shared: [db]\n{teardowns}"));
    one.ok("ci --isolate");
    assert_has(&one.ok("down --isolate"), "Not running the teardown");
    assert_eq!(ran(), "-p shop up\nrm\n");

    one.write("kilter.yaml", "");
    one.write("Tiltfile", "local('./docker-compose -p shop stop')\nlocal_resource('a', 'true')");
    assert_has(&one.fails("ci --isolate"), "`shared: [(Tiltfile)]`");
    one.write("kilter.yaml", "shared: [(Tiltfile)]");
    one.ok("ci --isolate");
    assert_eq!(ran(), "-p shop up\nrm\n-p shop stop\n");
}

#[test]
fn commands_follow_a_moved_port_and_no_probe_asks_another_checkouts_server() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (forwarded, served) = (free_port(), server.local_addr().unwrap().port());
    let project = Project::new(&format!(
        "k8s_yaml('k8s.yaml')
k8s_resource('db', port_forwards={forwarded}, auto_init=False)
local_resource('seed', 'echo \"[localhost:{forwarded} $DB]\"', env={{'DB': 'db://127.0.0.1:{forwarded}'}})
local_resource('web', serve_cmd='exec sleep 600', readiness_probe=probe(tcp_socket=tcp_socket_action({served})))"
    ));
    project.write("k8s.yaml", crate::kubernetes::deployment("db", "true").to_string());
    let [main, one, _] = &checkouts(&project);
    let _main_up = main.up("");
    main.ok("wait web");
    let up = one.up("--isolate");
    up.await_output(&format!("[localhost:{0} db://127.0.0.1:{0}]", one.port("db")));
    assert_eq!(one.ok("exec seed -- printenv DB"), format!("db://127.0.0.1:{}\n", one.port("db")));
    assert_has(&one.fails("wait web"), "add KILTER_PORT_OFFSET");
}
