//! Actions on the selected resources.

use std::sync::Arc;

use crate::{
    model::{Command, ContainerState, Name, ResourceStatus, TriggerMode, Update},
    tui::{
        app::{App, Clickable, Typing},
        list::Item,
        overlay::{Choice, Overlay, Picker},
        status::{Status, label},
        views::View,
    },
};

impl App {
    pub(super) fn trigger(&mut self) {
        let broken = |resource: &ResourceStatus| Status::of(resource).is_broken();
        self.command_resources(broken, "Nothing has failed", Command::Trigger);
        self.log.follow();
    }

    pub(super) fn cancel(&mut self) {
        self.command_resources(
            |resource| resource.update == Update::Running,
            "Nothing is running",
            Command::Cancel,
        );
    }

    /// Sends a command to the selected resource. If All or a group is selected, it goes to those of
    /// its resources that `concerns` picks.
    fn command_resources(
        &mut self,
        concerns: fn(&ResourceStatus) -> bool,
        none: &str,
        command: fn(Name) -> Command,
    ) {
        let resources = self
            .list
            .resources()
            .iter()
            .filter(|resource| self.list.resource().is_some() || concerns(resource));
        if resources.map(|resource| self.send(command(resource.name.clone()))).count() == 0 {
            self.tell(none);
        }
    }

    pub(super) fn toggle_enabled(&mut self) {
        if matches!(self.list.selected(), Item::All) {
            return self.tell("Select a resource or a folded group first");
        }
        let names = self.list.resources().iter().map(|resource| resource.name.clone()).collect();
        self.send(
            match self.list.resources().iter().all(|resource| resource.update == Update::Disabled) {
                true => Command::SetEnabled { enable: names, disable: Vec::new() },
                false => Command::SetEnabled { enable: Vec::new(), disable: names },
            },
        );
    }

    pub(super) fn toggle_trigger_mode(&mut self) {
        let Some(resource) = self.require_resource() else { return };
        let (mode, meaning) = match resource.trigger_mode {
            TriggerMode::Auto => (TriggerMode::Manual, "only when triggered"),
            TriggerMode::Manual => (TriggerMode::Auto, "on every change"),
        };
        self.tell(format!("{} now updates {meaning}", label(&resource.name)));
        self.send(Command::SetTriggerMode(resource.name.clone(), mode));
    }

    pub fn open_endpoint(&mut self, index: usize) {
        let Some(resource) = self.require_resource() else { return };
        match resource.links.get(index) {
            Some(link) => self.go_to(Clickable::Link(link.url.clone())),
            None => self.tell(format!("{} has no endpoint {}", label(&resource.name), index + 1)),
        }
    }

    pub(super) fn open_shell(&mut self) {
        let Some(resource) = self.require_resource() else { return };
        let running =
            resource.workload.containers.iter().filter(|it| it.state == ContainerState::Running);
        let choices = running.map(|container| {
            let place = container.pod.as_ref().map_or(&container.image, |(_, pod)| pod);
            Choice::new(&container.name, place, Clickable::Shell(container.clone()))
        });
        let choices: Vec<Choice> = choices.collect();
        match &choices[..] {
            [] => self.tell(format!("{} has no running container", label(&resource.name))),
            [only] => self.go_to(only.target.clone()),
            _ => self.overlay = Some(Overlay::Picker(Picker::new("Shell in", choices))),
        }
    }

    pub(super) fn start_typing(&mut self) {
        let Some(resource) = self.require_resource() else { return };
        if !resource.tty {
            let name = label(&resource.name);
            return self
                .tell(format!("{name} has no terminal: give it `tty: true` in kilter.yaml"));
        }
        self.view = View::Log;
        self.log.clear_filters();
        self.log.follow();
        self.typing = Some(Typing { name: resource.name.clone(), size: None });
    }

    fn require_resource(&mut self) -> Option<Arc<ResourceStatus>> {
        let resource = self.list.resource().cloned();
        if resource.is_none() {
            self.tell("Select a resource first");
        }
        resource
    }
}
