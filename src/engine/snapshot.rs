//! The view of the state that front ends get.

use std::{collections::HashSet, sync::Arc};

use super::{
    State,
    resource::{Phase, Progress, ResourceState},
};
use crate::model::{
    Details, Hold, Kind, Name, PodReadiness, ResourceDetail, ResourceStatus, ResourceType,
    Snapshot, Update,
};

impl State {
    #[cfg(test)]
    pub fn snapshot(&self) -> Snapshot {
        Arc::unwrap_or_clone(self.details().snapshot)
    }

    pub fn details(&self) -> Details {
        let args = match &self.resources[&Name::tiltfile()].spec.kind {
            Kind::Tiltfile(main) => main.args.clone(),
            _ => Vec::new(),
        };
        let behind = self.behind();
        let buttons = self.buttons();
        let mut details: Vec<_> =
            self.order.iter().map(|name| self.detail(&self.resources[name], &behind)).collect();
        for (button, trouble) in buttons.iter().filter_map(|it| Some((it, it.trouble()?))) {
            let owner =
                details.iter_mut().find(|it| Some(&it.status.name) == button.resource.as_ref());
            owner
                .into_iter()
                .for_each(|it| Arc::make_mut(&mut it.status).warnings.push(trouble.clone()));
        }
        let shown = details.iter().filter(|detail| detail.object.is_none());
        let snapshot = Arc::new(Snapshot {
            instance: self.launch.instance.clone(),
            resources: shown.map(|detail| detail.status.clone()).collect(),
            buttons,
            args,
            ci: self.options.ci,
            stopping: self.stopping.is_some(),
            ..Snapshot::default()
        });
        let objects = self.objects.values().cloned().collect();
        Details { snapshot, cluster: None, resources: details, objects }
    }

    fn detail(&self, resource: &ResourceState, behind: &HashSet<&Name>) -> ResourceDetail {
        let Progress { supervised, files, pending, .. } = resource.progress();
        let pods = resource.progress().readiness.workload.pods.iter();
        ResourceDetail {
            status: Arc::new(self.status(resource, behind)),
            resource: resource.spec.clone(),
            owner: resource.owner.clone(),
            object: resource.object.clone(),
            deployed: supervised.deployed().cloned(),
            pods: pods.map(|pod| pod.detail.clone().unwrap_or_default()).collect(),
            watches: resource.watches.clone(),
            file_events: files.events.clone(),
            pending_since: pending.since.map(|(_, at)| at),
            command: supervised.command(),
            server: supervised.server().and_then(|server| server.process),
        }
    }

    fn status(&self, resource: &ResourceState, behind: &HashSet<&Name>) -> ResourceStatus {
        let (spec, progress) = (&resource.spec, resource.progress());
        let kind = match &spec.kind {
            Kind::Tiltfile(_) => ResourceType::Tiltfile,
            Kind::Local(local) => {
                ResourceType::Local { cmd: local.cmd.is_some(), server: local.serve_cmd.is_some() }
            }
            Kind::Kubernetes(it) => {
                ResourceType::Kubernetes { job: it.pod_readiness == PodReadiness::Succeeded }
            }
            Kind::Compose(_) => ResourceType::Compose,
        };
        let deps = resource.links.deps.iter().map(|(dep, _)| dep);
        let restarting = progress.supervised.server().filter(|server| server.restart_at.is_some());
        let workload = &progress.readiness.workload;
        let warnings = workload.warnings.iter().chain(progress.files.trouble.values());
        ResourceStatus {
            name: spec.name.clone(),
            kind,
            labels: spec.labels.clone(),
            links: spec.links.iter().chain(&workload.links).cloned().collect(),
            trigger_mode: resource.trigger_mode(),
            auto_init: spec.auto_init,
            resource_deps: deps.filter(|dep| !self.resources[*dep].is_removed()).cloned().collect(),
            awaits: self.awaits(resource, behind),
            dir: spec.source_dir().unwrap_or(self.launch.instance.project()).to_owned(),
            tty: matches!(kind, ResourceType::Local { .. }) && self.settings_of(resource).tty,
            update: self.update_of(resource),
            pending: progress.pending.reasons(),
            runs: resource.runs.clone(),
            workload: progress.readiness.shown(),
            health_since: progress.readiness.since,
            last_ended: progress.last_run.map(|last| last.ended).unwrap_or_default(),
            restarting: restarting.map(|server| server.exits),
            server_restarts: progress.supervised.server().map_or(0, |server| server.restarts),
            enabled: progress.enabled,
            first_started: progress.first_started,
            first_ready: progress.readiness.first_ready,
            warnings: warnings.chain(&self.loads_of(&spec.name).warnings).cloned().collect(),
        }
    }

    fn update_of(&self, resource: &ResourceState) -> Update {
        let Progress { files, last_run, .. } = resource.progress();
        // Even a manual resource is not known to be up to date while its files change.
        let may_be_outdated = files.are_changing() && last_run.is_some();
        if resource.is_disabled() {
            Update::Disabled
        } else if let Phase::Running(_) = resource.phase {
            Update::Running
        } else if resource.is_nearly_due() || may_be_outdated {
            let hold = resource.is_due().then(|| self.hold(resource)).flatten();
            Update::Held(hold.unwrap_or(Hold::FilesChanging))
        } else {
            last_run.map_or(Update::Idle, |last| Update::Finished(last.outcome))
        }
    }
}
