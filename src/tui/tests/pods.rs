//! The pod view.

use super::*;
use crate::tui::app::Effect;

const POD: &str = "web-77c79cffcb-t2l5v";

/// `web` has a pod with two containers, one with a single container, and two other objects.
async fn in_pods() -> Ui {
    let part = |id, health, state: &str, restarts, last_exit: &str| Part {
        id,
        health,
        state: state.into(),
        since: Some(at(2.0)),
        restarts,
        last_exit: last_exit.into(),
    };
    let pod = |name: &str, container: Option<&str>| PartId {
        container: container.map(Into::into),
        ..PartId::pod("shop", name, name)
    };
    let object = |api_version: &str, kind: &str| {
        let (api_version, kind, name) = (api_version.into(), kind.into(), "web".into());
        PartId { object: ObjectId { api_version, kind, namespace: None, name }, ..<_>::default() }
    };
    let (looping, killed, other) = ("CrashLoopBackOff", "OOMKilled (137)", "web-77c79cffcb-x8k2q");
    let parts = [
        part(pod(POD, None), Health::Failing, looping, Some(3), killed),
        part(pod(POD, Some("app")), Health::Failing, looping, Some(3), killed),
        part(pod(POD, Some("proxy")), Health::Ready, "Running", Some(0), ""),
        part(pod(other, None), Health::Ready, "Running", Some(0), ""),
        part(pod(other, Some("app")), Health::Ready, "Running", Some(0), ""),
        part(object("apps/v1", "Deployment"), Health::Starting, "1/2 ready", None, ""),
        part(object("batch/v1", "CronJob"), Health::None, "0 3 * * *", None, ""),
    ];
    let mut ui = Ui::new().await;
    ui.change_resource("web", |web| web.workload.parts = parts.into());
    for replica in [format!("{POD}/app"), format!("{POD}/proxy"), format!("{other}/app")] {
        let log = ui.store.log(&"web".into(), Source::Runtime).at(at(15.0));
        log.of_replica(&replica).info(format!("said by {replica}"));
    }
    ui.keys("jjjP").await;
    ui
}

#[tokio::test]
async fn the_table_at_three_sizes() {
    let mut ui = in_pods().await;
    for (columns, rows) in [(80, 24), (120, 35), (200, 50)] {
        insta::assert_snapshot!(format!("pods_{columns}x{rows}"), ui.resize(columns, rows).await);
    }
}

#[tokio::test]
async fn a_row_leads_to_its_own_lines_and_back() {
    let mut ui = in_pods().await;
    let screen = ui.keys("\r").await;
    assert_eq!(screen.matches("said by").count(), 2, "{screen}");
    lacks(&screen, "x8k2q");
    let screen = ui.keys("\x1b").await + &ui.keys("jj\r").await;
    has(&screen, "t2l5v/proxy");
    lacks(&screen, "t2l5v/app");
    assert_eq!(ui.keys("L").await.matches("said by").count(), 3);
}

#[tokio::test]
async fn a_text_is_searched_like_a_log_and_leaves_the_log_as_it_was() {
    let mut ui = in_pods().await;
    for (key, action) in [("Y", "Yaml"), ("V", "Events"), ("p", "PreviousLog")] {
        let screen = ui.keys(key).await;
        has(&screen, &format!("{action} of {POD}"));
        lacks(&screen, "said by");
        has(&ui.keys("/second\r").await, "/second 1/1");
        ui.keys("\x1b").await;
        has(&ui.keys("\x1b").await, "[Pods]");
    }
    ui.keys("Y\t").await;
    has(&ui.keys("k").await, "listening on :8080");
}

#[tokio::test]
async fn deleting_asks_first_and_the_other_keys_take_the_row() {
    let mut ui = in_pods().await;
    has(&ui.keys("jX").await, &format!("Delete Pod/{POD}?"));
    ui.keys("n").await;
    assert!(ui.sent().is_empty());
    ui.keys("XyGR").await;
    let actions = ui.sent().into_iter().map(|command| match command {
        Command::Inspect { part, action, .. } => (part.object.kind, action),
        other => panic!("{other:?}"),
    });
    let expected = [("Pod".to_owned(), PartAction::Delete), ("CronJob".into(), PartAction::RunNow)];
    assert_eq!(actions.collect_vec(), expected);
    ui.keys("gy").await;
    assert!(matches!(&ui.app.effects[..], [Effect::Copy(name)] if name == POD));
}

#[tokio::test]
async fn the_cursor_stays_on_its_row_as_pods_come_and_go() {
    let mut ui = in_pods().await;
    ui.keys("jjj").await;
    ui.change_resource("web", |web| web.workload.parts = web.workload.parts[3..].into());
    has(&ui.keys("X").await, "Delete Pod/web-77c79cffcb-x8k2q?");
}

#[tokio::test]
async fn the_keys_work_from_the_list_and_from_a_text() {
    let mut ui = in_pods().await;
    has(&ui.keys("L\tp").await, &format!("PreviousLog of {POD}"));
    has(&ui.keys("V").await, &format!("Events of {POD}"));
    lacks(&ui.keys("L\tX").await, "Delete Pod");
}

#[tokio::test]
async fn a_snapshot_shows_pods_and_their_lines_and_asks_for_nothing() {
    let mut ui = in_pods().await;
    ui.app.taken = Some(at(30.0));
    for keys in ["p", "V", "Y", "s", "X", "R", "G\r"] {
        has(&ui.keys(keys).await, "read-only");
    }
    assert!(ui.sent().is_empty() && ui.app.effects.is_empty());
    assert_eq!(ui.keys("g\r").await.matches("said by").count(), 2);
}

#[tokio::test]
async fn a_users_own_key_comes_first() {
    let mut ui = Ui::with(&[("config.yaml", "keys:\n  list:\n    X: trigger\n")], &[]).await;
    ui.keys("jjjX").await;
    assert_eq!(ui.sent(), [Command::Trigger("web".into())]);
}

#[tokio::test]
async fn q_closes_a_text_and_then_the_view_before_it_quits() {
    let mut ui = in_pods().await;
    has(&ui.keys("Yq").await, "[Pods]");
    has(&ui.keys("q").await, "[Log]");
    assert!(ui.app.effects.is_empty());
    ui.keys("q").await;
    assert!(matches!(ui.app.effects[..], [Effect::Quit]));
}
