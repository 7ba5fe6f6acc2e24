//! The lines above a view: how the resource stands in words, with its endpoints and buttons, or for
//! several resources those that are broken.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip};
use crate::{
    model::{Button, Health, ResourceStatus, ResourceType, TriggerMode, Update},
    tui::{
        app::{App, Clickable},
        config::{Action, Role},
        status::{Note, Status, cause, label, trouble},
        text::wrap,
        views::View,
    },
};

/// The most lines of warnings, or of broken resources.
const TROUBLES: usize = 3;
const MESSAGE_LINES: usize = 5;
const STATES: usize = "+ update ok 59m ago  o starting: ".len();

/// Returns how many lines it would like.
pub fn draw(canvas: &mut Canvas, app: &App, area: Rect) -> usize {
    let mut lines = 0;
    let mut next = || (lines, lines += 1).0;
    let resource = app.list.resource();
    if let Some(resource) = resource {
        // The line with its states must fit too.
        let most = usize::from(area.height).saturating_sub(1).clamp(1, MESSAGE_LINES);
        let (status, message) = (Status::of(resource), &resource.workload.message);
        if status.is_broken() {
            draw_message(canvas, area, (Status::Failed, trouble(resource)), most, &mut next);
        }
        // Why it is not ready must not be cut off.
        let is_long = status == Status::Starting && message.width() + STATES > area.width.into();
        draw_states(&mut canvas.strip(area, next()), resource, !is_long);
        if is_long {
            draw_message(canvas, area, (Status::Starting, message), most, &mut next);
        }
        for warning in resource.warnings.iter().take(TROUBLES) {
            canvas.strip(area, next()).glyph(Status::Warning).skip(1).put(warning, Role::Warning);
        }
    } else if app.view == View::Log {
        let broken =
            app.list.resources().iter().filter(|resource| Status::of(resource).is_broken());
        let most = TROUBLES.min(area.height.into());
        let more = broken.clone().count().saturating_sub(most);
        for (index, resource) in broken.take(most).enumerate() {
            let mut strip = canvas.strip(area, next());
            if index + 1 == most && more > 0 {
                strip.put_right(&format!("  +{more} more"), Role::Error);
            }
            strip
                .leads_to(Clickable::Resource(resource.name.clone()))
                .glyph(Status::of(resource))
                .skip(1);
            strip.put(label(&resource.name), Role::Error).skip(2).put(cause(resource), Role::Text);
        }
        // A resource's own buttons are among its warnings.
        let global = app.buttons().filter(|it| it.resource.is_none() && app.list.shows_all());
        for trouble in global.filter_map(Button::trouble).take(TROUBLES) {
            canvas.strip(area, next()).glyph(Status::Warning).skip(1).put(&trouble, Role::Warning);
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
            (lead, link.address(), Role::Link, Clickable::Link(link.address()))
        });
    let buttons = app.buttons().filter(|button| match button.resource {
        Some(_) => resource.is_some(),
        None => app.list.shows_all(),
    });
    let buttons = buttons.enumerate().map(|(index, button)| {
        let key = if index == 0 { keymap.hint(Action::Buttons) + " " } else { String::new() };
        let (state, role) = match button.failure {
            _ if button.disabled => ("", Role::Disabled),
            _ if button.is_running => (": running", Role::Running),
            Some(_) => (": failed", Role::Error),
            None => ("", Role::Header),
        };
        (
            [key, String::new()],
            format!("[{}{state}]", button.text),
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

/// On at most `most` of the lines that `next` hands out.
fn draw_message(
    canvas: &mut Canvas,
    area: Rect,
    (status, message): (Status, &str),
    most: usize,
    mut next: impl FnMut() -> usize,
) {
    let mut lines = wrap(message, usize::from(area.width).saturating_sub(2));
    if lines.len() > most {
        let rest = lines.split_off(most - 1).join(" ");
        lines.push(rest);
    }
    for (index, text) in lines.iter().enumerate() {
        let mut strip = canvas.strip(area, next());
        let leads = index == 0 && status.is_broken();
        let strip = if leads { strip.glyph(status).skip(1) } else { strip.skip(2) };
        strip.put(text, status.role());
    }
}

fn draw_states(strip: &mut Strip, resource: &ResourceStatus, with_message: bool) {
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
        if with_message && !message.is_empty() {
            let details = message.strip_suffix(name).filter(|_| runtime == Status::Ready);
            strip.put(&format!(": {}", details.unwrap_or(message).trim_end()), Role::Muted);
        }
    }
    if run.is_some() && !resource.pending.is_empty() && resource.update != Update::Disabled {
        let Note { words, path } = Note::of_reasons(&resource.pending, false);
        strip.skip(2).put(&format!("next: {words}{path}"), Role::Muted);
    }
}
