//! The order of a Helm chart's resources.

use std::time::Duration;

use super::fake_runtime::*;
use crate::model::*;

/// `migrate`, then `app`, then `notify`. Nothing has been applied yet.
fn chart(migrate: Resource) -> FakeRuntime {
    let after = |name, order: &[(&str, Condition)]| Resource {
        helm_order: order.iter().map(|(name, condition)| ((*name).into(), *condition)).collect(),
        ..manifests(name, &[name])
    };
    let (hook, app) = (("migrate", Condition::Completed), ("app", Condition::Ready));
    FakeRuntime::with([migrate, after("app", &[hook]), after("notify", &[hook, app])])
}

fn migrating() -> FakeRuntime {
    let mut runtime = chart(manifests("migrate", &["migrate"]));
    runtime.finish("migrate");
    runtime.report("migrate", Health::Starting);
    assert_eq!(runtime.hold("app"), Hold::Dependency("migrate".into()));
    runtime
}

#[test]
fn the_order_holds_for_an_upgrade_too() {
    let mut runtime = migrating();
    runtime.report("migrate", Health::Completed);
    runtime.finish("app");
    assert_eq!(runtime.hold("notify"), Hold::Dependency("app".into()));
    runtime.report("app", Health::Ready);
    runtime.finish("notify");

    let mut edited = runtime.plans[MAIN].clone().unwrap().resources;
    for resource in edited[..2].iter_mut().map(std::sync::Arc::make_mut) {
        resource.kind = manifests("", &[&resource.name, &format!("{}-new", resource.name)]).kind;
    }
    runtime.reload(edited.into_iter().map(std::sync::Arc::unwrap_or_clone));
    runtime.finish("migrate");
    assert_eq!(runtime.hold("app"), Hold::Dependency("migrate".into()));
    runtime.report("migrate", Health::Completed);
    assert_eq!(runtime.active(), ["app"]);
}

#[test]
fn nothing_waits_for_ever_for_what_may_need_it() {
    let mut runtime = migrating();
    runtime.pass(Duration::from_mins(4));
    assert!(runtime.active().is_empty());
    runtime.pass(Duration::from_mins(1));
    runtime.finish("app");
    assert_eq!(runtime.hold("notify"), Hold::Dependency("app".into()));
    runtime.pass(Duration::from_secs(30));
    assert_eq!(runtime.active(), ["notify"]);
}

#[test]
fn a_failed_hook_holds_until_it_is_overruled() {
    let mut runtime = migrating();
    runtime.report("migrate", Health::Crashed);
    runtime.pass(Duration::from_hours(1));
    assert!(runtime.active().is_empty());
    runtime.trigger("notify");
    assert_eq!(runtime.active(), ["notify"]);
    runtime.set_enabled("migrate", false);
    runtime.removed("migrate");
    assert_eq!(runtime.active(), ["app", "notify"]);
}

#[test]
fn a_hook_that_waits_for_a_trigger_holds_nothing() {
    let runtime = chart(Resource { auto_init: false, ..manifests("migrate", &["migrate"]) });
    assert_eq!(runtime.active(), ["app"]);
}
