//! Disabling and enabling, and the question that says what a disable deletes and what it keeps.

use std::sync::Arc;

use crate::{
    model::{Command, ResourceStatus, ResourceType, Update},
    tui::{
        app::App,
        config::Role,
        farewell::is_deployed,
        overlay::{Confirm, Overlay},
        text::{counted, some_of},
    },
};

/// More resources than this are named together, without their pods and containers.
const MOST_LINES: usize = 5;
const KEPT_IN_CLUSTER: &str =
    "Keeps volumes, namespaces, CRDs, and objects with an annotation that says to keep them.";
const KEPT_IN_DOCKER: &str =
    "Keeps Docker's volumes, and stops a container that has an anonymous one.";

impl App {
    pub(super) fn toggle_enabled(&mut self) {
        if self.list.shows_all() {
            return self.tell("Select a resource or a folded group, or mark some rows first");
        }
        let can = |it: &ResourceStatus| it.kind != ResourceType::Tiltfile;
        let targets = self.targets(can, can);
        let names = |all: &[Arc<ResourceStatus>]| all.iter().map(|it| it.name.clone()).collect();
        let mut enabled = targets.clone();
        enabled.retain(|resource| resource.update != Update::Disabled);
        let disable = Command::SetEnabled { enable: Vec::new(), disable: names(&enabled) };
        let question = match &enabled[..] {
            [] => {
                return self
                    .send(Command::SetEnabled { enable: names(&targets), disable: Vec::new() });
            }
            [only] if targets.len() == 1 && !is_deployed(only) => return self.send(disable),
            [only] => format!("Disable {}?", only.name),
            several => format!("Disable {} resources?", several.len()),
        };
        self.overlay = Some(Overlay::Confirm(Confirm {
            question,
            details: consequences(&enabled),
            verb: "Disable",
            on_yes: Box::new(|app| app.send(disable)),
        }));
    }
}

fn consequences(resources: &[Arc<ResourceStatus>]) -> Vec<(String, Role)> {
    let (deployed, others): (Vec<_>, Vec<_>) = resources.iter().partition(|it| is_deployed(it));
    let (serving, idle): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| it.workload.pid.is_some());
    let (listed, unlisted) = deployed.split_at(deployed.len().min(MOST_LINES));
    let mut lines: Vec<_> = listed.iter().map(|it| (deletion(it), Role::Warning)).collect();
    for (lead, resources, role) in [
        ("Deletes what was deployed for", unlisted, Role::Warning),
        ("Stops the server of", &serving[..], Role::Text),
        ("Stops updating", &idle[..], Role::Text),
    ] {
        if !resources.is_empty() {
            let names = some_of(resources.iter().map(|it| &*it.name), 8);
            lines.push((format!("{lead} {names}."), role));
        }
    }
    let has = |compose| deployed.iter().any(|it| (it.kind == ResourceType::Compose) == compose);
    let kept = [
        (has(false), KEPT_IN_CLUSTER),
        (has(true), KEPT_IN_DOCKER),
        (true, "Keeps files, images and logs."),
    ];
    lines.push((String::new(), Role::Text));
    lines.extend(
        kept.iter().filter(|(applies, _)| *applies).map(|(_, it)| (it.to_string(), Role::Text)),
    );
    lines
}

fn deletion(resource: &ResourceStatus) -> String {
    let (name, workload) = (&resource.name, &resource.workload);
    match (resource.kind, workload.containers.len(), workload.pods.len()) {
        (ResourceType::Compose, 0, _) => format!("Removes the containers of {name}."),
        (ResourceType::Compose, count, _) => {
            format!("Removes {} of {name}.", counted(count, "container"))
        }
        (.., 0) => format!("Deletes the Kubernetes objects of {name}."),
        (.., pods) => {
            format!("Deletes the Kubernetes objects of {name}, with {}.", counted(pods, "pod"))
        }
    }
}
