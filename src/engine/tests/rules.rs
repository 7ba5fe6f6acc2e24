use std::time::Duration;

use super::fake_runtime::*;
use crate::{engine::*, model::*};

const SECOND: Duration = Duration::from_secs(1);

fn manual(resource: Resource) -> Resource {
    Resource { trigger_mode: TriggerMode::Manual, ..resource }
}

fn deleted(removal: Removal) -> Vec<String> {
    removal.footprint.all_objects().map(|object| object.id.name.clone()).collect()
}

#[test]
fn reasons_that_come_during_a_load_cause_one_more() {
    let mut runtime = FakeRuntime::with([command("a", &[])]).settled();
    runtime.trigger(MAIN);
    runtime.edit(MAIN, "x");
    runtime.obey(Command::SetArgs(vec!["a".into()]));
    runtime.finish(MAIN);
    assert_eq!(runtime.reasons(MAIN), ["args changed", "(Tiltfile)/x changed"]);
    runtime.finish(MAIN);
    assert!(runtime.running.is_empty());
}

#[test]
fn a_failed_load_keeps_the_plan_and_is_not_repeated() {
    let retrying = ResourceSettings { retries: 3, ..ResourceSettings::default() };
    let mut runtime = FakeRuntime::with_settings([server("a", &[])], retrying).settled();
    runtime.plans.insert(MAIN.into(), Err("Tiltfile:1: no".into()));
    runtime.edit(MAIN, "x");
    runtime.finish(MAIN);
    runtime.pass(Duration::from_hours(1));
    assert_eq!(runtime.status(MAIN).update, Update::Finished(Outcome::Failed));
    assert_eq!(runtime.status("a").workload.health, Health::Ready);
    runtime.edit("a", "x");
    assert_eq!(runtime.active(), ["a"]);
}

#[test]
fn a_reload_touches_only_what_changed() {
    let mut runtime =
        FakeRuntime::with(["kept", "edited", "gone"].map(|name| server(name, &[]))).settled();
    let labelled = Resource { labels: vec!["x".into()], ..server("kept", &[]) };
    let edited = Resource { name: "edited".into(), ..server("other", &[]) };
    runtime.reload([command("new", &[]), labelled, edited]);
    assert_eq!(runtime.active(), ["edited", "new"]);
    assert_eq!(runtime.reasons("edited"), ["config changed"]);
    assert!(runtime.removed("gone").stop);
    assert!(runtime.removing.is_empty());
    assert_eq!(runtime.status("kept").labels, ["x"]);
}

#[test]
fn a_reload_that_would_remove_something_waits_for_quiet() {
    let mut runtime = FakeRuntime::with([server("a", &[]), server("b", &[])]).settled();
    let whole = runtime.plans.insert(MAIN.into(), Ok(plan([server("a", &[])]))).unwrap();
    runtime.edit(MAIN, "x");
    runtime.finish(MAIN);
    runtime.pass(SECOND / 2);
    let half = runtime.plans.insert(MAIN.into(), whole).unwrap();
    runtime.edit(MAIN, "x");
    runtime.finish(MAIN);
    runtime.pass(SECOND * 5);
    assert!(runtime.removing.is_empty(), "the half-written version deleted something");

    runtime.plans.insert(MAIN.into(), half);
    runtime.edit(MAIN, "x");
    runtime.finish(MAIN);
    assert!(runtime.removing.is_empty());
    runtime.pass(SECOND);
    assert!(runtime.removed("b").stop);
}

#[test]
fn args_select_anew_but_an_ordinary_reload_keeps_toggles() {
    let resources = || [command("a", &[]), command("b", &[])];
    let mut runtime = FakeRuntime::with(resources()).settled();
    runtime.set_enabled("a", false);
    runtime.reload(resources());
    assert_eq!(runtime.status("a").update, Update::Disabled);
    runtime
        .plans
        .insert(MAIN.into(), Ok(Plan { disabled: ["b".into()].into(), ..plan(resources()) }));
    runtime.obey(Command::SetArgs(vec!["a".into()]));
    runtime.finish(MAIN);
    assert_eq!(runtime.active(), ["a"]);
    assert_eq!(runtime.status("b").update, Update::Disabled);
}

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
fn quitting_stops_dependents_first_and_deletes_nothing() {
    let resources = [
        server("db", &[]),
        command("migrate", &["db"]),
        server("api", &["migrate"]),
        manifests("k", &["k"]),
    ];
    let mut runtime = FakeRuntime::with(resources).settled();
    runtime.obey(Command::Quit);
    assert!(deleted(runtime.removed("k")).is_empty());
    assert!(!runtime.removing.contains_key("db"));
    runtime.removed("api");
    assert!(!runtime.state.is_over());
    runtime.removed("db");
    assert!(runtime.state.is_over());
}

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
fn what_left_the_plan_is_deleted_unless_it_only_moved() {
    let mut runtime = FakeRuntime::with([
        manifests("a", &["stays", "moves", "goes"]),
        manifests("b", &["renamed", "gone"]),
    ])
    .settled();
    runtime.reload([manifests("a", &["stays"]), manifests("c", &["moves", "renamed"])]);
    assert_eq!(runtime.hold("c"), Hold::Removal("b".into()));
    assert_eq!(deleted(runtime.removed("b")), ["gone"]);
    runtime.finish("a");
    assert_eq!(deleted(runtime.removed("a")), ["goes"]);
}

