//! The resources.

use ratatui::{layout::Rect, style::Modifier};
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip, below, title};
use crate::{
    model::{ResourceStatus, Update},
    tui::{
        app::{App, Clickable, Focus},
        config::{Action, Role},
        list::{Item, List, UNLABELLED},
        status::{Note, Status, label, readiness, short_link},
    },
};

/// The pointer and both glyphs, each with its gap.
pub const LEAD: usize = 5;
const DURATION: usize = 5;
/// The room that a note would like, and the room for which a name is cut.
const NOTE: (usize, usize) = (15, 13);
/// The widths to which names are cut before the durations go, and at the very most.
const NAME: (usize, usize) = (20, 14);
/// A longer endpoint has a host's name, and shows only if there is room to spare.
const PORT: usize = ":65535".len();

/// The width in which no name is cut.
pub fn width(list: &List) -> usize {
    LEAD + marks_width(list)
        + longest_name(list)
        + 1
        + DURATION
        + 1
        + NOTE.0
        + ports_width(list)
        + 1
}

pub fn longest_name(list: &List) -> usize {
    list.snapshot.resources.iter().map(|it| label(&it.name).width()).max().unwrap_or(0)
}

pub fn marks_width(list: &List) -> usize {
    if list.marked().is_empty() { 0 } else { 2 }
}

fn ports_width(list: &List) -> usize {
    if list.snapshot.resources.iter().any(|it| !it.links.is_empty()) { PORT } else { 0 }
}

pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect, titled: bool) {
    let focused = app.focus == Focus::List && app.typing.is_none();
    let (count, body) = (app.list.items.len(), below(area, titled.into()));
    let visible = app.list.cursor.visible(count, body.height);
    if titled {
        draw_title(canvas, &app.list, area, focused, visible.len());
    }
    canvas.targets.push((body, Clickable::Pane(Focus::List)));

    let (list, marks) = (&app.list, marks_width(&app.list));
    let room = usize::from(area.width).saturating_sub(LEAD + marks + 2 + ports_width(list));
    let beside = |facts: usize| room.saturating_sub(facts);
    let has_durations = beside(DURATION + 1 + NOTE.1) >= longest_name(list).min(NAME.0);
    let least_facts = NOTE.1 + if has_durations { DURATION + 1 } else { 0 };
    let names = longest_name(list).min(beside(least_facts).max(NAME.1));
    let facts = beside(names);
    if count == 1 && !list.filter().is_empty() {
        canvas.strip(body, 1).skip(LEAD).put("No resource matches", Role::Muted);
    }
    let trigger = app.config.keymap.hint(Action::Trigger);
    for (line, index) in visible.clone().enumerate() {
        let selected = index == app.list.cursor.at;
        let mut strip = canvas.strip(body, line);
        let whole = strip.area;
        strip.leads_to(Clickable::Item(index));
        if whole.width > 2 * LEAD as u16 {
            strip.pointer(selected);
            // Where there is no title to give the position, the last column says what is hidden.
            let more = match index {
                _ if titled => " ",
                _ if line == 0 && index > 0 => strip.canvas.pick("↑", "^"),
                _ if index + 1 == visible.end && visible.end < count => strip.canvas.pick("↓", "v"),
                _ => " ",
            };
            strip.put_right(more, Role::Muted);
        }
        let name_role = if selected { Role::Header } else { Role::Text };
        match &app.list.items[index] {
            Item::All if body.height == 1 => {
                let worst =
                    app.list.snapshot.resources.iter().map(|resource| Status::of(resource)).max();
                strip.glyph(worst.unwrap_or(Status::Held)).skip(3).put("All", name_role);
            }
            Item::All => {
                strip.skip(marks + LEAD - 1).put("All", name_role);
                if !titled && !list.filter().is_empty() {
                    strip.put(&format!(" /{}", list.filter()), Role::Warning);
                }
            }
            Item::Group { label, resources, folded } => {
                let arrow = if *folded {
                    strip.canvas.pick("▸ ", "> ")
                } else {
                    strip.canvas.pick("▾ ", "v ")
                };
                strip.put(arrow, Role::Muted);
                if let Some(worst) =
                    resources.iter().map(|resource| Status::of(resource)).max().filter(|_| *folded)
                {
                    strip.glyph(worst).skip(1);
                }
                let (ready, all) = readiness(resources.iter().map(|resource| &**resource));
                strip.put(if label.is_empty() { UNLABELLED } else { label }, Role::Header);
                if all > 0 {
                    strip.put(&format!(" {ready}/{all}"), Role::Muted);
                }
                if *folded && resources.iter().any(|it| list.is_marked(&it.name)) {
                    strip.put(strip.canvas.pick(" ■", " #"), Role::Key);
                }
            }
            Item::Resource { resource, .. } => {
                let note = Note::of(resource, &trigger);
                // Words that say what is wrong matter more than straight columns.
                let own = label(&resource.name).width() + 1;
                let spare = if resource.links.is_empty() { ports_width(list) } else { 0 };
                let lacking = note.0.words.width().saturating_sub(facts + spare);
                let names = names.saturating_sub(lacking).max(own.min(names));
                draw_lead(&mut strip, resource, list, names, name_role);
                draw_facts(strip.skip(1), resource, note, has_durations);
            }
        }
        if selected && focused {
            canvas.select(whole, (marks + LEAD - 1) as u16);
        }
    }
}

