//! The screen says what is wrong, and only that.

use super::*;
use crate::tui::farewell;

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
