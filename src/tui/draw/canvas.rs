//! What every part of a frame is drawn with: text that is cleaned and clipped, roles for colours,
//! and a record of what can be clicked and of when the frame goes out of date.

use std::{sync::Arc, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use ratatui::{buffer::Buffer, layout::Rect, style::Style};
use unicode_width::UnicodeWidthStr;

use crate::{
    logs::plain,
    model::{Name, Run, Snapshot, elapsed},
    tui::{
        app::Clickable,
        config::{Role, Theme},
        overlay::TextField,
        status::{self, Status, label},
        text::{end, shorten},
    },
};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPIN_MILLIS: u64 = 100;

pub struct Canvas {
    pub buffer: Buffer,
    pub theme: Arc<Theme>,
    pub ascii: bool,
    pub now: Timestamp,
    pub zone: TimeZone,
    pub targets: Vec<(Rect, Clickable)>,
    /// How soon something on it changes by itself.
    pub tick: Option<Duration>,
    /// Empty until a name has to be cut.
    pub sorted_names: Vec<Name>,
}

impl Canvas {
    /// The `line`th row of `area`, which has no room if there is no such row.
    pub fn strip(&mut self, area: Rect, line: usize) -> Strip<'_> {
        let width = if line < area.height.into() { area.width } else { 0 };
        Strip {
            area: Rect { y: area.y.saturating_add(line as u16), width, height: 1, ..area },
            canvas: self,
        }
    }

    pub fn pick<T>(&self, unicode: T, ascii: T) -> T {
        if self.ascii { ascii } else { unicode }
    }

    pub fn tick_in(&mut self, wait: Duration) {
        self.tick = Some(self.tick.map_or(wait, |tick| tick.min(wait)));
    }

    /// A run's duration, with a tick for its next second while it lasts.
    pub fn duration(&mut self, run: &Run) -> String {
        if run.end.is_none() {
            let into_second = u64::from(run.duration(self.now).subsec_millis());
            self.tick_in(
                Duration::from_millis(1000 - into_second).max(Duration::from_millis(SPIN_MILLIS)),
            );
        }
        status::duration(run, self.now)
    }

    pub fn ago(&mut self, time: Timestamp) -> String {
        let (words, true_for) = status::age(elapsed(time, self.now));
        self.tick_in(true_for);
        words
    }

    pub fn clear(&mut self, area: Rect) {
        area.positions().for_each(|at| self.buffer[at].reset());
        self.buffer.set_style(area, self.theme[Role::Text]);
    }

    /// Shows a row as selected. Its first `lead` columns keep their own colours, and so does a match.
    pub fn select(&mut self, area: Rect, lead: u16) {
        let style = self.theme[Role::Selection].remove_modifier(ratatui::style::Modifier::DIM);
        let (band, found) = (Style { bg: style.bg, ..Style::new() }, self.theme[Role::Match]);
        for at in area.intersection(self.buffer.area).positions() {
            let cell = &mut self.buffer[at];
            if (Some(cell.fg), Some(cell.bg)) != (found.fg, found.bg) {
                cell.set_style(if at.x - area.x < lead { band } else { style });
            }
        }
    }
}

/// A role, or a style made from roles.
pub trait Paint: Copy {
    fn style(self, theme: &Theme) -> Style;
}

impl Paint for Role {
    fn style(self, theme: &Theme) -> Style {
        theme[self]
    }
}

impl Paint for Style {
    fn style(self, _: &Theme) -> Style {
        self
    }
}

/// What is left of one row. It fills from the left, or from the right with [`Strip::split_right`].
pub struct Strip<'a> {
    pub canvas: &'a mut Canvas,
    pub area: Rect,
}

