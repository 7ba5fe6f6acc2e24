//! Going to what is broken now, and back to the end of the log once it is being mended.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::{
    model::{Name, ResourceStatus, RunId, Verdict},
    tui::{app::App, status::Status},
};

/// A broken resource, the id of its latest run, and that run's number if it is what failed.
type Failure = (Name, RunId, Option<u32>);

impl App {
    /// Jumps to the selected resource's failure if it has one, or else to the latest.
    pub(super) fn go_to_error(&mut self) {
        let failures = self.failures();
        let selected = failures.iter().find(|(name, ..)| self.is_selected(name));
        self.go_to_failure(selected.or(failures.first()));
    }

    pub fn go_to_next_failure(&mut self) {
        let failures = self.failures();
        let next = failures.iter().skip_while(|(name, ..)| !self.is_selected(name)).nth(1);
        self.log.mark = None;
        self.go_to_failure(next.or(failures.first()));
    }

    fn go_to_failure(&mut self, failure: Option<&Failure>) {
        let Some((name, id, number)) = failure else { return self.tell("Nothing is broken") };
        self.show_log_of(name);
        match number {
            Some(number) => self.log.next_error(*number),
            None => self.log.last_words(),
        }
        self.visited_error = Some((name.clone(), *id));
    }

    /// The error that the log stopped at is history once its resource runs again or recovers.
    pub fn follow_the_fix(&mut self) {
        let Some((name, run)) = &self.visited_error else { return };
        let now = self.list.snapshot.resource(name);
        let is_over = now.is_none_or(|it| {
            it.verdict().is_ready() || it.runs.last().is_some_and(|last| last.id != *run)
        });
        if is_over {
            let is_reading = self.log.selected_from.is_some() || self.log.search.is_some();
            if self.log.filter().resources.contains(name) && !is_reading {
                self.log.follow();
            }
            self.visited_error = None;
        }
    }

    fn is_selected(&self, name: &Name) -> bool {
        self.list.selected_resource().is_some_and(|resource| resource.name == *name)
    }

    /// The latest first.
    fn failures(&self) -> Vec<Failure> {
        let failure = |resource: &ResourceStatus| {
            let run = resource.runs.last().filter(|_| Status::of(resource).is_broken())?;
            let has_failed = matches!(resource.verdict(), Verdict::UpdateFailed(..));
            Some((resource.name.clone(), run.id, has_failed.then_some(run.number)))
        };
        let failures = self.list.snapshot.resources.iter().filter_map(|it| failure(it));
        failures.sorted_by_key(|(_, id, _)| Reverse(*id)).collect()
    }
}
