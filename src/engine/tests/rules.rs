use std::time::Duration;

use super::bench::*;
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
    let mut bench = Bench::with([command("a", &[])]).settled();
    bench.trigger(MAIN);
    bench.edit(MAIN, "x");
    bench.obey(Command::SetArgs(vec!["a".into()]));
    bench.finish(MAIN);
    assert_eq!(bench.reasons(MAIN), ["args changed", "(Tiltfile)/x changed"]);
    bench.finish(MAIN);
    assert!(bench.running.is_empty());
}

#[test]
fn a_failed_load_keeps_the_plan_and_is_not_repeated() {
    let retrying = ResourceSettings { retries: 3, ..ResourceSettings::default() };
    let mut bench = Bench::with_settings([server("a", &[])], retrying).settled();
    bench.plans.insert(MAIN.into(), Err("Tiltfile:1: no".into()));
    bench.edit(MAIN, "x");
    bench.finish(MAIN);
    bench.pass(Duration::from_hours(1));
    assert_eq!(bench.row(MAIN).update, Update::Finished(Outcome::Failed));
    assert_eq!(bench.row("a").workload.health, Health::Ready);
    bench.edit("a", "x");
    assert_eq!(bench.active(), ["a"]);
}

#[test]
fn a_reload_touches_only_what_changed() {
    let mut bench = Bench::with(["kept", "edited", "gone"].map(|name| server(name, &[]))).settled();
    let labelled = Resource { labels: vec!["x".into()], ..server("kept", &[]) };
    let edited = Resource { name: "edited".into(), ..server("other", &[]) };
    bench.reload([command("new", &[]), labelled, edited]);
    assert_eq!(bench.active(), ["edited", "new"]);
    assert_eq!(bench.reasons("edited"), ["config changed"]);
    assert!(bench.removed("gone").stop);
    assert!(bench.removing.is_empty());
    assert_eq!(bench.row("kept").labels, ["x"]);
}

#[test]
fn a_reload_that_would_remove_something_waits_for_quiet() {
    let mut bench = Bench::with([server("a", &[]), server("b", &[])]).settled();
    let whole = bench.plans.insert(MAIN.into(), Ok(plan([server("a", &[])]))).unwrap();
    bench.edit(MAIN, "x");
    bench.finish(MAIN);
    bench.pass(SECOND / 2);
    let half = bench.plans.insert(MAIN.into(), whole).unwrap();
    bench.edit(MAIN, "x");
    bench.finish(MAIN);
    bench.pass(SECOND * 5);
    assert!(bench.removing.is_empty(), "the half-written version deleted something");

    bench.plans.insert(MAIN.into(), half);
    bench.edit(MAIN, "x");
    bench.finish(MAIN);
    assert!(bench.removing.is_empty());
    bench.pass(SECOND);
    assert!(bench.removed("b").stop);
}

#[test]
fn args_select_anew_but_an_ordinary_reload_keeps_toggles() {
    let resources = || [command("a", &[]), command("b", &[])];
    let mut bench = Bench::with(resources()).settled();
    bench.set_enabled("a", false);
    bench.reload(resources());
    assert_eq!(bench.row("a").update, Update::Disabled);
    bench
        .plans
        .insert(MAIN.into(), Ok(Plan { disabled: ["b".into()].into(), ..plan(resources()) }));
    bench.obey(Command::SetArgs(vec!["a".into()]));
    bench.finish(MAIN);
    assert_eq!(bench.active(), ["a"]);
    assert_eq!(bench.row("b").update, Update::Disabled);
}

#[test]
fn a_run_that_has_built_gives_up_its_slot_within_limits() {
    let names: Vec<_> = ('a'..='z').map(String::from).collect();
    let mut bench = Bench::with(names.iter().map(|name| command(name, &[])));
    bench.builds_done("a");
    bench.builds_done("a");
    assert_eq!(bench.active(), ["a", "b", "c", "d"]);
    names[1..12].iter().for_each(|name| bench.builds_done(name));
    assert_eq!(bench.active(), names[..12]);

    let mut limited = plan(names.iter().map(|name| command(name, &[])));
    limited.options.max_parallel_updates = Some(1);
    let mut bench = Bench::new();
    bench.plans.insert(MAIN.into(), Ok(limited));
    bench.finish(MAIN);
    bench.builds_done("a");
    assert_eq!(bench.active(), ["a"]);
}

