//! The help, made from the live keymap, with the legend of glyphs.

use itertools::Itertools;
use ratatui::layout::Rect;

use super::{Canvas, overlay::popup};
use crate::tui::{
    app::App,
    config::{Action, Role},
    overlay::Overlay,
    status::Status,
};

const COLUMN: usize = 39;
const KEYS: usize = 10;

enum HelpLine {
    Heading(&'static str),
    Keys(String, &'static str),
    Glyph(Status),
    Gap,
}

pub fn draw(canvas: &mut Canvas, app: &mut App, screen: Rect) {
    let count = (usize::from(screen.width).saturating_sub(2) / COLUMN).clamp(1, 3);
    let mut columns: Vec<Vec<HelpLine>> = (0..count).map(|_| Vec::new()).collect();
    for section in sections(app) {
        if let Some(shortest) = columns.iter_mut().min_by_key(|column| column.len()) {
            shortest.extend(section.into_iter().chain([HelpLine::Gap]));
        }
    }
    let height = columns.iter().map(Vec::len).max().unwrap_or(1) - 1;
    let area = popup(canvas, screen, "Help", count * COLUMN, height);
    let Some(Overlay::Help { top, page }) = &mut app.overlay else { return };
    *page = area.height.into();
    *top = (*top).min(height.saturating_sub(*page));
    if *top + *page < height && !area.is_empty() {
        let more = canvas.pick(" ↓ more ", " v more ");
        canvas.strip(Rect { y: area.bottom(), ..area }, 0).put_right(more, Role::Focus);
    }
    for (index, column) in columns.iter().enumerate() {
        for (line, help) in column.iter().skip(*top).take(*page).enumerate() {
            let mut resource = canvas.strip(area, line);
            let mut strip = resource.skip(index * COLUMN + 1).split_left(COLUMN - 1);
            match help {
                HelpLine::Heading(name) => strip.put(name, Role::Header),
                HelpLine::Keys(keys, about) => {
                    strip.put(&format!("{keys:>KEYS$} "), Role::Key).put(about, Role::Text)
                }
                HelpLine::Glyph(status) => {
                    let glyph = status.glyph(strip.canvas.ascii);
                    strip
                        .skip(KEYS - 1)
                        .put(glyph, status.role())
                        .skip(1)
                        .put(status.name(), Role::Text)
                }
                HelpLine::Gap => &mut strip,
            };
        }
    }
}

fn sections(app: &App) -> Vec<Vec<HelpLine>> {
    let help = |action: Action| {
        let keys: Vec<_> = app.config.keymap.keys(action).map(|key| key.to_string()).collect();
        let keys = match &keys[..] {
            [] => return None,
            [first, _, .., last] if action == Action::Endpoint => format!("{first}-{last}"),
            [first, ..] if keys.join(" ").len() > KEYS => first.clone(),
            _ => keys.join(" "),
        };
        Some(HelpLine::Keys(keys, app.describe(action)))
    };
    let groups = Action::ALL.chunk_by(|a, b| a.group == b.group).map(|specs| {
        let lines = specs
            .iter()
            .filter(|spec| app.offers(spec.action))
            .filter_map(|spec| help(spec.action));
        [HelpLine::Heading(specs[0].group.name())].into_iter().chain(lines).collect_vec()
    });
    let legends =
        [("Update", &Status::UPDATE[..]), ("Runtime", &Status::RUNTIME[..])].map(|(name, all)| {
            [HelpLine::Heading(name)]
                .into_iter()
                .chain(all.iter().copied().map(HelpLine::Glyph))
                .collect()
        });
    groups.filter(|lines| lines.len() > 1).chain(legends).collect()
}
