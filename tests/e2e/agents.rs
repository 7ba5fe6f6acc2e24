//! `kilter mcp` and `wait --json`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::project::*;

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
