//! The resources.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip, below, title};
use crate::{
    model::{Link, ResourceStatus, Verdict},
    tui::{
        app::{App, Clickable, Focus},
        config::{Action, Role},
        list::{Item, UNLABELLED},
        status::{Note, Status, label, readiness, trouble},
    },
};

/// The pointer and both glyphs, each with its gap.
const LEAD: usize = 5;
const DURATION: usize = 5;

pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect, titled: bool) {
    let focused = app.focus == Focus::List && app.typing.is_none();
    let (count, body) = (app.list.items.len(), below(area, titled.into()));
    let visible = app.list.cursor.visible(count, body.height);
    if titled {
        let mut title = title(canvas, area, Focus::List, focused);
        title.strip.put(" Resources ", if focused { Role::Focus } else { Role::Header });
        if !app.list.filter().is_empty() {
            title.strip.put(&format!("/{} ", app.list.filter()), Role::Warning);
        }
        if visible.len() < count {
            title.strip.put_right(&format!(" {}/{count} ", app.list.cursor.at + 1), Role::Muted);
        }
    }
    canvas.targets.push((body, Clickable::Pane(Focus::List)));

    let longest =
        app.list.snapshot.resources.iter().map(|resource| label(&resource.name).width()).max();
    let names = longest.unwrap_or(0).min((usize::from(area.width) * 2 / 5).max(14));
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
            Item::All => _ = strip.skip(LEAD - 1).put("All", name_role),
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
                strip.put(&format!(" {ready}/{all}"), Role::Muted);
            }
            Item::Resource { resource, .. } => {
                draw_resource(&mut strip, resource, names, name_role, &trigger)
            }
        }
        if selected && focused {
            canvas.select(whole, LEAD as u16 - 1);
        }
    }
}

fn draw_resource(
    strip: &mut Strip,
    resource: &ResourceStatus,
    names: usize,
    name_role: Role,
    trigger: &str,
) {
    let update = Status::of_update(resource);
    strip.glyph(update).skip(1);
    match Status::of_runtime(resource) {
        Some(runtime) => strip.glyph(runtime).skip(1),
        None => strip.skip(2),
    };
    let name_role = match Status::of(resource) {
        status @ (Status::Failed | Status::Crashed | Status::Disabled) => status.role(),
        _ => name_role,
    };
    strip.split_left(names).put(label(&resource.name), name_role);
    strip.skip(1);

    let (note, role) = note(resource, update, trigger);
    let file_name = note.path.rsplit('/').next().unwrap_or_default();
    let least = note.words.width() + file_name.width() + usize::from(file_name != note.path);
    let run = resource.runs.last().filter(|_| !matches!(update, Status::Held | Status::Disabled));
    if strip.room() > DURATION + least {
        let mut duration = run.map(|run| strip.canvas.duration(run)).unwrap_or_default();
        if duration.len() > DURATION {
            // `12m30s` becomes `12m`.
            duration.truncate(duration.len() - 3);
        }
        let role = if update == Status::Running { Role::Running } else { Role::Muted };
        strip.put(&format!("{duration:>DURATION$} "), role);
    }
    if let Some(link) = resource.links.first().filter(|_| update != Status::Disabled) {
        let short = short_link(link);
        if strip.room() > note.words.width() + note.path.width() + short.width() {
            strip
                .split_right(short.width())
                .leads_to(Clickable::Link(link.url.clone()))
                .put(&short, Role::Link);
        }
    }
    strip.put(&note.words, role).put_end(&note.path, Role::Text);
}

fn note(resource: &ResourceStatus, update: Status, trigger: &str) -> (Note, Role) {
    let pending = Note::of_reasons(&resource.pending, false);
    let note = match (resource.verdict(), resource.warnings.first()) {
        (Verdict::Disabled, _) => Note::words("disabled"),
        (verdict @ (Verdict::Held(_) | Verdict::Behind(_)), _) => Note::words(verdict),
        (Verdict::Failing(_) | Verdict::Crashed(_), _) => {
            return (Note::words(trouble(resource)), Role::Error);
        }
        (_, Some(warning)) if update == Status::Warning => Note::words(warning),
        _ if update == Status::Manual && pending.path.is_empty() => {
            Note::words(format!("press {trigger}"))
        }
        _ if update == Status::Manual => Note { words: format!("press {trigger}: "), ..pending },
        _ => {
            let note =
                resource.runs.last().map(|run| Note::of_reasons(&run.reasons, run.live_update));
            return (note.unwrap_or_default(), Role::Muted);
        }
    };
    (note, update.role())
}

/// `:8080` for a port of this machine, or else the host.
fn short_link(link: &Link) -> String {
    let address = link.url.split_once("://").map_or(&*link.url, |(_, rest)| rest);
    let host = address.split('/').next().unwrap_or_default();
    let port =
        ["localhost", "127.0.0.1", "0.0.0.0"].iter().find_map(|local| host.strip_prefix(local));
    port.filter(|port| port.starts_with(':')).unwrap_or(host).into()
}
