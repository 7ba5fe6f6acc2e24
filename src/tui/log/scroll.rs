//! Moving through the log by rows of the screen, of which a line may take many.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::{
    Pane,
    pane::{Mark, Top},
};
use crate::logs::Position;

/// Moves further than this mean "to the end".
const FAR: isize = 1 << 30;

impl Pane {
    pub fn follow(&mut self) {
        (self.top, self.unseen, self.seeking) = (None, None, None);
        (self.mark, self.selected_from) = (None, None);
    }

    pub fn stop_following(&mut self) {
        self.scroll(0);
    }

    pub fn scroll(&mut self, rows: isize) {
        if rows > FAR || rows > 0 && self.top.is_none() {
            return self.follow();
        }
        if rows < -FAR {
            return self.place(Top::default());
        }
        let top = self.top.unwrap_or_else(|| {
            let (index, row) = self.top_index();
            match self.window.lines.get(index) {
                Some(line) => Top { at: line.at, row, ..Top::default() },
                None => Top {
                    at: self.reader.end(),
                    pending_rows: -(self.layout.height as isize),
                    ..Top::default()
                },
            }
        });
        self.place(Top { pending_rows: top.pending_rows + rows, ..top });
    }

    /// Moves sideways by half the width for each step.
    pub fn shift(&mut self, steps: isize) {
        let columns = steps * (self.layout.width as isize / 2).max(1);
        self.layout.shift = self.layout.shift.saturating_add_signed(columns);
    }

    /// Marks a line and shows it, with `context` rows above if it was not on the screen.
    pub(super) fn reveal(&mut self, mark: Mark, context: usize) {
        if mark.at < self.filter.start() {
            self.refilter(|filter| filter.cleared = None);
        }
        let shown = self.window.lines.range(self.shown()).any(|line| line.at == mark.at);
        (self.mark, self.selected_from, self.seeking) = (Some(mark), None, None);
        if shown && context > 0 {
            self.stop_following();
        } else {
            self.place(Top { at: mark.at, pending_rows: -(context as isize), ..Top::default() });
        }
        self.top.iter_mut().for_each(|top| top.seeks_match = self.search.is_some());
    }

    /// Starts a selection at this line, or at the marked or last one on the screen.
    pub fn start_selection(&mut self, at: Option<Position>) {
        let last = self.window.lines.range(self.shown()).next_back().map(|line| line.at);
        if let Some(at) = at.or(self.shown_mark()).or(last) {
            self.stop_following();
            self.selected_from = Some(at);
            self.select_to(at);
        }
    }

    pub fn select_to(&mut self, at: Position) {
        self.mark = Some(Mark { at, is_error: false });
    }

    /// Moves the end of the selection, and the screen with it.
    pub fn extend_selection(&mut self, lines: isize) {
        let (Some(mark), Some(last)) = (self.mark, self.window.lines.len().checked_sub(1)) else {
            return;
        };
        if lines.abs() > FAR {
            let at = if lines < 0 { Position::START } else { self.reader.end() };
            self.select_to(at);
            return self.place(Top {
                at,
                pending_rows: -(self.layout.height as isize),
                ..Top::default()
            });
        }
        let index = self.window.index(mark.at).saturating_add_signed(lines).min(last);
        self.select_to(self.window.lines[index].at);
        let (index, row) = self.top_index().max(self.top_to_end_at(index + 1)).min((index, 0));
        self.place(Top { at: self.window.lines[index].at, row, ..Top::default() });
    }

    pub(super) fn shown_mark(&self) -> Option<Position> {
        let at = self.mark?.at;
        self.window.lines.range(self.shown()).any(|line| line.at == at).then_some(at)
    }

    /// The indices of the lines on the screen.
    pub(super) fn shown(&self) -> Range<usize> {
        let (first, row) = self.top_index();
        let mut room = self.layout.height + row;
        let fits = |line: &&super::Line| {
            let before = room;
            room = room.saturating_sub(self.layout.height_of(line));
            before > 0
        };
        first..first + self.window.lines.range(first..).take_while(fits).count()
    }

    /// The first line on the screen, and its first row there.
    pub(super) fn top_index(&self) -> (usize, usize) {
        match self.top {
            Some(top) => (self.window.index(top.at), top.row),
            None => self.top_to_end_at(self.window.lines.len()),
        }
    }

    /// The top that puts the line before the `end`th at the bottom.
    fn top_to_end_at(&self, end: usize) -> (usize, usize) {
        let mut rows = 0;
        for index in (0..end).rev() {
            rows += self.layout.height_of(&self.window.lines[index]);
            if rows >= self.layout.height {
                return (index, rows - self.layout.height);
            }
        }
        (0, 0)
    }

    pub(super) fn place(&mut self, top: Top) {
        if !(self.window.covered.start..=self.window.covered.end).contains(&top.at) {
            self.restart_at(top.at);
        }
        self.top = Some(top);
    }

    /// Scrolls by the pending rows, as far as the lines in memory go.
    pub(super) fn apply_scroll(&mut self) {
        self.seek_match();
        let (Some(mut top), Some(last)) = (self.top, self.window.lines.len().checked_sub(1)) else {
            return;
        };
        let height = |index: usize| self.layout.height_of(&self.window.lines[index]) as isize;
        let mut index = self.window.index(top.at);
        let (downward, clamped) = (top.pending_rows > 0, index > last);
        let mut row =
            if clamped { 0 } else { (top.row as isize).min(height(index) - 1) } + top.pending_rows;
        while row < 0 && index > 0 {
            index -= 1;
            row += height(index);
        }
        while index < last && row >= height(index) {
            row -= height(index);
            index += 1;
        }
        let within = if index > last { 0 } else { row.clamp(0, height(index) - 1) };
        let mut place = (index, within as usize);
        top.pending_rows = row - within;
        if row < 0 && self.window.covered.start == Position::START {
            top.pending_rows = 0;
        }
        if self.window.reaches_end && place >= self.top_to_end_at(last + 1) {
            if downward && self.selected_from.is_none() {
                return self.follow();
            }
            (place, top.pending_rows) = (self.top_to_end_at(last + 1), top.pending_rows.min(0));
        }
        if let Some(line) = self.window.lines.get(place.0) {
            self.top = Some(Top { at: line.at, row: place.1, ..top });
        }
    }

    /// A match can lie deep in a line that is taller or wider than the pane.
    fn seek_match(&mut self) -> Option<()> {
        let at = self.mark?.at;
        let line = self.window.lines.get(self.window.index(at)).filter(|line| line.at == at)?;
        std::mem::take(&mut self.top.as_mut()?.seeks_match).then_some(())?;
        let text = self.layout.dress(line).text;
        let found = self.search.as_ref()?.pattern.regex.find(text.as_bytes())?;
        let (before, layout) = (text.floor_char_boundary(found.start()), &mut self.layout);
        if !layout.wrap {
            let column = text[..before].width();
            let fits = column + found.len() <= layout.width;
            layout.shift = if fits { 0 } else { column.saturating_sub(layout.width / 4) };
            return None;
        }
        let rows = layout.rows(line, &text);
        let row = rows.iter().position(|row| row.contains(&before)).filter(|_| rows.len() > 1)?;
        self.top =
            Some(Top { at, row, pending_rows: -(layout.height as isize / 3), seeks_match: false });
        Some(())
    }
}
