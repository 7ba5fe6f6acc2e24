//! The pane beside the list: its tabs, the selection's state in words, and the view.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip, below, log, title};
use crate::{
    model::{Health, ResourceStatus, ResourceType, TriggerMode, Update},
    tui::{
        app::{App, Clickable, Focus},
        config::{Action, Role},
        list::{Item, UNLABELLED},
        status::{Note, Status, label, trouble},
        views::View,
    },
};

/// The most lines of warnings, or of broken resources, above the view.
const TROUBLES: usize = 3;

pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect) {
    let focused = app.focus == Focus::Detail || app.typing.is_some();
    let mut body = below(area, (area.height > 1).into());
    canvas.targets.push((area, Clickable::Pane(Focus::Detail)));
    if body.height < area.height {
        draw_title(canvas, app, area, focused);
    }
    let summary = Rect {
        x: body.x + 1,
        width: body.width.saturating_sub(2),
        height: body.height / 3,
        ..body
    };
    let lines = draw_summary(canvas, app, summary).min(summary.height.into());
    body = below(body, lines);
    if lines > 0 && body.height > 10 {
        let rule = canvas.pick("╌", " ");
        canvas
            .strip(summary.union(Rect { height: summary.height + 1, ..summary }), lines)
            .fill(rule, Role::Border);
        body = below(body, 1);
    }
    match app.view {
        View::Log => log::draw(canvas, app, body),
        view => draw_view(canvas, app, view, body, focused),
    }
}

fn draw_title(canvas: &mut Canvas, app: &App, area: Rect, focused: bool) {
    let name = match app.list.selected() {
        Item::All => "All",
        Item::Group { label, .. } if label.is_empty() => UNLABELLED,
        Item::Group { label, .. } => label,
        Item::Resource { resource, .. } => label(&resource.name),
    };
    let mut title = title(canvas, area, Focus::Detail, focused);
    let strip = &mut title.strip;
    let name_room = (name.width() + 2).min(strip.room() / 2);
    strip
        .split_left(name_room)
        .put(&format!(" {name} "), if focused { Role::Focus } else { Role::Header });
    if app.view == View::Log {
        log::draw_state(strip, &app.log);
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

/// Returns how many lines it would like.
fn draw_summary(canvas: &mut Canvas, app: &App, area: Rect) -> usize {
    let mut lines = 0;
    let mut next = || (lines, lines += 1).0;
    let resource = app.list.resource();
    if let Some(resource) = resource {
        draw_states(&mut canvas.strip(area, next()), resource);
        for warning in resource.warnings.iter().take(TROUBLES) {
            canvas.strip(area, next()).glyph(Status::Warning).skip(1).put(warning, Role::Warning);
        }
    } else {
        let broken =
            app.list.resources().iter().filter(|resource| Status::of(resource).is_broken());
        for resource in broken.take(TROUBLES) {
            let mut strip = canvas.strip(area, next());
            strip
                .leads_to(Clickable::Resource(resource.name.clone()))
                .glyph(Status::of(resource))
                .skip(1);
            strip
                .put(label(&resource.name), Role::Error)
                .skip(2)
                .put(trouble(resource), Role::Text);
        }
    }

    let keymap = &app.config.keymap;
    let keys = keymap
        .keys(Action::Endpoint)
        .map(|key| key.to_string())
        .chain(std::iter::repeat(String::new()));
    let links =
        resource.iter().flat_map(|resource| &resource.links).zip(keys).map(|(link, key)| {
            let lead = [key, link.name.clone()].map(|it| if it.is_empty() { it } else { it + " " });
            (lead, link.url.clone(), Role::Link, Clickable::Link(link.url.clone()))
        });
    let buttons = app.buttons().filter(|button| resource.is_some() || button.resource.is_none());
    let buttons = buttons.enumerate().map(|(index, button)| {
        let key = if index == 0 { keymap.hint(Action::Buttons) + " " } else { String::new() };
        let role = if button.disabled { Role::Disabled } else { Role::Header };
        (
            [key, String::new()],
            format!("[{}]", button.text),
            role,
            Clickable::Button(button.name.clone()),
        )
    });
    let mut rest = Rect::ZERO;
    for ([key, name], text, role, target) in links.chain(buttons) {
        if key.width() + name.width() + text.width() > rest.width.into() {
            rest = canvas.strip(area, next()).area;
        }
        let mut strip = canvas.strip(rest, 0);
        strip.link(target, |strip| {
            strip.put(&key, Role::Key).put(&name, Role::Text).put(&text, role)
        });
        rest = strip.skip(2).area;
    }
    lines
}

fn draw_states(strip: &mut Strip, resource: &ResourceStatus) {
    let status = Status::of_update(resource);
    let noun = if resource.kind == ResourceType::Tiltfile { "load" } else { "update" };
    let run = resource.runs.last();
    let words = match (&resource.update, run) {
        (Update::Disabled, _) => "disabled".into(),
        (Update::Held(hold), _) => hold.to_string(),
        _ if status == Status::Held => resource.verdict().to_string(),
        (Update::Running, Some(run)) => {
            let step = run.steps.last().map(|step| format!(": {}", step.name)).unwrap_or_default();
            format!("{noun} running for {}{step}", strip.canvas.duration(run))
        }
        (Update::Finished(outcome), Some(run)) => {
            let ended = run.end.as_ref().map_or(run.started, |end| end.at);
            format!("{noun} {outcome} {}", strip.canvas.ago(ended))
        }
        _ => "awaits a trigger".into(),
    };
    if resource.trigger_mode == TriggerMode::Manual {
        strip.put_right("  manual", Role::Held);
    }
    strip
        .glyph(status)
        .skip(1)
        .put(&words, if status.is_broken() { Role::Error } else { Role::Text });
    if let Some(runtime) = Status::of_runtime(resource) {
        let name = match resource.workload.health {
            Health::Completed => "completed",
            Health::Failing | Health::PortTaken => "failing",
            _ => runtime.name(),
        };
        strip
            .skip(2)
            .glyph(runtime)
            .skip(1)
            .put(name, if runtime.is_broken() { Role::Error } else { Role::Text });
        let message = &resource.workload.message;
        if !message.is_empty() {
            let details = message.strip_suffix(name).filter(|_| runtime == Status::Ready);
            strip.put(&format!(": {}", details.unwrap_or(message).trim_end()), Role::Muted);
        }
    }
    if run.is_some() && !resource.pending.is_empty() && resource.update != Update::Disabled {
        let Note { words, path } = Note::of_reasons(&resource.pending, false);
        strip.skip(2).put(&format!("next: {words}{path}"), Role::Muted);
    }
}

fn draw_view(canvas: &mut Canvas, app: &mut App, view: View, area: Rect, focused: bool) {
    let lines = view.lines(&app.list, canvas.now);
    for (resource, index) in app.view_cursor.visible(lines.len(), area.height).enumerate() {
        let selected = focused && index == app.view_cursor.at;
        let mut strip = canvas.strip(area, resource);
        let whole = strip.area;
        strip.leads_to(Clickable::ViewLine(index)).pointer(selected).split_right(1);
        (lines[index].draw)(&mut strip);
        if selected {
            // A band of colour, if the theme has one. Reversing would hide the glyphs' colours.
            canvas.select(whole, whole.width);
        }
    }
}
