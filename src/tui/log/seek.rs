//! Jumps to a match, a run or an error, wherever in the history it is.

use std::ops::Range;

use super::{
    Filter, Pane,
    filter::Only,
    pane::{Mark, Search},
    tally::Tally,
};
use crate::{
    logs::{Direction, Pattern, Position},
    tui::app::App,
};

const ALL: Range<Position> = Position::START..Position::END;
/// How many lines before a crash may explain it.
const LAST_WORDS: usize = 50;

impl Pane {
    /// Goes to the newest match.
    pub fn search(&mut self, pattern: Pattern) {
        self.start_search(pattern);
        self.next_match(Direction::Backward);
    }

    pub(super) fn start_search(&mut self, pattern: Pattern) {
        let total = Tally::new(self.filter.and(&pattern), Position::START);
        self.search = Some(Search { pattern, total, current: None });
    }

    /// Past the last match it starts again from the other end.
    pub fn next_match(&mut self, direction: Direction) {
        let Some(search) = &self.search else { return };
        let (filter, typed) = (self.filter.and(&search.pattern), search.pattern.typed.clone());
        let onward = search.current.as_ref().map(|(at, _)| beyond(*at, direction));
        let (ranges, end) = (onward.into_iter().chain([ALL]).collect(), self.reader.end());
        self.seek(filter.clone(), ranges, direction, move |app, found| {
            let Some(search) = &mut app.log.search else { return };
            let Some(at) = found else {
                search.total = Tally::new(filter, end);
                return app.tell(format!("No match for {typed}"));
            };
            search.current = Some((at, Tally::new(filter, at)));
            app.log.reveal(Mark { at, is_error: false }, app.log.context());
        });
    }

    pub fn next_run(&mut self, direction: Direction) {
        let end = self.window.covered.end;
        let from = self.shown_mark().or(self.top.map(|top| top.at)).unwrap_or(end);
        let which = if direction == Direction::Forward { "later" } else { "earlier" };
        let range = beyond(from, direction);
        let divider = direction.next(&mut self.filter.dividers_in(range.clone())).map(|it| it.at);
        // Only a run that is nearer than the divider counts.
        let range = match (divider, direction) {
            (Some(at), Direction::Forward) => range.start..at,
            (Some(at), Direction::Backward) => at..range.end,
            (None, _) => range,
        };
        self.seek_run(Only::RunStarts, range, direction, divider.ok_or(format!("No {which} run")));
    }

    pub fn show_run(&mut self, number: u32) {
        let gone = format!("The log no longer has run {number}");
        self.seek_run(Only::StartOfRun(number), ALL, Direction::Backward, Err(gone));
    }

    /// Goes to the first error since the run of this number began, or to the one after the marked
    /// error. Past the last, the app chooses where to go on.
    pub fn next_error(&mut self, run: u32) {
        let after = self.mark.filter(|mark| mark.is_error).map(|mark| mark.at);
        if self.filter.is_active() {
            self.clear_filters();
        }
        let (reader, filter) = (self.reader.clone(), self.filter.clone());
        self.seeking = Some(self.jobs.spawn(move |job| {
            let start =
                filter.only(Only::StartOfRun(run)).find(&reader, ALL, Direction::Backward, job);
            let (start, errors) = (start.unwrap_or_default(), filter.only(Only::Errors));
            let after = after.filter(|&after| after >= start);
            let range = beyond(after.unwrap_or(start), Direction::Forward);
            let found = errors.find(&reader, range, Direction::Forward, job);
            job.send(move |app| match found.or(after.is_none().then_some(start)) {
                Some(at) => app.log.reveal(Mark { at, is_error: true }, app.log.context()),
                None => app.go_to_next_failure(),
            });
        }));
    }

    /// Goes to the newest error among the last lines, or else to the very last. What a server logged long
    /// before it broke is not why it did. From there, the app chooses where to go on.
    pub fn last_words(&mut self) {
        let has_been_there = self.mark.is_some_and(|mark| mark.is_error);
        if self.filter.is_active() {
            self.clear_filters();
        }
        let (reader, filter) = (self.reader.clone(), self.filter.clone());
        self.seeking = Some(self.jobs.spawn(move |job| {
            if has_been_there {
                return job.send(App::go_to_next_failure);
            }
            let chunks = filter.chunks(&reader, ALL, Direction::Backward, job);
            let lines = chunks.flat_map(|it| Vec::from_iter(it.lines().rev().map(|(at, _)| at)));
            let last = Vec::from_iter(lines.take(LAST_WORDS));
            let error = last.last().and_then(|&from| {
                let errors = filter.only(Only::Errors);
                errors.find(&reader, from..Position::END, Direction::Backward, job)
            });
            let at = error.or(last.first().copied()).unwrap_or_default();
            job.send(move |app| app.log.reveal(Mark { at, is_error: true }, 2 * app.log.context()));
        }));
    }

    /// `otherwise` is where to go, or what to say, if there is no such run.
    fn seek_run(
        &mut self,
        only: Only,
        range: Range<Position>,
        direction: Direction,
        otherwise: Result<Position, String>,
    ) {
        self.seek(self.filter.only(only), vec![range], direction, |app, found| {
            match found.map_or(otherwise, Ok) {
                Ok(at) => app.log.reveal(Mark { at, is_error: false }, 0),
                Err(none) => app.tell(none),
            }
        });
    }

    fn seek(
        &mut self,
        filter: Filter,
        ranges: Vec<Range<Position>>,
        direction: Direction,
        arrive: impl FnOnce(&mut App, Option<Position>) + Send + 'static,
    ) {
        let reader = self.reader.clone();
        self.seeking = Some(self.jobs.spawn(move |job| {
            let found =
                ranges.into_iter().find_map(|range| filter.find(&reader, range, direction, job));
            job.send(move |app| {
                app.log.seeking = None;
                arrive(app, found);
            });
        }));
    }

    fn context(&self) -> usize {
        self.layout.height / 3
    }
}

fn beyond(at: Position, direction: Direction) -> Range<Position> {
    match direction {
        Direction::Forward => at.after()..Position::END,
        Direction::Backward => Position::START..at,
    }
}
