//! The choice between a live update and a build.

use super::fake_runtime::*;
use crate::{engine::*, model::*};

#[test]
fn a_superseded_build_is_canceled_but_never_twice_or_for_a_sync() {
    let mut runtime = FakeRuntime::with([service("web", &[])]);
    runtime.building("web");
    runtime.edit("web", "src/synced");
    assert!(runtime.canceled.is_empty());
    runtime.edit("web", "go.mod");
    assert!(runtime.canceled.contains("web"));
    runtime.fail("web");
    assert_eq!(runtime.reasons("web")[..2], ["first run", "web/src/synced +1 changed"]);
    runtime.building("web");
    runtime.edit("web", "go.mod");
    assert!(runtime.canceled.is_empty());
}

#[test]
fn a_live_update_needs_a_good_deploy_and_a_running_container() {
    let is_sync = |runtime: &FakeRuntime| matches!(runtime.running["web"].1, Work::Sync(_));
    let mut runtime = FakeRuntime::with([service("web", &[])]);
    runtime.finish("web");
    runtime.edit("web", "src/a");
    assert_eq!(runtime.hold("web"), Hold::Container);
    runtime.report("web", Health::Ready);
    assert!(is_sync(&runtime));
    runtime.end("web", Err(Failure::NeedsRebuild("no tar".into())));
    assert_eq!(runtime.reasons("web"), ["web/src/a changed", "rebuild: no tar"]);
    runtime.fail("web");
    runtime.edit("web", "src/a");
    assert!(!is_sync(&runtime), "the failed build's changes would be lost");
}

#[test]
fn a_new_container_is_filled_without_releasing_a_manual_resources_changes() {
    let mut runtime = FakeRuntime::with([manual(service("web", &[]))]).settled();
    runtime.edit("web", "go.mod");
    runtime.send(Event::Workload {
        resource: "web".into(),
        run: runtime.supervised["web"],
        report: WorkloadReport::ContainerFellBehind,
    });
    assert!(matches!(&runtime.running["web"].1, Work::Sync(files) if files.is_empty()));
    runtime.finish("web");
    assert!(matches!(runtime.status("web").pending[0], Reason::Files(_)));
}

#[test]
fn a_stale_container_gets_even_a_manual_resource_a_full_update() {
    let mut runtime = FakeRuntime::with([manual(service("web", &[]))]).settled();
    let (run, report) = (runtime.supervised["web"], WorkloadReport::ContainerIsStale("why".into()));
    runtime.send(Event::Workload { resource: "web".into(), run, report });
    assert!(matches!(&runtime.running["web"].1, Work::Update(recipe) if !recipe.force));
}