#[test]
fn everything_that_waits_names_its_hold() {
    let names = ["a", "b", "c", "d"];
    let mut bench = Bench::with(
        names
            .map(|it| command(it, &[]))
            .into_iter()
            .chain([exclusive("x"), command("late", &["a"])]),
    );
    assert_eq!(bench.active(), ["a", "b", "c"]);
    assert_eq!(bench.hold("d"), Hold::Slots(3));
    assert_eq!(bench.hold("x"), Hold::NeedsSolitude("a".into()));
    assert_eq!(bench.hold("late"), Hold::Dependency("a".into()));
    bench.settle();
    bench.edit("x", "f");
    bench.edit("a", "f");
    assert_eq!(bench.hold("a"), Hold::Exclusive("x".into()));
    bench.edit(MAIN, "f");
    bench.finish("x");
    assert_eq!(bench.hold("a"), Hold::Tiltfile(MAIN.into()));
}

#[test]
fn trigger_modes_and_auto_init() {
    let lazy = |resource| Resource { auto_init: false, ..resource };
    let [a, b, c] = ["manual", "both", "lazy"].map(|name| command(name, &[]));
    let mut bench = Bench::with([manual(a), manual(lazy(b)), lazy(c)]);
    assert_eq!(bench.active(), ["manual"]);
    bench.settle();
    ["manual", "both", "lazy"].iter().for_each(|name| bench.edit(name, "f"));
    assert_eq!(bench.active(), ["lazy"]);
    bench.trigger("both");
    assert_eq!(bench.reasons("both"), ["both/f changed", "manual trigger"]);
    bench.obey(Command::SetTriggerMode("manual".into(), TriggerMode::Auto));
    assert_eq!(bench.active(), ["both", "lazy", "manual"]);
}

#[test]
fn an_update_waits_for_a_local_dependency_but_not_forever() {
    let mut bench = Bench::with([command("gen", &[]), command("app", &["gen"])]).settled();
    bench.send(Event::FilesNoticed(vec![Notice::Changing(bench.key("gen"))]));
    bench.edit("app", "f");
    assert_eq!(bench.hold("app"), Hold::DependencyUpdating("gen".into()));
    bench.edit("gen", "f");
    bench.edit("gen", "again");
    assert_eq!(bench.active(), ["gen"]);
    bench.fail("gen");
    assert!(bench.active().contains(&"app"), "a dependency that never rests starved it");
}

#[test]
fn enabling_enables_dependencies_and_a_disabled_row_watches_nothing() {
    let mut bench = Bench::with([command("db", &[]), command("api", &["db"])]).settled();
    bench.set_enabled("api", false);
    bench.set_enabled("db", false);
    assert_eq!(bench.watches.len(), 1);
    bench.set_enabled("api", true);
    assert_eq!((bench.active(), bench.reasons("db")), (vec!["db"], vec!["first run".into()]));
    assert_eq!(bench.hold("api"), Hold::Dependency("db".into()));
}

#[test]
fn a_run_times_out_and_is_retried_with_backoff() {
    let settings =
        ResourceSettings { timeout: Some(SECOND * 10), retries: 2, ..ResourceSettings::default() };
    let mut bench = Bench::with_settings([command("a", &[])], settings);
    bench.pass(SECOND * 10);
    assert!(bench.canceled.contains("a"));
    bench.finish("a");
    assert_eq!(bench.row("a").runs[0].outcome(), Some(Outcome::TimedOut));
    for wait in [SECOND, SECOND * 2] {
        assert_eq!(bench.hold("a"), Hold::Backoff { until: bench.now.uptime + wait, file: None });
        bench.pass(wait);
        bench.fail("a");
    }
    assert_eq!(bench.reasons("a")[0], "retry 2");
    assert_eq!(bench.row("a").update, Update::Finished(Outcome::Failed));
    assert_eq!(backoff(40), Duration::from_mins(5));
}

