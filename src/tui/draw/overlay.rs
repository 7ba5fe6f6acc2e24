//! Boxes over the panes: pickers, forms and questions.

use ratatui::{
    layout::{Margin, Rect},
    style::Style,
    symbols::border,
    widgets::{Block, Widget},
};
use unicode_width::UnicodeWidthStr;

use super::{Canvas, Strip, below, help};
use crate::{
    model::Field,
    tui::{
        app::{App, Clickable},
        config::Role,
        overlay::{Confirm, Form, Overlay, Picker},
        terminal::Key,
        text::wrap,
    },
};

const MOST_CHOICES: usize = 14;

pub fn draw(canvas: &mut Canvas, app: &mut App, area: Rect) {
    // A click outside a box closes it. The resources that a filter has left can be clicked.
    if app.overlay.as_ref().is_some_and(|it| !it.filters_resources()) {
        canvas.targets.push((canvas.buffer.area, Clickable::Key(Key::Esc)));
    }
    // What is behind a box fades, unless it is there to preview a theme.
    let fades = match &app.overlay {
        Some(Overlay::Picker(picker)) => picker.theme_before.is_none(),
        Some(Overlay::Prompt(_)) | None => false,
        Some(_) => true,
    };
    if fades {
        let faded = canvas.theme[Role::Text].patch(canvas.theme[Role::Muted]);
        canvas.buffer.set_style(area, Style::reset().patch(faded));
    }
    match &mut app.overlay {
        Some(Overlay::Help { .. }) => help::draw(canvas, app, area),
        Some(Overlay::Picker(picker)) => draw_picker(canvas, picker, area),
        Some(Overlay::Form(form)) => draw_form(canvas, form, area),
        Some(Overlay::Confirm(confirm)) => draw_confirm(canvas, confirm, area),
        Some(Overlay::Prompt(_)) | None => {}
    }
}

/// Draws an empty box with room for this much, if the screen has it, and returns its inside.
pub fn popup(canvas: &mut Canvas, screen: Rect, title: &str, width: usize, height: usize) -> Rect {
    const ASCII: border::Set = border::Set {
        top_left: "+",
        top_right: "+",
        bottom_left: "+",
        bottom_right: "+",
        vertical_left: "|",
        vertical_right: "|",
        horizontal_top: "-",
        horizontal_bottom: "-",
    };
    let width = (width + 2).min(screen.width.into()) as u16;
    let height = (height + 2).min(screen.height.into()) as u16;
    let (x, y) = ((screen.width - width) / 2, (screen.height - height).div_ceil(3));
    let area = Rect { x: screen.x + x, y: screen.y + y, width, height };
    // A wide character just left of the box would cover its edge.
    for y in area.top()..area.bottom() {
        let beside = area.x.checked_sub(1).and_then(|x| canvas.buffer.cell_mut((x, y)));
        beside.filter(|cell| cell.symbol().width() > 1).map(|cell| cell.set_symbol(" "));
    }
    canvas.clear(area);
    canvas.targets.push((area, Clickable::Nothing));
    let block = Block::bordered().border_set(canvas.pick(border::ROUNDED, ASCII));
    block.border_style(canvas.theme[Role::Focus]).render(area, &mut canvas.buffer);
    canvas.strip(area.inner(Margin::new(2, 0)), 0).put(&format!(" {title} "), Role::Focus);
    area.inner(Margin::new(1, 1))
}

