//! What starts a run, and what does not.

use std::{fs, io::Write, path::PathBuf};

use crate::project::{Project, Running};

/// A running project whose resource `it` notes each of its runs.
struct Watched {
    up: Running,
    project: Project,
}

impl Watched {
    /// `cmd` is what `it` runs, and `args` are its other arguments.
    fn new(setup: &str, cmd: &str, args: &str) -> Self {
        Self::started_by(Project::up, setup, cmd, args)
    }

    fn started_by(start: fn(&Project) -> Running, setup: &str, cmd: &str, args: &str) -> Self {
        let project =
            Project::new(&format!("local_resource('it', 'echo >> ../runs; {cmd}', {args})"));
        project.sh(&format!("set -e; {setup}")).expect_code(0);
        let watched = Self { up: start(&project), project };
        watched.up.until("the first run", || !watched.project.read("../runs").is_empty());
        watched
    }

    /// How often it has run, once all edits so far have had their effect.
    fn runs(&self) -> usize {
        self.project.ok("wait --for=condition=Ready uiresource/it --timeout=80s");
        self.project.read("../runs").len()
    }

    fn runs_after(&self, script: &str) -> usize {
        let before = self.runs();
        self.project.sh(&format!("set -e; {script}")).expect_code(0);
        self.runs() - before
    }
}

#[test]
fn every_way_of_changing_a_dep_runs_it() {
    let setup = "mkdir src real lib; echo 1 > file; touch src/a real/a; ln -s real link";
    let deps = "deps=['file', 'src', 'link', 'later/dep', 'lib/**/*.go']";
    for settings in ["", "watch: {poll: true}"] {
        let it = Watched::new(&format!("{setup}; echo '{settings}' > kilter.yaml"), "true", deps);
        for script in [
            "echo 2 > new; mv new file",
            "touch -r file then; echo 3 > file; touch -r then file",
            "rm -r src; mkdir src",
            "echo 1 > src/a",
            "mkdir -p tree/deep; touch tree/deep/a; mv tree src",
            "echo 1 > src/tree/deep/a",
            "mkdir later; touch later/dep",
            "echo 1 > real/a",
            "mkdir lib/deep; touch lib/deep/a.go",
        ] {
            assert_ne!(it.runs_after(script), 0, "{settings} {script}");
        }
        assert_eq!(it.runs_after("touch other lib/a.txt later/other"), 0, "{settings}");
    }
}

#[test]
fn every_ignore_source_is_obeyed() {
    let it = Watched::new(
        r#"mkdir .git; printf '\357\273\277/tilted\r\n' > .tiltignore; echo 'by-git' > .gitignore
        echo 'watch: {gitignore: true}' > kilter.yaml
        printf '\nwatch_settings(ignore=["**/*.log"])' >> Tiltfile"#,
        "true",
        "deps=['.'], ignore=['own*', '!own-too']",
    );
    assert_eq!(it.runs_after("touch .git/HEAD tilted by-git a.log own .a.swp a~"), 0);
    assert_eq!(it.runs_after("touch own-too"), 1);
}

#[test]
fn a_burst_is_one_run_that_lists_its_files() {
    let setup = "mkdir src; echo 'resources: {it: {debounce: 1s}}' > kilter.yaml";
    let it = Watched::new(setup, "true", "deps=['src']");
    assert_eq!(it.runs_after("for name in a b c; do echo 1 > src/$name; sleep 0.05; done"), 1);
    it.up.await_output("src/a src/b src/c");
}

#[test]
fn a_build_that_regenerates_its_lockfile_comes_to_rest_but_a_touch_runs_it() {
    for rewrite in ["echo 1 > lock", "echo 1 > ../new; mv ../new lock"] {
        let it = Watched::new("echo 1 > lock", rewrite, "deps=['.']");
        assert_eq!(it.runs(), 1, "{rewrite}");
        // With `-c` it does not open the file. Two writers at once would count as a change.
        assert_eq!(it.runs_after("touch -c lock"), 1, "{rewrite}");
    }
}