#[test]
fn a_row_that_triggers_itself_is_slowed_until_someone_else_edits() {
    let mut bench = Bench::with([command("a", &[])]);
    while !bench.running.is_empty() {
        bench.edit("a", "out");
        bench.finish("a");
    }
    assert_eq!(
        bench.hold("a"),
        Hold::Backoff { until: bench.now.uptime + SECOND, file: Some("a/out".into()) }
    );
    assert!(bench.warnings[0].starts_with("a/out changes on every run"));
    let mut wait = SECOND;
    for next in [2, 4, 4, 4] {
        bench.pass(wait);
        bench.edit("a", "out");
        bench.finish("a");
        wait = SECOND * next;
        let expected = bench.now.uptime + wait;
        assert!(matches!(bench.hold("a"), Hold::Backoff { until, .. } if until == expected));
    }
    bench.edit("a", "source");
    assert_eq!(bench.active(), ["a"]);
}

#[test]
fn a_server_restarts_by_its_policy() {
    let settings = ResourceSettings { restart: Restart::OnFailure, ..ResourceSettings::default() };
    let mut bench = Bench::with_settings([server("a", &[])], settings).settled();
    for success in [false, true] {
        let run = bench.kept["a"];
        bench.send(Event::ServerExited { row: "a".into(), run, success, message: "ended".into() });
        assert_eq!(bench.row("a").workload.health, Health::Crashed);
        bench.pass(SECOND * 2);
        assert_eq!(bench.kept["a"] == run, success);
    }
}

#[test]
fn rerun_with_deps_follows_each_success() {
    let settings = ResourceSettings { rerun_with_deps: true, ..ResourceSettings::default() };
    let mut bench =
        Bench::with_settings([command("a", &[]), command("b", &["a"])], settings).settled();
    assert_eq!(bench.row("b").runs.len(), 1);
    bench.trigger("a");
    bench.finish("a");
    assert_eq!(bench.reasons("b"), ["a updated"]);
}

#[test]
fn quitting_stops_dependents_first_and_deletes_nothing() {
    let resources = [
        server("db", &[]),
        command("migrate", &["db"]),
        server("api", &["migrate"]),
        manifests("k", &["k"]),
    ];
    let mut bench = Bench::with(resources).settled();
    bench.obey(Command::Quit);
    assert!(deleted(bench.removed("k")).is_empty());
    assert!(!bench.removing.contains_key("db"));
    bench.removed("api");
    assert!(!bench.state.is_over());
    bench.removed("db");
    assert!(bench.state.is_over());
}

#[test]
fn a_superseded_build_is_canceled_but_never_twice_or_for_a_sync() {
    let mut bench = Bench::with([service("web", &[])]);
    bench.building("web");
    bench.edit("web", "src/synced");
    assert!(bench.canceled.is_empty());
    bench.edit("web", "go.mod");
    assert!(bench.canceled.contains("web"));
    bench.fail("web");
    assert_eq!(bench.reasons("web")[..2], ["first run", "web/src/synced +1 changed"]);
    bench.building("web");
    bench.edit("web", "go.mod");
    assert!(bench.canceled.is_empty());
}

#[test]
fn a_live_update_needs_a_good_deploy_and_a_running_container() {
    let is_sync = |bench: &Bench| matches!(bench.running["web"].1, Work::Sync(_));
    let mut bench = Bench::with([service("web", &[])]);
    bench.finish("web");
    bench.edit("web", "src/a");
    assert_eq!(bench.hold("web"), Hold::Container);
    bench.report("web", Health::Ready);
    assert!(is_sync(&bench));
    bench.end("web", Err(Failure::NeedsRebuild("no tar".into())));
    assert_eq!(bench.reasons("web"), ["web/src/a changed", "rebuild: no tar"]);
    bench.fail("web");
    bench.edit("web", "src/a");
    assert!(!is_sync(&bench), "the failed build's changes would be lost");
}

#[test]
fn a_new_container_is_filled_without_releasing_a_manual_rows_changes() {
    let mut bench = Bench::with([manual(service("web", &[]))]).settled();
    bench.edit("web", "go.mod");
    bench.send(Event::ContainerFellBehind { row: "web".into(), run: bench.kept["web"] });
    assert!(matches!(&bench.running["web"].1, Work::Sync(files) if files.is_empty()));
    bench.finish("web");
    assert!(matches!(bench.row("web").pending[0], Reason::Files(_)));
}

