//! What holds however the watcher hears of changes.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::*;
use crate::{
    formats::patterns::{Ignores, walk},
    model::{FileRead, Seen},
};

fn benches(setup: &str) -> impl Iterator<Item = Fixture> {
    let modes = [
        Mode::Native,
        #[cfg(target_os = "linux")]
        Mode::FsEvents,
        Mode::Poll,
    ];
    modes.into_iter().map(|mode| Fixture::new(mode, setup))
}

#[test]
fn every_kind_of_edit_is_seen() {
    for fixture in benches("mkdir -p src/deep; echo 1 > src/deep/a; echo 1 > one; echo 1 > two") {
        let mut fixture = fixture.watch(&["src", "one"]);
        fixture.expect("", NOTHING);
        fixture.expect("echo 2 > src/deep/a; echo 2 > one; echo 2 > two", ["one", "src/deep/a"]);
        fixture.expect("echo 3 > tmp; mv tmp one", ["one"]);
        fixture.expect("touch -r one then; echo 4 > one; touch -r then one", ["one"]);
        fixture.expect("chmod +x one", ["one"]);
        fixture.expect("ln one src/hard", ["src/hard"]);
        fixture.expect("ln -s nowhere src/link; mkfifo src/pipe", ["src/link", "src/pipe"]);
        fixture.expect("mkdir src/empty", ["src/empty"]);
        fixture.expect("mv src/deep/a src/b", ["src/b", "src/deep/a"]);
        fixture.expect("rm one; touch src/deep", ["one"]);
    }
}

#[test]
fn trees_may_come_and_go() {
    for fixture in benches("mkdir -p src/d new/x/y; echo 1 > src/d/a; echo 1 > new/x/y/b") {
        let mut fixture = fixture.watch(&["src"]);
        fixture.expect("mv new src/", ["src/new/x/y/b"]);
        fixture.expect("echo 2 > src/new/x/y/b", ["src/new/x/y/b"]);
        fixture.expect("mv src/d out", ["src/d", "src/d/a"]);
        fixture.expect("echo 2 > out/a", NOTHING);
        fixture.expect_at_least("rm -r src; mv out src", ["src/a", "src/new/x/y/b"]);
        fixture.expect("echo 3 > src/a", ["src/a"]);
        fixture.expect_at_least("rm -r src; echo file > src", ["src", "src/a"]);
        fixture.expect("echo edited > src", ["src"]);
    }
}

#[test]
fn a_dep_may_not_exist_yet() {
    for fixture in benches("") {
        let mut fixture = fixture.watch(&["a/b/file", "a/c/tree"]);
        fixture.expect("mkdir -p a/b a/c; touch a/other", NOTHING);
        fixture.expect("echo 1 > a/b/file", ["a/b/file"]);
        fixture.expect_at_least("mkdir a/c/tree; echo 1 > a/c/tree/x", ["a/c/tree/x"]);
        fixture.expect("mv a away", ["a/b/file", "a/c/tree", "a/c/tree/x"]);
        fixture.expect("mv away a", ["a/b/file", "a/c/tree/x"]);
        fixture.expect("echo 2 > a/c/tree/x", ["a/c/tree/x"]);
    }
}

#[test]
fn a_symlinked_dep_is_followed_wherever_it_points() {
    let setup = "mkdir v1 v2 etc; touch v1/a v2/a real; ln -s v1 now; ln -s ../real etc/file
        ln -s loop loop";
    for fixture in benches(setup) {
        let mut fixture = fixture.watch(&["now", "etc/file", "loop"]);
        fixture.expect("echo 1 > v1/a; echo 1 > real", ["etc/file", "now/a"]);
        fixture.expect("ln -sfn v2 now", ["now"]);
        fixture.expect("echo 2 > v1/a", NOTHING);
        fixture.expect("echo 2 > v2/a", ["now/a"]);
    }
}

#[test]
fn a_glob_works_unless_a_path_has_its_name() {
    for fixture in benches("mkdir -p src '[id]' i; touch src/a.go '[id]/x' i/x") {
        let mut fixture = fixture.watch(&["src/**/*.{go,mod}", "[id]/*"]);
        fixture.expect("echo 1 > src/a.go; echo 1 > src/a.txt; echo 1 > i/x", ["src/a.go"]);
        fixture.expect("mkdir -p src/b/c; echo 1 > src/b/c/go.mod", ["src/b/c/go.mod"]);
        fixture.expect("echo 1 > '[id]/x'", ["[id]/x"]);
    }
}

#[test]
fn a_glob_follows_the_symlinks_that_it_names() {
    let setup = "mkdir -p m pk a/src b/src; touch file; ln -s ../file m/link; ln -s ../a pk/a";
    for fixture in benches(setup) {
        let mut fixture = fixture.watch(&["m/*", "pk/*/src"]);
        fixture.expect("echo 1 > file; touch a/src/x a/other", ["m/link", "pk/a/src/x"]);
        fixture.expect_at_least("ln -s ../b pk/b; ln -s . m/loop", ["m/loop", "pk/b"]);
        fixture.expect("touch b/src/x", ["pk/b/src/x"]);
        fixture.expect("rm pk/a", ["pk/a"]);
        fixture.expect("echo 2 > a/src/x", NOTHING);
    }
}

#[test]
fn each_watch_has_its_own_ignores() {
    for mut fixture in benches("mkdir -p src/out/keep src/.idea") {
        fixture.set("resource", fixture.spec(&["src"], &["src/out", "!src/out/keep"]));
        fixture.set("all", fixture.spec(&["src"], &[]));
        let changes = ["all:src/out/keep/b", "all:src/out/x", "src/out/keep/b"];
        fixture.expect("touch src/out/x src/out/keep/b", changes);
        fixture.expect("cd src; touch .a.swp a~ 4913 '#a#' .#a .idea/x flymake_a.c", NOTHING);
    }
}

