//! Actions on the marked or selected resources.

use std::sync::Arc;

use crate::{
    model::{Command, ContainerState, Health, Name, ResourceStatus, TriggerMode, Update},
    tui::{
        app::{App, Clickable, Typing},
        overlay::{Choice, Overlay, Picker},
        status::{Status, label},
        views::View,
    },
};

impl App {
    /// What an action is for: the marked resources that `can` take it, or else the selected one. All or
    /// a group stands for those of its resources that `need` it.
    pub fn targets(
        &self,
        can: fn(&ResourceStatus) -> bool,
        need: fn(&ResourceStatus) -> bool,
    ) -> Vec<Arc<ResourceStatus>> {
        let wanted = if self.list.shows_marks() { can } else { need };
        // For a single one, the engine says why it cannot.
        let is_single = self.list.resource().is_some();
        self.list.resources().iter().filter(|it| is_single || wanted(it)).cloned().collect()
    }

    pub(super) fn trigger(&mut self) {
        let targets =
            self.targets(|it| it.update != Update::Disabled, |it| Status::of(it).is_broken());
        let none =
            if self.list.shows_marks() { "They are all disabled" } else { "Nothing has failed" };
        self.command_each(&targets, none, Command::Trigger);
        self.log.end_aside();
        self.log.follow();
    }

    pub(super) fn restart(&mut self) {
        let targets = self
            .targets(|it| it.workload.health != Health::None, |it| it.workload.health.is_failure());
        let none =
            if self.list.shows_marks() { "None of them runs" } else { "Nothing has crashed" };
        self.command_each(&targets, none, Command::Restart);
        self.log.follow();
    }

    pub(super) fn cancel(&mut self) {
        let is_running = |resource: &ResourceStatus| resource.update == Update::Running;
        self.command_each(
            &self.targets(is_running, is_running),
            "Nothing is running",
            Command::Cancel,
        );
    }

    /// Says `none` if there are no targets.
    fn command_each(
        &mut self,
        targets: &[Arc<ResourceStatus>],
        none: &str,
        command: fn(Name) -> Command,
    ) {
        targets.iter().for_each(|resource| self.send(command(resource.name.clone())));
        if targets.is_empty() {
            self.tell(none);
        }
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
            Some(link) => self.go_to(Clickable::Link(link.address())),
            None => self.tell(format!("{} has no endpoint {}", label(&resource.name), index + 1)),
        }
    }

    pub(super) fn open_shell(&mut self) {
        let Some(resource) = self.require_resource() else { return };
        let running =
            resource.workload.containers.iter().filter(|it| it.state == ContainerState::Running);
        let choices = running.map(|container| {
            let place = container.pod.as_ref().map_or(&container.image, |(_, pod)| pod);
            Choice::new(
                &container.name,
                place,
                Clickable::Shell(resource.name.clone(), container.into()),
            )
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
        self.list.select(&resource.name);
        (self.view, self.list.alone) = (View::Log, true);
        self.log.end_aside();
        self.log.clear_filters();
        self.log.follow();
        self.typing = Some(Typing { name: resource.name.clone(), size: None });
    }

    /// For an action that takes one resource. Among several marks, that is the selected one.
    pub(super) fn require_resource(&mut self) -> Option<Arc<ResourceStatus>> {
        let resource = self.list.resource().or(self.list.selected_resource()).cloned();
        if resource.is_none() {
            self.tell("Select a resource first");
        }
        resource
    }
}
