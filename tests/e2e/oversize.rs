//! Input past each stated limit is refused by name, under a cap on memory and on processor time.

use crate::project::{Project, assert_has};

/// The load's stack and the allocator's arenas are reserved up front, and count against the cap.
const CAPS: &str = "ulimit -v 8000000; ulimit -t 60";

#[track_caller]
fn assert_refused(setup: &str, tiltfile: &str, limit: &str) {
    let project = Project::new(tiltfile);
    let error = project.sh(&format!("{setup}\n{CAPS}; $KILTER plan")).expect_code(1).stderr;
    assert!(!error.contains("panicked"), "{error}");
    assert_has(&error, limit);
}

#[test]
fn nesting() {
    let deep = "yes [ | head -100000 | tr -d '\\n' > in";
    assert_refused("yes - | head -9999 | tr '\\n' ' ' > in", "read_yaml('in')", "limit of 200");
    assert_refused(deep, "read_yaml('in')", "recursion limit");
    assert_refused(deep, "read_json('in')", "recursion limit");
    assert_refused(deep, "include('in')", "limit of 200");
    assert_refused("", "x = []\nx.append(x)\nencode_json(x)", "limit of 200");
    assert_refused("", "def f(): f()\nf()", "limit of 3000");
    let chain = r#"for n in $(seq 200); do echo "include('$((n + 1))')" > $n; done"#;
    assert_refused(chain, "include('1')", "limit of 100");
    assert_refused("", &format!("x = 1{}", "+1".repeat(100_000)), "limit of 5000");
    assert_refused("", &format!("if 0: pass\n{}", "elif 0: pass\n".repeat(9999)), "limit of 5000");
    let path = format!("{{{}}}", "[?(@".repeat(9999));
    assert_refused("", &format!("k8s_kind('A', image_json_path='{path}')"), "deep");
}

#[test]
fn small_input_that_stands_for_much() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let bomb: String = ["a0: &a0 x\n".into()].into_iter().chain((1..30).map(level)).collect();
    assert_refused("", &format!("decode_yaml({bomb:?})"), "limit");
    assert_refused("", "x = [1] * 2000000000", "limit of 2 GiB");
    let shared = "x = 'a' * 1000000\nfor i in range(60): x = [x, x]\nencode_json(x)";
    assert_refused("", shared, "limit of 16,000,000 values or 1 GiB");
}

#[test]
#[ignore = "takes gigabytes"]
fn size() {
    let sparse =
        |size, file| format!("dd if=/dev/null of={file} bs=1048576 seek={size} 2>/dev/null");
    assert_refused(&sparse(1025, "in"), "read_file('in')", "limit of 1");
    assert_refused("", "read_file('/dev/zero')", "/dev/zero");
    assert_refused(&sparse(5, "kilter.yaml"), "local_resource('a', 'true')", "4 MiB");
    assert_refused("", "local('cat /dev/zero', quiet=True)", "256 MiB");
    assert_refused("", "x = 'a'\nfor i in range(60): x += x", "Tiltfile:2:");
    assert_refused("", "x = [1]\nwhile True: x = x + x", "limit of 2 GiB");
}