#[test]
fn a_stale_container_gets_even_a_manual_row_a_full_update() {
    let mut bench = Bench::with([manual(service("web", &[]))]).settled();
    let (run, why) = (bench.kept["web"], "it is stale".into());
    bench.send(Event::ContainerIsStale { row: "web".into(), run, why });
    assert!(matches!(&bench.running["web"].1, Work::Update(recipe) if !recipe.force));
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
    let mut bench = Bench::with(resources);
    assert_eq!(bench.active(), ["api", "db", "gen"]);
    assert!(matches!(bench.running["api"].1, Work::Build(_)));
    bench.finish("api");
    assert_eq!(bench.hold("api"), Hold::Dependency("db".into()));
    assert!(!bench.running.contains_key("web"));
    bench.finish("db");
    bench.report("db", Health::Ready);
    assert!(matches!(bench.running["api"].1, Work::Update(_)));
}

#[test]
fn an_outage_holds_only_what_needs_the_system() {
    let mut bench = Bench::with([service("web", &[]), command("a", &[])]);
    bench.end("web", Err(Failure::Unreachable(System::Docker, "refused".into())));
    assert_eq!(
        bench.hold("web"),
        Hold::Unreachable { system: System::Docker, error: Some("refused".into()) }
    );
    assert_eq!(bench.active(), ["a"]);
    bench.connect();
    assert_eq!(bench.reasons("web"), ["first run"]);
    assert_eq!(bench.active(), ["a", "web"]);
}

#[test]
fn what_left_the_plan_is_deleted_unless_it_only_moved() {
    let mut bench = Bench::with([
        manifests("a", &["stays", "moves", "goes"]),
        manifests("b", &["renamed", "gone"]),
    ])
    .settled();
    bench.reload([manifests("a", &["stays"]), manifests("c", &["moves", "renamed"])]);
    assert_eq!(bench.hold("c"), Hold::Removal("b".into()));
    assert_eq!(deleted(bench.removed("b")), ["gone"]);
    bench.finish("a");
    assert_eq!(deleted(bench.removed("a")), ["goes"]);
}

#[test]
fn only_what_a_run_has_applied_is_deleted() {
    let mut bench = Bench::with([manifests("none", &["x"]), manifests("some", &["y", "z"])]);
    bench.fail("none");
    bench.set_enabled("none", false);
    assert!(bench.removing.is_empty());

    bench.set_enabled("some", false);
    bench.apply("some", 1);
    bench.fail("some");
    assert_eq!(deleted(bench.removed("some")), ["y"]);
}

#[test]
fn an_object_that_moves_is_deleted_with_its_new_row_even_if_that_never_applied_it() {
    let mut bench = Bench::with([manifests("old", &["x"])]).settled();
    bench.reload([manifests("new", &["x"])]);
    assert!(deleted(bench.removed("old")).is_empty());
    bench.fail("new");
    bench.set_enabled("new", false);
    assert_eq!(deleted(bench.removed("new")), ["x"]);
}

