//! Snapshots of the JSON that scripts read, and of what is said over the socket.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
};

use insta::assert_snapshot;
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use crate::{compose::Stack, project::*};

/// The fields whose values differ from one start, or one machine, to the next.
const VARYING_FIELDS: [&str; 9] = [
    "pid",
    "resourceVersion",
    "seconds",
    "uptime",
    "last_ended",
    "resultYAML",
    "ServiceYAML",
    "configPath",
    "logs",
];
/// The same for parts of any text.
const VARYING_TEXT: [(&str, &str); 10] = [
    (r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d+Z", "[fine time]"),
    (r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "[time]"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[uid]"),
    (r"[0-9a-f]{64}", "[id]"),
    (r"test-[0-9a-f]{8}", "[namespace]"),
    (r"(tilt|kilter)(-build)?-[0-9a-f]{8,}", "[tag]"),
    (r"web-[0-9bcdf-hj-np-tv-z]{6,10}\b(-[0-9a-z]{5}\b)?", "web-[hash]"),
    (r"process \d+", "process [pid]"),
    (r"build:\d+", "build:[run]"),
    (r"\b\d+ms\b|\b\d+\.\ds\b", "[duration]"),
];

/// Each command, followed by the JSON values that it prints.
fn transcript(project: &Project, commands: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let section = |command: &str| {
        let output = project.ok(command);
        let values = serde_json::Deserializer::from_str(&output).into_iter().map(Result::unwrap);
        format!("$ {command}\n{}", values.map(|value| stable(project, &value)).join("\n"))
    };
    commands.into_iter().map(|command| section(command.as_ref())).join("\n\n")
}

fn get(kinds: &str) -> impl Iterator<Item = String> {
    kinds.split(' ').map(|kind| format!("get {kind} -o json"))
}

fn stable(project: &Project, value: &Value) -> String {
    laid_out(&masked(project, value), "")
}

fn masked(project: &Project, value: &Value) -> Value {
    thread_local! {
        static PATTERNS: [(Regex, &'static str); 10] =
            VARYING_TEXT.map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask));
    }
    let field = |(key, value): (&String, &Value)| {
        let varies = VARYING_FIELDS.contains(&&**key) || key == "id" && value.is_number();
        (
            key.clone(),
            if varies && !value.is_null() { json!("[varies]") } else { masked(project, value) },
        )
    };
    match value {
        Value::Object(fields) => Value::Object(fields.iter().map(field).collect()),
        Value::Array(items) => items.iter().map(|item| masked(project, item)).collect(),
        Value::String(text) => PATTERNS.with(|patterns| {
            let text = text.replace(project.dir.to_str().unwrap(), "[project]");
            let mask = |text: String, (pattern, mask): &(Regex, &str)| {
                pattern.replace_all(&text, *mask).into_owned()
            };
            patterns.iter().fold(text, mask).into()
        }),
        other => other.clone(),
    }
}

/// What fits on a line takes one, so that a snapshot stays short enough to read.
fn laid_out(value: &Value, indent: &str) -> String {
    let (line, inner) = (value.to_string(), format!("{indent}  "));
    let (open, parts, close) = match value {
        _ if line.len() <= 150 => return line,
        Value::Object(fields) => {
            let field = |(key, value)| format!("{key:?}: {}", laid_out(value, &inner));
            ('{', fields.iter().map(field).collect_vec(), '}')
        }
        Value::Array(items) => ('[', items.iter().map(|it| laid_out(it, &inner)).collect(), ']'),
        _ => return line,
    };
    format!("{open}\n{inner}{}\n{indent}{close}", parts.join(&format!(",\n{inner}")))
}

/// A resource that has run, one that has failed, and an object of each kind that needs no cluster.
fn local_project() -> Project {
    let project = Project::new(
        "local_resource('api', 'echo built', serve_cmd='exec sleep 600', deps=['src'], labels=['a'], links=['http://x'], env={'K': 'v'})
local_resource('bad', 'exit 3', resource_deps=['api'], trigger_mode=TRIGGER_MODE_MANUAL)
v1alpha1.config_map('flags', labels={'a': 'b'}, data={'off': 'false'})
v1alpha1.file_watch('sources', watched_paths='src', ignores=[v1alpha1.ignore_def(base_path='src', patterns=['*.log'])])
v1alpha1.ui_button('greet', text='Greet', icon_svg='<svg/>', disabled=False,
    location={'component_type': 'Resource', 'component_id': 'api'},
    inputs=[{'name': 'WHO', 'text': {'default_value': 'you'}}, {'name': 'LOUD', 'bool': {'true_string': 'yes', 'false_string': None}},
            {'name': 'KEY', 'hidden': {'value': 'k'}}, {'name': 'ENV', 'choice': {'choices': ['a', 'b']}}])
v1alpha1.cmd('greet', annotations={'tilt.dev/resource': 'api'}, args=['true'], dir='.', env=[],
    readiness_probe=v1alpha1.probe(handler=v1alpha1.handler(http_get={'port': 1, 'http_headers': [{'name': 'a', 'value': 'b'}]}), period_seconds=2),
    restart_on={'file_watches': ['sources']}, start_on={'ui_buttons': ['greet']},
    disable_source={'config_map': {'name': 'flags', 'key': 'off'}})
v1alpha1.extension_repo('mine', url='file://' + os.path.abspath('repo'))
v1alpha1.extension('tool', repo_name='mine', repo_path='tool')
load('ext://tool', 'word')",
    );
    project.write("src/keep", "").write("repo/tool/Tiltfile", "word = 1");
    project
}

fn settled(project: &Project) -> Running {
    let up = project.up();
    project.await_status("bad", "update", "failed");
    up
}

#[test]
fn a_local_plan() {
    assert_snapshot!(transcript(&local_project(), ["plan --json", "alpha tiltfile-result"]));
}

#[test]
fn a_local_instance() {
    let project = local_project();
    let _up = settled(&project);
    let others = ["status --json", "logs bad --json", "dump engine"];
    assert_snapshot!("local_status", transcript(&project, others));
    let kinds =
        "cmd cm extension extensionrepo filewatch session tiltfile uibutton uiresource uisession";
    assert_snapshot!("local_objects", transcript(&project, get(kinds)));
}

#[test]
fn what_a_script_stores() {
    let project = local_project();
    project.write(
        "button.yaml",
        "{apiVersion: tilt.dev/v1alpha1, kind: UIButton, metadata: {name: b, labels: {}, uid: x}, status: {},
  spec: {text: t, iconName: null, requiresConfirmation: false, inputs: [], location: {componentID: nav, componentType: Global}}}",
    );
    let _up = settled(&project);
    let commands = [
        "apply -o json -f button.yaml",
        r#"patch uibutton b -o json -p '{"spec": {"inputs": null, "iconName": ""}}'"#,
        r#"patch uibutton b -o json -p '{"status": {"lastClickedAt": "2030-01-01T00:00:00Z"}}'"#,
        "create -o json repo r https://localhost/never/cloned --ref v1",
        "create -o json fw w src --ignore tmp",
    ];
    assert_snapshot!(transcript(&project, commands));
}

#[test]
fn socket_messages() {
    let project = Project::new("local_resource('api', 'echo $KILTER_SOCKET > socket')");
    let _up = project.up();
    project.await_status("api", "update", "succeeded");
    let mut stream = UnixStream::connect(project.read("socket").trim()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    writeln!(stream, "kilter {}", env!("CARGO_PKG_VERSION")).unwrap();
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines();
    let object = json!({"apiVersion": "tilt.dev/v1alpha1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"k": "v"}});
    let requests = [
        json!("Snapshot"),
        json!({"Command": "Flush"}),
        json!({"Command": {"Trigger": "apu"}}),
        json!({"Write": {"kind": "ConfigMap", "name": "m", "change": {"Create": object}, "dir": "/"}}),
        json!("AwaitChange"),
        json!({"List": {"kind": "ConfigMap", "names": ["m"]}}),
        json!("Follow"),
    ];
    let mut said = Vec::new();
    for request in requests {
        writeln!(stream, "{request}").unwrap();
        said.push(format!("> {request}"));
        for line in &mut lines {
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            // A follower's snapshot has the form shown already, and its log news depend on timing.
            if request != "Follow" || message.get("Snapshot").or(message.get("LogsGrew")).is_none()
            {
                said.push(stable(&project, &message));
            }
            if message.get("Reply").is_some() {
                break;
            }
        }
    }
    assert_snapshot!(said.join("\n"));
}

#[test]
#[ignore = "needs the rig"]
fn a_deployed_instance() {
    let stack = Stack::new(
        "docker_build(STACK + '-web', 'web', dockerfile_contents='FROM localhost:5001/base\\nCOPY . /app', live_update=[sync('web', '/app')])
custom_build(STACK + '-side', 'docker tag localhost:5001/base $EXPECTED_REF', deps=[])
k8s_yaml(blob(str(read_file('web.yaml')).replace('STACK', STACK)))
k8s_resource('web', port_forwards=[port_forward(int(str(read_file('port'))), 80, name='site')])
compose()",
        "\n  db: {<<: *base}",
    );
    let port = free_port().to_string();
    stack.write("port", &port).write("web/page", "first").write(
        "web.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 0, containers: [
    {name: web, image: STACK-web, command: [sleep, '999'], ports: [{containerPort: 80}]},
    {name: side, image: STACK-side, command: [sleep, '999']}]}}}}",
    );
    let without_port = |text: String| text.replace(&port, "[port]");
    let plans = transcript(&stack, ["plan --json", "alpha tiltfile-result"]);
    assert_snapshot!("deployed_plan", without_port(plans));

    let up = stack.up();
    stack.await_runs(&up, "db", 1);
    stack.await_runs(&up, "web", 1);
    stack.write("web/page", "second").ok("wait --for=condition=Ready uiresource/web");
    let kinds = "cluster cmdimage dc dockerimage imagemap ka kd liveupdate pls pf uiresource";
    let mut objects = without_port(transcript(&stack, get(kinds)));
    for (field, mask) in [("kubeletVersion", "[version]"), ("architecture", "[arch]")] {
        let query = format!("get nodes -o 'jsonpath={{.items[0].status.nodeInfo.{field}}}'");
        objects = objects.replace(&stack.kubectl(&query), mask);
    }
    assert_snapshot!("deployed_objects", objects);
}