/// `shown` is how many rows there is room for.
pub fn draw_title(canvas: &mut Canvas, list: &List, area: Rect, focused: bool, shown: usize) {
    let mut title = title(canvas, area, Focus::List, focused);
    let (strip, count) = (&mut title.strip, list.items.len());
    let name = if list.is_table() { " Overview " } else { " Resources " };
    strip.put(name, if focused { Role::Focus } else { Role::Header });
    if shown < count {
        strip.put_right(&format!(" {}/{count} ", list.cursor.at + 1), Role::Muted);
    }
    if !list.filter().is_empty() {
        strip.put(&format!("/{} ", list.filter()), Role::Warning);
    }
    let other = if list.is_table() { " Resources " } else { " Overview " };
    if strip.room() > other.len() {
        strip.link(Clickable::Action(Action::Overview), |strip| strip.put(other, Role::Muted));
    }
}

/// Its mark, its glyphs and its name.
pub fn draw_lead(
    strip: &mut Strip,
    resource: &ResourceStatus,
    list: &List,
    names: usize,
    role: Role,
) {
    let mark = if list.is_marked(&resource.name) { strip.canvas.pick("■", "#") } else { "" };
    strip.split_left(marks_width(list)).put(mark, Role::Key);
    let status = Status::of(resource);
    // That it was deployed without a fault is no comfort once it has failed.
    let update =
        Some(Status::of_update(resource)).filter(|it| *it != Status::Ok || !status.is_broken());
    for glyph in [update, Status::of_runtime(resource)] {
        match glyph {
            Some(glyph) => strip.glyph(glyph).skip(1),
            None => strip.skip(2),
        };
    }
    let stands_out = status.is_broken() || status == Status::Disabled;
    strip.name(
        &resource.name,
        names,
        &list.snapshot,
        if stands_out { status.role() } else { role },
    );
}

/// Its duration, its note and its first endpoint, of which the duration is the first to go.
fn draw_facts(
    strip: &mut Strip,
    resource: &ResourceStatus,
    (note, role): (Note, Role),
    has_durations: bool,
) {
    let status = Status::of(resource);
    if let Some(link) = resource.links.first().filter(|_| resource.update != Update::Disabled) {
        let short = short_link(link);
        let is_port = short.width() <= PORT && !status.is_broken();
        let needed = if is_port { 0 } else { note.words.width() + note.path.width() };
        if strip.room() > needed + short.width() {
            let target = Clickable::Link(link.address());
            strip.split_right(short.width()).leads_to(target).put(&short, Role::Link);
            strip.split_right(1);
        }
    }
    let run = resource.runs.last().filter(|_| !matches!(status, Status::Held | Status::Disabled));
    if status == Status::Running || has_durations && strip.room() > DURATION + note.words.width() {
        let mut duration = run.map(|run| strip.canvas.duration(run)).unwrap_or_default();
        if duration.len() > DURATION {
            // `12m30s` becomes `12m`.
            duration.truncate(duration.len() - 3);
        }
        let role = if status == Status::Running { Role::Running } else { Role::Muted };
        strip.put(&format!("{duration:>DURATION$} "), role);
    }
    // A broken resource's name is bold, and must stand apart from its note.
    let style = strip.canvas.theme[role].remove_modifier(Modifier::BOLD);
    strip.put(&note.words, style).put_end(&note.path, Role::Text);
}
