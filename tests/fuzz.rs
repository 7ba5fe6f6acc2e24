//! Feeds mutated input to every parser that kilter has of its own. None may panic or hang.
//!
//! `KILTER_FUZZ_ROUNDS` sets how many inputs each gets, and `KILTER_FUZZ_SEED` which.

use std::{path::Path, sync::mpsc, time::Duration};

use fastrand::Rng;
use kilter::fuzzing::{
    dockerfile::Dockerfile, jsonpath::Template, patterns::Ignores, reference::Reference, *,
};
use serde_json::json;

const AWKWARD: [&str; 24] = [
    "\n",
    "\r\n",
    "\t",
    " ",
    "\0",
    "\\",
    "é",
    "😀",
    "\u{feff}",
    "\u{1b}",
    "\"",
    "'",
    "-1",
    "0",
    "99999999999999999999",
    "1e999",
    "{",
    "}",
    "[",
    "]",
    "(",
    "*",
    ":",
    "%",
];
/// One input that takes this long counts as a hang.
const PATIENCE: Duration = Duration::from_secs(60);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn mutated(corpus: &[&str], rng: &mut Rng) -> String {
    let span = |text: &str, rng: &mut Rng| {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        start..text.ceil_char_boundary(start + rng.choice([0, 0, 1, 1, 3, 12]).unwrap())
    };
    let mut text = rng.choice(corpus).unwrap().to_string();
    for _ in 0..rng.usize(1..4) {
        let donor = rng.choice(corpus).unwrap();
        let piece = match rng.u8(..5) {
            0 => String::new(),
            1 => rng.char(' '..='~').into(),
            2 => rng.choice(AWKWARD).unwrap().into(),
            3 => donor[span(donor, rng)].into(),
            _ => donor[span(donor, rng)].repeat(rng.usize(2..300)),
        };
        text.replace_range(span(&text, rng), &piece);
    }
    text
}

fn fuzz(corpus: &'static [&'static str], check: impl Fn(&str) + Send + 'static) {
    let (starting, started) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let mut rng = Rng::with_seed(setting("KILTER_FUZZ_SEED", 1));
        for _ in 0..setting("KILTER_FUZZ_ROUNDS", 200) {
            let input = mutated(corpus, &mut rng);
            starting.send(input.clone()).unwrap();
            check(&input);
        }
    });
    let mut last = String::new();
    loop {
        match started.recv_timeout(PATIENCE) {
            Ok(input) => last = input,
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("hangs on {last:?}"),
            Err(_) => return assert!(worker.join().is_ok(), "fails on {last:?}"),
        }
    }
}

/// Loads the Tiltfile and args that `make` gives for each input. None of them runs a command.
fn fuzz_load(corpus: &'static [&'static str], make: fn(&str) -> (String, Vec<String>)) {
    let (dir, store) = (tempfile::tempdir().unwrap(), Store::temporary().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let loader = Loader::new("down", None).evaluating_with(env!("CARGO_BIN_EXE_kilter").into());
    let host = Host::from_env();
    fuzz(corpus, move |input| {
        let ((text, args), path) = (make(input), dir.path().join("Tiltfile"));
        std::fs::write(&path, text).unwrap();
        std::fs::write(dir.path().join("input"), input).unwrap();
        let scope = Scope::new(host.clone(), store.log(&Name::tiltfile(), Source::Build));
        let (tiltfile, cancel) =
            (Tiltfile { origin: Origin::Main(path), args }, scope.cancel.clone());
        // A mutation may make a loop endless, and then it must be possible to cancel it.
        let timer = runtime.spawn(async move {
            tokio::time::sleep(Duration::from_millis(200)).await;
            cancel.cancel();
        });
        if let Err(error) = runtime.block_on(loader.load(&tiltfile, scope)).plan {
            assert!(!error.contains("the load crashed"), "{error}");
        }
        timer.abort();
    });
}

#[test]
fn starlark() {
    let corpus = &[
        "i = 0\nwhile i < 3:\n\ti += 1  # é\n\tif i: continue\nx = [1, 2].pop(-1) + len('é'[0:1])\n",
        "def assert(a, *b, **c):\n  return r'\\'' + '''\\x41\n'''\nassert(struct(a=1).a, **dict(os.environ))\n",
        "print('%(a)s %% %r %c' % {'a': 1.5}, '{0!r}{{{k:}'.format([1], k=2), '%d %x' % (1, 2), sep='')",
        "'aéb'.rfind('b', -1, 9) + 'a b'.replace(' ', '', 1).lstrip('a').count('', 1)\n'éa'[-1:][::-1]",
        "os.path.relpath(os.path.join('/a', '../b'), os.path.dirname('/c/'))\nlink('http://a:80/b')",
        "decode_json(encode_json({'a': [1e21, -2, None]}))\nci_settings(timeout='1h')\nport_forward(1, 2)",
    ];
    fuzz_load(corpus, |input| (input.into(), Vec::new()));
}

#[test]
fn manifests() {
    let corpus = &[
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a, annotations: {helm.sh/hook: test}}\nspec:\n  template:\n    \
         metadata: {labels: {a: b}}\n    spec: {containers: [{image: 'a:1', env: [{value: a}]}]}\n---\n\
         {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {selector: {a: b}}}",
        "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, data: {a: aHVudGVyMjI=}, stringData: {b: \"x\\nlonger\"}}]}",
    ];
    const TILTFILE: &str = "custom_build('a', 'x', [], match_in_env_vars=True)\n\
        k8s_yaml(filter_yaml('input', labels={'a': 'b'})[1])";
    fuzz_load(corpus, |_| (TILTFILE.into(), Vec::new()));
}

