//! A machine that lets kilter down: each fault ends in recovery or in an error that says why.

use std::io::Read;

use crate::project::{KILTER, Project, assert_has, is_alive, until};

const COUNTING: &str = "local_resource('count', 'seq 50000', deps=['Tiltfile'])";
/// It notes its pid once it is up, and that it was stopped gracefully.
const SERVER: &str = r#"local_resource('server',
    serve_cmd='trap "echo > stopped; exit" TERM; echo $$ > pid; while :; do echo tick; sleep 0.05; done')"#;

fn counting() -> Project {
    let project = Project::new(COUNTING);
    project.write("kilter.yaml", "resources: {count: {cache: true}}");
    project
}

#[track_caller]
fn assert_counted(output: &str) {
    let numbers = output.lines().filter_map(|line| line.split_once("│ ")?.1.parse::<u32>().ok());
    assert!(numbers.eq(1..=50000), "{}", &output[..output.floor_char_boundary(2000)]);
}

/// A script as root of a user namespace, whose mounts and limits are its own.
#[cfg(target_os = "linux")]
fn in_namespace(project: &Project, script: &str) -> crate::project::Running {
    let args = ["--user", "--map-root-user", "--mount", "sh", "-ec", script];
    project.spawn(project.command("unshare").args(args).env("KILTER", KILTER))
}

