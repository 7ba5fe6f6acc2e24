//! Every view at three common sizes, in the light and the dark theme.

use std::{collections::BTreeMap, fmt::Write};

use insta::assert_snapshot;
use ratatui::{buffer::Cell, style::Color};

use super::*;

const SIZES: [(u16, u16); 3] = [(80, 24), (120, 35), (200, 50)];
/// Each with the keys that lead to it.
const VIEWS: [(&str, &str); 12] = [
    ("all", ""),
    ("log", "jj"),
    ("search", "jj\r/cart\r"),
    ("side_by_side", "jjaGka|"),
    ("overview", "O"),
    ("runs", "jjH"),
    ("graph", "D"),
    ("timeline", "S"),
    ("help", "?"),
    ("palette", ":re"),
    ("form", "jjb\r"),
    ("disable", "jjd"),
];

async fn open(theme: &str, keys: &str, (columns, rows): (u16, u16)) -> (String, Buffer) {
    let env = [("LANG", "C.UTF-8"), ("COLORTERM", "truecolor")];
    let mut ui = Ui::with(&[("config.yaml", &format!("theme: {theme}"))], &env).await;
    let pod = Part {
        id: PartId::pod("shop", "web-7d9f", "web-7d9f"),
        health: Health::Failing,
        state: "CrashLoopBackOff".into(),
        since: Some(at(2.0)),
        restarts: Some(3),
        last_exit: "OOMKilled (137)".into(),
    };
    ui.change_resource("web", |web| web.workload.parts = [pod].into());
    ui.resize(columns, rows).await;
    (ui.keys(keys).await, ui.buffer)
}

#[tokio::test]
async fn every_view_at_every_size() {
    for (view, keys) in VIEWS {
        let mut screens = String::new();
        for size in SIZES {
            let (screen, _) = open("dark", keys, size).await;
            // Rows that repeat are empty, and would only make the file long.
            writeln!(screens, "{size:?}\n{}\n", screen.lines().dedup().join("\n")).unwrap();
        }
        assert_snapshot!(view, screens);
    }
}

/// For each style, a few of the texts that have it.
#[tokio::test]
async fn every_text_is_legible_in_both_themes() {
    for theme in ["dark", "light"] {
        let mut styles = BTreeMap::<String, Vec<String>>::new();
        // The pod view's screens are pinned with its own tests.
        let views = VIEWS.into_iter().chain([("pods", "jjjP")]);
        for ((view, keys), size) in views.cartesian_product(SIZES) {
            let (_, buffer) = open(theme, keys, size).await;
            let rows = buffer.content.chunks(size.0.into());
            for cells in rows.flat_map(|row| row.chunk_by(|a, b| a.style() == b.style())) {
                let (text, Cell { fg, bg, modifier, .. }) =
                    (cells.iter().map(Cell::symbol).join(""), &cells[0]);
                if text.contains(char::is_alphanumeric) {
                    let ratio = contrast(*fg, *bg);
                    assert!(ratio >= 3.5, "{text:?} in {theme} {view} has a contrast of {ratio}");
                    let texts = styles.entry(format!("{fg} on {bg} {modifier:?}")).or_default();
                    texts.push(format!("{:.20}", text.trim()));
                }
            }
        }
        let line = |(style, texts): (&String, &Vec<String>)| {
            format!("{style}: {}", texts.iter().unique().take(5).join(" | "))
        };
        assert_snapshot!(theme, styles.iter().map(line).join("\n"));
    }
}

/// The ratio that WCAG defines, from 1 to 21.
fn contrast(fg: Color, bg: Color) -> f64 {
    let [fg, bg] = [fg, bg].map(|color| {
        let Color::Rgb(r, g, b) = color else { panic!("{color} depends on the terminal") };
        let [r, g, b] = [r, g, b].map(|channel| match f64::from(channel) / 255.0 {
            low @ ..=0.04045 => low / 12.92,
            high => ((high + 0.055) / 1.055).powf(2.4),
        });
        0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
    });
    fg.max(bg) / fg.min(bg)
}