#[test]
fn a_generator_that_writes_the_same_bytes_does_not_run_its_reader() {
    let setup = r#"echo 1 > in; echo 1 > out
        printf '\nlocal_resource("generate", "head -1 in > out", deps=["in"])' >> Tiltfile"#;
    let it = Watched::new(setup, "true", "deps=['out'], resource_deps=['generate']");
    assert_eq!(it.runs(), 1);
    assert_eq!(it.runs_after("echo more >> in; $KILTER trigger --wait generate"), 0);
    assert_eq!(it.runs_after("echo 2 > in; $KILTER trigger --wait generate"), 1);
}

#[test]
fn a_change_that_a_run_has_seen_does_not_cause_another() {
    // The long debounce keeps each burst open until the run that should take it along.
    for watch in ["{debounce: 1h}", "{debounce: 1h, poll: true}"] {
        let setup = format!(
            r#"echo 'watch: {watch}' > kilter.yaml
            printf '\nlocal_resource("generate", "echo 1 > made")' >> Tiltfile"#
        );
        let it = Watched::new(&setup, "true", "deps=['made'], resource_deps=['generate']");
        assert_eq!(it.runs(), 1, "{watch}");
        assert_eq!(it.runs_after("echo 2 > made; $KILTER trigger it"), 1, "{watch}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_a_triggered_run_saw_half_written_causes_another() {
    let it = Watched::new("echo whole > app", "cat app >> ../seen", "deps=['app']");
    let script = "(printf wh; $KILTER trigger --wait it >&2; echo ole) > app";
    assert_eq!(it.runs_after(script), 2);
    assert_eq!(it.project.read("../seen"), "whole\nwhwhole\n");
}

#[test]
fn a_tiltfile_that_writes_a_file_and_reads_it_comes_to_rest() {
    let setup =
        r#"printf '\nlocal("echo >> ../loads; cp ../loads made"); read_file("made")' >> Tiltfile"#;
    let it = Watched::new(setup, "true", "");
    assert_eq!(it.runs_after("echo >> Tiltfile"), 0);
    assert_eq!(it.project.read("../loads").len(), 2);
    assert_eq!(it.runs_after("echo edited > made"), 0);
    assert_eq!(it.project.read("../loads").len(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn an_edit_and_its_undo_during_a_run_cause_one_more() {
    let it = Watched::new("echo 1 > file", "until [ -e go ]; do sleep 0.01; done", "deps=['file']");
    it.project.write("file", "2\n").write("file", "1\n").write("go", "");
    assert_eq!(it.runs(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_is_still_being_written_is_not_used() {
    let it = Watched::new("echo old > app", "cat app >> ../seen", "deps=['app']");
    assert_eq!(it.runs_after("(printf ha; sleep 0.5; echo lf) > app"), 1);
    assert_eq!(it.project.read("../seen"), "old\nhalf\n");
    let writer = fs::File::create(it.project.path("app")).unwrap();
    it.up.await_output("app to be closed");
    drop(writer);
    assert_eq!(it.runs(), 3);
    assert!(it.project.status("it")["warnings"][0].is_null());
}

#[test]
fn a_resource_that_triggers_itself_is_slowed_and_the_last_change_still_runs() {
    let it = Watched::new("mkdir src", "[ -e src/stop ] || echo >> src/count", "deps=['src']");
    it.up.await_output("src/count changes on every run");
    it.project.write("src/stop", "");
    assert!(it.runs() > it.project.read("src/count").len());
}

#[test]
fn a_watch_follows_its_resource() {
    let it = Watched::new("touch old new", "true", "deps=['old']");
    assert_eq!(it.runs_after("sed s/old/new/ Tiltfile > edited; mv edited Tiltfile"), 0);
    assert_eq!(it.runs_after("echo 1 > old"), 0);
    assert_eq!(it.runs_after("echo 1 > new"), 1);
    assert_eq!(it.runs_after("$KILTER disable it; echo 2 > new; $KILTER enable it"), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn changes_are_found_after_the_kernel_has_dropped_events() {
    use rustix::process::Signal;
    let it = Watched::new("mkdir src; touch src/edited src/gone src/kept", "true", "deps=['src']");
    it.runs();
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    it.up.signal(Signal::STOP);
    let mut litter =
        ["src/a~", "src/b~"].map(|name| fs::File::create(it.project.path(name)).unwrap());
    (0..limit.trim().parse().unwrap()).for_each(|n: usize| litter[n % 2].write_all(b".").unwrap());
    it.project.sh("cd src; echo 1 > edited; rm gone; mkdir new; touch new/file");
    it.up.signal(Signal::CONT);
    assert_eq!(it.runs(), 2);
    it.up.await_output("[src/edited src/gone src/new/file]");
    assert_eq!(it.runs_after("echo 1 > src/new/file"), 1);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn running_out_of_watches_names_the_setting_and_mends_itself() {
    // A user namespace has a limit of its own. This one rises when `more` is written to.
    let start = |project: &Project| {
        let script = "limit=/proc/sys/user/max_inotify_watches; echo 20 > $limit
            (read x < more; echo 1000 > $limit) & exec $0 up --stream";
        let args = ["--user", "--map-root-user", "sh", "-c", script, crate::project::KILTER];
        project.spawn(project.command("unshare").args(args))
    };
    let setup = "mkfifo more; for n in $(seq 50); do mkdir -p src/$n; done";
    let it = Watched::started_by(start, setup, "ls src/*/* | wc -l > ../seen", "deps=['src']");
    let edit = "for dir in src/*; do touch $dir/file; done; echo > more";
    it.project.sh(edit).expect_code(0);
    it.up.await_output("fs.inotify.max_user_watches");
    it.up.until("every file to be seen", || it.project.read("../seen").trim() == "50");
    it.up.until("the warning to go", || it.project.status("it")["warnings"][0].is_null());
    assert_ne!(it.runs_after("for dir in src/*; do echo 1 > $dir/file; done"), 0);
}

#[test]
fn the_last_state_of_random_edits_always_runs() {
    const STATE: &str = "find src -type f -exec cksum {} + | sort";
    for (seed, settings) in [(1, ""), (2, ""), (3, "watch: {poll: true}")] {
        let setup = format!("mkdir src; echo '{settings}' > kilter.yaml");
        let it = Watched::new(&setup, &format!("{STATE} > ../ran"), "deps=['src']");
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..15 {
            for _ in 0..random.usize(1..40) {
                edit_at_random(&it.project, &mut random);
                // Some edits fall within a burst, and others within a run.
                std::thread::sleep(std::time::Duration::from_micros(1 << random.u32(..15)));
            }
            it.runs();
            let state = it.project.sh(STATE).stdout;
            assert_eq!(it.project.read("../ran"), state, "seed {seed}, round {round}");
        }
    }
}

fn edit_at_random(project: &Project, random: &mut fastrand::Rng) {
    let [from, to] = [(); 2].map(|()| {
        let top = if random.u8(..5) == 0 { "outside" } else { "src" };
        let names = (0..random.usize(..4)).map(|_| ["a", "b"][random.usize(..2)]);
        project.path([top].into_iter().chain(names).collect::<PathBuf>())
    });
    let append = |path| fs::File::options().append(true).open(path)?.write_all(b"+");
    // Many of these make no sense at the time, and fail.
    let _ = match random.u8(..10) {
        0..3 => fs::write(from, [random.u8(..3)]),
        3 => append(from),
        4..6 => fs::create_dir_all(from),
        6 => fs::remove_file(&from).or_else(|_| fs::remove_dir_all(from)),
        _ => fs::rename(from, to),
    };
}
