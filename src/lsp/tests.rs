//! The analysis, on texts in memory. In a text, `‸` marks the cursor.

use std::rc::Rc;

use itertools::Itertools;
use lsp_types::{HoverContents, ParameterLabel, Position};

use super::{
    answers, completion::completions, file::File, meaning::Place, problems::problems,
    workspace::Workspace,
};

const LIBRARY: &str = "load('nowhere', 'borrowed')
PORT = 80
_hidden = 1
def deploy(name, replicas=1, *, wait=False):
    '''Deploys one service.

    It waits if asked.
    '''
";

fn open(text: &str) -> (Workspace, Rc<File>) {
    let file = |name: &str, text| Rc::new(File::new(format!("/none/{name}").as_ref(), text));
    let (mut workspace, main) = (Workspace::default(), file("Tiltfile", text));
    workspace.open.extend([("a".into(), main.clone()), ("b".into(), file("lib.star", LIBRARY))]);
    (workspace, main)
}

/// Each as `LINE: what it marks: message`.
fn reported(text: &str) -> Vec<String> {
    let (workspace, file) = open(text);
    let show = |it: super::recover::Problem| {
        let line = file.line_up_to(it.range.start).0 + 1;
        format!("{line}: {}: {}", &file.text[it.range], it.message)
    };
    problems(&workspace, &file).into_iter().map(show).collect()
}

fn at<T>(text: &str, ask: impl Fn(Place) -> T) -> T {
    let (workspace, file) = open(&text.replace('‸', ""));
    ask(Place::new(&workspace, &file, text.find('‸').unwrap()))
}

#[track_caller]
fn assert_reported(text: &str, starts: &[&str]) {
    let found = reported(text);
    let fits = found.len() == starts.len()
        && found.iter().zip(starts).all(|(found, start)| found.starts_with(start));
    assert!(fits, "{text}\n{found:#?}");
}

#[test]
fn the_whole_dialect_raises_no_alarm() {
    for text in [
        "n = 3\nwhile n > 0:\n\tn -= 1\n\tif n: continue\n\telse: break",
        "assert = 1\ngröße = assert\nprint(größe, r'\\d', __file__, __name__)",
        "def f():\n  return later\nlater = 1",
        "local = local\nlocal('x', nonsense=1)",
        "print([y for x in [[1]] for y in x if y], {k: v for k, v in {}.items()})",
        "f = lambda a, *b, **c: (a, b, c)\ndef g(x):\n  def h(): return x\n  return h",
        "if os.name:\n  def f(a): pass\nelse:\n  def f(): pass\nf()",
        "docker_build(*['a'], **{})\nx = {}\nx[1, 2] = 3\nfor a, b in (1, 2), (3, 4): pass",
        "if hasattr(config, 'future'):\n  config.future()",
        "x = 1 + \\\n2\ny = [\n1,\n]\nz = '''\n(\n'''\r\nif x: # (\r\n\r\n  pass",
        "local('make lib')\nload('made.star', 'a')\nload('ext://not-in-the-cache', 'b')\na(b)",
        "load('lib.star', 'PORT', go='deploy')\ngo('a', PORT, wait=True)",
        "os.environ.get('A', 'b').anything\nsync('a', str(local('b')))",
    ] {
        assert_reported(text, &[]);
    }
}

