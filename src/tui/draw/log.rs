//! The log's lines, and its state in the title.

use std::ops::Range;

use ratatui::{
    layout::Rect,
    style::{Color, Modifier, Style},
};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip, below};
use crate::{
    logs::{Kind, Level, Pattern, TextColor, TextStyle},
    model::{Command, Snapshot},
    tui::{
        app::{App, Clickable},
        config::{Role, Theme},
        log::{Dressed, Line, Origin, Pane, Tint},
        overlay::{Overlay, Purpose},
        status::{Status, label},
    },
};

const LONGEST_NAME: usize = 24;
const CLOCK: usize = "00:00:00 ".len();

/// What the panes of one frame have in common.
struct Look<'a> {
    snapshot: &'a Snapshot,
    pattern: Option<Pattern>,
    /// The widths of the timestamps and the names.
    clock: usize,
    names: usize,
}

pub fn draw(canvas: &mut Canvas, app: &mut App, whole: Rect) {
    let area = match app.columns.panes.len() as u16 {
        0 => whole,
        count => Rect { width: ((whole.width + 1) / count).saturating_sub(1), ..below(whole, 1) },
    };
    let width = usize::from(area.width).saturating_sub(2);
    let longest = app
        .list
        .resources()
        .iter()
        .map(|resource| label(&resource.name).width())
        .max()
        .unwrap_or(0);
    let names = if app.log.layout.mixed { longest.min(LONGEST_NAME).min(width / 4) } else { 0 };
    let clock = if app.log.layout.timestamps && width > 3 * CLOCK { CLOCK } else { 0 };
    let gutter = clock + if names > 0 { names + 3 } else { 0 };
    let size = (width.saturating_sub(gutter).max(1), usize::from(area.height).max(1));
    (app.log.layout.width, app.log.layout.height) = size;
    app.settle();
    if let Some(typing) = &mut app.typing
        && typing.size.replace(size) != Some(size)
    {
        let name = typing.name.clone();
        app.send(Command::ResizeTty { name, columns: size.0 as u16, rows: size.1 as u16 });
    }

    let pattern = match &app.overlay {
        Some(Overlay::Prompt(prompt)) if prompt.purpose == Purpose::Search => {
            prompt.pattern().and_then(Result::ok)
        }
        _ => app.log.search.as_ref().map(|search| search.pattern.clone()),
    };
    let look = Look { snapshot: &app.list.snapshot, pattern, clock, names };
    if !app.columns.panes.is_empty() {
        return draw_columns(canvas, app, &look, whole, area);
    }
    let end = draw_pane(canvas, &app.log, &look, area);
    if app.typing.is_some() {
        canvas.strip(end, 0).put_clean(" ", Style::new().reversed());
    }
}

/// `first` is the place of the first column's lines.
fn draw_columns(canvas: &mut Canvas, app: &App, look: &Look, whole: Rect, first: Rect) {
    for (index, pane) in app.columns.panes.iter().enumerate() {
        let area = Rect { x: first.x + index as u16 * (first.width + 1), ..first };
        let column = Rect { x: area.x, width: area.width, ..whole };
        let name = &pane.filter().resources[0];
        let leads = app.log.filter().resources.contains(name);
        let mut heading = canvas.strip(column, 0);
        heading.pointer(leads);
        if let Some(resource) = look.snapshot.resource(name) {
            heading.glyph(Status::of(resource)).skip(1);
        }
        let room = heading.room();
        heading.name(name, room, look.snapshot, if leads { Role::Focus } else { Role::Header });
        draw_pane(canvas, if leads { &app.log } else { pane }, look, area);
        if !leads {
            canvas.targets.push((column, Clickable::Resource(name.clone())));
        }
        if index > 0 {
            let (rule, symbol) = (Rect { x: area.x - 1, width: 1, ..whole }, canvas.pick("│", "|"));
            (0..rule.height)
                .for_each(|y| _ = canvas.strip(rule, y.into()).put(symbol, Role::Border));
        }
    }
}

/// Returns where the next character of the log would go.
fn draw_pane(canvas: &mut Canvas, pane: &Pane, look: &Look, area: Rect) -> Rect {
    let &Look { snapshot, ref pattern, clock, names } = look;
    let (gutter, height) = (clock + if names > 0 { names + 3 } else { 0 }, pane.layout.height);
    let ((lines, mut above), mut y) = (pane.lines(), 0);
    let mut end = Rect::ZERO;
    for line in lines {
        let dressed = pane.layout.dress(line);
        let found =
            pattern.iter().flat_map(|pattern| pattern.regex.find_iter(dressed.text.as_bytes()));
        let found: Vec<_> = found.map(|found| found.range()).collect();
        let rows =
            pane.layout.rows(line, &dressed.text).into_iter().skip(std::mem::take(&mut above));
        for (index, range) in rows.take(height - y).enumerate() {
            let mut strip = canvas.strip(area, y);
            let whole = strip.area;
            let spacer = range.is_empty() && !dressed.text.is_empty() && range.start == 0;
            let marked = pane.is_selected(line.at) && !spacer;
            strip.leads_to(Clickable::LogLine(line.at)).pointer(marked);
            let first = !spacer && (index == 0 || range.start == 0);
            strip.split_left(clock).put_clean(
                &if first { pane.layout.clock(line.record.time) } else { String::new() },
                Role::Muted,
            );
            if names > 0 {
                draw_name(&mut strip, line, snapshot, names, first);
            }
            draw_text(&mut strip, &dressed, range, &found);
            end = if line.record.kind == Kind::Draft {
                strip.area
            } else {
                canvas.strip(area, y + 1).skip(1 + gutter).area
            };
            if marked {
                canvas.buffer.set_style(whole, canvas.theme[Role::Header]);
                canvas.select(whole, if pane.selected_from.is_some() { 1 } else { whole.width });
            }
            y += 1;
        }
        if y == height {
            break;
        }
    }
    if y == 0 && !pane.is_loading() {
        let words =
            if pane.filter().is_active() { "No line passes the filters" } else { "No output yet" };
        canvas.strip(area, 0).skip(1).put(words, Role::Muted);
    }
    end
}

