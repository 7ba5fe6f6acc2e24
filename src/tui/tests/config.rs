use ratatui::style::{Color, Modifier};

use super::*;
use crate::tui::config::{Role, Theme};

async fn with_config(text: &str) -> Ui {
    Ui::with(&[("config.yaml", text)], &[]).await
}

#[tokio::test]
async fn rebound_keys_work_and_show() {
    let mut ui = with_config("\u{feff}keys:\r\n  log: { ctrl-f: search, /: null, y: wrap }\r\n  global: { r: null, 0: trigger }\r\n").await;
    assert_eq!(ui.app.config.problems, [""; 0]);
    has(&ui.keys("\r").await, "Ctrl-F search  0 trigger");
    has(&ui.keys("y").await, "no wrap");
    has(&ui.keys("r/\x06cart\r").await, "/cart 1/1");
    assert_eq!(ui.sent(), []);
}

#[tokio::test]
async fn mistakes_are_reported_with_their_line() {
    let mistakes = [
        (
            "keys:\n  log:\n    a: serch\n",
            "config.yaml:3: unknown action `serch`. Did you mean \"search\"?",
        ),
        (
            "keys:\n  global: {u: quit}\n  log: {u: search}\n",
            "config.yaml:3: `u` clashes with line 2",
        ),
        (
            "keys:\n  log:\n    ctrl-a: wrap\n    Ctrl-A: json\n",
            "config.yaml:4: `Ctrl-A` clashes with line 3",
        ),
        ("keys:\n  list:\n    hyper-x: fold\n", "config.yaml:3: unknown key `hyper-x`"),
        ("ascii: true\ntheem: dark\n", "config.yaml:2: unknown field `theem`"),
        ("theme: dork\n", "no theme is named `dork`"),
    ];
    for (text, problem) in mistakes {
        has(&with_config(text).await.screen().await, problem);
    }
    assert_eq!(with_config("# nothing\n").await.app.config.problems, [""; 0]);
}

#[tokio::test]
async fn a_theme_is_previewed_and_saved() {
    let mut ui = with_config("# mine\nmouse: false\n").await;
    ui.keys("Tj").await;
    assert_ne!(ui.buffer[(0, 0)].bg, Color::Reset);
    ui.keys("\x1b").await;
    assert_eq!(ui.buffer[(0, 0)].bg, Color::Reset);
    ui.keys("Tj\rTG\r").await;
    let saved = std::fs::read_to_string(ui.dir.path().join("config.yaml")).unwrap();
    assert_eq!(saved, "# mine\nmouse: false\ntheme: light\n");
}

#[tokio::test]
async fn themes_extend_and_a_bad_one_falls_back() {
    let mine =
        "extends: dark\npalette: { rose: '#e06c75' }\nstyles:\n  error: { fg: rose, bg: 17 }\n";
    let ui = Ui::with(&[("config.yaml", "theme: dark"), ("themes/dark.yaml", mine)], &[]).await;
    let (theme, dark) = (&ui.app.config.theme, Theme::load(None, "dark").unwrap());
    assert_eq!(
        (theme[Role::Error].fg, theme[Role::Error].bg),
        (Some(Color::Rgb(0xe0, 0x6c, 0x75)), Some(Color::Indexed(17)))
    );
    assert_eq!(theme[Role::Ok], dark[Role::Ok]);

    let bad = "styles:\n  ok: { fg: grean }\n";
    let mut ui = Ui::with(&[("config.yaml", "theme: bad"), ("themes/bad.yaml", bad)], &[]).await;
    has(&ui.screen().await, "themes/bad.yaml:2: unknown colour `grean`");
    assert_eq!(ui.app.config.theme.name, "default");
}

#[tokio::test]
async fn no_color_leaves_none_in_any_theme() {
    for name in Theme::names(None) {
        let mut ui =
            Ui::with(&[("config.yaml", &format!("theme: {name}"))], &[("NO_COLOR", "1")]).await;
        assert_eq!(ui.app.config.theme.name, name);
        has(&ui.screen().await, "GET /cart 200");
        assert!(
            ui.buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
        );
        assert!(
            ui.buffer[(6, 2)].modifier.contains(Modifier::REVERSED),
            "{name} lost its selection"
        );
    }
}

#[tokio::test]
async fn a_default_key_gives_way_to_the_users_own() {
    let mut ui =
        with_config("keys:\n  global: { C: trigger }\n  log: { a: wrap, O: json }\n").await;
    assert_eq!(ui.app.config.problems, [""; 0]);
    has(&ui.keys("aOC").await, "no wrap  json");
    assert_eq!(ui.sent(), [Command::Trigger("api".into())]);
    lacks(&ui.keys("?").await, "overview table");
    has(&ui.keys(":overview\r").await, "RESTARTS");
}
