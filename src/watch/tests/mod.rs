//! The watcher on real folders, with each source of events.

mod any_source;
#[cfg(target_os = "linux")]
mod fsevents;
#[cfg(target_os = "linux")]
mod writers;

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::PathBuf,
    process::Command,
    time::Duration,
};

use tempfile::TempDir;

use super::*;
use crate::model::{FileSet, IgnoreRules};

const NOTHING: [&str; 0] = [];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Native,
    /// On a model of it.
    #[cfg(target_os = "linux")]
    FsEvents,
    Poll,
}

struct Fixture {
    mode: Mode,
    root: PathBuf,
    watcher: Watcher,
    notices: mpsc::Receiver<Vec<Notice>>,
    changing: HashSet<WatchKey>,
    _dir: TempDir,
}

fn key(resource: &str) -> WatchKey {
    WatchKey { resource: resource.into(), image: None }
}

impl Fixture {
    fn new(mode: Mode, setup: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let (sender, notices) = mpsc::channel();
        let open: source::Open = match mode {
            #[cfg(target_os = "linux")]
            Mode::FsEvents => {
                |wake| Box::new(source::fsevents::FsEvents::new(fsevents::MODEL, wake))
            }
            _ => os::native_source,
        };
        let watcher = Watcher::with_source(open, move |notices| _ = sender.send(notices));
        let root = dir.path().canonicalize().unwrap();
        let fixture = Self { mode, root, watcher, notices, changing: HashSet::new(), _dir: dir };
        fixture.configure(WatchSettings::default());
        fixture.sh(setup);
        fixture
    }

    fn configure(&self, settings: WatchSettings) {
        self.watcher.configure(WatchSettings { poll: self.mode == Mode::Poll, ..settings });
    }

    fn spec(&self, paths: &[&str], ignored: &[&str]) -> WatchSpec {
        let patterns = Vec::from_iter(ignored.iter().map(|pattern| pattern.to_string()));
        let ignores = IgnoreRules { base: self.root.clone(), patterns };
        let ignores = Vec::from_iter((!ignored.is_empty()).then_some(ignores));
        let paths = paths.iter().map(|path| self.root.join(path)).collect();
        WatchSpec { files: FileSet { paths, ignores }, ..WatchSpec::default() }
    }

    fn set(&self, resource: &str, spec: WatchSpec) {
        self.watcher.set(key(resource), Some(spec));
        self.flush();
    }

    fn watch(self, paths: &[&str]) -> Self {
        self.set("resource", self.spec(paths, &[]));
        self
    }

    fn flush(&self) {
        futures::executor::block_on(self.watcher.flush());
    }

    fn sh(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.root).status();
        assert!(status.unwrap().success(), "{script}");
    }

    /// What is reported for all that has been done so far: `path`, or `other-resource:path`.
    fn changes(&mut self) -> Vec<String> {
        self.flush();
        let mut changes = BTreeSet::new();
        loop {
            let notices = match self.notices.try_recv() {
                Ok(notices) => notices,
                Err(_) if self.changing.is_empty() => return changes.into_iter().collect(),
                Err(_) => self.notices.recv_timeout(Duration::from_secs(30)).unwrap(),
            };
            for notice in notices {
                match notice {
                    Notice::Changing(key) => assert!(self.changing.insert(key)),
                    Notice::Settled(key, paths, _) => {
                        assert!(self.changing.remove(&key));
                        changes.extend(paths.iter().map(|path| {
                            let path = path.strip_prefix(&self.root).unwrap().display();
                            format!("{}:{path}", key.resource)
                                .trim_start_matches("resource:")
                                .to_owned()
                        }));
                    }
                    Notice::Trouble(_, why) => {
                        assert!(why.is_none_or(|it| it.starts_with("waiting")))
                    }
                }
            }
        }
    }

    #[track_caller]
    fn expect<const N: usize>(&mut self, script: &str, changes: [&str; N]) {
        self.sh(script);
        assert_eq!(self.changes(), changes, "{:?}: {script}", self.mode);
    }

    /// For a script that may span several bursts, and so show its steps.
    #[track_caller]
    fn expect_at_least<const N: usize>(&mut self, script: &str, changes: [&str; N]) {
        self.sh(script);
        let seen = self.changes();
        let all = changes.iter().all(|change| seen.iter().any(|seen| seen == change));
        assert!(all, "{:?}: {script} gave {seen:?}", self.mode);
    }
}

#[test]
fn a_fingerprint_follows_names_modes_and_bytes() {
    let fixture = Fixture::new(Mode::Native, "mkdir src; echo 1 > src/a.go; echo 1 > b.txt");
    let files = fixture.spec(&["src", "*.txt", "missing"], &["**/*.log"]).files;
    let mut last = fingerprint(&files).unwrap();
    for (script, differs) in [
        ("touch src/a.go; echo 1 > b.txt; touch src/x.log other", false),
        ("echo 2 > src/a.go", true),
        ("chmod +x b.txt", true),
        ("mv b.txt c.txt", true),
        ("touch missing", true),
    ] {
        fixture.sh(script);
        let earlier = std::mem::replace(&mut last, fingerprint(&files).unwrap());
        assert_eq!(earlier != last, differs, "{script}");
    }
    fs::remove_dir_all(fixture.root.join("src")).unwrap();
    assert_ne!(fingerprint(&files).unwrap(), last);
}
