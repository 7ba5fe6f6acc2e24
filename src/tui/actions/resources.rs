//! Actions on the selected resources.

use std::sync::Arc;

use crate::{
    model::{Command, ContainerState, Name, Row, TriggerMode, Update},
    tui::{
        app::{App, Target, Typing},
        list::Item,
        overlay::{Choice, Overlay, Picker},
        status::{Status, label},
        views::View,
    },
};

impl App {
    pub(super) fn trigger(&mut self) {
        let broken = |row: &Row| Status::of(row).is_broken();
        self.command_rows(broken, "Nothing has failed", Command::Trigger);
        self.log.follow();
    }

    pub(super) fn cancel(&mut self) {
        self.command_rows(
            |row| row.update == Update::Running,
            "Nothing is running",
            Command::Cancel,
        );
    }

    /// Sends to the selected row or, of All or a group, to the rows that `concerns` picks.
    fn command_rows(
        &mut self,
        concerns: fn(&Row) -> bool,
        none: &str,
        command: fn(Name) -> Command,
    ) {
        let rows = self.list.rows().iter().filter(|row| self.list.row().is_some() || concerns(row));
        if rows.map(|row| self.send(command(row.name.clone()))).count() == 0 {
            self.tell(none);
        }
    }

    pub(super) fn toggle_enabled(&mut self) {
        if matches!(self.list.selected(), Item::All) {
            return self.tell("Select a resource or a folded group first");
        }
        let names = self.list.rows().iter().map(|row| row.name.clone()).collect();
        self.send(match self.list.rows().iter().all(|row| row.update == Update::Disabled) {
            true => Command::SetEnabled { enable: names, disable: Vec::new() },
            false => Command::SetEnabled { enable: Vec::new(), disable: names },
        });
    }

    pub(super) fn toggle_trigger_mode(&mut self) {
        let Some(row) = self.require_row() else { return };
        let (mode, meaning) = match row.trigger_mode {
            TriggerMode::Auto => (TriggerMode::Manual, "only when triggered"),
            TriggerMode::Manual => (TriggerMode::Auto, "on every change"),
        };
        self.tell(format!("{} now updates {meaning}", label(&row.name)));
        self.send(Command::SetTriggerMode(row.name.clone(), mode));
    }

    pub fn open_endpoint(&mut self, index: usize) {
        let Some(row) = self.require_row() else { return };
        match row.links.get(index) {
            Some(link) => self.go_to(Target::Link(link.url.clone())),
            None => self.tell(format!("{} has no endpoint {}", label(&row.name), index + 1)),
        }
    }

    pub(super) fn open_shell(&mut self) {
        let Some(row) = self.require_row() else { return };
        let running =
            row.workload.containers.iter().filter(|it| it.state == ContainerState::Running);
        let choices = running.map(|container| {
            let place = container.pod.as_ref().map_or(&container.image, |(_, pod)| pod);
            Choice::new(&container.name, place, Target::Shell(container.clone()))
        });
        let choices: Vec<Choice> = choices.collect();
        match &choices[..] {
            [] => self.tell(format!("{} has no running container", label(&row.name))),
            [only] => self.go_to(only.target.clone()),
            _ => self.overlay = Some(Overlay::Picker(Picker::new("Shell in", choices))),
        }
    }

    pub(super) fn start_typing(&mut self) {
        let Some(row) = self.require_row() else { return };
        if !row.tty {
            let name = label(&row.name);
            return self
                .tell(format!("{name} has no terminal: give it `tty: true` in kilter.yaml"));
        }
        self.view = View::Log;
        self.log.clear_filters();
        self.log.follow();
        self.typing = Some(Typing { name: row.name.clone(), size: None });
    }

    fn require_row(&mut self) -> Option<Arc<Row>> {
        let row = self.list.row().cloned();
        if row.is_none() {
            self.tell("Select a resource first");
        }
        row
    }
}
