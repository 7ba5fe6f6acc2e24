use super::*;
use crate::tui::app::Effect;

/// On `web`'s log, of 5,000 numbered lines.
async fn long_log() -> Ui {
    let mut ui = Ui::new().await;
    let log = ui.log("web");
    (0..500).for_each(|ten| log.info((0..10).map(|one| format!("line {ten:03}{one}.")).join("\n")));
    ui.keys("jjj\r").await;
    ui
}

fn numbers(screen: &str) -> Vec<usize> {
    screen.split("line ").skip(1).filter_map(|rest| rest.get(..4)?.parse().ok()).collect()
}

#[tokio::test]
async fn scrolling_stops_following_and_counts_what_comes() {
    let mut ui = long_log().await;
    let end = numbers(&ui.screen().await);
    assert_eq!(end.last(), Some(&4999));
    assert_eq!(numbers(&ui.keys("kkk").await)[0], end[0] - 3);
    ui.log("web").info("a\nb");
    let screen = ui.screen().await;
    has(&screen, " 2 new ");
    assert_eq!(numbers(&screen)[0], end[0] - 3);
    assert_eq!(numbers(&ui.resize(70, 40).await)[0], end[0] - 3);
    has(&ui.keys("G").await, " follow ");
    assert_eq!(numbers(&ui.keys("gk").await)[0], 0);
}

#[tokio::test]
async fn keys_that_outrun_the_loading_are_not_lost() {
    let mut ui = long_log().await;
    ui.app.input(format!("g{}{}", "j".repeat(1500), "k".repeat(500)).as_bytes());
    let shown = numbers(&ui.screen().await);
    assert_eq!(shown, (1000..1000 + shown.len()).collect_vec());
    ui.app.input("j".repeat(5000).as_bytes());
    has(&ui.screen().await, " follow ");
}

#[tokio::test]
async fn search_covers_the_whole_history() {
    let mut ui = long_log().await;
    let screen = ui.keys("/line 000\r").await;
    has(&screen, ">line 0009.");
    has(&screen, " 1/10 ");
    has(&ui.keys("nn").await, " 3/10 ");
    has(&ui.keys("NNN").await, ">line 0000.");
    ui.log("web").info("\x1b[1mline\x1b[0m 000, across colours");
    has(&ui.screen().await, " 11/11 ");
    has(&ui.keys("/LINE\r").await, "No match for LINE");
    has(&ui.keys("/\x12^line 1.(\r").await, "unclosed group");
    has(&ui.keys("2|3)4\r").await, ">line 1934.");
}

#[tokio::test]
async fn a_match_deep_in_a_huge_line_comes_into_view() {
    let mut ui = long_log().await;
    ui.log("web").info(format!("{}needle{}", "界x".repeat(50_000), "y".repeat(200_000)));
    has(&ui.keys("/needle\r").await, "xneedley");
    has(&ui.keys("wn").await, "xneedley");
}

#[tokio::test]
async fn filters_hide_lines() {
    let mut ui = Ui::new().await;
    let screen = ui.keys("jj&!cart\r").await;
    has(&screen, "&!cart");
    lacks(&screen, "GET");
    let screen = ui.keys("l").await;
    has(&screen, "slow query");
    lacks(&screen, "listening");
    ui.keys("\x1b").await;
    let screen = ui.keys("cc").await;
    has(&screen, "GET");
    lacks(&screen, "Built api");
}

#[tokio::test]
async fn jumps_lead_to_errors_and_runs() {
    let mut ui = Ui::new().await;
    has(&ui.keys("e").await, ">src/db.go:41:9");
    has(&ui.keys("e").await, ">x Build Failed");
    has(&ui.keys("e").await, ">src/db.go:41:9");
    has(&ui.keys("[").await, ">-- run 2");
    has(&ui.keys("[").await, ">-- run 1");
    has(&ui.keys("]]").await, "No later run");
}

#[tokio::test]
async fn a_progress_bar_is_one_line() {
    let mut ui = Ui::new().await;
    let mut stream = ui.log("web").stream();
    stream.write(b"10%");
    has(&ui.screen().await, "10%");
    stream.write(b"\r20%");
    let screen = ui.screen().await;
    has(&screen, "20%");
    lacks(&screen, "10%");
}

