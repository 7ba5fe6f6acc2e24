//! When a Tiltfile loads, and what its new plan changes.

use std::time::Duration;

use super::fake_runtime::*;
use crate::{engine::Event, model::*};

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
fn an_extension_takes_all_that_it_owns_with_it() {
    let mut runtime = FakeRuntime::new();
    runtime.plans.insert(MAIN.into(), Ok(plan([command("a", &[]), extension("ext")])));
    runtime.plans.insert("ext".into(), Ok(plan([server("theirs", &[])])));
    runtime.settle();
    runtime.reload([server("theirs", &[]), extension("ext")]);
    let error = runtime.status(MAIN).verdict().to_string();
    assert_eq!(error, r#"failed: resource "theirs" is already defined by ext"#);

    runtime.reload([command("theirs", &[])]);
    assert_eq!(runtime.hold("theirs"), Hold::EarlierRun);
    assert!(runtime.removed("theirs").stop);
    assert_eq!(runtime.active(), ["theirs"]);
    assert_eq!(runtime.state.snapshot().resources.len(), 2);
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
fn a_notice_of_what_a_load_wrote_and_read_starts_no_load_even_if_it_comes_late() {
    let mut runtime = FakeRuntime::with([command("a", &[])]).settled();
    let read = changed(&format!("/p/{MAIN}"));
    runtime.edit(MAIN, "Tiltfile");
    let late = runtime.settling(runtime.key(MAIN), read.clone());
    runtime.finish(MAIN);
    runtime.send(Event::FilesNoticed(vec![late]));
    assert!(!runtime.running.contains_key(MAIN));
    runtime.send(Event::FilesNoticed(vec![runtime.settling(runtime.key(MAIN), read)]));
    assert!(runtime.running.contains_key(MAIN));
}
