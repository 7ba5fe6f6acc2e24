//! Time limits, backoff and restarts.

use std::time::Duration;

use super::fake_runtime::*;
use crate::{engine::*, model::*};

#[test]
fn a_run_times_out_and_is_retried_with_backoff() {
    let settings =
        ResourceSettings { timeout: Some(SECOND * 10), retries: 2, ..ResourceSettings::default() };
    let mut runtime = FakeRuntime::with_settings([command("a", &[])], settings);
    runtime.pass(SECOND * 10);
    assert!(runtime.canceled.contains("a"));
    runtime.finish("a");
    assert_eq!(runtime.status("a").runs[0].outcome(), Some(Outcome::TimedOut));
    for wait in [SECOND, SECOND * 2] {
        assert_eq!(
            runtime.hold("a"),
            Hold::Backoff { until: runtime.now.uptime + wait, file: None }
        );
        runtime.pass(wait);
        runtime.fail("a");
    }
    assert_eq!(runtime.reasons("a")[0], "retry 2");
    assert_eq!(runtime.status("a").update, Update::Finished(Outcome::Failed));
    assert_eq!(backoff(40), Duration::from_mins(5));
}

#[test]
fn a_resource_that_triggers_itself_is_slowed_until_someone_else_edits() {
    let mut runtime = FakeRuntime::with([command("a", &[])]);
    while !runtime.running.is_empty() {
        runtime.edit("a", "out");
        runtime.finish("a");
    }
    assert_eq!(
        runtime.hold("a"),
        Hold::Backoff { until: runtime.now.uptime + SECOND, file: Some("a/out".into()) }
    );
    assert!(runtime.warnings[0].starts_with("a/out changes on every run"));
    let mut wait = SECOND;
    for next in [2, 4, 4, 4] {
        runtime.pass(wait);
        runtime.edit("a", "out");
        runtime.finish("a");
        wait = SECOND * next;
        let expected = runtime.now.uptime + wait;
        assert!(matches!(runtime.hold("a"), Hold::Backoff { until, .. } if until == expected));
    }
    runtime.edit("a", "source");
    assert_eq!(runtime.active(), ["a"]);
}

#[test]
fn a_server_restarts_by_its_policy() {
    let settings = ResourceSettings { restart: Restart::OnFailure, ..ResourceSettings::default() };
    let mut runtime = FakeRuntime::with_settings([server("a", &[])], settings).settled();
    for success in [false, true] {
        let run = runtime.supervised["a"];
        runtime.send(Event::Workload {
            resource: "a".into(),
            run,
            report: WorkloadReport::ServerExited { success, message: "ended".into() },
        });
        assert_eq!(runtime.status("a").workload.health, Health::Crashed);
        runtime.pass(SECOND * 2);
        assert_eq!(runtime.supervised["a"] == run, success);
    }
}

#[test]
fn a_retry_can_be_canceled() {
    let settings = ResourceSettings { retries: 5, ..ResourceSettings::default() };
    let mut runtime =
        FakeRuntime::with_settings([command("a", &[]), manual(command("b", &[]))], settings);
    for name in ["a", "b"] {
        runtime.fail(name);
        runtime.obey(Command::Cancel(name.into()));
        runtime.pass(SECOND * 9);
        assert_eq!(runtime.status(name).update, Update::Finished(Outcome::Failed));
    }
}

#[test]
fn setting_the_wall_clock_changes_no_wait() {
    let settings = ResourceSettings {
        timeout: Some(SECOND * 10),
        restart: Restart::Always,
        ..ResourceSettings::default()
    };
    let mut runtime =
        FakeRuntime::with_settings([server("a", &[]), command("b", &[])], settings).settled();
    runtime.trigger("b");
    let run = runtime.supervised["a"];
    runtime.send(Event::Workload {
        resource: "a".into(),
        run,
        report: WorkloadReport::ServerExited { success: false, message: "".into() },
    });
    runtime.now.wall += Duration::from_hours(1);
    runtime.pass(SECOND / 2);
    assert!(runtime.supervised["a"] == run && runtime.canceled.is_empty());
    runtime.now.wall -= Duration::from_hours(2);
    runtime.pass(SECOND * 10);
    assert!(runtime.supervised["a"] != run && runtime.canceled.contains("b"));
}