#[test]
fn an_extension_takes_all_that_it_owns_with_it() {
    let mut bench = Bench::new();
    bench.plans.insert(MAIN.into(), Ok(plan([command("a", &[]), extension("ext")])));
    bench.plans.insert("ext".into(), Ok(plan([server("theirs", &[])])));
    bench.settle();
    bench.reload([server("theirs", &[]), extension("ext")]);
    let error = bench.row(MAIN).activity();
    assert_eq!(error, r#"failed: resource "theirs" is already defined by ext"#);

    bench.reload([command("theirs", &[])]);
    assert_eq!(bench.hold("theirs"), Hold::EarlierRun);
    assert!(bench.removed("theirs").stop);
    assert_eq!(bench.active(), ["theirs"]);
    assert_eq!(bench.state.snapshot().resources.len(), 2);
}

#[test]
fn a_renamed_server_waits_for_its_old_self() {
    let mut bench = Bench::with([server("old", &[])]).settled();
    bench.reload([server("new", &[]), command("task", &[])]);
    assert_eq!((bench.active(), bench.hold("new")), (vec!["task"], Hold::Removal("old".into())));
    bench.removed("old");
    assert_eq!(bench.active(), ["new", "task"]);
}

#[test]
fn quitting_sees_an_earlier_disable_through() {
    let mut bench = Bench::with([manifests("a", &["a"])]);
    bench.set_enabled("a", false);
    bench.obey(Command::Quit);
    bench.finish("a");
    assert_eq!(deleted(bench.removed("a")), ["a"]);
    assert!(bench.state.is_over());
}

#[test]
fn a_retry_can_be_canceled() {
    let settings = ResourceSettings { retries: 5, ..ResourceSettings::default() };
    let mut bench = Bench::with_settings([command("a", &[]), manual(command("b", &[]))], settings);
    for name in ["a", "b"] {
        bench.fail(name);
        bench.obey(Command::Cancel(name.into()));
        bench.pass(SECOND * 9);
        assert_eq!(bench.row(name).update, Update::Finished(Outcome::Failed));
    }
}

#[test]
fn an_object_too_outlives_a_half_written_tiltfile() {
    let resource = Some(server("Cmd/c", &[]).into());
    let object =
        ApiObject { kind: "Cmd".into(), name: "c".into(), resource, ..ApiObject::default() };
    let mut bench = Bench::new();
    bench.plans.insert(MAIN.into(), Ok(Plan { objects: vec![object.into()], ..Plan::default() }));
    bench.settle();
    bench.plans.clear();
    bench.edit(MAIN, "x");
    bench.finish(MAIN);
    assert!(bench.removing.is_empty());
    bench.pass(SECOND);
    assert!(bench.removed("Cmd/c").stop);
}

#[test]
fn setting_the_wall_clock_changes_no_wait() {
    let settings = ResourceSettings {
        timeout: Some(SECOND * 10),
        restart: Restart::Always,
        ..ResourceSettings::default()
    };
    let mut bench = Bench::with_settings([server("a", &[]), command("b", &[])], settings).settled();
    bench.trigger("b");
    let run = bench.kept["a"];
    bench.send(Event::ServerExited { row: "a".into(), run, success: false, message: "".into() });
    bench.now.wall += Duration::from_hours(1);
    bench.pass(SECOND / 2);
    assert!(bench.kept["a"] == run && bench.canceled.is_empty());
    bench.now.wall -= Duration::from_hours(2);
    bench.pass(SECOND * 10);
    assert!(bench.kept["a"] != run && bench.canceled.contains("b"));
}

#[test]
fn a_first_run_or_a_trigger_takes_the_current_burst_along() {
    let mut bench = Bench::with([command("gen", &[]), command("app", &["gen"])]);
    let starts: [fn(&mut Bench); 2] = [|it| it.finish("gen"), |it| it.trigger("app")];
    for (start, reason) in starts.into_iter().zip(["first run", "manual trigger"]) {
        bench.send(Event::FilesNoticed(vec![Notice::Changing(bench.key("app"))]));
        start(&mut bench);
        assert_eq!(bench.cut_short.pop(), Some("app".into()));
        bench.edit("app", "made");
        assert_eq!(bench.reasons("app"), [reason, "app/made changed"]);
        bench.finish("app");
        assert!(bench.running.is_empty());
    }
}

#[test]
fn history_keeps_a_count_of_the_changed_files_and_only_the_first_names() {
    let mut bench = Bench::with([command("a", &[])]).settled();
    let paths = (0..5000).flat_map(|number| changed(&format!("/p/a/{number}")).to_vec());
    let paths: ChangedPaths = paths.collect();
    bench.send(Event::FilesNoticed(vec![Notice::Settled(bench.key("a"), paths.clone())]));
    assert_eq!(bench.reasons("a"), ["a/0 +4999 changed"]);
    let row = bench.row("a");
    assert_eq!(changed_files(&row.runs[1].reasons).unwrap().listed.len(), ChangedFiles::LISTED);
    bench.finish("a");
    bench.edit("a", "later");
    assert_eq!(std::sync::Arc::strong_count(&paths), 1, "the list is still kept");
    assert_eq!(std::sync::Arc::strong_count(&paths[4999]), 1, "its last path is still kept");
}