#[tokio::test]
async fn copy_and_export_give_plain_lines() {
    let mut ui = long_log().await;
    ui.log("web").info(format!("\x1b[31m{}", "long ".repeat(40)));
    ui.screen().await;
    ui.keys("vky").await;
    let expected = format!("line 4999.\n{}", "long ".repeat(40));
    assert!(matches!(&ui.app.effects[..], [Effect::Copy(text)] if *text == expected));

    ui.keys("&999\r").await;
    let dir = ui.dir.path().join("themes");
    ui.app.log.export(dir.clone());
    let screen = ui.screen().await;
    let file = dir.read_dir().unwrap().next().unwrap().unwrap().path();
    has(&screen, "Exported to");
    let expected = (0..5).map(|thousand| format!("line {thousand}999.\n")).join("");
    assert_eq!(std::fs::read_to_string(file).unwrap(), expected);
}

#[tokio::test]
async fn a_path_from_a_container_is_found_on_this_machine() {
    let mut ui = Ui::new().await;
    let dir = ui.dir.path().to_owned();
    std::fs::write(dir.join("themes/app.py"), "").unwrap();
    ui.log("api").info("  File \"/srv/themes/app.py\", line 3, in main\nmissing.py:9");
    ui.screen().await;
    assert_eq!(ui.app.log.location(|_| [&*dir; 2]), Some((dir.join("themes/app.py"), 3)));
}

#[tokio::test]
async fn a_filter_that_is_opened_again_stays_a_regex() {
    let mut ui = long_log().await;
    let filtered = numbers(&ui.keys("&\x12012[34]\r").await);
    assert!(!filtered.is_empty());
    assert_eq!(numbers(&ui.keys("&\r").await), filtered);
}

#[tokio::test]
async fn the_log_is_marked_and_cleared_with_nothing_lost() {
    let mut ui = long_log().await;
    has(&ui.keys("-").await, "== mark 1, ");
    ui.log("web").info("after the mark");
    let screen = ui.screen().await;
    assert!(screen.find("line 4999") < screen.find("mark 1"));
    assert!(screen.find("mark 1") < screen.find("after the mark"));

    ui.keys("C").await;
    ui.log("web").info("line 7777.");
    let screen = ui.keys("g").await;
    has(&screen, " cleared ");
    assert_eq!(numbers(&screen), [7777]);
    has(&ui.keys("/line\r").await, " 1/1 ");
    ui.keys("\x1b\x1b").await;
    has(&ui.keys("G").await, "after the mark");
    has(&ui.keys("[[").await, ">== mark 1");
    assert_eq!(numbers(&ui.keys("g").await)[0], 0);
}

#[tokio::test]
async fn a_key_handles_a_few_screens_however_long_the_list_and_the_log() {
    let mut ui = long_log().await;
    let many = (0..1000).map(|number| resource(&format!("service-{number}"), "many", &[], vec![]));
    ui.change(|shop| shop.resources.extend(many.map(Arc::new)));
    let height = usize::from(ui.area.height);
    for keys in ["g", "G", "/line\r", "g", "\tg", "a", "\rg", "\tAO", "G"] {
        ui.log("web").info("flood\n".repeat(5000));
        ui.keys(keys).await;
        assert!(ui.app.log.lines().0.count() < 10 * height, "{keys:?}");
        assert!(ui.app.targets.len() < 10 * height, "{keys:?}");
    }
}

#[tokio::test]
async fn a_secret_that_is_erased_leaves_the_screen_when_its_run_ends() {
    let (following, filtered, scrolled) = (("", 0), ("&hunter\r", 0), ("g", 5000));
    for (keys, later_lines) in [following, filtered, scrolled] {
        let mut ui = Ui::new().await;
        let (log, run) = (ui.log("web"), run(9, Reason::Trigger, 1.0, Some((2.0, ""))));
        log.run_started(&run);
        log.info("use hunter22 now");
        (0..later_lines).for_each(|_| log.info("later"));
        ui.keys("jjj\r").await;
        has(&ui.keys(keys).await, "use hunter22 now");
        log.add_secret("s", "k", b"hunter22");
        log.erase_secrets();
        log.run_ended(&run);
        has(&ui.screen().await, "use ******** now");
    }
}
