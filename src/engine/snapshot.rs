//! The view of the state that front ends get.

use std::sync::Arc;

use super::{
    State,
    entry::{Entry, Presence},
};
use crate::model::{
    Detail, Details, Hold, Kind, Name, PodReadiness, ResourceStatus, ResourceType, Snapshot, Update,
};

impl State {
    pub fn snapshot(&self) -> Snapshot {
        let args = match &self.entries[&Name::tiltfile()].resource.kind {
            Kind::Tiltfile(main) => main.args.clone(),
            _ => Vec::new(),
        };
        let details: Vec<_> =
            self.order.iter().map(|name| self.detail(&self.entries[name])).collect();
        let shown = details.iter().filter(|detail| detail.object.is_none());
        Snapshot {
            instance: self.launch.instance.clone(),
            resources: shown.map(|detail| detail.status.clone()).collect(),
            buttons: self.objects.values().filter_map(|it| it.object.button.clone()).collect(),
            args,
            ci: self.options.ci,
            stopping: self.stopping.is_some(),
            details: Arc::new(Details {
                resources: details,
                objects: self.objects.values().cloned().collect(),
            }),
        }
    }

    fn detail(&self, entry: &Entry) -> Detail {
        Detail {
            status: Arc::new(self.row(entry)),
            resource: entry.resource.clone(),
            owner: entry.owner.clone(),
            object: entry.object.clone(),
            deployed: entry.life.kept.as_ref().map(|kept| kept.deployed.clone()),
            watches: entry.watches.clone(),
            file_events: entry.life.file_events.clone(),
            pending_since: entry.life.pending.since.map(|(_, at)| at),
            command: entry.life.command,
            server: entry.life.server,
        }
    }

    fn row(&self, entry: &Entry) -> ResourceStatus {
        let (resource, life) = (&entry.resource, &entry.life);
        let kind = match &resource.kind {
            Kind::Tiltfile(_) => ResourceType::Tiltfile,
            Kind::Local(local) => {
                ResourceType::Local { cmd: local.cmd.is_some(), server: local.serve_cmd.is_some() }
            }
            Kind::Kubernetes(it) => {
                ResourceType::Kubernetes { job: it.pod_readiness == PodReadiness::Succeeded }
            }
            Kind::Compose(_) => ResourceType::Compose,
        };
        let deps = entry.links.deps.iter().map(|(dep, _)| dep);
        let deps = deps.filter(|dep| self.entries[*dep].presence != Presence::Gone);
        let dir = resource.cmd().or(resource.server()).map(|cmd| cmd.dir.as_path());
        let restart = life.kept.as_ref().filter(|kept| kept.restart_at.is_some());
        ResourceStatus {
            name: resource.name.clone(),
            kind,
            labels: resource.labels.clone(),
            links: resource.links.iter().chain(&life.workload.links).cloned().collect(),
            trigger_mode: entry.trigger_mode(),
            auto_init: resource.auto_init,
            resource_deps: deps.cloned().collect(),
            dir: dir.unwrap_or(self.launch.instance.project()).to_owned(),
            tty: matches!(kind, ResourceType::Local { .. }) && self.settings_of(entry).tty,
            update: self.update_of(entry),
            pending: life.pending.reasons(),
            runs: entry.runs.clone(),
            workload: life.workload.clone(),
            health_since: life.health_since,
            last_ended: life.last_ended,
            restarting: restart.map(|kept| kept.restarts),
            first_started: life.first_started,
            first_ready: life.first_ready,
            warnings: life
                .workload
                .warnings
                .iter()
                .chain(life.watch_trouble.values())
                .chain(&entry.declared.warnings)
                .cloned()
                .collect(),
        }
    }

    fn update_of(&self, entry: &Entry) -> Update {
        if entry.presence == Presence::Disabled {
            Update::Disabled
        } else if entry.active.is_some() && entry.retiring.is_none() {
            Update::Running
        } else if entry.is_nearly_due() {
            let hold = entry.is_due().then(|| self.hold(entry)).flatten();
            Update::Held(hold.unwrap_or(Hold::FilesChanging))
        } else {
            entry.life.last_outcome.map_or(Update::Idle, Update::Finished)
        }
    }
}
