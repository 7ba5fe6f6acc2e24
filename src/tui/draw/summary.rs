//! The lines above a view: how the resource stands in words, with its endpoints and buttons, or for
//! several resources those that are broken.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip};
use crate::{
    model::{Health, ResourceStatus, ResourceType, TriggerMode, Update},
    tui::{
        app::{App, Clickable},
        config::{Action, Role},
        status::{Note, Status, label, trouble},
        text::wrap,
    },
};

/// The most lines of a failure, of warnings, or of broken resources.
const TROUBLES: usize = 3;

/// Returns how many lines it would like.
pub fn draw(canvas: &mut Canvas, app: &App, area: Rect) -> usize {
    let mut lines = 0;
    let mut next = || (lines, lines += 1).0;
    let resource = app.list.resource();
    if let Some(resource) = resource {
        if Status::of(resource).is_broken() {
            // The line with its states must fit too.
            let most = usize::from(area.height).saturating_sub(1).clamp(1, TROUBLES);
            draw_trouble(canvas, area, resource, most, &mut next);
        }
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
    let buttons = app.buttons().filter(|button| match button.resource {
        Some(_) => resource.is_some(),
        None => app.list.shows_all(),
    });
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

/// What went wrong, on at most `most` of the lines that `next` hands out.
fn draw_trouble(
    canvas: &mut Canvas,
    area: Rect,
    resource: &ResourceStatus,
    most: usize,
    mut next: impl FnMut() -> usize,
) {
    let mut lines = wrap(trouble(resource), usize::from(area.width).saturating_sub(2));
    if lines.len() > most {
        let rest = lines.split_off(most - 1).join(" ");
        lines.push(rest);
    }
    for (index, text) in lines.iter().enumerate() {
        let mut strip = canvas.strip(area, next());
        let strip = if index == 0 { strip.glyph(Status::Failed).skip(1) } else { strip.skip(2) };
        strip.put(text, Role::Error);
    }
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
    // The line above says what is wrong, and a tick beside it would say that all is well.
    let is_broken = Status::of(resource).is_broken();
    match is_broken {
        true if status == Status::Ok => {
            let since = strip.canvas.ago(resource.health_since.wall);
            strip.skip(2).put(&format!("failed {since}"), Role::Text)
        }
        true => strip.skip(2).put(&words, Role::Text),
        false => strip.glyph(status).skip(1).put(&words, Role::Text),
    };
    if let Some(runtime) = Status::of_runtime(resource).filter(|_| !is_broken || status.is_broken())
    {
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
