//! What is stopped and deleted, and in which order.

use super::fake_runtime::*;
use crate::model::*;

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
