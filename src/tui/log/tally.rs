//! A count of lines that keeps up with a growing log.

use std::time::{Duration, Instant};

use super::{Filter, Pane};
use crate::{
    logs::{Direction, Position, Reader},
    tui::jobs::{Job, Spawner},
};

const REPORT_EVERY: Duration = Duration::from_millis(100);

pub struct Tally {
    pub count: usize,
    /// It has counted all that there was when it began.
    pub is_complete: bool,
    filter: Filter,
    counted_to: Position,
    pub(super) stale: bool,
    job: Option<Job>,
}

impl Tally {
    pub fn new(filter: Filter, from: Position) -> Self {
        Self { count: 0, is_complete: false, filter, counted_to: from, stale: true, job: None }
    }

    /// Starts a job that counts the new lines. Its reports reach this tally through `find`.
    pub fn advance(&mut self, reader: &Reader, jobs: &Spawner, find: FindTally) {
        if self.job.is_some() || !std::mem::take(&mut self.stale) {
            return;
        }
        let (reader, filter) = (reader.clone(), self.filter.clone());
        let (from, mut count) = (self.counted_to, self.count);
        self.job = Some(jobs.spawn(move |job| {
            let (end, mut reported) = (reader.end().max(from), Instant::now());
            for chunk in filter.chunks(&reader, from..end, Direction::Forward, job) {
                count += filter.count(&chunk);
                if reported.elapsed() > REPORT_EVERY {
                    reported = Instant::now();
                    job.send(move |app| {
                        find(&mut app.log).into_iter().for_each(|it| it.count = count)
                    });
                }
            }
            job.send(move |app| {
                if let Some(tally) = find(&mut app.log) {
                    (tally.count, tally.counted_to) = (count, end);
                    (tally.is_complete, tally.job) = (true, None);
                }
            });
        }));
    }
}

pub type FindTally = fn(&mut Pane) -> Option<&mut Tally>;