#[test]
fn tiltfile_args() {
    const TILTFILE: &str = "config.define_string_list('l', args=True)\nconfig.define_bool('b')\n\
        config.define_object('o')\nconfig.define_string('s')\nconfig.parse()";
    fuzz_load(&["a --b=true --s x --o={\"k\":[1.5,2]} -- --b"], |input| {
        (TILTFILE.into(), input.split(' ').map(Into::into).collect())
    });
}

#[test]
fn version_constraints() {
    const TILTFILE: &str = "version_settings(constraint=str(read_file('input')))";
    fuzz_load(&[">=0.30.0 <1.x || != 0.2.x 1.0.0-rc.1"], |_| (TILTFILE.into(), Vec::new()));
}

#[test]
fn yaml_round_trips() {
    let corpus = &[
        "a: &x [yes, 010, 0x1f, 1_0, -1.5e3, ~, -, '1:30', \"\\u00e9\\n\"]#c\nb:\n  <<: {c: *x}\n  d: |+\n    e\n\n--- # f\n? g\n: !!str 1\n",
        "{\"a\": [1.0, 123456789012345678901234567890, \"\\t\"]}\n{\"b\": {}}",
    ];
    fuzz(corpus, |input| {
        for value in yaml::decode_stream(input).unwrap_or_default() {
            assert_eq!(yaml::decode_stream(&yaml::encode(&value)).unwrap(), [value]);
        }
        let text = json!({input: [input]});
        assert_eq!(yaml::decode_stream(&yaml::encode(&text)).unwrap(), [text]);
    });
}