#[test]
fn only_what_a_run_has_applied_is_deleted() {
    let mut runtime =
        FakeRuntime::with([manifests("none", &["x"]), manifests("some", &["y", "z"])]);
    runtime.fail("none");
    runtime.set_enabled("none", false);
    assert!(runtime.removing.is_empty());

    runtime.set_enabled("some", false);
    runtime.apply("some", 1);
    runtime.fail("some");
    assert_eq!(deleted(runtime.removed("some")), ["y"]);
}

#[test]
fn an_object_that_moves_is_deleted_with_its_new_resource_even_if_that_never_applied_it() {
    let mut runtime = FakeRuntime::with([manifests("old", &["x"])]).settled();
    runtime.reload([manifests("new", &["x"])]);
    assert!(deleted(runtime.removed("old")).is_empty());
    runtime.fail("new");
    runtime.set_enabled("new", false);
    assert_eq!(deleted(runtime.removed("new")), ["x"]);
}

#[test]
fn an_extension_takes_all_that_it_owns_with_it() {
    let mut runtime = FakeRuntime::new();
    runtime.plans.insert(MAIN.into(), Ok(plan([command("a", &[]), extension("ext")])));
    runtime.plans.insert("ext".into(), Ok(plan([server("theirs", &[])])));
    runtime.settle();
    runtime.reload([server("theirs", &[]), extension("ext")]);
    let error = runtime.status(MAIN).activity();
    assert_eq!(error, r#"failed: resource "theirs" is already defined by ext"#);

    runtime.reload([command("theirs", &[])]);
    assert_eq!(runtime.hold("theirs"), Hold::EarlierRun);
    assert!(runtime.removed("theirs").stop);
    assert_eq!(runtime.active(), ["theirs"]);
    assert_eq!(runtime.state.snapshot().resources.len(), 2);
}

#[test]
fn a_renamed_server_waits_for_its_old_self() {
    let mut runtime = FakeRuntime::with([server("old", &[])]).settled();
    runtime.reload([server("new", &[]), command("task", &[])]);
    assert_eq!(
        (runtime.active(), runtime.hold("new")),
        (vec!["task"], Hold::Removal("old".into()))
    );
    runtime.removed("old");
    assert_eq!(runtime.active(), ["new", "task"]);
}

#[test]
fn quitting_sees_an_earlier_disable_through() {
    let mut runtime = FakeRuntime::with([manifests("a", &["a"])]);
    runtime.set_enabled("a", false);
    runtime.obey(Command::Quit);
    runtime.finish("a");
    assert_eq!(deleted(runtime.removed("a")), ["a"]);
    assert!(runtime.state.is_over());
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
fn an_object_too_outlives_a_half_written_tiltfile() {
    let resource = Some(server("Cmd/c", &[]).into());
    let object = ApiObject {
        resource,
        ..ApiObject::new(v1alpha1::Declaration::new("c", v1alpha1::Spec::Cmd(Box::default())))
    };
    let mut runtime = FakeRuntime::new();
    runtime.plans.insert(MAIN.into(), Ok(Plan { objects: vec![object.into()], ..Plan::default() }));
    runtime.settle();
    runtime.plans.clear();
    runtime.edit(MAIN, "x");
    runtime.finish(MAIN);
    assert!(runtime.removing.is_empty());
    runtime.pass(SECOND);
    assert!(runtime.removed("Cmd/c").stop);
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
    runtime.send(Event::FilesNoticed(vec![Notice::Settled(runtime.key("a"), paths.clone())]));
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
