//! Objects that an operator reports on.

use super::*;

#[test]
fn a_custom_object_is_as_ready_as_it_says() {
    let says = |all| deployed(Auto, &[db(all)]);
    let status = |status| deployed(Auto, &[object("Db", "db", json!({}), status)]);
    let stale =
        json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
    let phase = |phase| status(json!({"phase": phase})).ready_when("{.status.phase}=Up");
    let not_ready = "Db/db is not ready: so it is (Ready=False, Why)";
    let behind = "Db/db is not ready: its controller has not seen";
    let ignored = || deployed(Ignore, &[db(&[("Ready", "False")])]);
    check([
        (says(&[]), Ready, ""),
        (says(&[("Ready", "True")]), Ready, "Db/db is ready"),
        (says(&[("Ready", "False")]), Starting, not_ready),
        (says(&[("Ready", "Unknown")]), Starting, "Db/db is not ready"),
        (says(&[("Ready", "True"), ("Reconciling", "True")]), Starting, "Db/db is not ready"),
        (
            says(&[("Ready", "False"), ("Stalled", "True")]),
            Failing,
            "Db/db is not ready: so it is (Stalled",
        ),
        (says(&[("Ready", "True")]).pod("db-a", looping()), Failing, "crash loop"),
        (says(&[("Ready", "False")]).unwatched(), Starting, not_ready),
        (status(json!({"observedGeneration": 1})), Starting, behind),
        (status(json!({"observedGeneration": "a hash"})), Ready, ""),
        (status(stale), Starting, behind),
        (
            says(&[]).ready_when("Synced"),
            Starting,
            "Db/db is not ready: it has no Synced condition",
        ),
        (says(&[("Ready", "False"), ("Synced", "True")]).ready_when("condition=synced"), Ready, ""),
        (says(&[("Degraded", "False")]).ready_when("Degraded=False"), Ready, ""),
        (says(&[]).ready_when(json!({"Db": "Synced"})), Starting, "Db/db"),
        (says(&[]).ready_when(json!({"Cache": "Synced"})), Ready, ""),
        (phase("Up"), Ready, "Db/db is ready"),
        (phase("Down"), Starting, r#"Db/db is not ready: {.status.phase} is "Down", not "Up""#),
        (status(json!({"up": false})).ready_when("jsonpath={.status.up}"), Starting, "Db/db"),
        (status(json!({"up": 1})).ready_when("{.status.up}"), Ready, ""),
        (ignored(), Ready, ""),
        (ignored().ready_when("Ready"), Starting, not_ready),
        (
            ignored().ready_when("Ready").with(|it| it.resource = Some(Name::UNCATEGORIZED)),
            Ready,
            "",
        ),
    ]);
}

#[test]
fn the_wait_for_a_first_status_is_as_long_as_its_kind_warrants() {
    use FirstStatus::*;
    let aged = |first_status, seconds: i64, status| {
        let mut db = object("Db", "db", json!({}), status);
        db["metadata"]["creationTimestamp"] = json!(at(NOW - seconds));
        Case { first_status, ..deployed(Auto, &[db]) }
    };
    let waiting = "waiting for the operator of Db/db";
    check([
        (aged(NotExpected, 0, Value::Null), Ready, ""),
        (aged(Possible, 4, json!({})), Starting, waiting),
        (aged(Possible, 5, Value::Null), Ready, ""),
        (aged(Promised, 59, Value::Null), Starting, waiting),
        (aged(Promised, 60, Value::Null), Ready, "Db/db has no status"),
        (aged(Promised, 0, json!({"phase": "Up"})), Ready, ""),
        (aged(Promised, 0, Value::Null).with(|it| it.spec.pod_readiness = Ignore), Ready, ""),
        (aged(Promised, 60, Value::Null).ready_when("Ready"), Starting, "Db/db is not ready"),
    ]);
    assert!(aged(Possible, 5, Value::Null).workload().warnings.is_empty());
}
