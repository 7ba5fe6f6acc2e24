//! Marks, the row filter, the overview, and what is remembered of them.

use super::*;

fn names(names: &[&str]) -> Vec<Name> {
    names.iter().map(|&name| name.into()).collect()
}

/// The resources that the list has, in its order.
fn rows(ui: &Ui) -> String {
    use crate::tui::list::Item;
    let name = |item: &Item| match item {
        Item::Resource { resource, .. } => Some(resource.name.clone()),
        _ => None,
    };
    ui.app.list.items.iter().filter_map(name).join(" ")
}

#[tokio::test]
async fn marked_logs_are_merged_and_keys_act_on_the_marks() {
    let mut ui = Ui::new().await;
    ui.log("web").info("compiled");
    let screen = ui.keys("jjajaG").await;
    has(&screen, " 2 marked ");
    has(&screen, "web | compiled");
    has(&screen, "api | GET /cart");
    lacks(&screen, "applying 007");
    ui.keys("r").await;
    assert_eq!(ui.sent(), names(&["api", "web"]).into_iter().map(Command::Trigger).collect_vec());

    ui.keys("R").await;
    assert_eq!(ui.sent(), names(&["api", "web"]).into_iter().map(Command::Restart).collect_vec());

    has(&ui.keys("k\r").await, "applying 007");
    ui.keys("r").await;
    assert_eq!(ui.sent(), [Command::Trigger("migrate".into())]);
    has(&ui.keys("\x1b").await, " 2 marked ");
    has(&ui.keys("A").await, "applying 007");
}

#[tokio::test]
async fn logs_side_by_side_keep_to_the_same_moment() {
    let mut ui = Ui::new().await;
    for number in 0..200 {
        ["api", "web"].iter().for_each(|name| ui.log(name).info(format!("{name}-{number}.")));
    }
    let together = |screen: &str, number| {
        let both = [format!("api-{number}."), format!("web-{number}.")];
        assert!(screen.lines().any(|line| both.iter().all(|it| line.contains(it))), "{screen}");
    };
    together(&ui.keys("jjaja|").await, 199);
    together(&ui.keys("\r/web-50\r").await, 50);
    has(&ui.keys("\x1b[D").await, ">x api");
    ui.log("web").info("late");
    has(&ui.screen().await, "late");
    lacks(&ui.keys("&api\r").await, "web-199");
    has(&ui.resize(60, 24).await, "api | api-199.");
}

#[tokio::test]
async fn disabling_asks_before_it_deletes_or_hits_several() {
    let mut ui = Ui::new().await;
    let screen = ui.keys("jjd").await;
    has(&screen, "Deletes the Kubernetes objects of api");
    has(&screen, "Keeps volumes");
    for no in ["n", "dq", "d\x1b"] {
        lacks(&ui.keys(no).await, "Disable api?");
    }
    assert!(ui.sent().is_empty() && ui.app.effects.is_empty());
    has(&ui.keys(" d").await, "Disable 3 resources?");
    ui.keys("y").await;
    let disable = names(&["api", "web", "worker"]);
    assert_eq!(ui.sent(), [Command::SetEnabled { enable: vec![], disable }]);

    ui.change_resource("db", |db| db.update = Update::Disabled);
    ui.keys("jd").await;
    assert_eq!(ui.sent(), [Command::SetEnabled { enable: names(&["db"]), disable: vec![] }]);
}

#[tokio::test]
async fn q_closes_an_overlay_and_quits_only_without_one() {
    let mut ui = Ui::new().await;
    let before = ui.screen().await;
    for keys in ["?q", "Tjq", "bq", "b\r\tq", "Oq", "zq"] {
        assert_eq!(ui.keys(keys).await, before, "{keys:?}");
        assert!(ui.app.effects.is_empty() && ui.app.config.theme.name == "default", "{keys:?}");
    }
    ui.keys("q").await;
    assert_eq!(ui.app.effects.len(), 1);
}

#[tokio::test]
async fn the_filter_takes_alternatives_and_states() {
    let mut ui = Ui::new().await;
    ui.change_resource("db", |db| db.update = Update::Disabled);
    let table = [
        ("api|SEED", "api seed"),
        ("web , db|", "web db"),
        ("is:unhealthy", "api worker migrate"),
        ("data !is:disabled", "migrate seed"),
        ("is:f|is:man", "api seed"),
        ("!app|data is: !", "(Tiltfile)"),
        ("is:odd", ""),
    ];
    for (filter, expected) in table {
        ui.keys(&format!("/\x15{filter}\r")).await;
        assert_eq!(rows(&ui), expected, "{filter}");
    }
    let screen = ui.keys("/").await;
    has(&screen, "try is:unhealthy");
    has(&screen, "No resource matches");
    lacks(&screen, "GET /cart");
    let screen = ui.keys("\x15data\rg").await;
    has(&screen, "migrate | applying 007");
    lacks(&screen, "GET /cart");
}

#[tokio::test]
async fn the_overview_sorts_and_leads_to_a_log() {
    let mut ui = Ui::new().await;
    ui.change_resource("db", |db| {
        db.workload.containers = vec![Container { restarts: 4, ..Container::default() }]
    });
    ui.keys("O").await;
    assert_eq!(rows(&ui), "api migrate worker seed (Tiltfile) web db");
    ui.click("NAME").await;
    assert_eq!(rows(&ui), "api db migrate seed (Tiltfile) web worker");
    ui.keys("<").await;
    assert!(rows(&ui).starts_with("worker web"));
    ui.keys(">>>>>").await;
    assert!(rows(&ui).starts_with("db "));
    ui.keys("jr").await;
    assert_eq!(ui.sent(), [Command::Trigger("db".into())]);
    has(&ui.keys("\r").await, " db [Log]");
}

#[tokio::test]
async fn marks_folds_filters_and_inputs_are_remembered() {
    let mut ui = Ui::new().await;
    ui.change(|shop| {
        let field = Field::Text { value: String::new(), placeholder: String::new() };
        shop.buttons[0].inputs.push(Input { name: "DB_PASSWORD".into(), label: "".into(), field });
    });
    ui.keys("b\rusers\t \t \thunter2\ry").await;
    let before = ui.keys("jjaja|G l&slow\r\tg").await;
    assert_eq!(ui.reopen().await, before);
    ui.keys("/app\r").await;
    let screen = ui.reopen().await;
    has(&screen, "/app");
    let form = ui.keys("b\r").await;
    ["users", "[x]", "< large >"].iter().for_each(|value| has(&form, value));
    lacks(&form, "hunter2");

    ui.change(|shop| Arc::make_mut(&mut shop.instance).tiltfile = "/other/Tiltfile".into());
    lacks(&ui.reopen().await, "marked");
}
