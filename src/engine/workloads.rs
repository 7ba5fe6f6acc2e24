//! What keeps running after an update: its health, and a server's restarts.

use std::time::Duration;

use super::{Effect, Job, LogLine, State, WorkloadReport, rebuild::Rebuild, resource::Supervised};
use crate::model::{Deployed, Health, Name, Restart, RunId, Workload, backoff, brief};

/// A server that stayed up this long starts its count of restarts anew.
const STABLE: Duration = Duration::from_mins(1);

impl State {
    /// Replaces what the resource keeps running with the result of a full update or a restart.
    pub(super) fn supervise(&mut self, job: &Job, deployed: &Deployed) {
        let now = self.now;
        let Some(progress) = self.progress(&job.name()) else { return };
        let had_workload = progress.supervised.run().is_some();
        progress.supervised.replace(job, deployed);
        progress.pending.new_container &= deployed.restarted.is_some();
        // A server is restarted by this in any case.
        progress.pending.restart &= progress.supervised.deployed().is_some();
        let has_workload = progress.supervised.run().is_some();
        let readiness = &mut progress.readiness;
        let health = if has_workload { Health::Pending } else { Health::None };
        let links = readiness.workload.links.clone();
        readiness.set(Workload { health, links, ..Workload::default() }, now);
        readiness.restarts.clear();
        if !has_workload {
            readiness.mark_ready(now);
        }
        if had_workload || has_workload {
            self.effects.push(Effect::Supervise(job.clone(), deployed.clone()));
        }
    }

    pub(super) fn workload_reported(&mut self, name: &Name, run: RunId, report: WorkloadReport) {
        let progress = self.resources.get_mut(name).and_then(|resource| resource.progress_mut());
        // A restart keeps the deploy's syncer, which tells of each container only once.
        let is_from_syncer = matches!(
            report,
            WorkloadReport::ContainerFellBehind | WorkloadReport::ContainerIsStale(_)
        );
        let is_current = |it: &Supervised| {
            it.run() == Some(run) || is_from_syncer && it.deployed_by().is_some_and(|by| by <= run)
        };
        let Some(progress) = progress.filter(|it| is_current(&it.supervised)) else { return };
        match report {
            // A server that is started again after a crash has failed until it is ready.
            WorkloadReport::Changed(Workload {
                health: Health::Starting, pid: Some(pid), ..
            }) if progress.readiness.workload.health == Health::Failing => {
                progress.readiness.workload.pid = Some(pid);
            }
            WorkloadReport::Changed(workload) => progress.readiness.set(workload, self.now),
            WorkloadReport::RestartBegan(container) => progress.readiness.restarts.push(container),
            WorkloadReport::RestartEnded(container) => {
                let restarts = &mut progress.readiness.restarts;
                if let Some(position) = restarts.iter().position(|it| *it == container) {
                    restarts.swap_remove(position);
                }
            }
            WorkloadReport::ServerChanged(process) => {
                progress
                    .supervised
                    .server_mut()
                    .into_iter()
                    .for_each(|it| it.process = Some(process));
            }
            WorkloadReport::ServerExited { success, message } => {
                self.server_exited(name, success, message);
            }
            WorkloadReport::ContainerFellBehind => progress.pending.new_container = true,
            // Even a manual resource runs: its last update is not done until the container has gone.
            WorkloadReport::ContainerIsStale(why) => {
                progress.pending.stale_container = true;
                progress.pending.rebuild = Some(Rebuild::Fallback(why));
            }
        }
        self.reconsider(name);
    }

    fn server_exited(&mut self, name: &Name, success: bool, mut message: String) {
        let (resource, now) = (&self.resources[name], self.now);
        let (supervised, readiness) =
            (&resource.progress().supervised, &resource.progress().readiness);
        let was_stable = readiness.workload.health == Health::Ready
            && now.uptime.since(readiness.since.uptime) > STABLE;
        let exits = supervised.server().filter(|_| !was_stable).map_or(0, |server| server.exits);
        let restarts = match self.settings_of(resource).restart {
            Restart::Never => false,
            Restart::OnFailure => !success,
            Restart::Always => true,
        };
        let restart_at = restarts.then(|| self.wake_at(name, now.uptime + backoff(exits)));
        if restarts {
            let wait = brief(backoff(exits));
            self.log(name, LogLine::Info(format!("Restarting in {wait}")));
            message += &format!("; restarts after {wait}");
        }
        let Some(progress) = self.progress(name) else { return };
        if let Some(server) = progress.supervised.server_mut() {
            (server.exits, server.restart_at) = (exits + 1, restart_at);
        }
        progress
            .readiness
            .set(Workload { health: Health::Crashed, message, ..Default::default() }, now);
    }

    pub(super) fn restart_server_if_due(&mut self, name: &Name) {
        let (now, run, settings) = (self.now, RunId(self.tick()), self.settings.clone());
        if let Some(progress) = self.progress(name)
            && let Some(server) = progress.supervised.server_mut()
            && server.restart_at.take_if(|at| *at <= now.uptime).is_some()
        {
            server.restarts += 1;
            server.job = Job { run, settings, ..server.job.clone() };
            let effect = Effect::Supervise(server.job.clone(), Deployed::default());
            let crash = progress.readiness.workload.clone();
            progress.readiness.set(Workload { health: Health::Failing, ..crash }, now);
            self.effects.push(effect);
        }
    }
}
