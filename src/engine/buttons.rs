//! The buttons as front ends get them: each with what has come of its last press.

use super::{State, resource::ResourceState};
use crate::model::{Button, Health, StoredObject};

impl State {
    pub(super) fn buttons(&self) -> Vec<Button> {
        self.objects.values().filter_map(|stored| self.with_outcome(stored)).collect()
    }

    fn with_outcome(&self, stored: &StoredObject) -> Option<Button> {
        let mut button = stored.object.button.clone()?;
        let Some((pressed, _)) = stored.click else { return Some(button) };
        let started = self
            .object_resources
            .iter()
            .filter(|(_, it)| it.starts_on_click(&button.name, pressed));
        for resource in started.filter_map(|(name, _)| self.resources.get(name)) {
            let progress = resource.progress();
            let workload = &progress.readiness.workload;
            if resource.is_due() || resource.phase.run().is_some() || is_at_work(resource) {
                button.is_running = true;
            } else if workload.health == Health::Crashed && !has_succeeded(resource) {
                button.failure = Some((pressed, workload.message.clone()));
            }
        }
        Some(button)
    }
}

/// A command that the button only restarts is a server, which is never done.
fn is_at_work(resource: &ResourceState) -> bool {
    let health = resource.progress().readiness.workload.health;
    !resource.spec.auto_init && matches!(health, Health::Pending | Health::Starting | Health::Ready)
}

fn has_succeeded(resource: &ResourceState) -> bool {
    let process = resource.progress().supervised.server().and_then(|server| server.process);
    process.is_some_and(|process| matches!(process.exit, Some((_, 0))))
}
