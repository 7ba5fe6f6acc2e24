//! A restart: a run that builds and applies nothing, and replaces what the last update left running.

use super::{State, Work, resource::ResourceState};
use crate::model::{AppliedObject, Deploy, Kind, Name, Outcome, Pod, Reason, Run};

impl State {
    pub(super) fn request_restart(&mut self, name: &Name) {
        self.progress(name).into_iter().for_each(|progress| progress.pending.restart = true);
        self.reconsider(name);
    }
}

impl ResourceState {
    /// Why it cannot be restarted now, if it cannot.
    pub(super) fn check_restart(&self) -> Result<(), String> {
        let (name, progress) = (&self.spec.name, self.progress());
        let is_updating = self.phase.run().is_some() || self.wants_update();
        // The restart's success would hide that what runs is behind the files.
        let has_failed = progress.last_run.is_some_and(|last| last.outcome != Outcome::Succeeded)
            && !self.runs.last().is_some_and(|run| run.reasons.contains(&Reason::Restart));
        let why = match &self.spec.kind {
            Kind::Tiltfile(_) => "it is a Tiltfile. Trigger it to load it again",
            Kind::Local(local) if local.serve_cmd.is_none() => {
                "it has no serve_cmd. Trigger it to run its command again"
            }
            _ if has_failed && !is_updating => {
                "its last update did not succeed. Trigger it instead"
            }
            _ if progress.supervised.run().is_none() => "it has not started yet",
            Kind::Kubernetes(spec) if !self.has_restartable_pods(&spec.deploy) => {
                "it keeps no pods running. Trigger it to deploy it again"
            }
            _ => return Ok(()),
        };
        Err(format!("cannot restart {name}: {why}"))
    }

    /// Only its `apply_cmd` could bring back a Job or bare Pod that a command made.
    fn has_restartable_pods(&self, deploy: &Deploy) -> bool {
        let makes_pods = |object: &AppliedObject| match &*object.id.kind {
            "Deployment" | "StatefulSet" | "DaemonSet" | "CronJob" => true,
            "ReplicaSet" | "ReplicationController" => true,
            "Job" | "Pod" => matches!(deploy, Deploy::Objects(_)),
            _ => false,
        };
        let progress = self.progress();
        progress.supervised.deployed().is_some_and(|it| it.applied.objects.iter().any(makes_pods))
            || progress.readiness.workload.pods.iter().any(Pod::would_be_replaced)
    }

    pub(super) fn restart_work(&self) -> Work {
        let supervised = &self.progress().supervised;
        let synced = |run: &Run| run.live_update && Some(run.id) > supervised.deployed_by();
        Work::Restart {
            deployed: supervised.deployed().cloned().unwrap_or_default(),
            is_synced: self.runs.iter().any(synced),
        }
    }
}
