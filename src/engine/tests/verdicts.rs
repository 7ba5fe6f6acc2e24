//! Whether a resource is ready, as edits pass through it and through what it depends on.

use std::time::Duration;

use super::fake_runtime::*;
use crate::{
    engine::{Event, RunResult, WorkloadReport},
    model::*,
};

impl FakeRuntime {
    fn why(&self, name: &str) -> String {
        let snapshot = self.state.snapshot();
        snapshot.explain(snapshot.resource(name).unwrap())
    }

    fn tell(&mut self, name: &str, report: WorkloadReport) {
        self.send(Event::Workload { resource: name.into(), run: self.supervised[name], report });
    }

    /// Its one pod runs this image.
    fn runs_image(&mut self, name: &str, health: Health, image: &str) {
        let container = Container {
            id: "1".into(),
            name: "main".into(),
            image: image.into(),
            pod: Some(("ns".into(), "pod".into())),
            state: ContainerState::Running,
            ..Container::default()
        };
        let workload = Workload { health, containers: vec![container], ..Workload::default() };
        self.tell(name, WorkloadReport::Changed(workload));
    }
}

#[test]
fn an_edit_to_a_command_holds_all_that_is_below_it() {
    let resources = [command("gen", &[]), server("db", &["gen"]), server("api", &["db"])];
    let mut runtime = FakeRuntime::with(resources).settled();
    runtime.edit("gen", "schema");
    assert_eq!(runtime.why("api"), "api waits for db\n  db waits for gen\n    gen is updating");
    runtime.fail("gen");
    assert!(runtime.why("api").contains("\n    gen failed"));
    runtime.edit("gen", "schema");
    runtime.finish("gen");
    assert_eq!(runtime.why("api"), "api is ready");
    runtime.trigger(MAIN);
    assert_eq!(runtime.why("api"), "api waits for (Tiltfile)\n  (Tiltfile) is updating");
}

#[test]
fn a_manual_resource_is_not_ready_from_the_first_sign_of_a_change() {
    let manual = Resource { trigger_mode: TriggerMode::Manual, ..command("a", &[]) };
    let mut runtime = FakeRuntime::with([manual, command("b", &["a"])]).settled();
    runtime.send(Event::FilesNoticed(vec![Notice::Changing(runtime.key("a"))]));
    assert_eq!(runtime.why("a"), "a waits for its files to settle");
    runtime.edit("a", "x");
    assert_eq!(runtime.why("a"), "a waits for a trigger: a/x changed");
    assert_eq!(runtime.why("b"), "b is done");
}

#[test]
fn a_dependent_starts_at_the_first_ready_replica_but_not_without_its_port() {
    let mut runtime = FakeRuntime::with([manifests("db", &["db"]), command("api", &["db"])]);
    runtime.finish("db");
    runtime.report("db", Health::PortTaken);
    assert_eq!(runtime.why("api"), "api waits for db\n  db is failing");
    let some = Workload { health: Health::Starting, partly_ready: true, ..Workload::default() };
    runtime.tell("db", WorkloadReport::Changed(some));
    assert_eq!((runtime.active(), &*runtime.why("db")), (vec!["api"], "db is not ready"));
}

#[test]
fn a_failed_early_build_awaits_nothing() {
    let mut runtime = FakeRuntime::with([manifests("db", &["db"]), service("api", &["db"])]);
    assert_eq!(runtime.status("api").awaits, ["db".into()]);
    runtime.fail("api");
    assert_eq!(runtime.status("api").awaits, []);
}

#[test]
fn a_server_that_is_started_again_is_failing_until_it_is_ready() {
    let settings = ResourceSettings { restart: Restart::OnFailure, ..ResourceSettings::default() };
    let mut runtime = FakeRuntime::with_settings([server("a", &[])], settings).settled();
    runtime.tell("a", WorkloadReport::ServerExited { success: false, message: "ended".into() });
    let failing = "a is failing: ended; restarts after 1.0s";
    assert_eq!(runtime.why("a"), failing);
    runtime.pass(Duration::from_secs(1));
    let started = Workload { health: Health::Starting, pid: Some(7), ..Workload::default() };
    runtime.tell("a", WorkloadReport::Changed(started));
    assert_eq!((&*runtime.why("a"), runtime.status("a").workload.pid), (failing, Some(7)));
    runtime.report("a", Health::Ready);
    assert_eq!(runtime.why("a"), "a is ready");
}

#[test]
fn a_container_is_not_ready_until_each_restart_of_its_process_is_over() {
    let mut runtime = FakeRuntime::with([service("web", &[])]).settled();
    runtime.runs_image("web", Health::Ready, "web");
    (0..2).for_each(|_| runtime.tell("web", WorkloadReport::RestartBegan("1".into())));
    for _ in 0..2 {
        assert_eq!(runtime.why("web"), "web is not ready: pod/main is restarting");
        runtime.tell("web", WorkloadReport::RestartEnded("1".into()));
    }
    assert_eq!(runtime.why("web"), "web is ready");
}

#[test]
fn an_image_that_no_container_runs_is_rebuilt() {
    for (image, is_synced) in [("web:1", true), ("other", false)] {
        let mut runtime = FakeRuntime::with([service("web", &[])]);
        let built =
            BuiltImage { name: "web".into(), local: "web:1".into(), in_cluster: "web:1".into() };
        runtime
            .end("web", Ok(RunResult::Deployed(Deployed { built: vec![built], ..<_>::default() })));
        runtime.runs_image("web", Health::Ready, image);
        runtime.edit("web", "src/a");
        assert_eq!(runtime.status("web").runs[1].live_update, is_synced);
    }
}
