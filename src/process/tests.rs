use std::{fs, path::PathBuf, time::Duration};

use tempfile::TempDir;

use super::*;
use crate::{
    logs::{Source, Store},
    model::{Cmd, Stop},
};

struct Fixture {
    scope: Scope,
    store: Store,
    dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let store = Store::temporary().unwrap();
        let scope = Scope::new(Host::from_env(), store.log(&"api".into(), Source::Build));
        Self { scope, store, dir: TempDir::new().unwrap() }
    }

    fn sh(&self, script: &str) -> Launch {
        self.scope.command(&Cmd::shell(script).in_dir(self.dir.path()))
    }

    async fn output(&self, launch: Launch) -> String {
        String::from_utf8(launch.stdout(Sink::Capture).run().await.unwrap().stdout).unwrap()
    }

    fn log(&self) -> String {
        self.store.reader().text("api")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A line that a script writes to a file.
    async fn line(&self, name: &str) -> String {
        let read = || fs::read_to_string(self.path(name)).unwrap_or_default();
        until(|| read().ends_with('\n')).await;
        read().trim().into()
    }
}

async fn until(done: impl Fn() -> bool) {
    let wait = async {
        while !done() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.expect("it never happened");
}

fn is_alive(pid: &str) -> bool {
    let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
    rustix::process::test_kill_process(pid).is_ok()
}

#[tokio::test]
async fn both_streams_reach_the_log_in_order() {
    let fixture = Fixture::new();
    fixture.sh("echo 1; echo 2 >&2; echo 3; printf 4").run().await.unwrap();
    assert_eq!(fixture.log().trim_end(), "1\n2\n3\n4");
}

#[tokio::test]
async fn a_failure_says_what_failed_and_why() {
    let fixture = Fixture::new();
    let error = async |launch: Launch| format!("{:#}", launch.run().await.unwrap_err());
    let direct = |argv: &[&str]| fixture.scope.command(&Cmd::new(argv.iter().copied()));
    assert_eq!(error(fixture.sh("exit 3")).await, r#"Command "exit 3" failed: exit status 3"#);
    let noisy = fixture.sh("echo oops >&2; kill -9 $$").stderr(Sink::Capture);
    assert!(error(noisy).await.ends_with("failed: signal: 9 (SIGKILL)\noops"));
    assert!(error(direct(&["no-such"])).await.ends_with("executable file not found in $PATH"));
    assert!(error(direct(&["/dev/null"])).await.contains("Permission denied"));
    assert!(error(direct(&[])).await.ends_with("it is empty"));
    assert!(error(direct(&["echo", "a\0b"])).await.contains("nul byte"));
    let elsewhere = fixture.scope.command(&Cmd::shell("true").in_dir("/no/such"));
    assert!(error(elsewhere).await.ends_with("there is no folder /no/such"));
    fixture.scope.host.set_var("ODD", Some("a\0b"));
    assert!(error(fixture.sh("true")).await.contains("NUL byte"));
}

#[tokio::test]
async fn the_environment_is_the_hosts_and_then_the_commands() {
    let fixture = Fixture::new();
    let host = &fixture.scope.host;
    ["A", "B", "C"].iter().for_each(|key| host.set_var(key, Some("host")));
    host.set_var("C", None);
    host.lead_path_with("/lead".as_ref());
    let mut cmd = Cmd::shell(r#"echo "$A $B $C $PATH $EMPTY$KILTER_FORK_SERVER""#);
    let env = [("B", "own"), ("PATH", "/own"), ("EMPTY", "")];
    cmd.env = env.map(|(key, value)| (key.into(), value.into())).into();
    assert_eq!(fixture.output(fixture.scope.command(&cmd)).await, "host own  /lead:/own \n");
}

#[tokio::test]
async fn big_input_and_output_do_not_block_each_other() {
    let fixture = Fixture::new();
    let text = "line\n".repeat(500_000);
    assert!(fixture.output(fixture.sh("cat").stdin(text.clone().into())).await == text);
    assert_eq!(fixture.output(fixture.sh("echo deaf").stdin(text.into())).await, "deaf\n");
}

#[tokio::test]
async fn a_background_job_ends_with_its_command_and_does_not_hold_it_up() {
    let fixture = Fixture::new();
    let output = fixture.output(fixture.sh("sleep 600 & echo $! > pid; seq 100000")).await;
    assert!(output.ends_with("\n100000\n"));
    let job = fixture.line("pid").await;
    until(|| !is_alive(&job)).await;
}

#[tokio::test]
async fn a_background_job_that_is_allowed_goes_on_logging() {
    let fixture = Fixture::new();
    let script = "mkfifo go; (read word < go; echo $word) &";
    fixture.sh(script).allow_background().run().await.unwrap();
    fixture.sh("sleep 0.2; echo late > go").run().await.unwrap();
    until(|| fixture.log().contains("late")).await;
}

#[tokio::test]
async fn a_stop_runs_its_command_and_then_gives_the_whole_tree_time() {
    let mut fixture = Fixture::new();
    let cmd = Some("echo draining".into());
    fixture.scope.stop = Stop { signal: libc::SIGUSR1, cmd, ..Stop::default() };
    let inner = "trap 'sleep 0.1; echo cleaned; exit' USR1; echo > up; while :; do sleep 1; done";
    let child = fixture.sh(&format!("({inner}) 2> /dev/null; true")).server().spawn().unwrap();
    fixture.line("up").await;
    fixture.scope.cancel.cancel();
    assert_eq!(child.wait().await.code(), 128 + libc::SIGUSR1);
    assert_eq!(fixture.log().trim_end(), "draining\ncleaned");
}

#[tokio::test]
async fn a_stop_command_that_hangs_does_not_cost_the_signal() {
    let mut fixture = Fixture::new();
    let (grace, cmd) = (Duration::from_secs(1), Some("sleep 600".into()));
    fixture.scope.stop = Stop { grace, cmd, ..Stop::default() };
    let child = fixture.sh("exec sleep 600").spawn().unwrap();
    fixture.scope.cancel.cancel();
    assert_eq!(child.wait().await.code(), 128 + libc::SIGTERM);
    assert!(fixture.log().contains("stop.cmd did not end"), "{}", fixture.log());
}

#[tokio::test]
async fn what_ignores_the_signal_is_killed_after_its_grace_or_in_a_hurry() {
    for (grace, hurry) in [(Duration::from_millis(50), false), (Duration::MAX, true)] {
        let mut fixture = Fixture::new();
        fixture.scope.stop.grace = grace;
        let run = tokio::spawn(fixture.sh("trap '' TERM; sleep 600 & echo $! > pid; wait").run());
        let pid = fixture.line("pid").await;
        fixture.scope.cancel.cancel();
        hurry.then(|| fixture.scope.host.hurry());
        assert!(run.await.unwrap().unwrap_err().is::<Canceled>());
        assert!(!is_alive(&pid));
    }
}

#[tokio::test]
async fn dropping_a_child_kills_its_tree() {
    let fixture = Fixture::new();
    let child = fixture.sh("sleep 600 & echo $! > pid; wait").spawn().unwrap();
    let pid = fixture.line("pid").await;
    drop(child);
    until(|| !is_alive(&pid)).await;
}

#[tokio::test]
async fn a_terminal_has_a_size_and_takes_keys() {
    let fixture = Fixture::new();
    let script = "read word < /dev/tty; echo got $word $(stty size)";
    let child = fixture.sh(script).tty(true).spawn().unwrap();
    let keyboard = child.keyboard().unwrap();
    keyboard.resize(100, 30);
    keyboard.send(b"hi\r".into());
    assert!(child.wait().await.status.success());
    assert!(fixture.log().contains("got hi 30 100"), "{}", fixture.log());
}
