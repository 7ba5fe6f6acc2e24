//! `kilter mcp` and `wait --json`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{kubernetes::*, project::*};

struct Agent {
    server: Child,
    answers: BufReader<ChildStdout>,
}

impl Agent {
    fn new(project: &Project) -> Self {
        let mut command = project.command(KILTER);
        let mut server =
            command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap());
        let mut agent = Self { server, answers };
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        assert_eq!(agent.ask("initialize", hello)["serverInfo"]["name"], "kilter");
        agent.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        agent
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        assert!(line.len() < 100_000 && !line.contains("\\u001b"), "{line}");
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    fn json(&mut self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments)["structuredContent"].take()
    }

    fn text(&mut self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments)["content"][0]["text"].as_str().unwrap().into()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let status = self.server.wait().unwrap();
        assert!(status.success() || std::thread::panicking());
    }
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn wait_answers_for_what_the_edit_touched_with_each_failure() {
    let project = Project::new(
        "def build(name):
    local_resource(name, 'sh src/%s.sh' % name, deps=['src/%s.sh' % name], allow_parallel=True,
        links=['http://localhost:1/' + name])
build('api')
build('web')
local_resource('stuck', 'exec sleep 600', allow_parallel=True)",
    );
    project.write("src/api.sh", "").write("src/web.sh", "");
    let _up = project.up();
    let mut agent = Agent::new(&project);
    assert_eq!(agent.json("wait", json!({"names": ["api", "web"]}))["result"], "ready");
    let before_any_edit = agent.json("wait", json!({"timeout_seconds": 0}));
    assert_eq!(before_any_edit["result"], "unfinished");
    assert_eq!(before_any_edit["resources"][0]["name"], "stuck");

    project.write(
        "src/api.sh",
        r"seq 5000; printf '\033[31m./src/api.sh:3:1: boom\033[0m\n'; seq 5000; exit 1",
    );
    project.write("src/web.sh", "sleep 0.2; echo 'error: no page'; exit 2");
    let failed = agent.json("wait", json!({}));
    assert_eq!(
        (&failed["result"], names(&failed["failures"])),
        (&json!("failed"), vec!["api", "web"])
    );
    let api = &failed["failures"][0];
    assert_eq!(api["locations"], json!(["src/api.sh:3"]));
    assert_eq!(api["lines"][0], "./src/api.sh:3:1: boom");
    assert_has(&failed["failures"][1]["lines"].to_string(), "error: no page");
    let printed = project.run("wait --json").expect_code(1).stdout;
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), failed);

    project.write("src/api.sh", "true").write("src/web.sh", "true");
    let ready = agent.json("wait", json!({}));
    assert_eq!(
        (&ready["result"], names(&ready["resources"])),
        (&json!("ready"), vec!["api", "web"])
    );
    assert_eq!(ready["resources"][0]["endpoints"], json!(["http://localhost:1/api"]));
    assert_eq!(names(&ready["others_not_ready"]), ["stuck"]);

    project.write(
        "Tiltfile",
        project.read("Tiltfile") + "\nlocal_resource('new', 'false', allow_parallel=True)",
    );
    assert_eq!(names(&agent.json("wait", json!({}))["failures"]), ["new"]);
    project.write("Tiltfile", "x = 1\nnope()");
    assert_eq!(agent.json("wait", json!({}))["failures"][0]["locations"], json!(["Tiltfile:2"]));
}

