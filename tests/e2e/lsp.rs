//! `lsp start`, spoken to as an editor speaks, `check`, and the warnings for what Tilt refuses.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    process::Stdio,
};

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};
use url::Url;

use crate::project::{KILTER, Project, assert_has};

/// Where kilter keeps the official extensions, under the project's cache.
const CACHED: &str = "cac/kilter/extensions-v1/tilt_modules/github.com/tilt-dev/tilt-extensions";

struct Editor {
    input: Box<dyn BufRead>,
    output: Box<dyn Write>,
}

impl Editor {
    fn new(input: impl std::io::Read + 'static, output: impl Write + 'static) -> Self {
        let mut editor = Self { input: Box::new(BufReader::new(input)), output: Box::new(output) };
        assert_eq!(editor.ask("textDocument/hover", json!({})), Err(-32002));
        let introduction = editor.ask("initialize", json!({"capabilities": {}})).unwrap();
        assert_eq!(introduction["capabilities"]["textDocumentSync"]["change"], 1);
        editor.tell("initialized", json!({}));
        editor
    }

    fn tell(&mut self, method: &str, params: Value) {
        Message::from(Notification::new(method.into(), params)).write(&mut self.output).unwrap();
    }

    /// The result, or the code of the error.
    fn ask(&mut self, method: &str, params: Value) -> Result<Value, i32> {
        let request = Request::new(7.into(), method.into(), params);
        Message::from(request).write(&mut self.output).unwrap();
        loop {
            if let Message::Response(response) = self.next() {
                return response.response_result.map_err(|error| error.code);
            }
        }
    }

    fn next(&mut self) -> Message {
        Message::read(&mut self.input).unwrap().expect("the server has ended")
    }

    fn at(&mut self, what: &str, uri: &str, line: u32, character: u32) -> Value {
        let position = json!({"line": line, "character": character});
        let params = json!({"textDocument": {"uri": uri}, "position": position});
        self.ask(&format!("textDocument/{what}"), params).unwrap()
    }

    fn open(&mut self, uri: &str, text: &str) {
        let document = json!({"uri": uri, "languageId": "tiltfile", "version": 1, "text": text});
        self.tell("textDocument/didOpen", json!({"textDocument": document}));
    }

    /// The next ones that are published for a document.
    fn diagnostics(&mut self, uri: &str) -> Value {
        loop {
            if let Message::Notification(Notification { params, .. }) = self.next()
                && params["uri"] == uri
            {
                return params["diagnostics"].clone();
            }
        }
    }
}

fn uri(path: impl AsRef<Path>) -> String {
    Url::from_file_path(path).unwrap().into()
}

fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn an_editor_is_served_through_a_link_named_tilt() {
    let project = Project::new("");
    let extension = project.scratch(CACHED).join("greet/Tiltfile");
    project.write(&extension, "local('touch ran')\n\ndef greet(name):\n  'Says hello.'\n");
    project.write("my lib.star", "PORT = 80\n");
    let tilt = project.scratch("tilt");
    std::os::unix::fs::symlink(KILTER, &tilt).unwrap();
    let mut command = project.command(tilt.to_str().unwrap());
    command.args(["lsp", "start", "--debug"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut editor = Editor::new(server.stdout.take().unwrap(), server.stdin.take().unwrap());

    let (main, library) = (uri(project.path("Tiltfile")), uri(project.path("my lib.star")));
    let text = "load('ext://greet', 'greet')\r\nload('my lib.star', 'PORT')\r\nload('ext://', 'a')\r\n\
        local_resource('web', 'touch ran')\r\nprint('😀', greet(nmae=PORT))\r\ndocker_build('a', ";
    editor.open(&main, text);
    let found = editor.diagnostics(&main);
    let misspelled = "greet: unexpected keyword argument \"nmae\". Did you mean \"name\"?";
    assert_eq!(column(&found, "message"), [misspelled, "this bracket is never closed"]);
    assert_eq!(found[0]["range"]["start"], json!({"line": 4, "character": 18}));

    assert!(column(&editor.at("completion", &main, 5, 18), "label").contains(&json!("context=")));
    assert_eq!(column(&editor.at("completion", &main, 2, 12), "label"), ["ext://greet"]);
    assert_eq!(editor.at("signatureHelp", &main, 5, 18)["activeParameter"], 1);
    assert_has(
        editor.at("hover", &main, 4, 13)["contents"]["value"].as_str().unwrap(),
        "Says hello.",
    );
    let definition = editor.at("definition", &main, 4, 13);
    assert_eq!(definition["uri"], uri(&extension));
    assert_eq!(definition["range"]["start"], json!({"line": 2, "character": 4}));
    assert_eq!(editor.at("definition", &main, 4, 24)["uri"], library);
    assert_eq!(column(&editor.at("documentSymbol", &main, 0, 0), "name"), ["web (local_resource)"]);

    // What is typed in one file shows in those that load it, before it is saved.
    let change = json!([{"text": "load('my lib.star', 'PORT')"}]);
    editor.tell(
        "textDocument/didChange",
        json!({"textDocument": {"uri": main}, "contentChanges": change}),
    );
    assert_eq!(editor.diagnostics(&main), json!([]));
    editor.open(&library, "HOST = 'a'\n");
    assert_has(editor.diagnostics(&main)[0]["message"].as_str().unwrap(), "does not define");
    let change = json!([{"text": "PORT = 1"}]);
    editor.tell(
        "textDocument/didChange",
        json!({"textDocument": {"uri": library}, "contentChanges": change}),
    );
    assert_eq!(editor.diagnostics(&main), json!([]));
    editor.tell("textDocument/didClose", json!({"textDocument": {"uri": library}}));
    assert_eq!(editor.diagnostics(&main), json!([]));

    editor.tell("textDocument/didOpen", json!({"textDocument": 1}));
    editor.output.write_all(b"Content-Length: 3\r\n\r\n\"\xe9\"").unwrap();
    assert_eq!(editor.at("hover", "untitled:never-opened", 99, 99), Value::Null);
    assert_eq!(editor.ask("textDocument/rename", json!({})), Err(-32601));
    assert_eq!(editor.ask("shutdown", Value::Null), Ok(Value::Null));
    editor.tell("exit", Value::Null);
    let output = server.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_has(&String::from_utf8_lossy(&output.stderr), "textDocument/hover took");
    assert!(!project.path("ran").exists());
}

#[test]
fn editors_can_connect_to_a_port_on_loopback() {
    let project = Project::new("");
    let server = project.start("lsp start --address=:0");
    server.await_output("\n");
    let port = server.output().trim().strip_prefix("Listening on 127.0.0.1:").unwrap().to_owned();
    let connect = || {
        let stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        Editor::new(stream.try_clone().unwrap(), stream)
    };
    for mut editor in [connect(), connect()] {
        editor.open("untitled:a", "pritn(1)");
        assert_has(editor.diagnostics("untitled:a")[0]["message"].as_str().unwrap(), "\"print\"");
    }
}

#[test]
fn check_follows_the_projects_files_and_runs_nothing() {
    let project =
        Project::new("local('touch ran')\ninclude('web/Tiltfile')\ninclude('Tiltfile')\n");
    project.write("web/Tiltfile", "\n  \nk8s_resource('é', port_forward=80)\n");
    assert_eq!(
        project.fails("check"),
        "web/Tiltfile:3:19: error: k8s_resource: unexpected keyword argument \"port_forward\". \
         Did you mean \"port_forwards\"?\n"
    );
    project.write("web/Tiltfile", "local_resource('a', 'true', auto_init=None)\n");
    assert_has(&project.ok("check"), "web/Tiltfile:1:1: warning: this works in kilter but fails");
    project.fails("check --strict web/Tiltfile");
    assert!(!project.path("ran").exists());

    assert_has(&project.fails("check nothing"), "cannot read nothing");
    assert_has(&project.fails("check web"), "it is not a file");
    project.write("deep", format!("x = {}{}", "(".repeat(9999), ")".repeat(9999)));
    project.write("long", format!("x = 1{}\ny = os{}", "+1".repeat(2400), ".a".repeat(2400)));
    project.write("strays", "(\n".repeat(255) + &"]".repeat(200_000));
    assert_has(&project.fails("check strays"), "strays:255:1: error: this bracket is never closed");
    assert_has(&project.fails("check deep"), "brackets nest deeper than the limit");
    assert_has(&project.fails("check long"), "long:2:8: error: os has no field");
}

#[test]
fn check_copes_with_names_of_any_length() {
    let name = "a".repeat(400_000);
    let output = Project::new(&format!("{name}b = 1\n{name}c")).fails("check");
    assert!(output.starts_with("Tiltfile:2:1: error: ") && output.ends_with("is not defined\n"));
}

#[test]
fn the_plugin_for_vs_code_finds_the_place_of_a_failed_load() {
    let project = Project::new("x = 1\nfail('no')");
    let _instance = project.start("up");
    let place = format!("{}:2:1: ", project.path("Tiltfile").display());
    let query = "{.status.targets[?(@.name=='tiltfile:update')].state.terminated}";
    let ask = format!("$KILTER get \"-ojsonpath={query}\" session Tiltfile");
    crate::project::until("the error", || project.sh(&ask).stdout.contains(&place));
}

#[test]
fn check_raises_no_alarm_on_the_examples() {
    let testdata = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata");
    let find =
        format!("find {testdata:?} -name Tiltfile -print -exec $KILTER check --strict {{}} +");
    let output = Project::new("").sh(&find).expect_code(0).stdout;
    assert!(output.lines().count() >= 3, "{output}");
}

/// Each Tiltfile, and what its warning says that Tilt refuses.
fn only_in_kilter() -> Vec<(String, &'static str)> {
    let long = format!("print({})", "1,".repeat(256));
    let button = "v1alpha1.ui_button('b', text='t', location={'component_id': 'nav', 'component_type': 'Global'}";
    let nested = format!("{button}, inputs=[{{'name': 'a', 'bool': {{'true_string': None}}}}])");
    let cases = [
        ("v1alpha1.ui_bool_input_spec(false_string=None)", "None for \"false_string\""),
        (&nested, "None for \"true_string\""),
        (&format!("{button}, inputs=())"), "a value of type tuple for \"inputs\""),
        ("local_resource('a', 'true', auto_init=None)", "None for \"auto_init\""),
        ("local_resource('a', 'true', labels=blob('b'))", "a value of type blob for \"labels\""),
        (
            "k8s_custom_deploy('a', 'x', 'x', [], image_selector=None)",
            "None for \"image_selector\"",
        ),
        (
            &format!("{button}, inputs=[{{'name': 'a', 'choice': {{}}}}])"),
            "an input with no choices",
        ),
        ("v1alpha1.kubernetes_apply('a', apply_cmd={})", "an \"apply_cmd\" with no args"),
        ("v1alpha1.extension_repo('a', url='file:///a', git_subpath='b')", "a \"git_subpath\""),
        (
            "v1alpha1.cmd('a', args=['a'], readiness_probe={'handler': {'tcp_socket': {'port': 1}}})",
            "a probe's \"handler\"",
        ),
        (
            "k8s_resource('a', extra_pod_selectors=[None]); k8s_custom_deploy('a', 'x', 'x', [])",
            "None among",
        ),
        ("encode_yaml_stream(None)", "None for \"objs\""),
        ("os.environ.get('A', default='b')", "named arguments"),
        ("decode_json('[1e3]')", "the number 1e"),
        (&long, "more than 255 arguments"),
        ("\u{feff}pass", "a byte-order mark"),
    ];
    cases.into_iter().map(|(tiltfile, refused)| (tiltfile.to_owned(), refused)).collect()
}

#[test]
fn a_load_warns_of_what_tilt_refuses() {
    for (tiltfile, refused) in only_in_kilter() {
        let output = Project::new(&tiltfile).run("plan").expect_code(0).stderr;
        assert_has(&output, "Tiltfile:1:1: this works in kilter but fails in Tilt");
        assert_has(&output, &format!("refuses {refused}"));
    }
}

#[test]
#[ignore = "needs the rig"]
fn tilt_refuses_what_a_load_warns_of() {
    let project = Project::on_rig("");
    for (tiltfile, _) in only_in_kilter() {
        project.write("Tiltfile", format!("{tiltfile}\nallow_k8s_contexts('rig')"));
        let output = project.sh("tilt alpha tiltfile-result").expect_code(5).all();
        assert_has(&output, "Tiltfile:1:");
    }
}
