//! The pane's state, and what it loads to fill itself.

use std::ops::Range;

use super::{
    Filter, Layout, Line,
    aside::Aside,
    tally::{FindTally, Tally},
    window::Window,
};
use crate::{
    logs::{Direction, Pattern, Position, Reader},
    model::Name,
    tui::{
        app::App,
        jobs::{Job, Spawner},
    },
};

pub struct Pane {
    pub(super) reader: Reader,
    pub(super) jobs: Spawner,
    pub layout: Layout,
    pub(super) filter: Filter,
    pub aside: Option<Aside>,
    /// Grows whenever the filter changes.
    pub(super) version: u64,
    /// Its place among the [`Columns`](super::Columns), if it only accompanies the app's own pane.
    pub(super) column: Option<usize>,
    pub(super) window: Window,
    /// The log has grown since the window's end was read.
    stale: bool,
    loading: Option<Job>,
    /// The window's lines of each run that ended before this have been read again.
    pub(super) renewed_to: Position,
    pub(super) renewing: Option<Job>,
    /// `None` follows the end.
    pub(super) top: Option<Top>,
    /// The line that a jump led to, or the moving end of a selection.
    pub mark: Option<Mark>,
    /// The fixed end of a selection.
    pub selected_from: Option<Position>,
    /// Counts the lines that have come since the pane stopped following the end.
    pub unseen: Option<Tally>,
    pub search: Option<Search>,
    /// The jump that is being looked for.
    pub(super) seeking: Option<Job>,
    /// The copy or export that is under way.
    pub(super) saving: Option<Job>,
}

/// The first row on the screen.
#[derive(Clone, Copy, Default)]
pub(super) struct Top {
    pub at: Position,
    /// Which of that line's rows is the first on the screen.
    pub row: usize,
    /// Rows still to scroll, once the lines have been loaded.
    pub pending_rows: isize,
    /// The marked line's match is yet to be brought onto the screen.
    pub seeks_match: bool,
}

#[derive(Clone, Copy)]
pub struct Mark {
    pub at: Position,
    pub is_error: bool,
}

pub struct Search {
    pub pattern: Pattern,
    pub total: Tally,
    /// The match that the pane is at, and the matches from it to the newest.
    pub current: Option<(Position, Tally)>,
}

const TALLIES: [FindTally; 3] = [
    |pane| pane.unseen.as_mut(),
    |pane| Some(&mut pane.search.as_mut()?.total),
    |pane| Some(&mut pane.search.as_mut()?.current.as_mut()?.1),
];

impl Pane {
    pub fn new(reader: Reader, jobs: Spawner, layout: Layout) -> Self {
        Self {
            reader,
            jobs,
            layout,
            filter: Filter::default(),
            aside: None,
            version: 0,
            column: None,
            window: Window::default(),
            stale: true,
            loading: None,
            renewed_to: Position::START,
            renewing: None,
            top: None,
            mark: None,
            selected_from: None,
            unseen: None,
            search: None,
            seeking: None,
            saving: None,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none()
    }

    pub fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    /// Turns to the end of these resources' log, unless it shows them already. Empty for all.
    pub fn show(&mut self, resources: Vec<Name>) {
        if self.filter.resources != resources {
            self.end_aside();
            self.layout.mixed = resources.len() != 1;
            self.follow();
            self.refilter(|filter| filter.resources = resources);
        }
    }

    pub fn refilter(&mut self, change: impl FnOnce(&mut Filter)) {
        change(&mut self.filter);
        self.version += 1;
        self.restart_at(self.top.map_or(Position::START, |top| top.at));
        (self.seeking, self.unseen) = (None, None);
        if let Some(search) = self.search.take() {
            self.start_search(search.pattern);
        }
    }

    pub(super) fn restart_at(&mut self, at: Position) {
        (self.window, self.stale, self.loading) = (Window::empty_at(at), true, None);
    }

    pub fn grown(&mut self) {
        self.stale = true;
        for place in TALLIES {
            place(self).into_iter().for_each(|tally| tally.stale = true);
        }
        self.settle();
    }

    /// Scrolls as far as the loaded lines allow, and asks for what is missing.
    pub fn settle(&mut self) {
        self.apply_scroll();
        if self.top.is_some() && self.unseen.is_none() && self.column.is_none() {
            self.unseen = Some(Tally::new(self.filter.clone(), self.reader.end()));
        }
        let (reader, jobs) = (self.reader.clone(), self.jobs.clone());
        // Counting waits while a jump is being looked for, so that it does not slow the jump.
        let counts = self.seeking.is_none();
        for place in TALLIES.into_iter().filter(|_| counts) {
            place(self).into_iter().for_each(|tally| tally.advance(&reader, &jobs, place));
        }
        if self.loading.is_none() {
            self.follow_erasures();
        }
        if self.loading.is_none()
            && let Some(missing) = self.missing()
        {
            let (filter, limit, column) = (self.filter.clone(), self.margin(), self.column);
            self.stale &= missing.0.end != Position::END;
            self.loading = Some(jobs.spawn(move |job| {
                let read = Window::read(&reader, &filter, missing, limit, job);
                job.send(move |app| {
                    let pane = Self::of(app, column);
                    pane.loading = None;
                    pane.window.merge(read);
                });
            }));
        }
    }

    pub(super) fn of(app: &mut App, column: Option<usize>) -> &mut Self {
        column.map_or(&mut app.log, |index| &mut app.columns.panes[index])
    }

    /// The lines to have ready on each side of the top.
    fn margin(&self) -> usize {
        2 * self.layout.height + 8
    }

    fn missing(&mut self) -> Option<(Range<Position>, Direction)> {
        let (margin, window) = (self.margin(), &mut self.window);
        let anchor = self.top.map_or(Position::END, |top| top.at);
        window.trim(window.index(anchor), 3 * margin);
        let (index, later) = (window.index(anchor), window.covered.end..Position::END);
        let more_later = self.stale || !window.reaches_end;
        if more_later && self.top.is_none() {
            Some((later, Direction::Backward))
        } else if more_later && window.lines.len() - index < margin {
            Some((later, Direction::Forward))
        } else if window.covered.start > Position::START && index < margin {
            Some((Position::START..window.covered.start, Direction::Backward))
        } else {
            None
        }
    }

    /// The lines from the top of the screen on, and how many rows of the first are above it.
    pub fn lines(&self) -> (impl Iterator<Item = &Line>, usize) {
        let (index, row) = self.top_index();
        (self.window.lines.range(index..), row)
    }

    pub fn is_selected(&self, at: Position) -> bool {
        self.selection().is_some_and(|range| range.contains(&at))
    }

    /// The selected lines, or else the marked one.
    pub(super) fn selection(&self) -> Option<Range<Position>> {
        let mark = self.mark?.at;
        let other = self.selected_from.unwrap_or(mark);
        Some(mark.min(other)..mark.max(other).after())
    }

    /// Ends one jump, selection, search, filter or clearing, as Esc does. Returns false if there is none.
    pub fn dismiss(&mut self) -> bool {
        self.seeking = None;
        let selected = self.selected_from.take().is_some();
        let marked = self.mark.take().is_some();
        if selected || self.saving.take().is_some() || self.search.take().is_some() || marked {
            return true;
        }
        match (self.filter.is_active(), self.filter.cleared) {
            (true, _) => self.clear_filters(),
            (false, Some(_)) => self.refilter(|filter| filter.cleared = None),
            (false, None) => return false,
        }
        true
    }

    pub fn clear_filters(&mut self) {
        self.refilter(|it| (it.level, it.origin, it.patterns) = Default::default());
    }
}
