use std::time::Duration;

use serde_json::json;

use super::*;

#[test]
fn paths_and_encodings_follow_go() {
    assert_values(&[
        ("[os.path.basename(p) for p in ('a/b/', '', '/')]", r#"["b", ".", "/"]"#),
        ("[os.path.dirname(p) for p in ('a', 'a/b/', '/a')]", r#"[".", "a/b", "/"]"#),
        ("[os.path.join(), os.path.join('a', '', '/b', '../c')]", r#"["", "a/c"]"#),
        ("os.path.relpath('/a/b', '/a/c/d')", r#""../../b""#),
        ("[shlex.quote(w) for w in ('a=b', '', \"it's\")]", r#"["a=b", "''", "'it'\"'\"'s'"]"#),
        ("encode_json({'b': 1.0, 'a': '<'})", r#""{\n  \"a\": \"\\u003c\",\n  \"b\": 1\n}\n""#),
        (
            "decode_json('[1, 1.0, -123456789012345678901234567890]')",
            "[1, 1.0, -123456789012345678901234567890]",
        ),
        ("decode_yaml_stream('a: yes\\n---\\n---\\n010')", r#"[{"a": True}, 8]"#),
        ("str(encode_yaml_stream([{'a': 'no'}, [0.5]]))", r#""a: \"no\"\n---\n- 0.5\n""#),
        ("(read_json('x', None), str(read_file('x', 'd')), listdir('x'))", r#"(None, "d", [])"#),
        ("(link('a.b/c').url, link('localhost:80', 'n').name)", r#"("http://a.b/c", "n")"#),
        ("probe(period_secs=2, exec=exec_action(['a'])).exec.command", r#"["a"]"#),
        ("v1alpha1.ui_input_spec('n', text={})", r#"{"name": "n", "text": {}}"#),
    ]);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    assert_errors(&[
        ("local_resource('a')", "both were empty"),
        ("local_resource('a', serve_cmd='b', dir='.')", "serve_dir"),
        ("local_resource('a/b', 'c')", "invalid value"),
        ("local_resource('a', 'b', labels='-x')", "Invalid label"),
        (
            "local_resource('a', 'b')\nlocal_resource('a', 'b')",
            "Tiltfile:2:1: local_resource: local_resource named \"a\" already exists",
        ),
        ("local_resource('a', 'b', resource_deps='c')", "got string, want list"),
        ("local_resource('a', 'b', resource_deps=['a'])", "on itself"),
        (
            "local_resource('a', 'x', resource_deps=['b'])\nlocal_resource('b', 'x', resource_deps=['a'])",
            "a -> b -> a",
        ),
        ("probe()", "exactly one of"),
        ("link('127.0.0.1:80')", "needs a scheme"),
        ("read_file('nope')", "no such file"),
        ("decode_json('{\\n1')", "text:2:1: invalid JSON"),
        ("decode_yaml('a\\n---\\nb')", "expected one YAML document"),
        ("x = []\nx.append(x)\nencode_json(x)", "holds itself"),
        ("encode_yaml((1,))", "type tuple"),
        ("os.environ['KILTER_NOT_SET']", "not in environ"),
        (
            "trigger_mode(TRIGGER_MODE_AUTO)\ntrigger_mode(TRIGGER_MODE_AUTO)",
            "already called at Tiltfile:1:1",
        ),
        ("update_settings(max_parallel_updates=0)", "at least 1"),
        ("ci_settings(timeout='1d')", "not a duration"),
        ("version_settings(constraint='>=0.22')", "cannot parse"),
        ("version_settings(constraint='<0.30.0 || >= 1.0.0')", "doesn't match"),
        ("default_registry('me')", "domain or port"),
        ("enable_feature('x')", "Unknown feature flag"),
        ("v1alpha1.cmd('a', start_on={'buttons': []})", "Unexpected attribute name"),
        ("v1alpha1.ui_button('a', text='t')", "location"),
        (
            "v1alpha1.config_map('a')\nv1alpha1.config_map('a', data={'k': 'v'})",
            "already registered",
        ),
        (
            "local('echo out; echo err >&2; exit 3', quiet=True)",
            "exit status 3\nstdout:\nout\nstderr:\nerr",
        ),
    ]);
}

#[test]
fn a_local_resource_keeps_all_its_arguments() {
    let project = project(
        "local_resource('a', ' make ', deps='src/../lib', ignore=['*.o'], env={'K': 'v'}, dir='d', serve_cmd=['s', 'x'],
  labels=['z', 'y', 'z'], links='x.y', auto_init=False, resource_deps=['gone'],
  readiness_probe=probe(period_secs=2, http_get=http_get_action(80, path='up')))
trigger_mode(TRIGGER_MODE_MANUAL)",
    );
    let (dir, second) = (&project.dir, Duration::from_secs(1));
    let local = Local {
        cmd: Some(Cmd {
            env: vec![("K".into(), "v".into())],
            ..Cmd::shell("make").in_dir(dir.join("d"))
        }),
        serve_cmd: Some(Cmd::new(["s", "x"]).in_dir(dir)),
        readiness_probe: Some(Probe {
            action: ProbeAction::HttpGet {
                url: "http://localhost:80/up".into(),
                headers: Vec::new(),
            },
            initial_delay: Duration::ZERO,
            timeout: second,
            period: 2 * second,
            success_threshold: 1,
            failure_threshold: 3,
        }),
        deps: FileSet {
            paths: vec![dir.join("lib")],
            ignores: vec![IgnoreRules { base: dir.clone(), patterns: vec!["*.o".into()] }],
        },
        allow_parallel: false,
    };
    let expected = Resource {
        labels: vec!["y".into(), "z".into()],
        links: vec![Link::new("http://x.y", "")],
        trigger_mode: TriggerMode::Manual,
        auto_init: false,
        ..Resource::new("a", Kind::Local(local.into()))
    };
    assert_eq!(*project.plan().resources[0], expected);
    assert!(project.log().contains("unknown resource gone"));
}

#[test]
fn commands_see_the_environment_and_bytes_pass_unharmed() {
    let project = project(
        "os.putenv('A', '1')
os.environ['B'] = '2'
os.environ.update({'C': '3'}, D='4')
os.environ.pop('D')
print(local('echo $A$B$C$D$E; cat | od -An -tx1', env={'E': '5'}, stdin=read_file('bin'), quiet=True, echo_off=True))",
    );
    fs::write(project.dir.join("bin"), [0xff]).unwrap();
    assert_eq!(project.printed().split_whitespace().collect::<Vec<_>>(), ["1235", "ff"]);
    assert!(std::env::var("A").is_err());
}

#[test]
fn config_merges_its_file_and_args() {
    let tiltfile = "config.define_string_list('run', args=True)
config.define_string('env')
config.define_bool('debug')
config.define_object('extra')
config.define_string('unset')
print(sorted(config.parse().items()))";
    let parse = |args| {
        project(tiltfile)
            .with("tilt_config.json", r#"{"run": ["z"], "extra": {"n": 1}}"#)
            .args(args)
    };
    assert_eq!(
        parse(&["a", "--env", "dev", "--debug", "--", "--b"]).printed().trim_end(),
        r#"[("debug", True), ("env", "dev"), ("extra", {"n": 1.0}), ("run", ["a", "--b"])]"#
    );
    assert!(parse(&["--nope"]).error().contains("unknown flag: --nope\nUsage:\n  --env string"));
    assert!(parse(&["--env=a", "--env=b"]).error().contains("only be specified once"));
}

#[test]
fn args_choose_resources_with_their_dependencies() {
    let three = "local_resource('a', 'x')\nlocal_resource('b', 'x', resource_deps=['a'])\nlocal_resource('c', 'x')\n";
    let disabled = |extra: &str, args| {
        Vec::from_iter(
            project(&format!("{three}{extra}"))
                .args(args)
                .plan()
                .disabled
                .iter()
                .map(Name::to_string),
        )
    };
    assert_eq!(disabled("", &["b"]), ["c"]);
    assert_eq!(disabled("config.set_enabled_resources(['c'])", &["b"]), ["a", "b"]);
    assert_eq!(disabled("config.clear_enabled_resources()", &[]), ["a", "b", "c"]);
    assert!(
        disabled("config.clear_enabled_resources()\nconfig.set_enabled_resources([])", &[])
            .is_empty()
    );
    assert!(project(three).args(&["d"]).error().contains("could not be found: \"d\""));
}

#[test]
fn settings_reach_the_plan() {
    let project = project(
        "update_settings(max_parallel_updates=9, k8s_server_side_apply='true')
update_settings(k8s_upsert_timeout_secs=5)
ci_settings(timeout='1h.5m')
docker_prune_settings(num_builds=4)
default_registry('localhost:5000', single_name='all')
version_settings(constraint='>=0.30.0 <1.x')
watch_settings(ignore='tmp')",
    )
    .with(".tiltignore", "# none\n*.log");
    let load = project.load();
    let options = &load.plan.unwrap().options;
    assert_eq!(
        (options.max_parallel_updates, options.server_side_apply, options.upsert_timeout.as_secs()),
        (Some(9), true, 5)
    );
    assert_eq!(
        (options.ci.timeout, options.prune.num_builds),
        (Some(Duration::from_secs(3630)), Some(4))
    );
    assert_eq!(options.default_registry.as_ref().unwrap().single_name.as_deref(), Some("all"));
    assert_eq!(
        Vec::from_iter(load.watch_ignores.iter().map(|rules| &rules.patterns[0])),
        ["*.log", "tmp"]
    );
}

#[test]
fn api_objects_are_spelled_as_in_tilts_api() {
    let project = project(
        "v1alpha1.cmd('c', args=['a'], annotations={'k': 'v'}, start_on=v1alpha1.start_on_spec(ui_buttons=['b']),
  readiness_probe=v1alpha1.probe(handler={'tcp_socket': {'port': 1}}))
v1alpha1.ui_button('b', text='t', location={'component_id': 'nav', 'component_type': 'Global'})",
    );
    let objects = &project.plan().objects;
    assert_eq!(objects[0].to_json()["metadata"], json!({"name": "c", "annotations": {"k": "v"}}));
    assert_eq!(
        objects[0].to_json()["spec"],
        json!({"args": ["a"], "dir": project.dir, "startOn": {"uiButtons": ["b"]}, "readinessProbe": {"tcpSocket": {"port": 1}}})
    );
    assert_eq!(
        objects[1].to_json()["spec"]["location"],
        json!({"componentID": "nav", "componentType": "Global"})
    );
}

#[test]
fn an_extension_that_is_not_loaded_runs_as_its_own_tiltfile() {
    let project = project(
        "v1alpha1.extension_repo('default', url='file://' + os.path.abspath('repo'), load_host='mine')
v1alpha1.extension('lib', repo_name='default', repo_path='lib')
v1alpha1.extension('own', repo_name='default', repo_path='server', args=['--port=1'])
v1alpha1.extension('lost', repo_name='default', repo_path='nothing')
v1alpha1.extension('orphan', repo_name='other', repo_path='server')
load('ext://lib', 'a')
load('ext://mine/lib', b='a')",
    )
    .with("repo/lib/Tiltfile", "a = 1")
    .with("repo/server/Tiltfile", "config.define_string('port')\nlocal_resource('s' + config.parse()['port'], 'x')");
    let plan = project.plan();
    assert_eq!(names(&plan), ["own", "lost", "orphan"]);
    let load = |index: usize| match &plan.resources[index].kind {
        Kind::Tiltfile(tiltfile) => project.load_from(tiltfile).plan,
        other => panic!("{other:?}"),
    };
    let own = load(0).unwrap();
    assert_eq!((names(&own), &own.resources[0].labels), (vec!["s1"], &plan.resources[0].labels));
    assert_eq!(own.resources[0].labels, ["extension.own"]);
    assert!(load(1).unwrap_err().contains("no extension tiltfile found at"));
    assert!(load(2).unwrap_err().contains("no extension_repo is named \"other\""));
}

#[test]
fn a_builtin_prints_as_a_method_or_a_function() {
    let tiltfile = "repo = local_git_repo('.')\n\
        print(len, 'a'.join, [].pop, os.environ.get, repo.paths, sep='\\n')\n\
        print(repo.paths('a/../b'))";
    let project = project(tiltfile).with(".git/HEAD", "");
    let expected = [
        "<built-in function len>",
        "<built-in method join of string value>",
        "<built-in method pop of list value>",
        "<built-in method get of environ value>",
        "<built-in function paths>",
        &project.dir.join("b").display().to_string(),
    ];
    assert_eq!(project.printed().lines().collect::<Vec<_>>(), expected);
}
