//! The screen says what is wrong, and only that.

use super::*;
use crate::tui::{app::Effect, farewell};

#[tokio::test]
async fn a_failed_row_gives_the_cause_and_no_tick() {
    let mut ui = Ui::new().await;
    let failed =
        run(1, Reason::FirstRun, 1.0, Some((2.0, "Command \"make all\" failed: exit status 2")));
    ui.change_resource("seed", |seed| *seed = resource("seed", "data", &[], vec![failed]));
    ui.change_resource("db", |db| {
        db.kind = ResourceType::Kubernetes { job: true };
        (db.workload.health, db.workload.message) = (Health::Crashed, "out of memory".into());
    });
    let screen = ui.keys("GkkH").await;
    has(&screen, "1.0s exit status 2");
    has(&screen, ">  x db");
    has(&screen, "x out of memory");
    has(&screen, "x run 1");
    lacks(&screen, "update ok");
}

#[tokio::test]
async fn an_error_is_left_behind_once_it_is_fixed() {
    let mut ui = Ui::new().await;
    has(&ui.keys("e").await, " paused ");
    ui.change_resource("api", |api| {
        Arc::make_mut(&mut api.runs).push(run(3, Reason::Trigger, 25.0, Some((26.0, ""))));
        api.update = Update::Finished(Outcome::Succeeded);
    });
    has(&ui.screen().await, " follow ");
    has(&ui.keys("e").await, "Nothing is broken");
}

#[tokio::test]
async fn what_awaits_a_trigger_is_not_counted_as_unready() {
    let mut ui = Ui::new().await;
    ui.change(|shop| shop.resources.retain(|it| ["web", "db", "seed"].contains(&&*it.name)));
    has(&ui.screen().await, "1 manual  2/2 ready");
}

#[tokio::test]
async fn long_names_and_their_ports_show_at_any_width() {
    let mut ui = Ui::new().await;
    for (name, end) in [("web", "emails"), ("db", "exports")] {
        ui.change_resource(name, |it| {
            it.name = format!("payments-service-background-worker-{end}").into()
        });
    }
    for (columns, rows) in [(80, 24), (120, 35), (200, 50)] {
        ui.resize(columns, rows).await;
        let screen = ui.keys("/pay\r").await;
        ["emails ", "exports ", ":3000", ":5432"].iter().for_each(|text| has(&screen, text));
        ui.keys("\x1b").await;
    }
    has(&ui.screen().await, "payments-service-background-worker-exports");
}

#[tokio::test]
async fn a_small_screen_is_mostly_log() {
    let mut ui = Ui::new().await;
    let global = Button { name: "sync".into(), text: "Sync all".into(), ..Button::default() };
    ui.change(|shop| shop.buttons.push(global));
    has(&ui.resize(80, 24).await, "[Sync all]");
    lacks(&ui.keys("jjj").await, "[Sync all]");
    assert_eq!(ui.app.log.layout.height, 12);
    has(&ui.keys("b").await, "Sync all");
}

#[test]
fn quitting_says_what_still_runs() {
    let mut shop = shop();
    Arc::make_mut(&mut shop.resources[4]).kind = ResourceType::Compose;
    assert_eq!(
        farewell::line(&shop, false).unwrap(),
        "Still running: api, web in cluster kind-dev; db in Docker. `kilter down` removes them."
    );
    shop.resources.truncate(1);
    has(&farewell::line(&shop, false).unwrap(), "nothing running");
}

#[tokio::test]
async fn a_crash_leads_to_its_last_words_and_not_to_an_old_error() {
    let mut ui = Ui::new().await;
    let server = ui.store.log(&"web".into(), Source::Runtime);
    server.info("error: long ago");
    (0..100).for_each(|number| server.info(format!("served {number}")));
    ui.change_resource("web", |web| web.workload.health = Health::Failing);
    has(&ui.keys("jjje").await, ">served 99");
    has(&ui.keys("e").await, ">src/db.go:41:9");
    server.info("panic: no cart\n  at main");
    has(&ui.keys("ee").await, ">panic: no cart");
}

#[tokio::test]
async fn a_databases_address_is_copied_and_not_browsed() {
    let mut ui = Ui::new().await;
    has(&ui.keys("Gkk").await, "1 postgres://localhost:5432");
    ui.keys("1").await;
    assert!(matches!(&ui.app.effects[..], [Effect::Copy(it)] if it == "postgres://localhost:5432"));
}

#[tokio::test]
async fn what_came_back_later_has_a_timeline_of_its_own() {
    let mut ui = Ui::new().await;
    let runs = vec![run(1, Reason::FirstRun, 25.0, Some((27.0, "")))];
    let docs = ResourceStatus { enabled: Some(at(25.0)), ..resource("docs", "", &[], runs) };
    ui.change(|shop| shop.resources.push(docs.into()));
    let screen = ui.keys("S").await;
    has(&screen, "1 more started later");
    lacks(&screen, "27.0s");
    let screen = ui.keys("G").await;
    has(&screen, "Timed from 14:00:25");
    has(&screen, "#   2.0s");
}

#[tokio::test]
async fn a_buttons_failure_shows_on_any_row_once() {
    let mut ui = Ui::new().await;
    ui.keys("G").await;
    ui.change(|shop| shop.buttons[0].failure = Some((at(29.0), "no table".into())));
    has(&ui.screen().await, "x [Reset data] failed: no table");
    ui.keys("k").await;
    ui.change(|_| {});
    lacks(&ui.screen().await, "no table");
}

#[tokio::test]
async fn a_long_cause_gets_the_room_that_there_is() {
    let mut ui = Ui::new().await;
    let helm = "Tiltfile:21:10: helm: cron.yaml:7: nil pointer";
    ui.change_resource(&Name::tiltfile(), |it| {
        it.runs = vec![run(1, Reason::FirstRun, 0.0, Some((1.0, helm)))].into();
        it.update = Update::Finished(Outcome::Failed);
    });
    ui.change_resource("worker", |it| it.name = "payments-worker-emails".into());
    let probe = "probe failed: localhost:3000: Connection refused (process 4242)";
    ui.change_resource("web", |web| {
        (web.workload.health, web.workload.message) = (Health::Starting, probe.into());
    });
    let screen = ui.keys("jjj").await;
    ["  helm: cron.yaml:7: nil pointer", "web  probe failed", "4242)"]
        .iter()
        .for_each(|it| has(&screen, it));
    ui.resize(80, 24).await;
    has(&ui.keys("O").await, probe);
}
