//! Moving between resources, panes, views and failures.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;

use crate::{
    model::{Name, ResourceStatus, Run},
    tui::{
        app::{App, Focus},
        config::Action,
        list::Item,
        status::Status,
        views::View,
    },
};

impl App {
    pub(super) fn move_cursor(&mut self, action: Action) {
        let page = match (self.focus, self.view) {
            (Focus::List, _) => self.list.cursor.page,
            (_, View::Log) => self.log.layout.height,
            _ => self.view_cursor.page,
        };
        let distance = action.distance(page).unwrap_or(0);
        match self.focus {
            Focus::List => self.list.move_by(distance),
            _ if self.view == View::Log && self.log.selected_from.is_some() => {
                self.log.extend_selection(distance);
            }
            Focus::Detail => self.move_in_detail(distance),
        }
    }

    pub fn move_in_detail(&mut self, distance: isize) {
        match self.view {
            View::Log => self.log.scroll(distance),
            view => {
                self.view_cursor.move_by(distance, view.lines(&self.list, Timestamp::now()).len())
            }
        }
    }

    pub(super) fn show(&mut self, view: View) {
        (self.view, self.view_cursor) = (view, Default::default());
        if self.zoomed {
            self.focus = Focus::Detail;
        }
    }

    pub(super) fn show_log_of(&mut self, name: &Name) {
        self.list.select(name);
        (self.view, self.focus) = (View::Log, Focus::Detail);
        self.settle();
    }

    pub(super) fn open(&mut self) {
        match (self.focus, self.list.selected()) {
            (Focus::List, Item::Group { .. }) => self.list.fold(self.list.cursor.at),
            (Focus::List, _) => self.focus = Focus::Detail,
            (Focus::Detail, _) => {
                let lines = self.view.lines(&self.list, Timestamp::now());
                let target = lines.into_iter().nth(self.view_cursor.at).map(|line| line.target);
                target.into_iter().for_each(|target| self.go_to(target));
            }
        }
    }

    pub(super) fn back(&mut self) {
        match self.focus {
            Focus::Detail if self.view == View::Log && self.log.dismiss() => {}
            _ if self.zoomed => self.zoomed = false,
            Focus::Detail => self.focus = Focus::List,
            Focus::List if !self.list.filter().is_empty() => self.list.set_filter(""),
            Focus::List if self.view != View::Log => self.view = View::Log,
            Focus::List => _ = self.log.dismiss(),
        }
    }

    /// Jumps to the selected resource's failure if it has one, or else to the latest.
    pub(super) fn go_to_error(&mut self) {
        let failures = self.failures();
        let selected = failures.iter().find(|(name, _)| self.is_selected(name));
        self.go_to_failure(selected.or(failures.first()));
    }

    pub fn go_to_next_failure(&mut self) {
        let failures = self.failures();
        let next = failures.iter().skip_while(|(name, _)| !self.is_selected(name)).nth(1);
        self.log.mark = None;
        self.go_to_failure(next.or(failures.first()));
    }

    fn go_to_failure(&mut self, failure: Option<&(Name, u32)>) {
        let Some((name, run)) = failure else { return self.tell("Nothing has failed") };
        self.show_log_of(name);
        self.log.next_error(*run);
    }

    fn is_selected(&self, name: &Name) -> bool {
        self.list.resource().is_some_and(|resource| resource.name == *name)
    }

    /// Resources and their failed runs, the latest first: those that are broken now or, if there is
    /// none, those that have failed before.
    fn failures(&self) -> Vec<(Name, u32)> {
        fn failed_run(resource: &ResourceStatus, any_broken: bool) -> Option<&Run> {
            let failed = |run: &&Run| Status::of_outcome(run.outcome()).is_broken();
            match any_broken {
                true => resource.runs.last().filter(|_| Status::of(resource).is_broken()),
                false => resource.runs.iter().rfind(failed),
            }
        }
        let resources = &self.list.snapshot.resources;
        let any_broken = resources.iter().any(|resource| Status::of(resource).is_broken());
        (resources
            .iter()
            .filter_map(|resource| Some((resource, failed_run(resource, any_broken)?))))
        .sorted_by_key(|(_, run)| Reverse(run.id))
        .map(|(resource, run)| (resource.name.clone(), run.number))
        .collect()
    }
}