fn draw_picker(canvas: &mut Canvas, picker: &mut Picker, screen: Rect) {
    let query_lines = if picker.query.is_some() { 2 } else { 0 };
    let widths = picker.choices.iter().map(|choice| choice.label.width() + choice.detail.width());
    let width = (widths.max().unwrap_or(0) + 12).clamp(if query_lines > 0 { 56 } else { 32 }, 72);
    let height = picker.choices.len().min(MOST_CHOICES) + query_lines;
    let area = popup(canvas, screen, picker.title, width, height);
    if let Some(query) = &picker.query {
        canvas.strip(area, 0).put(" : ", Role::Key).field(query);
        let rule = canvas.pick("─", "-");
        canvas.strip(area, 1).fill(rule, Role::Border);
    }
    let area = below(area, query_lines);
    if picker.matches.is_empty() {
        canvas.strip(area, 0).skip(2).put("Nothing matches", Role::Muted);
    }
    for (line, index) in picker.cursor.visible(picker.matches.len(), area.height).enumerate() {
        let (choice, selected) =
            (&picker.choices[picker.matches[index]], index == picker.cursor.at);
        let mut strip = canvas.strip(area, line);
        let whole = strip.area;
        strip.leads_to(Clickable::OverlayLine(index)).pointer(selected).skip(1);
        strip.put_right(&format!("{:>1$} ", choice.key, 3 * query_lines), Role::Key);
        if strip.room() > choice.label.width() + choice.detail.width() {
            strip.put_right(&choice.detail, Role::Muted);
        }
        strip.put(&choice.label, Role::Text);
        if selected {
            canvas.select(whole, 1);
        }
    }
}

fn draw_form(canvas: &mut Canvas, form: &mut Form, screen: Rect) {
    let Form { button, shown, cursor, confirming } = form;
    let gap = usize::from(!shown.is_empty());
    let area = popup(canvas, screen, &button.text, 56, shown.len() + gap + 1);
    let name = |index: usize| {
        let input = &button.inputs[index];
        if input.label.is_empty() { &input.name } else { &input.label }
    };
    let names = shown.iter().map(|(index, _)| name(*index).width()).max().unwrap_or(0).min(24);
    let resources = area.height.saturating_sub(gap as u16 + 1);
    for (line, at) in cursor.visible(shown.len(), resources).enumerate() {
        let ((index, text), selected) = (&shown[at], at == cursor.at && !*confirming);
        let mut strip = canvas.strip(area, line);
        strip.leads_to(Clickable::OverlayLine(at)).pointer(selected).skip(1).split_right(1);
        strip.split_left(names).put(name(*index), if selected { Role::Focus } else { Role::Text });
        strip.skip(2);
        match &button.inputs[*index].field {
            Field::Text { value, placeholder } => {
                let strip = if selected { strip.field(text) } else { strip.put(value, Role::Text) };
                strip.put(if value.is_empty() { placeholder } else { "" }, Role::Muted)
            }
            Field::Bool(on) => strip.put(if *on { "[x]" } else { "[ ]" }, Role::Text),
            Field::Choice { choices, chosen } => {
                strip.put_right(&format!(" {}/{}", chosen + 1, choices.len()), Role::Muted);
                let choice = choices.get(*chosen).map_or("", String::as_str);
                strip.put("< ", Role::Muted).put(choice, Role::Text).put(" >", Role::Muted)
            }
            Field::Hidden(_) => &mut strip,
        };
    }
    let mut strip = canvas.strip(area, usize::from(area.height).saturating_sub(1));
    strip.skip(2);
    if *confirming {
        strip.put("Are you sure?", Role::Warning).skip(2);
    }
    draw_answers(&mut strip, if *confirming { "Confirm" } else { &button.text });
}

fn draw_confirm(canvas: &mut Canvas, confirm: &Confirm, screen: Rect) {
    let width = usize::from(screen.width).saturating_sub(6).min(64);
    let paragraphs = confirm.details.iter().map(|(text, role)| (wrap(text, width), *role));
    let lines: Vec<_> =
        paragraphs.flat_map(|(it, role)| it.into_iter().map(move |it| (it, role))).collect();
    let area = popup(canvas, screen, &confirm.question, width + 4, lines.len() + 2);
    let last = usize::from(area.height).saturating_sub(1);
    for (line, (text, role)) in lines.iter().take(last).enumerate() {
        canvas.strip(area, line).skip(2).put(text, *role);
    }
    draw_answers(canvas.strip(area, last).skip(2), confirm.verb);
}

fn draw_answers(strip: &mut Strip, yes: &str) {
    strip
        .link(Clickable::Key(Key::Enter), |strip| strip.put(&format!("[{yes}]"), Role::Key))
        .skip(2);
    strip.link(Clickable::Key(Key::Esc), |strip| strip.put("[Cancel]", Role::Muted));
}
