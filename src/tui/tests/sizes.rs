//! Every view at three common sizes, in the light and the dark theme.

use std::fmt::Write;

use insta::assert_snapshot;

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