impl Strip<'_> {
    pub fn room(&self) -> usize {
        self.area.width.into()
    }

    pub fn skip(&mut self, columns: usize) -> &mut Self {
        let columns = columns.min(self.room()) as u16;
        (self.area.x, self.area.width) = (self.area.x + columns, self.area.width - columns);
        self
    }

    /// The next `columns` as a strip of their own.
    pub fn split_left(&mut self, columns: usize) -> Strip<'_> {
        let area = Rect { width: columns.min(self.room()) as u16, ..self.area };
        self.skip(columns);
        Strip { canvas: self.canvas, area }
    }

    pub fn split_right(&mut self, columns: usize) -> Strip<'_> {
        let width = columns.min(self.room()) as u16;
        self.area.width -= width;
        Strip { area: Rect { x: self.area.right(), width, ..self.area }, canvas: self.canvas }
    }

    /// Puts text that is known to be clean, and clips it without a word.
    pub fn put_clean(&mut self, text: &str, paint: impl Paint) -> &mut Self {
        if self.room() == 0 {
            return self;
        }
        let (Rect { x, y, .. }, style) = (self.area, paint.style(&self.canvas.theme));
        let (end, _) = self.canvas.buffer.set_stringn(x, y, text, self.area.width.into(), style);
        self.skip((end - x).into())
    }

    /// Ends in an ellipsis if it does not fit.
    pub fn put(&mut self, text: &str, paint: impl Paint) -> &mut Self {
        let (text, room) = (plain(text), self.room());
        if text.width() <= room || room < 2 {
            return self.put_clean(&text, paint);
        }
        self.split_left(room - 1).put_clean(&text, paint);
        self.put_clean(self.canvas.pick("…", "~"), paint)
    }

    /// Starts with an ellipsis if it does not fit.
    pub fn put_end(&mut self, text: &str, paint: impl Paint) -> &mut Self {
        let text = plain(text);
        if text.width() <= self.room() {
            return self.put_clean(&text, paint);
        }
        self.put_clean(self.canvas.pick("…", "~"), paint);
        self.put_clean(end(&text, self.room()), paint)
    }

    /// A resource's name in `width` columns, cut so that it differs from the others.
    pub fn name(
        &mut self,
        name: &str,
        width: usize,
        all: &Snapshot,
        paint: impl Paint,
    ) -> &mut Self {
        let (name, room) = (label(name), width.min(self.room()));
        let ellipsis = self.canvas.pick("…", "~");
        let sorted = &mut self.canvas.sorted_names;
        if sorted.is_empty() && name.width() > room {
            sorted.extend(all.resources.iter().map(|resource| resource.name.clone()));
            sorted.sort_unstable();
        }
        // The names that share most with it are beside it.
        let at = sorted.partition_point(|other| **other < *name);
        let others = sorted[at.saturating_sub(1)..].iter().take(3).map(|other| &**other);
        let short = shorten(name, room, others, ellipsis);
        self.split_left(width).put(&short, paint);
        self
    }

    pub fn put_right(&mut self, text: &str, paint: impl Paint) -> &mut Self {
        self.split_right(plain(text).width()).put(text, paint);
        self
    }

    pub fn fill(&mut self, symbol: &str, paint: impl Paint) {
        self.put_clean(&symbol.repeat(self.room()), paint);
    }

    pub fn glyph(&mut self, status: Status) -> &mut Self {
        let mut glyph = status.glyph(self.canvas.ascii);
        if status == Status::Running && !self.canvas.ascii && self.room() > 0 {
            let millis = self.canvas.now.as_millisecond().unsigned_abs();
            glyph = SPINNER[(millis / SPIN_MILLIS) as usize % SPINNER.len()];
            self.canvas.tick_in(Duration::from_millis(SPIN_MILLIS - millis % SPIN_MILLIS));
        }
        self.put_clean(glyph, status.role())
    }

    /// Text being edited, with its cursor always in view.
    pub fn field(&mut self, field: &TextField) -> &mut Self {
        let before = plain(&field.before).width().min(self.room().saturating_sub(1));
        self.split_left(before).put_end(&field.before, Role::Text);
        let (under, rest) = field.after.split_at(field.after.ceil_char_boundary(1));
        self.put(if under.is_empty() { " " } else { under }, Style::new().reversed())
            .put(rest, Role::Text)
    }

    /// Makes what `draw` puts lead to `target` when it is clicked.
    pub fn link(
        &mut self,
        target: Clickable,
        draw: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        let start = self.area;
        draw(self);
        self.canvas.targets.push((Rect { width: self.area.x - start.x, ..start }, target));
        self
    }

    /// Makes all that is left lead to `target`.
    pub fn leads_to(&mut self, target: Clickable) -> &mut Self {
        self.canvas.targets.push((self.area, target));
        self
    }

    /// The mark in front of the line that a cursor is on.
    pub fn pointer(&mut self, shown: bool) -> &mut Self {
        self.put_clean(if shown { self.canvas.pick("▌", ">") } else { " " }, Role::Focus)
    }
}
