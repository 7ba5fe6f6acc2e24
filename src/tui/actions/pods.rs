//! What the keys do on a row of the pod view. The instance does the work, so they all work under `attach`.

use crate::{
    logs::Reader,
    model::{Command, ContainerState, Name, Part, PartAction, PartId},
    process::foreground_command,
    tui::{
        app::{App, Clickable, Effect, Focus},
        config::{Action, Group, Role},
        overlay::{Confirm, Overlay},
        views::View,
    },
};

impl App {
    pub fn is_in_pods(&self) -> bool {
        self.view == View::Pods && self.focus == Focus::Detail
    }

    /// The cursor starts on the row whose log or text was open, or else on the first that has failed.
    pub(super) fn show_pods(&mut self) {
        let earlier = self.part();
        self.show(View::Pods);
        self.focus = Focus::Detail;
        self.settle();
        _ = earlier.is_some_and(|(_, id)| self.point_at(|part| part.id == id))
            || self.point_at(|part| part.health.is_failure() && part.id.has_processes())
            || self.point_at(|_| true);
    }

    /// Moves the cursor to the first such row, if there is one.
    pub fn point_at(&mut self, is_wanted: impl Fn(&Part) -> bool) -> bool {
        let found = View::Pods.lines(&self.list, self.now()).iter().position(|line| {
            matches!(&line.target, Clickable::Part(it, at) if is_wanted(&it.workload.parts[*at]))
        });
        found.map(|at| self.view_cursor.at = at).is_some()
    }

    /// What the keys are about, and its resource: the row under the cursor, or the one whose log or
    /// text is open.
    pub fn part(&self) -> Option<(Name, PartId)> {
        if let Some(aside) = self.log.aside.as_ref().filter(|_| self.focus == Focus::Detail) {
            return Some(aside.subject.clone());
        }
        let lines = self.is_in_pods().then(|| View::Pods.lines(&self.list, self.now()))?;
        let Clickable::Part(resource, index) = &lines.get(self.view_cursor.at)?.target else {
            return None;
        };
        Some((resource.name.clone(), resource.workload.parts[*index].id.clone()))
    }

    /// From outside the pod view, its keys open it first. Nothing is deleted that was not chosen there.
    pub(super) fn perform_on_first_part(&mut self, action: Action) {
        if self.is_in_pods() {
            return self.tell("Choose a pod, a container or an object first");
        }
        self.show_pods();
        if action != Action::DeletePart {
            self.perform_on_part(action);
        }
    }

    /// False if no row is chosen, or the action is not about that row.
    pub(super) fn perform_on_part(&mut self, action: Action) -> bool {
        if action.spec().group == Group::Move {
            return false;
        }
        let Some((resource, id)) = self.part() else { return false };
        match action {
            Action::PreviousLog if !id.has_processes() => {
                self.tell(format!("{} has no log", id.object))
            }
            Action::PreviousLog => self.read(resource, id, PartAction::PreviousLog, "previous run"),
            Action::Events => self.read(resource, id, PartAction::Events, "events"),
            Action::Yaml => self.read(resource, id, PartAction::Yaml, "YAML"),
            Action::DeletePart if id.has_processes() => self.ask_to_delete(resource, id),
            // There is nothing to ask about an object that would be kept.
            Action::DeletePart => {
                let allowed = self.inspect(&resource, &id, PartAction::MayDelete);
                self.jobs.spawner().then(allowed, |app, _| {
                    if app.overlay.is_none() && app.part().is_some_and(|(_, now)| now == id) {
                        app.ask_to_delete(resource, id);
                    }
                });
            }
            Action::Shell => self.enter(resource, id),
            // A restart leaves out the CronJobs of a resource that also has servers.
            Action::Restart if id.is_cron_job() => {
                self.change_part(resource, id, PartAction::RunNow, "Running")
            }
            Action::Restart => {
                self.send(Command::Restart(resource));
                if self.log.aside.is_some() {
                    self.show_pods();
                }
            }
            Action::Copy if self.is_in_pods() => {
                self.effects.push(Effect::Copy(id.name().into()));
                self.tell(format!("Copied {}", id.name()));
            }
            _ => return false,
        }
        true
    }

    pub(super) fn open_part(&mut self, resource: Name, part: PartId) {
        if !part.has_processes() {
            return self.read(resource, part, PartAction::Yaml, "YAML");
        }
        self.view = View::Log;
        self.log.show_replica((resource, part));
    }

    fn inspect(
        &self,
        resource: &Name,
        part: &PartId,
        action: PartAction,
    ) -> impl Future<Output = anyhow::Result<String>> + use<> {
        self.handle.ask(Command::Inspect { resource: resource.clone(), part: part.clone(), action })
    }

    fn read(&mut self, resource: Name, part: PartId, action: PartAction, what: &'static str) {
        self.tell_for_good(format!("Reading the {what} of {part}"));
        let (answer, name) = (self.inspect(&resource, &part, action), resource.clone());
        let text = async move {
            let text = answer.await?;
            Ok(tokio::task::spawn_blocking(move || Reader::of_text(&name, &text)).await?)
        };
        self.jobs.spawner().then(text, move |app, text| {
            app.notice = None;
            // The user may have gone elsewhere meanwhile.
            if app.part().is_some_and(|(_, now)| now == part) {
                app.view = View::Log;
                app.log.show_text(what, (resource, part), text, action == PartAction::Yaml);
            }
        });
    }

    fn ask_to_delete(&mut self, resource: Name, part: PartId) {
        let outcome = if part.is_of_compose() {
            format!(
                "It is stopped and removed, and its volumes are kept. Trigger {resource} to bring it back."
            )
        } else if part.has_processes() {
            "All its containers are stopped, and their own files are lost. If a controller made the pod, it makes another.".into()
        } else {
            format!("What it owns goes with it. Trigger {resource} to bring it back.")
        };
        self.overlay = Some(Overlay::Confirm(Confirm {
            question: format!("Delete {}?", part.object),
            details: vec![(outcome, Role::Text)],
            verb: "Delete",
            on_yes: Box::new(|app| {
                app.show_pods();
                app.change_part(resource, part, PartAction::Delete, "Deleting");
            }),
        }));
    }

    fn change_part(&mut self, resource: Name, part: PartId, action: PartAction, doing: &str) {
        self.tell_for_good(format!("{doing} {}", part.object));
        let answer = self.inspect(&resource, &part, action);
        self.jobs.spawner().then(answer, |app, done| app.tell(done));
    }

    pub(super) fn enter(&mut self, resource: Name, part: PartId) {
        // What the user's last command returned is no failure of the shell.
        const BEST_SHELL: &str = "if command -v bash >/dev/null; then bash; else sh; fi; true";
        if !part.has_processes() {
            return self.tell(format!("{} has no shell", part.object));
        }
        let all = self.list.snapshot.resource(&resource).into_iter();
        let own = all.flat_map(|it| &it.workload.containers).filter(|it| {
            let id = PartId::from(*it);
            id.object == part.object && (part.container.is_none() || id.container == part.container)
        });
        // The list lacks most init containers, so one that is not in it may well run.
        if own.map(|it| it.state == ContainerState::Running).max() == Some(false) {
            return self.tell(format!("{part} is not running"));
        }
        let argv = ["sh", "-c", BEST_SHELL].map(String::from).into();
        let answer =
            self.handle.ask(Command::PrepareExec { resource, part: Some(part), argv, tty: true });
        let shell = async { foreground_command(&answer.await?) };
        self.jobs.spawner().then(shell, |app, shell| app.effects.push(Effect::Lend(shell)));
    }
}
