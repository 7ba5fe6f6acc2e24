//! The pane beside the list: its tabs, the selection's state in words, and the view.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, below, log, summary, title};
use crate::tui::{
    app::{App, Clickable, Focus},
    config::Role,
    list::{Item, UNLABELLED},
    status::label,
    views::View,
};

pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect) {
    let focused = app.focus == Focus::Detail || app.typing.is_some();
    if std::mem::replace(&mut app.columns.room, area.width.into()) != app.columns.room {
        app.settle();
    }
    let mut body = below(area, (area.height > 1).into());
    canvas.targets.push((area, Clickable::Pane(Focus::Detail)));
    if body.height < area.height {
        draw_title(canvas, app, area, focused);
    }
    let above = Rect {
        x: body.x + 1,
        width: body.width.saturating_sub(2),
        height: body.height / 4,
        ..body
    };
    let lines = summary::draw(canvas, app, above).min(above.height.into());
    body = below(body, lines);
    if lines > 0 && body.height > 15 {
        let rule = canvas.pick("╌", " ");
        canvas.strip(Rect { height: above.height + 1, ..above }, lines).fill(rule, Role::Border);
        body = below(body, 1);
    }
    match app.view {
        View::Log => log::draw(canvas, app, body),
        view => draw_view(canvas, app, view, body, focused),
    }
}

fn draw_title(canvas: &mut Canvas, app: &App, area: Rect, focused: bool) {
    let marks = match app.list.marked() {
        [only] => format!("{}, marked", label(&only.name)),
        several => format!("{} marked", several.len()),
    };
    let name = match app.list.selected() {
        _ if app.list.shows_marks() => &marks,
        Item::All if !app.list.filter().is_empty() => "All that match",
        Item::All => "All",
        Item::Group { label, .. } if label.is_empty() => UNLABELLED,
        Item::Group { label, .. } => label,
        Item::Resource { resource, .. } => label(&resource.name),
    };
    let mut title = title(canvas, area, Focus::Detail, focused);
    let strip = &mut title.strip;
    let role = if focused { Role::Focus } else { Role::Header };
    if let Some(aside) = &app.log.aside {
        let (_, id) = &aside.subject;
        let subject = if id.has_processes() { id.to_string() } else { id.object.to_string() };
        strip.put(&format!(" {} of ", aside.what), role);
        let room = subject.width().min(2 * strip.room() / 3);
        strip.split_left(room).put_end(&subject, role);
    } else {
        let room = (name.width() + 2).min(strip.room() / 2).saturating_sub(2);
        strip.put(" ", role).name(name, room, &app.list.snapshot, role);
    }
    strip.put(" ", role);
    if app.view == View::Log {
        log::draw_state(strip, &app.log);
    }
    if app.log.aside.is_some() {
        return;
    }
    let tabs: usize = View::ALL.iter().map(|(_, name, _)| name.len() + 2).sum();
    let all_fit = strip.room() > tabs;

    for (view, name, action) in View::ALL {
        if view == app.view && strip.room() > name.len() + 2 {
            strip.put(&format!("[{name}]"), Role::Key);
        } else if all_fit {
            strip.link(Clickable::Action(action), |strip| {
                strip.put(&format!(" {name} "), Role::Muted)
            });
        }
    }
}

fn draw_view(canvas: &mut Canvas, app: &mut App, view: View, area: Rect, focused: bool) {
    let lines = view.lines(&app.list, canvas.now);
    for (line, index) in app.view_cursor.visible(lines.len(), area.height).enumerate() {
        // The headings stay in sight, on the line that the cursor keeps free above itself.
        let index = if view == View::Pods && line == 0 && area.height > 4 { 0 } else { index };
        let selected = focused && index == app.view_cursor.at;
        let mut strip = canvas.strip(area, line);
        let whole = strip.area;
        strip.leads_to(Clickable::ViewLine(index)).pointer(selected).split_right(1);
        (lines[index].draw)(&mut strip);
        if selected {
            // A band of colour, if the theme has one. Reversing would hide the glyphs' colours.
            canvas.select(whole, whole.width);
        }
    }
}
