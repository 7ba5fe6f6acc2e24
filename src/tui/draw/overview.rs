//! The list as a table that fills the screen.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{
    Canvas, Strip, below,
    list::{LEAD, draw_lead, draw_title, longest_name, marks_width},
};
use crate::{
    model::ResourceStatus,
    tui::{
        app::{App, Clickable, Focus},
        config::{Action, Role},
        list::{Column, Item, List},
        status::{Note, Status, kind, label, restarts, short_link, state},
    },
};

const GAP: usize = 2;
/// From this width on, endpoints are written out in full.
const ROOMY: u16 = 160;

pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect) {
    let mut body = below(area, if area.height > 4 { 2 } else { 0 });
    if area.height > 8 {
        body.height -= 1;
        draw_whole_note(canvas.strip(area, usize::from(area.height) - 1).skip(1), app);
    }
    let visible = app.list.cursor.visible(app.list.items.len(), body.height);
    let (list, trigger) = (&app.list, app.config.keymap.hint(Action::Trigger));
    let (lead, widths) = (LEAD - 1 + marks_width(list), widths(list, area.width));
    if body != area {
        draw_title(canvas, list, area, true, visible.len());
        draw_headings(canvas.strip(area, 1).skip(1 + lead), list, &widths);
    }
    canvas.targets.push((body, Clickable::Pane(Focus::List)));
    for (line, index) in visible.enumerate() {
        let (mut strip, selected) = (canvas.strip(body, line), index == list.cursor.at);
        let (whole, role) = (strip.area, if selected { Role::Header } else { Role::Text });
        strip.leads_to(Clickable::Item(index)).pointer(selected).split_right(1);
        if let Item::Resource { resource, .. } = &list.items[index] {
            draw_lead(&mut strip, resource, list, widths[0].1, role);
            for &(column, width) in &widths[1..] {
                draw_cell(&mut strip.skip(GAP).split_left(width), column, resource, area.width);
            }
            let (note, role) = Note::of(resource, &trigger);
            strip.skip(GAP).put(&note.words, role).put_end(&note.path, Role::Text);
        } else {
            strip.skip(lead).put("All", role);
        }
        if selected {
            canvas.select(whole, lead as u16);
        }
    }
}

/// The last column has little room, or none.
fn draw_whole_note(strip: &mut Strip, app: &App) {
    let Some(resource) = app.list.selected_resource() else { return };
    let (note, role) = Note::of(resource, &app.config.keymap.hint(Action::Trigger));
    strip.put(label(&resource.name), Role::Header).skip(2);
    strip.put(&note.words, role).put_end(&note.path, Role::Text);
}

/// The columns that show, each with its width. The note gets what is left.
fn widths(list: &List, screen: u16) -> Vec<(Column, usize)> {
    let (room, sorted) = (usize::from(screen), list.arrangement().sort.column);
    let links = |it: &ResourceStatus| endpoints(it, screen).map(|(text, _)| text.width() + 1).sum();
    let links: usize = list.snapshot.resources.iter().map(|it| links(it)).max().unwrap_or(0);
    let width = |column: Column| match column {
        Column::Name => longest_name(list).min(room * 3 / 10),
        Column::Kind | Column::State => 8,
        Column::Took => 6,
        Column::LastRun | Column::Restarts => 0,
        Column::Endpoints => links.min(room / 4),
    };
    let shown =
        Column::ALL.into_iter().filter(|it| *it != Column::Took || room >= 100 || *it == sorted);
    shown.map(|column| (column, width(column).max(column.heading().len()))).collect()
}

fn draw_headings(strip: &mut Strip, list: &List, widths: &[(Column, usize)]) {
    let sort = list.arrangement().sort;
    let arrow = strip.canvas.pick(["↓", "↑"], ["v", "^"])[usize::from(sort.reversed)];
    for &(column, width) in widths {
        let (arrow, role) =
            if column == sort.column { (arrow, Role::Key) } else { ("", Role::Muted) };
        let mut cell = strip.split_left(width + GAP);
        cell.leads_to(Clickable::SortBy(column)).put(column.heading(), role).put(arrow, role);
    }
    if strip.room() > "NOTE".len() {
        strip.put("NOTE", Role::Muted);
    }
}

fn draw_cell(cell: &mut Strip, column: Column, resource: &ResourceStatus, screen: u16) {
    let run = resource.runs.last();
    let (text, role) = match column {
        Column::Name => return,
        Column::Kind => (kind(resource).into(), Role::Text),
        Column::State => (state(resource).into(), Status::of(resource).role()),
        Column::LastRun => {
            (run.map_or("never".into(), |run| cell.canvas.ago(run.started)), Role::Muted)
        }
        Column::Took => (run.map(|run| cell.canvas.duration(run)).unwrap_or_default(), Role::Muted),
        Column::Restarts => match restarts(resource) {
            0 => ("0".into(), Role::Muted),
            count => (count.to_string(), Role::Warning),
        },
        Column::Endpoints => {
            for (text, url) in endpoints(resource, screen) {
                cell.link(Clickable::Link(url), |cell| cell.put(&text, Role::Link)).skip(1);
            }
            return;
        }
    };
    cell.put(&text, role);
}

/// How each reads, and where it leads.
fn endpoints(resource: &ResourceStatus, screen: u16) -> impl Iterator<Item = (String, String)> {
    resource.links.iter().map(move |link| {
        (if screen >= ROOMY { link.address() } else { short_link(link) }, link.address())
    })
}
