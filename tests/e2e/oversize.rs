//! Input past each stated limit is refused by name, under a cap on memory and on processor time.
//! Whatever a Tiltfile does, it fails only its own load.

use rustix::process::Signal;

use crate::project::*;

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
    for vast in ["x = [1] * 2000000000", "x = [[0]]; x[0] *= 2000000000", "list(range(2000000000))"]
    {
        assert_refused("", vast, " GiB");
    }
    for vast in ["[].extend(range(2000000000))", "x = []; x += range(9000000000)"] {
        assert_refused("export RUST_BACKTRACE=full", vast, "limit of 4 GiB of memory");
    }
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
    assert_refused("", "x = 'a'\nfor i in range(60): x += x", " GiB");
    assert_refused("", "x = [1]\nwhile True: x = x + x", " GiB");
    assert_refused("", "while True: local('head -c 200000000 /dev/zero >&2', quiet=True)", "1 GiB");
}

/// `kilter up` under the caps, with a server that must outlast every failed load.
fn up_with_server(project: &Project, kilter: &str) -> Running {
    project
        .write("Tiltfile", "local_resource('server', serve_cmd='echo $$ > pid; exec sleep 600')");
    let script = format!("{CAPS}; exec {kilter} up --stream");
    let up = project.spawn(project.command("sh").args(["-c", &script]));
    project.pid("pid");
    up
}

fn workers(project: &Project, up: &Running) -> Vec<u32> {
    let found = project.sh(&format!("pgrep -P {} tiltfile-worker", up.pid())).stdout;
    found.lines().map(|pid| pid.parse().unwrap()).filter(|pid| is_alive(*pid)).collect()
}

const TOO_LARGE: &str = "x = [[0]]; x[0] *= 2000000000";
/// One step of this takes centuries.
const STUCK: &str =
    "x, y = [0], [0]\nfor i in range(90): x, y = [x, x], [y, y]\nprint('stuck')\nx == y";

#[test]
fn a_load_that_runs_out_of_memory_or_stack_fails_alone_and_its_files_stay_watched() {
    let project = Project::new("");
    let up = up_with_server(&project, KILTER);
    project.write("part", TOO_LARGE).write("Tiltfile", "print('began')\ninclude('part')");
    up.await_output("Tiltfile: the load needs more than the limit of 4 GiB of memory");
    assert_has(&up.output(), "began");
    let deeper = format!("{}x{}", "(".repeat(100), ",)".repeat(100));
    project.write("part", format!("x = ()\nfor i in range(30000): x = {deeper}\ny = {{x: 1}}"));
    up.await_output("Tiltfile: a value is nested too deeply");
    assert!(is_alive(project.pid("pid")));
    project.write("part", "local_resource('mended', 'true')");
    project.await_status("mended", "update", "succeeded");
}

#[test]
fn a_load_that_runs_out_of_memory_shows_no_secret() {
    let project = Project::new(&format!("local('cat secret')\n{TOO_LARGE}"));
    project.write("secret", "apiVersion: v1\nkind: Secret\nstringData: {a: hunter22}\n");
    let all = project.sh(&format!("{CAPS}; $KILTER plan")).expect_code(1).all();
    assert!(all.contains("[redacted secret") && !all.contains("hunter22"), "{all}");
}

#[test]
fn the_systems_limit_fails_the_load_and_commands_get_none_of_kilters() {
    let project = Project::new("local('ulimit -a > inner')\nx = ['a']; x[0] *= 2000000000");
    let script = "ulimit -v 1900000; ulimit -a > outer; $KILTER plan";
    assert_has(&project.sh(script).expect_code(1).stderr, "more memory than the system gives it");
    assert_eq!(project.read("inner"), project.read("outer"));
}

#[test]
fn a_step_that_never_ends_is_ended_by_a_cancel_and_by_kilters_death() {
    let project = Project::new("");
    let up = up_with_server(&project, KILTER);
    project.write("Tiltfile", STUCK);
    up.await_output("stuck");
    project.ok("cancel '(Tiltfile)'");
    project.await_status("(Tiltfile)", "update", "canceled");
    up.until("the worker to end", || workers(&project, &up).is_empty());
    project.ok("trigger '(Tiltfile)'");
    up.await_count("stuck", 2);
    let [worker] = workers(&project, &up)[..] else { panic!("not one worker") };
    up.signal(Signal::KILL);
    until("the orphan to end", || !is_alive(worker));
}

#[test]
fn a_killed_worker_is_replaced_even_if_kilters_file_has_been() {
    let project = Project::new("");
    project.sh("cp $KILTER ../kilter").expect_code(0);
    let up = up_with_server(&project, "../kilter");
    project.sh("rm ../kilter; echo 'another program' > ../kilter").expect_code(0);
    up.until("the idle worker to end", || workers(&project, &up).is_empty());
    project.write("Tiltfile", format!("os.putenv('KEPT', 'over-reloads')\n{STUCK}"));
    up.await_output("stuck");
    let [worker] = workers(&project, &up)[..] else { panic!("not one worker") };
    project.sh(&format!("kill -9 {worker}")).expect_code(0);
    up.await_output("Tiltfile: the load's process was killed");
    project.write("Tiltfile", "local_resource(os.getenv('KEPT'), 'true')");
    project.await_status("over-reloads", "update", "succeeded");
}

#[test]
fn a_manifest_may_nest_as_deep_as_yaml_does() {
    let (open, close) = ("[".repeat(190), "]".repeat(190));
    let yaml = format!("apiVersion: a/v1\nkind: A\nmetadata: {{name: a}}\nspec: {open}1.5{close}");
    assert_has(&Project::new("k8s_yaml('in')").write("in", yaml).ok("plan"), "A/a");
}