fn draw_name(strip: &mut Strip, line: &Line, snapshot: &Snapshot, width: usize, shown: bool) {
    let index = snapshot.resources.iter().position(|resource| resource.name == line.name);
    let style = match index.and_then(|index| index.checked_sub(1)) {
        Some(index) => strip.canvas.theme.prefix(index),
        None => strip.canvas.theme[Role::Muted],
    };
    strip.name(if shown { &line.name } else { "" }, width, snapshot, style);
    strip.put_clean(strip.canvas.pick(" │ ", " | "), Role::Border);
}

fn draw_text(strip: &mut Strip, dressed: &Dressed, range: Range<usize>, found: &[Range<usize>]) {
    let theme = strip.canvas.theme.clone();
    let text = &dressed.text[range.clone()];
    // `None` is a match.
    let tint = |byte: usize| {
        let next = found.get(found.partition_point(|found| found.end <= byte));
        next.is_none_or(|found| found.start > byte).then(|| dressed.tint(byte))
    };
    let mut starts =
        text.grapheme_indices(true).map(|(at, _)| (at, tint(range.start + at))).peekable();
    while let Some((start, tint)) = starts.next() {
        while starts.next_if(|(_, next)| *next == tint).is_some() {}
        let end = starts.peek().map_or(text.len(), |(at, _)| *at);
        strip.put_clean(
            &text[start..end],
            tint.map_or(theme[Role::Match], |tint| style(tint, &theme)),
        );
    }
}

fn style(tint: Tint, theme: &Theme) -> Style {
    const MODIFIERS: [(u16, Modifier); 6] = [
        (TextStyle::BOLD, Modifier::BOLD),
        (TextStyle::DIM, Modifier::DIM),
        (TextStyle::ITALIC, Modifier::ITALIC),
        (TextStyle::UNDERLINE, Modifier::UNDERLINED),
        (TextStyle::REVERSE, Modifier::REVERSED),
        (TextStyle::STRIKE, Modifier::CROSSED_OUT),
    ];
    let color = |tone| match tone {
        TextColor::Indexed(index) => Color::Indexed(index),
        TextColor::Rgb(r, g, b) => Color::Rgb(r, g, b),
    };
    match tint {
        Tint::Role(role) => theme[role],
        Tint::Own(own) => Style {
            // On a background of its own, the command has chosen both colours to go together.
            fg: own.fg.map(|tone| match tone {
                TextColor::Indexed(index) if own.bg.is_none() => theme.indexed(index),
                tone => color(tone),
            }),
            bg: own.bg.map(color),
            add_modifier: MODIFIERS
                .iter()
                .filter(|(code, _)| own.has(*code))
                .map(|(_, it)| *it)
                .collect(),
            ..Style::new()
        },
    }
}

/// From the right: whether it follows, the search, the filters and the options.
pub fn draw_state(strip: &mut Strip, pane: &Pane) {
    let (filter, layout) = (pane.filter(), &pane.layout);
    let position = match pane.unseen.as_ref().map(|unseen| unseen.count) {
        _ if pane.is_following() => ("follow".into(), Role::Muted),
        None | Some(0) => ("paused".into(), Role::Warning),
        Some(count) => (format!("{count} new"), Role::Warning),
    };
    let search = pane.search.as_ref().map(|search| {
        let current = search.current.as_ref().map_or(0, |(_, tally)| tally.count.max(1));
        let more = if search.total.is_complete { "" } else { "+" };
        let total = search.total.count.max(current);
        (format!("/{:.24} {current}/{total}{more}", search.pattern.typed), Role::Key)
    });
    let filters = [
        filter.cleared.map(|_| "cleared".into()),
        filter.patterns.first().map(|pattern| format!("&{:.24}", pattern.typed)),
        match filter.level {
            Level::Info => None,
            Level::Warn => Some("warnings".into()),
            Level::Error => Some("errors".into()),
        },
        match &filter.origin {
            Origin::Any => None,
            Origin::Build => Some("build".into()),
            Origin::Runtime => Some("runtime".into()),
            Origin::Container(name) => Some(format!("[{name}]")),
        },
    ];
    let options = [(layout.json, "json"), (!layout.wrap, "no wrap")];
    let parts = [position].into_iter().chain(search);
    let parts = parts.chain(filters.into_iter().flatten().map(|name| (name, Role::Warning)));
    let parts = parts.chain(
        options.iter().filter(|(on, _)| *on).map(|(_, name)| (name.to_string(), Role::Muted)),
    );
    for (text, role) in parts {
        if strip.room() >= text.width() + 2 {
            strip.put_right(&format!(" {text} "), role);
        }
    }
}