#[cfg(target_os = "linux")]
const BAD_DISKS: [&str; 3] = [
    "mount -t tmpfs -o size=64k none $dir",
    "mount -t tmpfs -o size=16k none $dir; ! cat /dev/zero > $dir/all 2> /dev/null",
    "mount -t tmpfs -o ro none $dir",
];

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn a_full_or_read_only_state_or_cache_folder_loses_no_line() {
    for (dir, fault) in itertools::iproduct!(["STATE", "CACHE"], BAD_DISKS) {
        let script = format!("dir=$XDG_{dir}_HOME; {fault}; $KILTER ci");
        assert_counted(&in_namespace(&counting(), &script).wait().expect_code(0).stdout);
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn a_full_or_read_only_runtime_folder_matters_only_if_the_state_folder_is_too() {
    for fault in &BAD_DISKS[1..] {
        let project = counting();
        let runtime = format!("dir=$XDG_RUNTIME_DIR; {fault}");
        let ci = |faults: &str| in_namespace(&project, &format!("{faults}; $KILTER ci")).wait();
        assert_counted(&ci(&runtime).expect_code(0).stdout);
        let error = ci(&format!("{runtime}; dir=$XDG_STATE_HOME; {fault}")).expect_code(1).stderr;
        assert_has(&error, project.scratch("run").to_str().unwrap());
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn commands_read_every_line_while_the_disk_is_full_and_afterwards() {
    let project = Project::new("local_resource('count', 'seq 50000; cat word')");
    let script = r#"dir=$XDG_STATE_HOME; mount -t tmpfs -o size=2m none $dir
        echo before > word; $KILTER up --detach --wait; trap '$KILTER stop' EXIT
        $KILTER logs -f > followed &
        ! cat /dev/zero > $dir/all 2> /dev/null
        echo full > word; $KILTER trigger count --wait > triggered
        $KILTER logs count --tail 1 > tail
        rm $dir/all
        echo after > word; $KILTER trigger count --wait > /dev/null
        $KILTER logs > all; trap - EXIT; $KILTER stop; wait"#;
    in_namespace(&project, script).wait().expect_code(0);
    assert!(project.read("triggered").ends_with("\n50000\nfull\n"));
    assert_eq!(project.read("tail"), "full\n");
    for log in ["all", "followed"].map(|file| project.read(file)) {
        assert_has(&log, "WARNING: Cannot write logs to");
        let (before, rest) = log.split_once("│ before\n").unwrap();
        let (full, after) = rest.split_once("│ full\n").unwrap();
        assert!(after.contains("│ after\n"));
        for run in [before, full, after] {
            assert!(
                run.contains("│ 1\n") && run.contains("│ 50000\n") && run.lines().count() > 50000
            );
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn output_that_a_full_disk_refuses_fails_the_command() {
    let project = Project::new("print('loaded')\nlocal_resource('a', 'echo hello')");
    let _up = project.up();
    project.write("full/.keep", "");
    for (command, named) in [
        ("ci --port 0 > full/out", "cannot write the output"),
        ("up --port 0 > full/out", "cannot write the output"),
        ("down > full/out", "cannot write the output"),
        ("trigger a --wait > full/out", "cannot write the output"),
        ("logs > full/out", ""),
        ("ci --port 0 --junit full/out", "cannot write full/out"),
        ("ci --port 0 --log-dir full --junit report", "cannot write full/Tiltfile.log"),
    ] {
        let script = format!("dir=full; {}; $KILTER {command}", BAD_DISKS[1]);
        let error = in_namespace(&project, &script).wait().expect_code(1).stderr;
        assert!(error.contains(named) && error.contains("No space left"), "{command}: {error}");
    }
    assert_has(&project.read("report"), "hello");
}

#[test]
fn down_needs_no_temporary_folder() {
    let project = Project::new("print('loaded')\nlocal_resource('a', 'true')");
    assert_has(&project.sh("TMPDIR=$PWD/none $KILTER down").expect_code(0).stdout, "loaded");
}

#[test]
fn damaged_records_count_as_missing() {
    let project = counting();
    project.ok("ci");
    assert_has(&project.ok("ci"), "Skipped");
    let all = "find $XDG_STATE_HOME $XDG_CACHE_HOME $XDG_RUNTIME_DIR -type f";
    let damage = format!(r"for file in $({all}); do printf '\377\0{{' > $file; done");
    project.sh(&damage).expect_code(0);
    assert_counted(&project.ok("ci"));
}

#[test]
fn a_file_in_the_place_of_a_folder_stops_only_what_needs_that_folder() {
    let project = counting();
    project.write("../sta/kilter", "").write("../cac/kilter", "");
    assert_counted(&project.ok("ci"));
    project.sh("rm -r ../run/kilter; touch ../run/kilter").expect_code(0);
    assert_has(&project.fails("ci"), "run/kilter");
}

#[test]
fn too_few_descriptors_are_an_error_that_says_so() {
    let project = Project::new(COUNTING);
    for limit in 14..40 {
        let ci = project.sh(&format!("ulimit -n {limit}; exec $KILTER ci"));
        match ci.status.success() {
            true => assert_counted(&ci.stdout),
            false => assert_has(&ci.expect_code(1).stderr, "Too many open files"),
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn without_inotify_it_runs_and_finds_its_changes_once_it_can() {
    let project = Project::new("local_resource('show', 'cat in', deps=['in'])");
    project.write("in", "first\n").sh("mkfifo more");
    let script = "limit=/proc/sys/user/max_inotify_instances; echo 0 > $limit
        (read x < more; echo 8 > $limit) & exec $KILTER up --stream";
    let up = in_namespace(&project, script);
    up.await_output("│ first");
    project.write("in", "second\n").sh("echo > more");
    up.await_output("fs.inotify.max_user_instances");
    up.await_output("│ second");
    up.until("the warning to go", || project.status("show")["warnings"][0].is_null());
    project.write("in", "third\n");
    up.await_output("│ third");
}

#[test]
fn closing_the_terminal_stops_everything_gracefully() {
    for args in [&["up"][..], &["up", "--stream"]] {
        let project = Project::new(SERVER);
        let (mut screen, terminal) = pty_process::blocking::open().unwrap();
        screen.resize(pty_process::Size::new(24, 80)).unwrap();
        let command = pty_process::blocking::Command::new(KILTER).args(args).env("TERM", "xterm");
        let command = command.current_dir(&project.dir).envs(project.env().iter().cloned());
        let mut kilter = command.spawn(terminal).unwrap();
        while project.read("pid").is_empty() {
            assert_ne!(screen.read(&mut [0; 4096]).unwrap(), 0);
        }
        let server = project.pid("pid");
        drop(screen);
        until("kilter to end", || kilter.try_wait().unwrap().is_some());
        assert!(matches!(kilter.wait().unwrap().code(), Some(0 | 1)), "{args:?}");
        assert!(!is_alive(server) && project.path("stopped").exists(), "{args:?}");
    }
}

#[test]
fn closing_its_output_stops_everything_gracefully() {
    let project = Project::new(SERVER);
    let pipeline = project.sh("$KILTER up --stream | grep -q '│ tick'").expect_code(0);
    assert!(!pipeline.stderr.contains("panicked"), "{}", pipeline.stderr);
    assert!(!is_alive(project.pid("pid")) && project.path("stopped").exists());
}

#[test]
fn it_outlives_its_helper_processes() {
    let project = Project::new(
        "local_resource('server', serve_cmd='echo $PPID > keeper; echo $$ > pid; exec sleep 600')",
    );
    let up = project.up();
    let server = project.pid("pid");
    project.sh("kill -9 $(ps -o ppid= -p $(cat keeper)) $(cat keeper); rm pid").expect_code(0);
    up.await_output("Server ended");
    until("the server to end", || !is_alive(server));
    project.ok("trigger server");
    assert!(is_alive(project.pid("pid")));
}
