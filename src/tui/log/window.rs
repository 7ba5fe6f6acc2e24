//! The lines that the pane has in memory: one unbroken stretch of the filtered log.

use std::{
    collections::VecDeque,
    ops::Range,
    time::{Duration, Instant},
};

use super::Filter;
use crate::{
    logs::{Direction, IndexRecord, Kind, Position, Reader, is_surely_error},
    model::Name,
    tui::jobs::Reporter,
};

/// A filter that few lines pass shows what it has found after this long, and then goes on.
const SLICE: Duration = Duration::from_millis(20);

pub struct Line {
    pub at: Position,
    pub record: IndexRecord,
    pub name: Name,
    /// The line as it is stored, with its colour sequences.
    pub text: String,
    /// The line is a child's output, which has no level, but it reads as an error.
    pub is_error: bool,
}

#[derive(Default)]
pub struct Window {
    pub lines: VecDeque<Line>,
    /// Every line that passes the filter and starts in this range is in `lines`.
    pub covered: Range<Position>,
    /// `covered` reached the end of the log when it was last read.
    pub reaches_end: bool,
}

impl Window {
    pub fn empty_at(at: Position) -> Self {
        Self { covered: at..at, ..Self::default() }
    }

    /// Up to `limit` lines from one end of `range`, with the dividers between them.
    pub fn read(
        reader: &Reader,
        filter: &Filter,
        wanted: (Range<Position>, Direction),
        limit: usize,
        job: &Reporter,
    ) -> Self {
        let mut read = Self::read_lines(reader, filter, wanted, limit, job);
        for divider in filter.dividers_in(read.covered.clone()) {
            read.lines.insert(read.index(divider.at), divider);
        }
        read
    }

    fn read_lines(
        reader: &Reader,
        filter: &Filter,
        (range, direction): (Range<Position>, Direction),
        limit: usize,
        job: &Reporter,
    ) -> Self {
        let (end, started) = (reader.end().max(range.start), Instant::now());
        let covered = range.start..range.end.min(end);
        let mut read = Self { lines: VecDeque::new(), covered, reaches_end: range.end >= end };
        for chunk in filter.chunks(reader, read.covered.clone(), direction, job) {
            let (name, mut lines) = (Name::from(chunk.name()), filter.lines(&chunk));
            while let Some((at, text)) = direction.next(&mut lines) {
                let text = String::from_utf8_lossy(text).into_owned();
                let is_error = is_surely_error(&text);
                let line = Line { at, record: chunk.record, name: name.clone(), text, is_error };
                match direction {
                    Direction::Forward => read.lines.push_back(line),
                    Direction::Backward => read.lines.push_front(line),
                }
                if read.lines.len() == limit || started.elapsed() > SLICE {
                    match direction {
                        Direction::Forward => {
                            (read.covered.end, read.reaches_end) = (at.after(), false)
                        }
                        Direction::Backward => read.covered.start = at,
                    }
                    return read;
                }
            }
        }
        read
    }

    /// Joins what has been read to these lines, or takes it instead if it lies elsewhere.
    pub fn merge(&mut self, mut read: Self) {
        if read.covered.start == self.covered.end {
            let goes_on = |stream| read.lines.iter().any(|line| line.record.stream == stream);
            self.lines
                .retain(|line| line.record.kind != Kind::Draft || !goes_on(line.record.stream));
            self.lines.append(&mut read.lines);
            (self.covered.end, self.reaches_end) = (read.covered.end, read.reaches_end);
        } else if read.covered.end == self.covered.start {
            read.lines.append(&mut self.lines);
            (self.lines, self.covered.start) = (read.lines, read.covered.start);
        } else {
            *self = read;
        }
    }

    /// Takes the text of a line that has been read again.
    pub fn renew(&mut self, at: Position, text: String) {
        let index = self.index(at);
        if let Some(line) = self.lines.get_mut(index).filter(|line| line.at == at) {
            line.text = text;
        }
    }

    /// Forgets the lines that are more than `reach` away from the `index`th.
    pub fn trim(&mut self, index: usize, reach: usize) {
        if let Some(first_dropped) = self.lines.get(index + reach) {
            (self.covered.end, self.reaches_end) = (first_dropped.at, false);
            self.lines.truncate(index + reach);
        }
        if index > reach {
            self.covered.start = self.lines[index - reach].at;
            self.lines.drain(..index - reach);
        }
    }

    /// The index of the first line at or after `at`.
    pub fn index(&self, at: Position) -> usize {
        self.lines.partition_point(|line| line.at < at)
    }
}
