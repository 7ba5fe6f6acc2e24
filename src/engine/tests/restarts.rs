//! Restarts, and how they meet updates.

use super::fake_runtime::*;
use crate::{engine::*, model::*};

fn restart(runtime: &mut FakeRuntime, name: &str) -> Result<(), String> {
    let command = Command::Restart(name.into());
    runtime.state.check(&command).map(|()| runtime.obey(command))
}

#[test]
fn only_what_runs_after_a_restart_makes_it_ready() {
    let mut runtime = FakeRuntime::with([server("api", &[]), service("web", &[])]).settled();
    for name in ["api", "web"] {
        let run = runtime.supervised[name];
        restart(&mut runtime, name).unwrap();
        assert!(matches!(runtime.running[name].1, Work::Restart { is_synced: false, .. }));
        assert_eq!(runtime.status(name).verdict().name(), "updating");
        runtime.finish(name);
        let report = WorkloadReport::Changed(Workload { health: Health::Ready, ..<_>::default() });
        runtime.send(Event::Workload { resource: name.into(), run, report });
        assert_eq!(runtime.status(name).verdict().name(), "starting");
        runtime.report(name, Health::Ready);
        assert!(runtime.status(name).verdict().is_ready());
        assert_eq!(runtime.reasons(name), ["restart"]);
    }
}

#[test]
fn a_restart_never_hides_a_failed_update() {
    let mut runtime = FakeRuntime::with([service("web", &[]), command("gen", &[])]);
    assert!(restart(&mut runtime, "web").unwrap_err().contains("has not started"));
    assert!(restart(&mut runtime, "gen").unwrap_err().contains("no serve_cmd"));
    runtime.settle();
    runtime.edit("web", "go.mod");
    restart(&mut runtime, "web").unwrap();
    runtime.fail("web");
    assert!(runtime.active().is_empty());
    assert!(restart(&mut runtime, "web").unwrap_err().contains("did not succeed"));

    runtime.trigger("web");
    restart(&mut runtime, "web").unwrap();
    runtime.finish("web");
    assert_eq!(runtime.reasons("web"), ["restart"]);
    runtime.fail("web");
    restart(&mut runtime, "web").expect("a failed restart can be tried again");
}

#[test]
fn a_restart_keeps_a_manual_resources_changes_and_what_its_containers_lack() {
    let mut runtime = FakeRuntime::with([manual(service("web", &[]))]).settled();
    runtime.edit("web", "go.mod");
    let run = runtime.supervised["web"];
    restart(&mut runtime, "web").unwrap();
    runtime.finish("web");
    let report = WorkloadReport::ContainerFellBehind;
    runtime.send(Event::Workload { resource: "web".into(), run, report });
    runtime.report("web", Health::Ready);
    assert!(matches!(&runtime.running["web"].1, Work::Sync(files) if files.is_empty()));
    runtime.finish("web");
    assert_eq!(runtime.status("web").verdict().name(), "outdated");
}
