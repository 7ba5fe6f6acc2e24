use super::*;
use crate::tui::app::Effect;

#[tokio::test]
async fn keys_become_commands() {
    let mut ui = Ui::new().await;
    ui.keys("rxGrmd").await;
    let expected = [
        Command::Trigger("api".into()),
        Command::Cancel("migrate".into()),
        Command::Trigger("seed".into()),
        Command::SetTriggerMode("seed".into(), TriggerMode::Manual),
        Command::SetEnabled { enable: vec![], disable: vec!["seed".into()] },
    ];
    assert_eq!(ui.sent(), expected);
    has(&ui.keys("gjjx").await, "x api is not running");
}

#[tokio::test]
async fn the_selection_follows_the_name() {
    let mut ui = Ui::new().await;
    has(&ui.keys("jjj").await, ">+ * web");
    ui.change(|shop| _ = shop.resources.remove(1));
    has(&ui.screen().await, ">+ * web");
    ui.change(|shop| shop.resources.truncate(1));
    has(&ui.screen().await, ">    All");
}

#[tokio::test]
async fn groups_fold_and_resources_filter() {
    let mut ui = Ui::new().await;
    let screen = ui.keys("jj ").await;
    has(&screen, ">> x app 1/3");
    lacks(&screen, "worker");
    lacks(&screen, "applying 007");
    has(&ui.keys("e").await, ">x * api");
    let screen = ui.keys("\t/MIG\r").await;
    has(&screen, ">~   migrate");
    lacks(&screen, "web");
    has(&ui.keys("\x1b").await, "web");
}

#[tokio::test]
async fn a_form_sends_its_inputs_once_confirmed() {
    let mut ui = Ui::new().await;
    has(&ui.keys("b\rq\x1b[200~s\x1b[201~\t \t\x1b[D\r").await, "Are you sure?");
    assert!(ui.sent().is_empty() && ui.app.effects.is_empty());
    ui.keys("y").await;
    let [Command::Press { button, inputs }] = &ui.sent()[..] else { panic!("no press") };
    let expected = [
        Field::Hidden("t".into()),
        Field::Text { value: "qs".into(), placeholder: "all".into() },
        Field::Bool(true),
        Field::Choice { choices: vec!["small".into(), "large".into()], chosen: 1 },
    ];
    assert_eq!(button, "reset");
    assert_eq!(inputs.iter().map(|input| input.field.clone()).collect_vec(), expected);
}

#[tokio::test]
async fn typing_passes_every_byte_but_its_own_key() {
    let mut ui = Ui::new().await;
    has(&ui.keys("Gi").await, "seed has no terminal");
    has(&ui.keys("ki").await, "Ctrl-] leaves");
    ui.app.input(b"q\x03\x1b[A\x1dq");
    ui.screen().await;
    let name = Name::from("migrate");
    let resize = Command::ResizeTty { name: name.clone(), columns: 74, rows: 27 };
    assert_eq!(ui.sent(), [resize, Command::Type(name, b"q\x03\x1b[A".into())]);
    assert!(matches!(ui.app.effects[..], [Effect::Quit]));
}

#[tokio::test]
async fn a_shell_asks_which_container() {
    let mut ui = Ui::new().await;
    let container = |name: &str| Container {
        name: name.into(),
        pod: Some(("shop".into(), "api-7d9f".into())),
        state: ContainerState::Running,
        ..Container::default()
    };
    ui.change(|shop| {
        Arc::make_mut(&mut shop.resources[1]).workload.containers =
            ["app", "proxy"].map(container).into()
    });
    ui.keys("jjsj\r").await;
    let sent = ui.sent();
    let [Command::PrepareExec { part: Some(part), tty: true, .. }] = &sent[..] else {
        panic!("no shell in {sent:?}")
    };
    assert_eq!(part.to_string(), "api-7d9f/proxy");
}

#[tokio::test]
async fn the_mouse_clicks_and_drags() {
    let mut ui = Ui::new().await;
    has(&ui.click("2.1s exit").await, ">x * api");
    let (from, to) = (ui.place("listening").await, ui.place("GET /cart").await);
    ui.keys(&format!("\x1b[<0;{from}M\x1b[<32;{to}M\x1b[<0;{to}m")).await;
    assert!(
        matches!(&ui.app.effects[..], [Effect::Copy(text)] if text == "listening on :8080\nGET /cart 200")
    );
    has(&ui.click("Runs").await, "[Runs]");
    ui.click("run 1").await;
    has(&ui.click("run 1").await, ">-- run 1");
    has(&ui.click("[Reset data]").await, "TABLE");
    lacks(&ui.click("[Cancel]").await, "TABLE");
    has(&ui.keys("\x1b[<65;3;5M").await, ">+ * web");
}

#[tokio::test]
async fn a_resource_that_a_filter_has_left_can_be_clicked() {
    let mut ui = Ui::new().await;
    ui.keys("/r").await;
    let screen = ui.click("first run").await;
    has(&screen, ">~   migrate");
    lacks(&screen, "seed");
}

#[tokio::test]
async fn a_crash_loop_is_a_failure() {
    let mut ui = Ui::new().await;
    ui.change(|shop| {
        shop.resources.retain(|resource| &*resource.name == "db");
        let workload = &mut Arc::make_mut(&mut shop.resources[0]).workload;
        (workload.health, workload.message) = (Health::Failing, "loops".into());
    });
    let screen = ui.screen().await;
    has(&screen, "1 failed  0/1 ready");
    has(&screen, "6.0s loops");
    has(&ui.keys("re").await, ">  x db");
    assert_eq!(ui.sent(), [Command::Trigger("db".into())]);
}
