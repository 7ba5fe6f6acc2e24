//! What makes a resource due, and what holds it.

use super::fake_runtime::*;
use crate::{engine::*, model::*};

#[test]
fn a_run_that_has_built_gives_up_its_slot_within_limits() {
    let names: Vec<_> = ('a'..='z').map(String::from).collect();
    let mut runtime = FakeRuntime::with(names.iter().map(|name| command(name, &[])));
    runtime.builds_done("a");
    runtime.builds_done("a");
    assert_eq!(runtime.active(), ["a", "b", "c", "d"]);
    names[1..12].iter().for_each(|name| runtime.builds_done(name));
    assert_eq!(runtime.active(), names[..12]);

    let mut limited = plan(names.iter().map(|name| command(name, &[])));
    limited.options.max_parallel_updates = Some(1);
    let mut runtime = FakeRuntime::new();
    runtime.plans.insert(MAIN.into(), Ok(limited));
    runtime.finish(MAIN);
    runtime.builds_done("a");
    assert_eq!(runtime.active(), ["a"]);
}

#[test]
fn everything_that_waits_names_its_hold() {
    let names = ["a", "b", "c", "d"];
    let mut runtime = FakeRuntime::with(
        names
            .map(|it| command(it, &[]))
            .into_iter()
            .chain([exclusive("x"), command("late", &["a"])]),
    );
    assert_eq!(runtime.active(), ["a", "b", "c"]);
    assert_eq!(runtime.hold("d"), Hold::Slots(3));
    assert_eq!(runtime.hold("x"), Hold::NeedsSolitude("a".into()));
    assert_eq!(runtime.hold("late"), Hold::Dependency("a".into()));
    runtime.settle();
    runtime.edit("x", "f");
    runtime.edit("a", "f");
    assert_eq!(runtime.hold("a"), Hold::Exclusive("x".into()));
    runtime.edit(MAIN, "f");
    runtime.finish("x");
    assert_eq!(runtime.hold("a"), Hold::Tiltfile(MAIN.into()));
}

#[test]
fn trigger_modes_and_auto_init() {
    let lazy = |resource| Resource { auto_init: false, ..resource };
    let [a, b, c] = ["manual", "both", "lazy"].map(|name| command(name, &[]));
    let mut runtime = FakeRuntime::with([manual(a), manual(lazy(b)), lazy(c)]);
    assert_eq!(runtime.active(), ["manual"]);
    runtime.settle();
    ["manual", "both", "lazy"].iter().for_each(|name| runtime.edit(name, "f"));
    assert_eq!(runtime.active(), ["lazy"]);
    runtime.trigger("both");
    assert_eq!(runtime.reasons("both"), ["both/f changed", "manual trigger"]);
    runtime.obey(Command::SetTriggerMode("manual".into(), TriggerMode::Auto));
    assert_eq!(runtime.active(), ["both", "lazy", "manual"]);
}

#[test]
fn an_update_waits_for_a_local_dependency_but_not_forever() {
    let mut runtime = FakeRuntime::with([command("gen", &[]), command("app", &["gen"])]).settled();
    runtime.send(Event::FilesNoticed(vec![Notice::Changing(runtime.key("gen"))]));
    runtime.edit("app", "f");
    assert_eq!(runtime.hold("app"), Hold::DependencyUpdating("gen".into()));
    runtime.edit("gen", "f");
    runtime.edit("gen", "again");
    assert_eq!(runtime.active(), ["gen"]);
    runtime.fail("gen");
    assert!(runtime.active().contains(&"app"), "a dependency that never rests starved it");
}

#[test]
fn enabling_enables_dependencies_and_a_disabled_resource_watches_nothing() {
    let mut runtime = FakeRuntime::with([command("db", &[]), command("api", &["db"])]).settled();
    runtime.set_enabled("api", false);
    runtime.set_enabled("db", false);
    assert_eq!(runtime.watches.len(), 1);
    runtime.set_enabled("api", true);
    assert_eq!((runtime.active(), runtime.reasons("db")), (vec!["db"], vec!["first run".into()]));
    assert_eq!(runtime.hold("api"), Hold::Dependency("db".into()));
}

#[test]
fn rerun_with_deps_follows_each_success() {
    let settings = ResourceSettings { rerun_with_deps: true, ..ResourceSettings::default() };
    let mut runtime =
        FakeRuntime::with_settings([command("a", &[]), command("b", &["a"])], settings).settled();
    assert_eq!(runtime.status("b").runs.len(), 1);
    runtime.trigger("a");
    runtime.finish("a");
    assert_eq!(runtime.reasons("b"), ["a updated"]);
}

#[test]
fn images_are_built_ahead_only_behind_no_command() {
    let db = Resource { resource_deps: vec!["gen".into()], ..manifests("db2", &["db2"]) };
    let resources = [
        manifests("db", &["db"]),
        service("api", &["db"]),
        command("gen", &[]),
        db,
        service("web", &["db2"]),
    ];
    let mut runtime = FakeRuntime::with(resources);
    assert_eq!(runtime.active(), ["api", "db", "gen"]);
    assert!(matches!(runtime.running["api"].1, Work::Build(_)));
    runtime.finish("api");
    assert_eq!(runtime.hold("api"), Hold::Dependency("db".into()));
    assert!(!runtime.running.contains_key("web"));
    runtime.finish("db");
    runtime.report("db", Health::Ready);
    assert!(matches!(runtime.running["api"].1, Work::Update(_)));
}

