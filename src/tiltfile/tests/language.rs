use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[test]
fn while_loops_nest_break_and_continue() {
    let tiltfile = "
def count(limit):
\tseen, i = [], 0
\twhile i < limit and {'a': 1}['a']:  # tabs
\t\ti += 1
\t\tif i == 2: continue
\t\twhile True: seen.append(i); break
\treturn seen
n = 0
while (n <
       3):
 n += 1
print(count(n), 'while x:')
";
    assert_eq!(project(tiltfile).printed(), "[1, 3] while x:\n");
}

#[test]
fn operators_that_assign_are_tilts_too() {
    let tiltfile = "
a, b, c = 2, '%(k)s', [[1]]
a *= (1 +
      2) - 1  # c
b%={'k': 'v'.strip()}; c[0] *= 2
if a: a %= [3][0]
print(a, b, c)
a *= 2";
    assert_eq!(project(tiltfile).printed(), "1 v [[1, 1]]\n");
}

#[test]
fn files_saved_on_windows_run_the_same() {
    let tiltfile = "\u{feff}x = '''a\r\nb''' + \\\r\n  'c'\r\nif x:\r\n\tprint(repr(x))\r\n";
    assert!(project(tiltfile).printed().ends_with("a byte-order mark\n\"a\\nbc\"\n"));
}

