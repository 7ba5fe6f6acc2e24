//! Turns the app into a frame.

mod canvas;
mod detail;
mod footer;
mod header;
mod help;
mod list;
mod log;
mod overlay;
mod overview;
mod summary;

use std::time::Duration;

pub use canvas::{Canvas, Strip};
use jiff::Timestamp;
use ratatui::{
    buffer::Buffer,
    layout::{Constraint::*, Layout, Rect},
    style::Style,
};

use super::{
    app::{App, Clickable, Focus},
    config::Role,
    status::Status,
    terminal::{Colors, Frame},
};

/// From this width on, the list is beside the log instead of above it.
const WIDE: u16 = 100;
/// In less than this there is room for only one pane.
const SMALL: (u16, u16) = (40, 10);

/// The frame, and how soon it goes out of date by itself.
pub fn frame(app: &mut App, area: Rect, now: Timestamp) -> (Frame, Option<Duration>) {
    app.refresh();
    let mut canvas = Canvas {
        buffer: Buffer::empty(area),
        theme: app.config.theme.clone(),
        ascii: app.config.ascii,
        now,
        zone: app.config.zone.clone(),
        targets: Vec::new(),
        tick: None,
        sorted_names: Vec::new(),
    };
    canvas.buffer.set_style(area, canvas.theme[Role::Text]);
    if area.width < 4 {
        let worst = app.list.snapshot.resources.iter().map(|resource| Status::of(resource)).max();
        canvas.strip(area, 0).glyph(worst.unwrap_or(Status::Held));
    } else {
        screen(&mut canvas, app, area);
    }
    reduce_colors(&mut canvas, app.config.colors);
    app.targets = canvas.targets;
    let keys_are_ours = app.typing.is_none();
    let (mouse, paste) = (app.config.mouse && keys_are_ours, keys_are_ours);
    (Frame { buffer: canvas.buffer, mouse, paste }, canvas.tick)
}

fn screen(canvas: &mut Canvas, app: &mut App, area: Rect) {
    let small = area.width < SMALL.0 || area.height < SMALL.1;
    let foot = footer::height(app, area.width, small).min(area.height / 2);
    let [head, body, foot] =
        Layout::vertical([Length((!small).into()), Fill(1), Length(foot)]).areas(area);
    header::draw(canvas, app, head);
    if app.list.is_table() {
        overview::draw(canvas, app, body);
    } else if small || app.zoomed {
        match app.focus {
            Focus::List if app.typing.is_none() => list::draw(canvas, app, body, !small),
            _ => detail::draw(canvas, app, body),
        }
    } else if area.width >= WIDE {
        let usual = (area.width * 36 / 100).clamp(40, 60);
        let width =
            list::width(&app.list).min(usize::from(area.width) * 45 / 100).max(usual.into());
        let [left, rule, right] =
            Layout::horizontal([Length(width as u16), Length(1), Fill(1)]).areas(body);
        list::draw(canvas, app, left, true);
        for line in 0..rule.height.into() {
            let symbol = if line == 0 { canvas.pick("┬", "+") } else { canvas.pick("│", "|") };
            canvas.strip(rule, line).put_clean(symbol, Role::Border);
        }
        detail::draw(canvas, app, right);
    } else {
        let height = app.list.items.len().min((body.height / 3).into()) as u16;
        let [top, bottom] = Layout::vertical([Length(height), Fill(1)]).areas(body);
        list::draw(canvas, app, top, false);
        detail::draw(canvas, app, bottom);
    }
    let body_and_head = Rect { height: area.height - foot.height, ..area };
    overlay::draw(canvas, app, body_and_head);
    footer::draw(canvas, app, foot);
}

/// Draws a pane's top rule, heavy if it has the focus, and returns the strip to write its title on.
fn title<'a>(canvas: &'a mut Canvas, area: Rect, pane: Focus, focused: bool) -> Title<'a> {
    canvas.targets.push((area, Clickable::Pane(pane)));
    let (rule, role) = match focused {
        true => (canvas.pick("━", "="), Role::Focus),
        false => (canvas.pick("─", "-"), Role::Border),
    };
    let mut strip = canvas.strip(area, 0);
    strip.put_clean(rule, role).split_right(1).put_clean(rule, role);
    Title { strip, rule, role }
}

/// What is not written on becomes the rule.
struct Title<'a> {
    strip: Strip<'a>,
    rule: &'static str,
    role: Role,
}

impl Drop for Title<'_> {
    fn drop(&mut self) {
        self.strip.fill(self.rule, self.role);
    }
}

/// Takes `lines` off the top of `area`.
fn below(area: Rect, lines: usize) -> Rect {
    let lines = lines.min(area.height.into()) as u16;
    Rect { y: area.y + lines, height: area.height - lines, ..area }
}

fn reduce_colors(canvas: &mut Canvas, colors: Colors) {
    let highlights = [Role::Selection, Role::Match].map(|role| canvas.theme[role].bg);
    for cell in &mut canvas.buffer.content {
        if colors == Colors::None && highlights.contains(&Some(cell.bg)) {
            cell.set_style(Style::new().reversed());
        }
        (cell.fg, cell.bg) = (colors.reduce(cell.fg), colors.reduce(cell.bg));
    }
}