#[test]
fn an_outage_holds_only_what_needs_the_system() {
    let mut runtime = FakeRuntime::with([service("web", &[]), command("a", &[])]);
    runtime.end("web", Err(Failure::Unreachable(System::Docker, "refused".into())));
    assert_eq!(
        runtime.hold("web"),
        Hold::Unreachable { system: System::Docker, error: Some("refused".into()) }
    );
    assert_eq!(runtime.active(), ["a"]);
    runtime.connect();
    assert_eq!(runtime.reasons("web"), ["first run"]);
    assert_eq!(runtime.active(), ["a", "web"]);
}

#[test]
fn a_first_run_or_a_trigger_takes_the_current_burst_along() {
    let mut runtime = FakeRuntime::with([command("gen", &[]), command("app", &["gen"])]);
    let starts: [fn(&mut FakeRuntime); 2] = [|it| it.finish("gen"), |it| it.trigger("app")];
    for (start, reason) in starts.into_iter().zip(["first run", "manual trigger"]) {
        runtime.send(Event::FilesNoticed(vec![Notice::Changing(runtime.key("app"))]));
        start(&mut runtime);
        assert_eq!(runtime.cut_short.pop(), Some("app".into()));
        runtime.edit("app", "made");
        assert_eq!(runtime.reasons("app"), [reason, "app/made changed"]);
        runtime.finish("app");
        assert!(runtime.running.is_empty());
    }
}

#[test]
fn history_keeps_a_count_of_the_changed_files_and_only_the_first_names() {
    let mut runtime = FakeRuntime::with([command("a", &[])]).settled();
    let paths = (0..5000).flat_map(|number| changed(&format!("/p/a/{number}")).to_vec());
    let paths: ChangedPaths = paths.collect();
    runtime.send(Event::FilesNoticed(vec![runtime.settling(runtime.key("a"), paths.clone())]));
    assert_eq!(runtime.reasons("a"), ["a/0 +4999 changed"]);
    let resource = runtime.status("a");
    assert_eq!(
        changed_files(&resource.runs[1].reasons).unwrap().listed.len(),
        ChangedFiles::LISTED
    );
    runtime.finish("a");
    runtime.edit("a", "later");
    assert_eq!(std::sync::Arc::strong_count(&paths), 1, "the list is still kept");
    assert_eq!(std::sync::Arc::strong_count(&paths[4999]), 1, "its last path is still kept");
}

#[test]
fn pods_wait_for_the_owner_of_a_config_even_if_that_reads_it_too() {
    let reading = |mut resource: Resource| {
        let Kind::Kubernetes(spec) = &mut resource.kind else { unreachable!() };
        let id = manifests("", &["env"]).objects()[0].id.clone();
        let cut_down = Object { id, body: "some of its keys".into(), ..Object::default() };
        spec.configs_read_at_start = vec![cut_down.into()];
        resource
    };
    let resources = [manifests("owner", &["owner", "env"]), manifests("reader", &["reader"])];
    let mut runtime = FakeRuntime::with(resources.map(reading));
    assert!(runtime.running.contains_key("owner") && !runtime.running.contains_key("reader"));
    runtime.finish("owner");
    assert!(runtime.running.contains_key("reader"));
}

#[test]
fn readers_of_configs_wait_along_a_chain_but_never_in_a_circle() {
    let reading = |name: &str, from: &str| {
        let mut resource = manifests(name, &[name]);
        let Kind::Kubernetes(spec) = &mut resource.kind else { unreachable!() };
        spec.configs_read_at_start = manifests("", &[from]).objects().to_vec();
        resource
    };
    let mut runtime = FakeRuntime::with([reading("a", "b"), reading("b", "c"), reading("c", "a")]);
    for name in ["c", "b", "a"] {
        assert!(runtime.running.contains_key(name) && runtime.running.len() == 1, "{name}");
        runtime.finish(name);
    }
}

/// The ConfigMap `env`, in a resource that waits for its first trigger.
fn late_owner() -> Resource {
    let id = ObjectId { kind: "ConfigMap".into(), name: "env".into(), ..ObjectId::default() };
    let deploy = Deploy::Objects(vec![Object { id, ..Object::default() }.into()]);
    let kind = Kind::Kubernetes(Box::new(Kubernetes { deploy, ..Kubernetes::default() }));
    Resource { auto_init: false, ..Resource::new("owner", kind) }
}

/// Ends a deploy that found the config `env` not yet applied.
fn finish_without_the_edit(runtime: &mut FakeRuntime, name: &str) {
    let mut deployed = runtime.apply(name, usize::MAX);
    let late = late_owner().objects()[0].id.clone();
    std::sync::Arc::make_mut(&mut deployed.applied).late_configs = vec![late];
    runtime.end(name, Ok(RunResult::Deployed(deployed)));
}

#[test]
fn a_reader_that_went_before_the_owner_of_its_config_runs_again_once() {
    for is_overtaken_while_running in [false, true] {
        let mut reader = manifests("reader", &["reader"]);
        let Kind::Kubernetes(spec) = &mut reader.kind else { unreachable!() };
        spec.configs_read_at_start = late_owner().objects().to_vec();
        let mut runtime = FakeRuntime::with([late_owner(), reader]);
        if !is_overtaken_while_running {
            finish_without_the_edit(&mut runtime, "reader");
            runtime.trigger("owner");
            runtime.fail("owner");
            assert!(runtime.active().is_empty());
        }
        runtime.trigger("owner");
        runtime.finish("owner");
        if is_overtaken_while_running {
            finish_without_the_edit(&mut runtime, "reader");
        }
        assert_eq!(runtime.reasons("reader"), ["owner updated"]);
        finish_without_the_edit(&mut runtime, "reader");
        assert!(runtime.active().is_empty());
    }
}
