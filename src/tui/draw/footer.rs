//! The bottom line: a prompt, a notice, or the keys that are of most use now.

use std::time::Instant;

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip};
use crate::{
    model::{ContainerState, Health, Update},
    tui::{
        app::{App, Clickable, Focus},
        config::{Action, Role},
        list::RowFilter,
        overlay::{Overlay, Prompt, Purpose},
        status::Status,
        terminal::Key,
        text::wrap,
        views::View,
    },
};

/// A long notice takes several lines. In a `small` terminal the hints give way to the pane.
pub fn height(app: &mut App, width: u16, small: bool) -> u16 {
    app.notice.take_if(|notice| notice.until.is_some_and(|until| until <= Instant::now()));
    match &app.notice {
        Some(notice) => notice_lines(&notice.text, width).len().min(4) as u16,
        None => (!small || app.typing.is_some() || matches!(app.overlay, Some(Overlay::Prompt(_))))
            .into(),
    }
}

fn notice_lines(text: &str, width: u16) -> Vec<String> {
    wrap(text, usize::from(width).saturating_sub(4))
}

pub fn draw(canvas: &mut Canvas, app: &App, area: Rect) {
    if let Some(notice) = &app.notice {
        if let Some(until) = notice.until {
            canvas.tick_in(until.saturating_duration_since(Instant::now()));
        }
        for (line, text) in notice_lines(&notice.text, area.width).iter().enumerate() {
            let mut strip = canvas.strip(area, line);
            match (notice.is_problem, line) {
                (true, 0) => strip.skip(1).glyph(Status::Failed).skip(1).put(text, Role::Error),
                (true, _) => strip.skip(3).put(text, Role::Error),
                (false, _) => strip.skip(1).put(text, Role::Header),
            };
        }
        return;
    }
    let mut strip = canvas.strip(area, 0);
    let whole = strip.area;
    strip.skip(1);
    let fixed = |hints: &[(Key, &'static str)]| {
        hints
            .iter()
            .map(|&(key, words)| Hint { key: key.to_string(), words, target: Clickable::Key(key) })
            .collect()
    };
    let hints = match (&app.overlay, &app.typing) {
        (_, Some(typing)) => {
            strip
                .put("Ctrl-] leaves. ", Role::Header)
                .put(&format!("Typing into {}", typing.name), Role::Text);
            return canvas.select(whole, 0);
        }
        (Some(Overlay::Prompt(prompt)), _) => return draw_prompt(&mut strip, prompt),
        (Some(Overlay::Help { .. }), _) => {
            hints(app, &[(Action::Down, "more"), (Action::Back, "close")])
        }
        (Some(Overlay::Picker(_)), _) => {
            fixed(&[(Key::Down, "next"), (Key::Enter, "choose"), (Key::Esc, "cancel")])
        }
        (Some(Overlay::Confirm(_)), _) => fixed(&[(Key::Char('y'), "yes"), (Key::Char('n'), "no")]),
        (Some(Overlay::Form(form)), _) if form.confirming => {
            fixed(&[(Key::Char('y'), "yes"), (Key::Char('n'), "no")])
        }
        (Some(Overlay::Form(_)), _) => fixed(&[
            (Key::Tab, "next"),
            (Key::Char(' '), "change"),
            (Key::Enter, "press"),
            (Key::Esc, "cancel"),
        ]),
        (None, _) => {
            // These two always show, and the others as far as they fit.
            let is_letter =
                matches!(app.config.keymap.keys(Action::Quit).next(), Some(Key::Char(_)));
            let quit =
                if app.is_covered() && is_letter { "close" } else { app.describe(Action::Quit) };
            let last = hints(app, &[(Action::Help, "help"), (Action::Quit, quit)]);
            let mut room = strip.room().saturating_sub(last.iter().map(Hint::width).sum());
            let fits =
                |hint: &Hint| room.checked_sub(hint.width()).map(|left| room = left).is_some();
            hints(app, &useful(app)).into_iter().take_while(fits).chain(last).collect()
        }
    };
    for Hint { key, words, target } in hints {
        strip
            .link(target, |strip| strip.put(&key, Role::Key).skip(1).put(words, Role::Muted))
            .skip(2);
    }
}

struct Hint {
    key: String,
    words: &'static str,
    target: Clickable,
}

impl Hint {
    fn width(&self) -> usize {
        self.key.width() + self.words.len() + 3
    }
}

fn hints(app: &App, actions: &[(Action, &'static str)]) -> Vec<Hint> {
    let hint = |&(action, words): &(Action, &'static str)| {
        let key = app.config.keymap.keys(action).next()?;
        Some(Hint { key: key.to_string(), words, target: Clickable::Key(key) })
    };
    actions.iter().filter(|(action, _)| app.offers(*action)).filter_map(hint).collect()
}

fn useful(app: &App) -> Vec<(Action, &'static str)> {
    let (resource, log) = (app.list.resource(), &app.log);
    let in_list = app.focus == Focus::List;
    let in_log = !in_list && app.view == View::Log;
    if in_log && log.selected_from.is_some() {
        return vec![
            (Action::Down, "down"),
            (Action::Up, "up"),
            (Action::Copy, "copy"),
            (Action::Back, "cancel"),
        ];
    }
    if app.list.is_table() {
        return vec![
            (Action::Sort, "sort"),
            (Action::ReverseSort, "reverse"),
            (Action::FilterList, "filter"),
            (Action::Open, "log"),
            (Action::Trigger, "trigger"),
            (Action::Mark, "mark"),
        ];
    }
    if let Some((_, part)) = app.part().filter(|_| app.is_in_pods()) {
        let runs = part.has_processes();
        let candidates = [
            (part.is_cron_job(), Action::Restart, "run now"),
            (runs, Action::Open, "log"),
            (runs, Action::PreviousLog, "previous"),
            (true, Action::Events, "events"),
            (true, Action::Yaml, "YAML"),
            (runs, Action::Shell, "shell"),
            (true, Action::DeletePart, "delete"),
            (true, Action::Copy, "copy name"),
            (!part.is_cron_job(), Action::Restart, "restart"),
            (true, Action::Back, "back"),
        ];
        return those_that_apply(&candidates);
    }
    let marks = app.list.marked().len();
    let is = |update: Update| resource.is_some_and(|resource| resource.update == update);
    let broken =
        app.list.snapshot.resources.iter().any(|resource| Status::of(resource).is_broken());
    let mut containers = resource.into_iter().flat_map(|resource| &resource.workload.containers);
    let has_parts = resource.is_some_and(|it| !it.workload.parts.is_empty());
    let subject = log.aside.as_ref().filter(|_| in_log).map(|aside| &aside.subject.1);
    let candidates = [
        (in_log && log.search.is_some(), Action::NextMatch, "older"),
        (in_log && log.search.is_some(), Action::PreviousMatch, "newer"),
        (in_log && !log.is_following(), Action::Bottom, "follow"),
        (in_log, Action::Search, "search"),
        (subject.is_some(), Action::Back, "pods"),
        (subject.is_some_and(|it| it.has_processes()), Action::PreviousLog, "previous"),
        (subject.is_some(), Action::Events, "events"),
        (subject.is_some(), Action::Yaml, "YAML"),
        (is(Update::Disabled), Action::Disable, "enable"),
        (
            !is(Update::Disabled),
            Action::Trigger,
            if app.list.shows_marks() { "trigger marked" } else { "trigger" },
        ),
        (in_list, Action::Open, if app.view == View::Log { "log" } else { "focus" }),
        (!in_list && !in_log, Action::Open, "open"),
        (!in_list && subject.is_none(), Action::Back, "back"),
        (marks > 1, Action::SideBySide, if app.columns.wanted { "merge" } else { "side by side" }),
        (marks > 0, Action::Unmark, "unmark"),
        (is(Update::Running), Action::Cancel, "cancel"),
        (broken, Action::Error, "error"),
        (broken, Action::Edit, "edit"),
        (resource.is_some_and(|it| it.workload.health != Health::None), Action::Restart, "restart"),
        (has_parts && subject.is_none(), Action::ShowPods, "pods"),
        (resource.is_some_and(|resource| resource.tty), Action::Type, "type"),
        (app.buttons().next().is_some(), Action::Buttons, "buttons"),
        (containers.any(|it| it.state == ContainerState::Running), Action::Shell, "shell"),
        (true, Action::Palette, "commands"),
        (in_list, Action::Mark, "mark"),
        (in_list, Action::Overview, "overview"),
        (in_log, Action::Filter, "filter"),
        (in_log, Action::ClearLog, "clear"),
        (in_log, Action::Select, "select"),
        (app.view != View::Log, Action::ShowLog, "log"),
        (app.view != View::Runs, Action::ShowRuns, "runs"),
        (app.view != View::Graph, Action::ShowGraph, "graph"),
        (app.view != View::Timeline, Action::ShowTimeline, "timeline"),
    ];
    those_that_apply(&candidates)
}

fn those_that_apply(candidates: &[(bool, Action, &'static str)]) -> Vec<(Action, &'static str)> {
    let applying = candidates.iter().filter(|(applies, ..)| *applies);
    applying.map(|&(_, action, words)| (action, words)).collect()
}

fn draw_prompt(strip: &mut Strip, prompt: &Prompt) {
    let (name, advice) = match prompt.purpose {
        Purpose::Search => ("search", "Ctrl-R regex "),
        Purpose::FilterLines => ("filter", "! negates  Ctrl-R regex "),
        Purpose::FilterList => ("resources", "api|web  is:unhealthy  !is:disabled "),
    };
    let mistake = RowFilter::new(&prompt.field.text()).mistake;
    let mistake = mistake.filter(|_| prompt.purpose == Purpose::FilterList);
    match prompt.pattern() {
        _ if mistake.is_some() => {
            let room = strip.room().saturating_sub(name.len() + prompt.field.text().width() + 5);
            let mistake = mistake.unwrap_or_default();
            strip.split_right(room.min(mistake.len() + 1)).put(&mistake, Role::Error);
            &mut *strip
        }
        Some(Err(error)) if strip.room() > 2 * error.len() => {
            strip.put_right(&format!("{error} "), Role::Error)
        }
        Some(Err(_)) => strip.put_right(" bad regex ", Role::Error),
        _ if strip.room() > 2 * advice.len() => strip.put_right(advice, Role::Muted),
        _ => strip,
    };
    let kind = if prompt.is_regex { " by regex" } else { "" };
    strip.put(&format!("{name}{kind}: "), Role::Key).field(&prompt.field);
}
