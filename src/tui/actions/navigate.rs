//! Moving between resources, panes and views.

use crate::{
    model::Name,
    tui::{
        app::{App, Focus},
        config::Action,
        list::Item,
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
            view => self.view_cursor.move_by(distance, view.lines(&self.list, self.now()).len()),
        }
    }

    /// To the next of the logs that are side by side, unless there is text to scroll to.
    pub(super) fn move_sideways(&mut self, steps: isize) {
        match self.columns.beside(&self.log, steps).filter(|_| self.log.layout.wrap) {
            Some(name) => self.list.select(&name),
            None => self.log.shift(steps),
        }
    }

    pub(super) fn toggle_side_by_side(&mut self) {
        let count = self.list.marked().len();
        if count < 2 {
            let key = self.config.keymap.hint(Action::Mark);
            return self.tell(format!("Mark two or more rows with {key} first"));
        }
        (self.columns.wanted, self.list.alone) = (!self.columns.wanted, false);
        self.show(View::Log);
        if self.columns.wanted && !self.columns.fit(count) {
            self.tell(format!("The logs stay merged until there is room for {count} columns"));
        }
    }

    pub(super) fn show_overview(&mut self, shown: bool) {
        self.focus = Focus::List;
        self.list.show_table(shown);
    }

    /// Shows the selected resource by itself if it is not among the marked ones.
    pub(super) fn look_past_marks(&mut self) {
        let list = &self.list;
        if list.shows_marks()
            && list.selected_resource().is_some_and(|it| !list.is_marked(&it.name))
        {
            (self.list.alone, self.focus) = (true, Focus::Detail);
        }
    }

    pub(super) fn show(&mut self, view: View) {
        self.log.end_aside();
        self.list.show_table(false);
        (self.view, self.view_cursor) = (view, Default::default());
        if self.zoomed {
            self.focus = Focus::Detail;
        }
    }

    pub(super) fn show_log_of(&mut self, name: &Name) {
        self.log.end_aside();
        self.list.select(name);
        (self.view, self.focus, self.list.alone) = (View::Log, Focus::Detail, true);
        self.settle();
    }

    pub(super) fn open(&mut self) {
        match (self.focus, self.list.selected()) {
            (Focus::List, Item::Group { .. }) => self.list.fold(self.list.cursor.at),
            (Focus::List, _) => {
                self.focus = Focus::Detail;
                self.look_past_marks();
            }
            (Focus::Detail, _) => {
                let lines = self.view.lines(&self.list, self.now());
                let target = lines.into_iter().nth(self.view_cursor.at).map(|line| line.target);
                target.into_iter().for_each(|target| self.go_to(target));
            }
        }
    }

    /// Whether something stands in for the main screen. Whoever presses `q` there means to close it.
    pub fn is_covered(&self) -> bool {
        self.list.is_table() || self.log.aside.is_some() || self.zoomed || self.is_in_pods()
    }

    pub fn uncover(&mut self) {
        if self.list.is_table() {
            self.list.show_table(false);
        } else if self.log.aside.is_some() {
            self.show_pods();
        } else if !std::mem::take(&mut self.zoomed) {
            (self.view, self.focus) = (View::Log, Focus::List);
        }
    }

    pub(super) fn back(&mut self) {
        match self.focus {
            Focus::Detail if self.view == View::Log && self.log.dismiss() => {}
            Focus::Detail if self.log.aside.is_some() => self.show_pods(),
            _ if self.zoomed => self.zoomed = false,
            Focus::Detail => self.focus = Focus::List,
            Focus::List if self.list.is_table() => self.list.show_table(false),
            Focus::List if !self.list.filter().is_empty() => self.list.set_filter(""),
            Focus::List if self.view != View::Log => self.view = View::Log,
            Focus::List => _ = self.log.dismiss() || self.log.end_aside(),
        }
    }
}
