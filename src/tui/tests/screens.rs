use insta::assert_snapshot;

use super::*;
use crate::tui::{app::Clickable, overlay::Overlay};

#[tokio::test]
async fn layouts() {
    let mut ui = Ui::new().await;
    assert_snapshot!("small", ui.resize(30, 9).await);
    assert_eq!(ui.resize(1, 1).await, "x");
    ui.resize(120, 24).await;
    assert_snapshot!("wide", ui.keys("jj").await);
    let mut ui = Ui::with(&[], &[("LANG", "en_GB.UTF-8")]).await;
    ui.resize(120, 24).await;
    assert_snapshot!("unicode", ui.keys("eJt").await);
}

#[tokio::test]
async fn only_what_moves_asks_for_a_tick() {
    let mut ui = Ui::new().await;
    assert_eq!(ui.tick, Some(Duration::from_secs(1)));
    ui.change(|shop| shop.resources.truncate(5));
    ui.screen().await;
    assert_eq!(ui.tick, None);
}

#[tokio::test]
async fn names_and_messages_stay_text() {
    const NASTY: &str = "a\x1b]0;title\x07\x1b[2J\u{9b}\r\nb";
    let mut ui = Ui::new().await;
    let failed = run(
        1,
        Reason::Files(ChangedFiles::new([NASTY.into()].into_iter())),
        1.0,
        Some((2.0, NASTY)),
    );
    ui.log(NASTY).run_started(&failed);
    let nasty = ResourceStatus {
        warnings: vec![NASTY.into()],
        ..resource(NASTY, "z\x1b[1m", &[], vec![failed])
    };
    ui.change(|shop| shop.resources.push(nasty.into()));
    for keys in ["G", "H", "D", "S", ":a b"] {
        let screen = ui.keys(keys).await;
        has(&screen, "a  b");
        assert!(!screen.replace('\n', "").contains(char::is_control), "{screen:?}");
    }
}

#[tokio::test]
async fn any_input_at_any_size_is_survived() {
    let keys = "j k g G \r \t \x1b ? : T z e b i \x1d L H D S / n N & l c [ ] f w t J v y a A | O < > - C d R q \x1b[D \x1b[5~ \x1b[6~ \x1b[C";
    let keys = keys.split(' ').chain([" "]).collect_vec();
    let mut random = fastrand::Rng::with_seed(7);
    let mut ui = Ui::with(&[], &[("LANG", "C.UTF-8")]).await;
    // A click on a link could open a browser.
    ui.change(|shop| {
        shop.resources.iter_mut().for_each(|resource| Arc::make_mut(resource).links.clear())
    });
    let mut stream = ui.log("api").stream();
    for _ in 0..1500 {
        let (columns, rows) = (ui.area.width, ui.area.height);
        match random.u8(..10) {
            0 => ui.area = Rect::new(0, 0, random.u16(1..12), random.u16(1..5)),
            1 => ui.area = Rect::new(0, 0, random.u16(1..130), random.u16(1..30)),
            2 => {
                let text = ["界a\t", "e\u{301}👩‍👩‍👧", "\x1b[31ma", "\n", "a a\r"][random.usize(..5)];
                stream.write(text.repeat(random.usize(..60)).as_bytes());
            }
            3 => {
                let (button, end) =
                    [(0, 'M'), (32, 'M'), (0, 'm'), (64, 'M'), (65, 'M')][random.usize(..5)];
                let (column, row) = (random.u16(..=columns), random.u16(..=rows));
                ui.app.input(format!("\x1b[<{button};{column};{row}{end}").as_bytes());
            }
            _ => ui.app.input(keys[random.usize(..keys.len())].as_bytes()),
        }
        // An export would reach the real state folder.
        if let Some(Overlay::Picker(picker)) = &mut ui.app.overlay {
            let exports = picker.choices.iter_mut().filter(|it| it.label.starts_with("export"));
            exports.for_each(|choice| choice.target = Clickable::Nothing);
        }
        ui.screen().await;
    }
}