#[test]
fn mistakes_are_marked_with_the_nearest_match() {
    for (text, expected) in [
        (
            "docker_biuld('a', '.')",
            r#"docker_biuld: "docker_biuld" is not defined. Did you mean "docker_build"?"#,
        ),
        ("def f(name): print(nmae)", r#"nmae: "nmae" is not defined. Did you mean "name"?"#),
        ("x = [i for i in []] + i", r#"i: "i" is not defined"#),
        ("f(); f = 1", r#"f: "f" is used above its definition"#),
        (
            "os.path.exist('a')",
            r#"exist: os.path has no field or method "exist". Did you mean "exists"?"#,
        ),
        (
            "local_resource('a', dep=[])",
            r#"dep: local_resource: unexpected keyword argument "dep". Did you mean "deps"?"#,
        ),
        ("docker_build('a', contxt='.')", "contxt: docker_build: unexpected"),
        ("docker_build('a')", "docker_build: docker_build: missing argument for context"),
        ("blob('a', 'b', 'c')", "'c': blob: got 3 arguments, want at most 1"),
        ("k8s_kind('a', 'b')", "'b': k8s_kind: got 2 arguments"),
        ("blob('a', input='b')", "input: blob: got multiple values"),
        ("len(value=[])", "value: len: takes no named arguments"),
        (
            "sync(local('a'), '/')",
            r#"local('a'): sync: for parameter "local_path": got blob, want string"#,
        ),
        ("local_resource('a', resource_deps='b')", "'b': local_resource: for parameter"),
        (
            "local_resource('a', auto_init=None)",
            "local_resource: this works in kilter but fails in Tilt",
        ),
        ("\u{feff}pass", ": this works in kilter but fails in Tilt"),
        (
            "load('lib.star', 'deplo')",
            r#"'deplo': lib.star does not define "deplo". Did you mean "deploy"?"#,
        ),
        ("load('lib.star', 'borrowed')", "'borrowed': lib.star does not define"),
        ("load('lib.star', '_hidden')", "'_hidden': \"_hidden\" cannot be loaded"),
        ("load('lib.star', 'deploy'); deploy('a', 1, True)", "True: deploy: got 3 arguments"),
        ("load('gone.star', 'a')", "'gone.star': cannot read gone.star"),
    ] {
        assert_reported(text, &[&format!("1: {expected}")]);
    }
}

#[test]
fn a_broken_statement_is_one_error_and_hides_no_other() {
    for (broken, expected) in [
        ("x = docker_build('a', ", "2: (: this bracket is never closed"),
        ("x = f(a=[\n  sync('a',\n])", "3: (: this bracket is never closed"),
        ("x = 'abc", "2: 'abc: this string is never closed"),
        ("x = ", "2: =: "),
        ("x = os.", "2: .: "),
        ("x = 1)", "2: ): "),
        ("x = '\\d'", "2: '\\d': invalid escape"),
        ("def x():", "2: :: an indented block must follow"),
        ("def x(a b):\n  return a", "2: b: "),
        ("if a\n  x = 1\nelif a:\n  pass\nelse:\n  pass", "2: a: "),
        ("def x():\n  a.\n  return 1", "3: .: "),
        ("  x = 1\n  y = 2", "2: x: "),
        ("x = 1\nreturn", "3: return: "),
        ("x = 1\nwhile", "3: while: "),
    ] {
        let text = format!("a = 1\n{broken}\nprint(a, x, nobody)");
        assert_reported(&text, &[expected, &format!("{}: nobody", text.lines().count())]);
    }
}

#[test]
fn completion_fits_the_place() {
    for (text, has, lacks) in [
        ("port = 1\ndock‸", "docker_build port os while", "os.path ref="),
        ("def f(arg):\n  inner = 1\n  print(‸\nouter = 1", "arg inner outer", ""),
        ("def f(arg):\n  pass\n  ‸\nouter = 1", "arg outer", ""),
        ("def f(arg):\n  pass\n‸", "f", "arg"),
        ("docker_build('a', pull=True, ‸", "context= target=", "ref= pull="),
        ("docker_build(\n  'a',\n  li‸\n)", "live_update=", ""),
        ("docker_build('a', live_update=[sync(‸", "local_path=", "context="),
        ("docker_build('a', live_update=[‸", "sync", "context="),
        ("docker_build(ref=‸", "str", "context="),
        ("os.path.‸", "join exists", "getenv"),
        ("os.environ.g‸", "get", "split"),
        ("x = []\nx.‸", "append", "split"),
        ("', '.‸", "join", "append"),
        ("x = x.strip()\nx.‸", "strip append", ""),
        ("load('lib.star', '‸')", "deploy PORT", "_hidden borrowed docker_build"),
        ("load('lib.star', 'deploy')\ndeploy(‸", "deploy name= wait=", "PORT"),
        ("# dock‸", "", "docker_build"),
        ("print('dock‸')", "", "docker_build"),
    ] {
        let labels = at(text, completions).into_iter().map(|item| item.label).collect_vec();
        let offers = |label: &str| labels.iter().any(|it| it == label);
        let fits = has.split_whitespace().all(offers) && !lacks.split_whitespace().any(offers);
        assert!(fits, "{text}\n{labels:?}");
    }
}

#[test]
fn signature_help_marks_the_parameter_being_typed() {
    for (text, expected) in [
        ("docker_build(‸", Some("ref")),
        ("docker_build('a,b', ‸", Some("context")),
        ("docker_build('a', only=['x', ‸", Some("only=[]")),
        ("docker_build(str(1), '.', pull=Tr‸)", Some("pull=False")),
        ("docker_build('a', pull=True, ‸", None),
        ("os.path.join('a', 'b', ‸)", Some("*parts")),
        ("def é(a, b='ü', c=2): pass\né(1, 2, ‸", Some("c=2")),
    ] {
        let signature = at(text, answers::signature_help).unwrap().signatures.remove(0);
        let param = signature
            .parameters
            .unwrap()
            .into_iter()
            .nth(signature.active_parameter.unwrap() as usize);
        let marked = param.map(|param| {
            let ParameterLabel::LabelOffsets([start, end]) = param.label else { panic!() };
            String::from_utf16_lossy(
                &signature.label.encode_utf16().collect_vec()[start as usize..end as usize],
            )
        });
        assert_eq!(marked.as_deref(), expected, "{text}");
    }
    assert!(at("docker_build('a', '.')‸", answers::signature_help).is_none());
}

#[test]
fn hover_and_definition_follow_a_name() {
    for (text, shown, defined) in [
        ("‸sync('a', 'b')", "mirrors changed files", None),
        ("os.path.jo‸in()", "os.path.join(*parts) -> string", None),
        ("local('a', qu‸iet=True)", "`quiet` (`bool`)", None),
        ("x = [1]\ndef f(x):\n  return x‸", "a parameter", Some(("Tiltfile", 2))),
        ("‸x = [1]", "x = [1]", Some(("Tiltfile", 1))),
        ("load('lib.star', go='deploy')\ng‸o(", "service.\n\nIt waits", Some(("lib.star", 4))),
        ("load('lib.star', 'PO‸RT')", "PORT = 80", Some(("lib.star", 2))),
        ("load('lib.star', 'deploy')\ndeploy(wa‸it=1)", "wait=False", Some(("lib.star", 4))),
        ("include('li‸b.star')", "lib.star", Some(("lib.star", 1))),
    ] {
        let HoverContents::Markup(hover) = at(text, answers::hover).expect(text).contents else {
            panic!()
        };
        assert!(hover.value.contains(shown), "{text}\n{}", hover.value);
        let found = at(text, answers::definition);
        let found = found.as_ref().map(|(file, range)| {
            (file.path.file_name().unwrap().to_str().unwrap(), file.line_up_to(range.start).0 + 1)
        });
        assert_eq!(found, defined, "{text}");
    }
}

#[test]
fn columns_count_utf16() {
    let file = File::new("".as_ref(), "a\r\n'😀é' + b");
    let offset = file.text.find('b').unwrap();
    assert_eq!(file.span(&(offset..offset)).start, Position::new(1, 8));
    assert_eq!(file.offset(Position::new(1, 8)), offset);
    assert_eq!(
        [file.offset(Position::new(0, 9)), file.offset(Position::new(9, 0))],
        [1, offset + 1]
    );
}

#[test]
fn any_text_gets_answers_and_an_error_only_if_a_load_would_refuse_it() {
    let pieces = "def f(a, b=1):|\n|\n|\n  |\n\t|x| = |if x:|else:|while |(|)|[|]|,|.|'|'a'|'''|\\|#|é|😀|os|\
        load('lib.star', |lambda |for x in x|:|pass|1|*|local|r| |\r\n|;|{|}";
    let (pieces, mut random) = (pieces.split('|').collect_vec(), fastrand::Rng::with_seed(1));
    for _ in 0..3000 {
        let text = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).join("");
        let (workspace, file) = open(&text);
        let parses = crate::tiltfile::dialect::Parsed::new("", &file.text).is_ok();
        assert_eq!(file.syntax_problems.is_empty(), parses, "{text:?}");
        problems(&workspace, &file).iter().for_each(|problem| _ = file.span(&problem.range));
        let offset = file.offset(Position::new(random.u32(..3), random.u32(..20)));
        let place = Place::new(&workspace, &file, offset);
        _ = (answers::hover(place), answers::definition(place), answers::signature_help(place));
        _ = (completions(place), answers::symbols(&file));
    }
}