#[test]
fn gitignore_applies_only_when_asked_for() {
    let setup = r"mkdir -p .git src/out; printf '*.log\r\nout/\r\n' > .gitignore
        echo '!keep.log' > src/.gitignore";
    for fixture in benches(setup) {
        let mut fixture = fixture.watch(&["src", "named.log"]);
        fixture.expect("echo 1 > src/a.log", ["src/a.log"]);
        fixture.configure(WatchSettings { gitignore: true, ..WatchSettings::default() });
        fixture.flush();
        let script =
            "for file in src/a.log src/out/x src/keep.log named.log; do echo 2 > $file; done";
        fixture.expect(script, ["named.log", "src/keep.log"]);
        fixture.expect("echo '*.log' > .gitignore", NOTHING);
        fixture.expect("echo 3 > src/out/x", ["src/out/x"]);
    }
}

#[test]
fn the_same_bytes_start_nothing_but_a_touch_does() {
    // With such an access time, no read just before a write can make a poll take it for a touch.
    for mut fixture in benches("echo 1 > lock; touch -a -t 210001010000 lock") {
        let spec =
            WatchSpec { debounce: Some(Duration::from_millis(200)), ..fixture.spec(&["."], &[]) };
        fixture.set("resource", spec.clone());
        fixture.set("image", WatchSpec { touches: crate::model::Touches::Never, ..spec });
        fixture.expect("echo 1 > lock", NOTHING);
        fixture.expect("touch lock", ["lock"]);
        fixture.expect("echo 1 > tmp; mv tmp lock", NOTHING);
        fixture.expect("rm lock; echo 1 > lock", NOTHING);
        fixture.expect("cat lock > /dev/null; : >> lock", NOTHING);
    }
}

#[test]
fn nothing_is_missed_while_a_watch_is_replaced() {
    for fixture in benches("mkdir a b") {
        let mut fixture = fixture.watch(&["a"]);
        fixture.sh("echo 1 > a/x");
        fixture.set("resource", fixture.spec(&["b", "a"], &[]));
        fixture.expect("echo 1 > b/x", ["a/x", "b/x"]);
        fixture.watcher.set(key("resource"), None);
        fixture.flush();
        fixture.expect("echo 2 > a/x; touch a/new", NOTHING);
        fixture.set("resource", fixture.spec(&["a"], &[]));
        fixture.expect("rm a/new", ["a/new"]);
    }
}

#[test]
fn what_a_load_read_is_checked_once_its_watch_is_live() {
    for mut fixture in benches("mkdir tree; echo 1 > same; echo 2 > edited; touch made tree/new") {
        let read = |path, seen| FileRead { path: fixture.root.join(path), seen };
        let content = |text: &str| Seen::Content(blake3::hash(text.as_bytes()).into());
        let reads = vec![
            read("same", content("1\n")),
            read("edited", content("1\n")),
            read("made", Seen::Missing),
            read("absent", Seen::Missing),
            read("tree", Seen::Since(Timestamp::now() - Duration::from_mins(1))),
        ];
        let rewritten = vec![read("same", content("3\n"))];
        let spec = fixture.spec(&["same", "edited", "made", "absent", "tree"], &[]);
        let spec = WatchSpec { debounce: Some(Duration::from_millis(300)), ..spec };
        fixture.set("resource", WatchSpec { reads, ..spec.clone() });
        fixture.expect("", ["edited", "made", "tree", "tree/new"]);
        fixture.sh("echo 3 > same");
        fixture.set("resource", WatchSpec { reads: rewritten, ..spec });
        fixture.expect("", NOTHING);
    }
}

/// As a live update does, it keeps a copy up to date from the reported paths alone.
#[test]
fn the_reported_paths_are_enough_to_mirror_random_edits() {
    let contents = |fixture: &Fixture| -> BTreeMap<String, Vec<u8>> {
        let all = walk(&fixture.root.join("src"), &Ignores::default()).unwrap_or_default();
        let read = |path: PathBuf| {
            Some((path.strip_prefix(&fixture.root).ok()?.to_str()?.into(), fs::read(path).ok()?))
        };
        all.into_iter().filter_map(|(path, _)| read(path)).collect()
    };
    for fixture in benches("mkdir src") {
        let mut fixture = fixture.watch(&["src"]);
        let mut random = fastrand::Rng::with_seed(4);
        let mut mirror = contents(&fixture);
        for round in 0..40 {
            for _ in 0..random.usize(1..30) {
                let [from, to] = [(); 2].map(|()| {
                    let top = if random.u8(..5) == 0 { "out" } else { "src" };
                    let names = (0..random.usize(..4)).map(|_| ["a", "b"][random.usize(..2)]);
                    fixture.root.join(top).join(names.collect::<PathBuf>()).components().collect()
                });
                let (from, to): (PathBuf, PathBuf) = (from, to);
                // Many of these make no sense at the time, and fail.
                let _ = match random.u8(..8) {
                    0..3 => fs::write(from, [random.u8(..3)]),
                    3..5 => fs::create_dir_all(from),
                    5 => fs::remove_file(&from).or_else(|_| fs::remove_dir_all(from)),
                    _ => fs::rename(from, to),
                };
            }
            let (changes, now) = (fixture.changes(), contents(&fixture));
            mirror.retain(|path, _| !changes.contains(path));
            mirror.extend(now.clone().into_iter().filter(|(path, _)| changes.contains(path)));
            assert_eq!(mirror, now, "{:?}, round {round}", fixture.mode);
        }
    }
}