#[test]
fn expressions_give_what_they_do_in_tilt() {
    assert_values(&[
        (r#"r'\'\d\\'"#, r#""\\'\\d\\\\""#),
        ("'%(a)s-%(b)d%%' % {'a': 'x', 'b': 2}", r#""x-2%""#),
        ("'%s %r %c %i' % (['é'], 'é', 65, 3)", r#""[\"é\"] \"é\" A 3""#),
        ("'{}'.format(['é'])", r#""[\"é\"]""#),
        ("7 % 4", "3"),
        (
            "[123456789.0, 1e5, 1e-5, 0.1 + 0.2]",
            "[1.23456789e+08, 100000.0, 1e-05, 0.30000000000000004]",
        ),
        ("('abc'[1:None], 'aa'.replace('a', 'b', -1), ' a '.lstrip(''))", r#"("bc", "bb", "a ")"#),
        ("'{{{1}{0:}{k!r}}}'.format(1, 2, k='\\a')", r#""{21\"\\a\"}""#),
        (
            "[dict(os.environ)['PATH'], '{PATH}'.format(**os.environ)] == [os.getenv('PATH')] * 2",
            "True",
        ),
        ("(struct(a=[[1, 2]]).  # split\n  a[0]. pop(-2))", "1"),
        ("[1, 2, 3].pop(-2)", "2"),
        ("{'a': 1}.pop('a')", "1"),
        ("struct(b=1, a=2) + struct(b=3)", "struct(a = 2, b = 3)"),
        ("(len('é'), 'éa'.find('a'), 'éa'[2], 'éab'[len('é'):-1])", r#"(2, 2, "a", "a")"#),
        ("''.join(['aéb'[i] for i in range(len('aéb'))])", r#""aéb""#),
        ("(list('aé'.codepoints()), list('é'.elem_ords()))", r#"(["a", "é"], [195, 169])"#),
        ("'a\\r\\nb'.splitlines()", r#"["a\r", "b"]"#),
        ("sorted([1, -2], abs, True)", "[-2, 1]"),
        (
            "[type(x) for x in (blob(''), os.environ, module('m'), TRIGGER_MODE_AUTO)]",
            r#"["blob", "environ", "module", "TriggerMode"]"#,
        ),
        ("(str(blob('a')), bool(blob('')), blob('a') == 'a')", r#"("a", False, False)"#),
    ]);
}

#[test]
fn numbers_keep_every_digit() {
    assert_values(&[
        ("[4 << 30, -3 << 62, 1 << 31]", "[4294967296, -13835058055282163712, 2147483648]"),
        (
            "'%d %x %e' % (8*1024*1024*1024/2, -1e10, 0.9999999)",
            r#""4294967296 -2540be400 9.999999e-01""#,
        ),
        ("[(1 << 53) + 1] > [float(1 << 53)]", "True"),
        ("[b for a, b in [range(2), 'aé'.codepoints()]]", r#"[1, "é"]"#),
        ("list(range((1 << 31) - 1, (1 << 31) + 1))", "[2147483647, 2147483648]"),
    ]);
}

#[test]
fn text_is_cut_by_bytes_and_mends_when_it_is_joined() {
    assert_values(&[
        (
            "(list('aé'.elems()), b'ab'[0], list(b'a'.elems()))",
            r#"(["a", "\xc3", "\xa9"], b"a", [97])"#,
        ),
        ("('é'[0] + 'é'[1], 'é'[0] == '#', ' aé'[:3].strip())", r#"("é", False, "a\xc3")"#),
        ("''.join([c if c.isalnum() else '-' for c in 'aé'.elems()])", r#""a--""#),
    ]);
}

#[test]
fn tuples_need_no_brackets_and_any_name_will_do() {
    let tiltfile = "
load('lib', 'assert', size='größe')
d = {}
for n in 'a', 'b': d[n, 1] = n
def f(assert, **named): return assert, named
print(d['a', 1], dict(assert=1), f(**{'assert': assert, 'é': size}), load_dynamic('lib'), [] in d)
";
    assert_eq!(
        project(tiltfile).with("lib", "assert, größe = 1, 2").printed(),
        "a {\"assert\": 1} (1, {\"é\": 2}) {\"assert\": 1, \"größe\": 2} False\n"
    );
}

#[test]
fn the_environment_is_a_mapping_under_any_name() {
    let tiltfile = "
os.putenv('A', 'é'[:1])
def read(e, **named):
  copy = {}
  copy.update(e)
  return [dict(e)['A'], copy['A'], named['A'], '%(A)s' % e]
e = [os.environ]
print(read(e[0], **e[0]) == ['é'[:1]] * 4)
";
    assert_eq!(project(tiltfile).printed(), "True\n");
}

#[test]
fn a_loop_can_build_a_long_text() {
    let lib = "
def build():
  s = ''
  for i in range(5000):
    if s: s = s + ',' + 'x' * 399
    else: s += 'x' * 400
  return s
top = ''
while len(top) < 2000000: top += 'x' * 100
";
    let tiltfile =
        "load('lib', 'build', 'top')\nprint(len(build()), len(top), type(top), top[-2:])";
    assert_eq!(project(tiltfile).with("lib", lib).printed(), "2000000 2000000 string xx\n");
}

#[test]
fn builtins_can_be_shadowed() {
    let tiltfile = "
def late(): return blob
original = blob
blob = 1
def assert(ok): print(ok, late(), original('x'), sep='|')
assert(True)
";
    assert_eq!(project(tiltfile).printed(), "True|1|x\n");
}

#[test]
fn errors_point_at_the_users_own_column() {
    assert_errors(&[
        ("if True:\n\twhile 'é'[:2].index('x'): pass", "Tiltfile:2:8: index: substring not found"),
        ("x = [1][0]; y = missing", "Tiltfile:1:17: "),
        ("x = 1\ny = '\\d'", "Tiltfile:2:6: invalid escape sequence"),
        ("x = 1\ny = 'open\n", "Tiltfile:2:5: this string is never closed"),
        ("x = = 1", "Tiltfile:1:5: "),
        ("def f(): f()\nf()", "Tiltfile:1:10: calls nest deeper than the limit"),
        (&format!("x = {}", "[".repeat(9999)), "brackets nest deeper than the limit"),
        (&format!("x = {}1", "-".repeat(9999)), "longer than the limit"),
        (
            "local_resource('a', 'b', dep=[])",
            r#"unexpected keyword argument "dep". Did you mean "deps"?"#,
        ),
        ("local_resource('a', 'b', cmd='c')", "multiple values"),
        (
            "local_resource('a', 'b', allow_parallel=1)",
            r#"for parameter "allow_parallel": got int, want bool"#,
        ),
        ("max([1], key=lambda x: fail('inner'))", "Tiltfile:1:24: fail: inner"),
        ("def f(x): sorted([x], key=f)\nf(1)", "calls nest deeper than the limit"),
        ("x = 1\nx <<= 1 - 2  # c", "Tiltfile:2:1: the shift count is negative"),
        ("größe = 1; x = (größe + 1) * größer", "Tiltfile:1:30: Variable `größer` not found"),
        ("print(later)\nlater = 1", "Tiltfile:1:7: Variable `later` not found"),
        ("x = 'a'.uper()", "Tiltfile:1:5: "),
        ("x = 'é'[0].format()", "format: got a string that is not UTF-8"),
        ("x = {1e16: 1}", "Tiltfile:1:6: a key or set member as large as this float"),
        ("x = []\nfor i in range(300): x = [x]\nstr(x)", "str: the value is past the limit of 200"),
        ("blob()", "missing argument for input"),
        ("blob('a', 'b')", "got 2 arguments, want at most 1"),
        ("load('Tiltfile', 'x')", "Circular load"),
    ]);
}

#[test]
fn a_traceback_leads_through_loaded_files() {
    let project = project("\ninclude('a/Tiltfile')")
        .with("a/Tiltfile", "load('../lib.star', 'f')\nf()")
        .with("lib.star", "def f():\n  fail('no')");
    let expected = "lib.star:2:3: fail: no\nTraceback (most recent call last):\n  \
        Tiltfile:2:1: include('a/Tiltfile')\n  a/Tiltfile:2:1: f()\n  lib.star:2:3: fail('no')";
    assert_eq!(project.error(), expected);
    let load = project.load();
    assert!(
        load.reads
            .iter()
            .any(|read| read.path.ends_with("lib.star") && matches!(read.seen, Seen::Content(_)))
    );
}

#[test]
fn each_file_runs_once_and_paths_follow_the_running_file() {
    let lib = "load('b.star', 'b')\nprint(__name__)\n_here = os.getcwd()\ndef where(): return os.getcwd()";
    let tiltfile = "
load('sub/lib.star', 'where')
names = load_dynamic('sub/lib.star')
print(sorted(names), os.path.relpath(names['_here']), os.path.relpath(where()), __name__)
";
    let project = project(tiltfile).with("sub/lib.star", lib).with("sub/b.star", "b = 1");
    assert_eq!(project.printed(), "lib.star\n[\"_here\", \"where\"] sub . __main__\n");
}

#[test]
fn exit_keeps_what_was_declared() {
    let project = project("local_resource('a', 'a')\ninclude('stop')\nfail('no')")
        .with("stop", "exit('bye')");
    assert_eq!(names(&project.plan()), ["a"]);
    assert_eq!(project.log(), "\"bye\"\n");
}

#[test]
fn a_main_tiltfile_must_exist_and_declare_something() {
    let project = Project { loader: Loader::new("up", None), ..project("x = 1") };
    assert!(project.error().starts_with("Tiltfile:1: No resources found"));
    fs::remove_file(project.dir.join("Tiltfile")).unwrap();
    let load = project.load();
    assert!(load.plan.unwrap_err().starts_with("No Tiltfile found at"));
    assert_eq!(load.reads, [FileRead { path: project.dir.join("Tiltfile"), seen: Seen::Missing }]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 300, failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_crashes_a_load(text in r#"(while False|load|assert|\.pop|r'|[\[\](){}:.,'"\\é \t\n1%=])*"#) {
        if let Err(error) = project(&text).load().plan {
            prop_assert!(error.starts_with("Tiltfile:") && !error.contains("crashed"), "{error}");
        }
    }
}