#[test]
fn the_tools_read_and_steer_whichever_instance_runs_now() {
    let project = Project::new(
        "local_resource('count', 'cat word; seq 20000')
local_resource('server', 'echo built >> builds', serve_cmd='echo serving; exec sleep 600')
k8s_yaml(blob('{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter22}}'))
config.set_enabled_resources(['count', 'server'])",
    );
    project.write("word", "first hunter22\n");
    let mut agent = Agent::new(&project);
    let tools = agent.ask("tools/list", json!({}));
    assert_eq!(names(&tools["tools"]), ["wait", "status", "logs", "why", "trigger", "restart"]);
    assert_has(&agent.text("status", json!({})), "kilter is not running");

    for _ in 0..2 {
        let up = project.write("word", "first hunter22\n").up();
        agent.json("wait", json!({"names": ["count", "server"]}));
        project.write("word", "second\n");
        assert_eq!(agent.json("trigger", json!({"names": ["count"]}))["result"], "ready");
        let search = |run: i64| json!({"names": ["count"], "search": "^(first .red|second)", "regex": true, "run": run});
        assert_eq!(agent.text("logs", search(1)), "first [redacted secret s:k]");
        assert_eq!(agent.text("logs", search(-1)), "second");
        let page = agent.text("logs", json!({"search": "1999", "tail": 2, "skip": 1}));
        assert_has(&page, "skip=3, or search.]\ncount │ 19997\ncount │ 19998");
        assert_has(&agent.text("logs", json!({"tail": 1_000_000})), "There are earlier lines");
        assert_has(&agent.text("why", json!({"name": "count"})), "manual trigger");

        let (pid, builds) = (project.status("server")["pid"].clone(), project.read("builds"));
        assert_eq!(agent.json("restart", json!({"names": ["server"]}))["result"], "ready");
        assert_ne!(project.status("server")["pid"], pid);
        assert_eq!(project.read("builds"), builds);
        assert_eq!(
            agent.json("status", json!({"names": ["server"]}))["resources"][0]["verdict"],
            "ready"
        );

        assert_has(&agent.text("why", json!({"name": "cuont"})), r#"Did you mean "count"?"#);
        assert_has(&agent.text("logs", json!({"tail": "all"})), "bad arguments: tail");
        up.quit();
    }
}

#[test]
fn a_failure_has_every_place_that_it_names_and_no_line_of_the_server_before() {
    let project = Project::new(
        "read_yaml('values.yaml')
local_resource('api', 'touch building; until [ -e go ]; do sleep 0.05; done; rm building',
    serve_cmd='exec sh server', deps=['server'])",
    );
    let old = "until [ -e building ]; do sleep 0.05; done; echo stale; exec sleep 600";
    let up = project.write("values.yaml", "a: 1").write("server", old).write("go", "").up();
    project.ok("wait");
    let mut agent = Agent::new(&project);
    project.sh("rm go; echo 'echo fresh; exit 1' > new; mv new server");
    up.await_output("stale");
    project.write("go", "");
    let lines = agent.json("wait", json!({}))["failures"][0]["lines"].to_string();
    assert!(lines.contains("fresh") && !lines.contains("stale"), "{lines}");

    project.write("values.yaml", "a: 1\nb: [");
    let failure = &agent.json("wait", json!({}))["failures"][0];
    assert_eq!(failure["locations"], json!(["Tiltfile:1", "values.yaml:2"]), "{failure}");
}

#[test]
#[ignore = "needs the rig"]
fn a_failed_build_and_a_crash_come_with_their_lines_even_from_before_this_start() {
    let (image, mut api) = (format!("api{}", fastrand::u32(..)), deployment("api", "sh /app/run"));
    pod_spec(&mut api)["containers"][0]["image"] = image.clone().into();
    let project = deploying(&[api], &format!("docker_build('{image}', 'api')"));
    project.write("api/Dockerfile", "FROM localhost:5001/base\nCOPY . /app/\nRUN sh /app/build");
    project.write("api/build", "echo build:1:1: broken; exit 1").write("api/run", "\nnope; exit 3");
    let up = project.up();
    let mut agent = Agent::new(&project);
    let mut failure = || agent.json("wait", json!({}))["failures"][0].take();
    assert_eq!(failure()["locations"], json!(["api/build:1", "api/Dockerfile:3"]));

    project.write("api/build", "");
    up.await_output("Back-off restarting");
    assert_eq!(failure()["locations"], json!(["api/run:2"]));
    up.await_count("nope: not found", 2);
    up.quit();

    let _up = project.up();
    project.await_status("api", "verdict", "failing");
    assert_has(&failure()["lines"].to_string(), "nope: not found");
}