#[test]
fn json_paths() {
    let corpus =
        &[r#"x{range .a[*]}{.b\.c}{"\n"}{end}{$..d}{.a[-1:2:1]['b\.c',0]}{.a[?(@.d>=1)].*}"#];
    let value = json!({"a": [{"b.c": "é", "d": 1}, {"d": [{"d": null}]}]});
    fuzz(corpus, move |input| {
        if let Ok(template) = Template::parse(input) {
            template.render(&value);
            assert!(
                template.pointers(&value).iter().all(|pointer| value.pointer(pointer).is_some())
            );
        }
    });
}

#[test]
fn api_objects() {
    let corpus = &[
        "kind: Cmd\nspec: {args: [a], env: [a=b], startOn: {startAfter: '2030-01-01T00:00:00Z'}, readinessProbe: {httpGet: {port: 1}}}",
        "kind: UIButton\nspec: {text: t, location: {componentID: a, componentType: resource}, inputs: [{choice: {choices: [a]}}]}",
        "kind: KubernetesApply\nspec: {yaml: '{apiVersion: a, kind: b, i: c}', timeout: 1s, imageLocators: [{path: '{.i}'}]}",
        "kind: FileWatch\nspec: {watchedPaths: [a], ignores: [{basePath: b, patterns: ['*']}]}",
    ];
    fuzz(corpus, |input| {
        let text = format!("apiVersion: tilt.dev/v1alpha1\nmetadata: {{name: a}}\n{input}");
        for body in yaml::decode_stream(&text).unwrap_or_default() {
            let compile = |body, dir| {
                compile_object(Declaration::from_json(&body)?, Path::new(dir), &[], &[])
            };
            if let Ok(object) = compile(body, "/base") {
                assert_eq!(compile(object.to_json(), "/other").unwrap(), object);
            }
        }
    });
}

#[test]
fn ignore_patterns() {
    fuzz(&["# c\n**/*.go\n!a/[b-d]?/\\*\n/a/../b/**\n[^é]\n"], |input| {
        let rules = IgnoreRules { base: "/base".into(), patterns: patterns::parse(input) };
        if let Ok(ignores) = Ignores::new(&[rules]) {
            for dir in ["/base", "/base/a", "/base/a/bc", "/base/é", "/other"].map(Path::new) {
                assert!(!ignores.ignores_tree(dir) || ignores.ignores(&dir.join("x.go")));
            }
        }
    });
}

#[test]
fn image_references() {
    let corpus = &[
        "localhost:5000/a_b/c-d.e:v1",
        "[::1]:80/a",
        "docker.io/library/a@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
    ];
    fuzz(corpus, |input| {
        if let Ok(reference) = Reference::parse(input) {
            assert_eq!(Reference::parse(&reference.to_string()).unwrap(), reference);
        }
    });
}

#[test]
fn dockerfiles() {
    let corpus = &[
        "# escape=\\\nARG A=\"a\" B=${A:-b}$A\nFROM --platform=x ${B:+c}/d AS e\nCOPY --from=f \\\n . .\n\
        RUN --mount=from=g <<H\ni\nH\nFROM e\n",
    ];
    fuzz(corpus, |input| {
        let args = [("A".into(), "z".into())];
        _ = (
            dockerfile::images(input, &args),
            dockerfile::with_arg(input, "B", "'$", |c| c == '$'),
        );
        _ = dockerfile::BuildOptions::default().reads(input);
        let file = Dockerfile::parse(input, &args);
        let breaks = |text: &str| text.matches('\n').count();
        assert_eq!(breaks(&file.rewrite(|_| Some("other".into()))), breaks(input));
        assert_eq!(file.rewrite(|_| None), input.trim_start_matches('\u{feff}'));
    });
}

#[test]
fn durations() {
    fuzz(&["1h30.5m", "300ms", "0", ".5µs"], |input| _ = parse_duration(input).map(brief));
}

#[test]
fn settings_files() {
    let dir = tempfile::tempdir().unwrap();
    let corpus = &[
        "watch: {debounce: 10ms}\nprofiles: {p: [a]}\nresources:\n  '*': {retries: 2, stop: {signal: INT, grace: 3s}}\n\
        images: {'*': {builder: shipwright, strategy: s}}\n",
    ];
    fuzz(corpus, move |input| {
        std::fs::write(dir.path().join("kilter.yaml"), input).unwrap();
        _ = read_settings(dir.path(), Some(&Plan::default()));
    });
}

#[test]
fn terminal_output() {
    let corpus = &[
        "a\u{1b}[1;38;2;1;2;3mé\u{1b}[0m\rb\u{8}\t\u{1b}[2K\u{1b}[3D\u{1b}]8;;x\u{7}c\u{1b}[38;5;200m\n\u{1b}[5Gd",
    ];
    fuzz(corpus, |input| {
        let store = Store::temporary().unwrap();
        let mut stream = store.log(&Name::tiltfile(), Source::Build).stream();
        input.as_bytes().chunks(7).for_each(|chunk| stream.write(chunk));
        drop(stream);
        let text = store.reader().text(&Name::tiltfile()) + &plain(input);
        assert!(!text.contains(['\u{1b}', '\r', '\u{7}']), "{text:?}");
    });
}
