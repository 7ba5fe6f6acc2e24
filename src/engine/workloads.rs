//! What keeps running after an update: its health, and a server's restarts.

use std::time::Duration;

use super::{Effect, Job, Line, State, entry::Kept};
use crate::model::{
    Deployed, Health, Kind, Name, Process, Restart, RunId, Workload, backoff, brief,
};

/// A server that stayed up this long starts its count of restarts anew.
const STABLE: Duration = Duration::from_mins(1);

impl State {
    /// Replaces what the row keeps running with the result of a full update.
    pub(super) fn keep(&mut self, job: Job, deployed: Deployed) {
        let (name, resource) = (job.row(), job.resource.clone());
        let entry = self.entry(&name);
        let life = &mut entry.life;
        life.syncable = resource.images.iter().any(|image| image.live_update.is_some());
        life.pending.new_container = false;
        let stays = !matches!(resource.kind, Kind::Local(_)) || resource.server().is_some();
        let kept = Kept {
            job: job.clone(),
            deployed: deployed.clone().into(),
            restarts: 0,
            restart_at: None,
        };
        if std::mem::replace(&mut life.kept, stays.then_some(kept)).is_some() || stays {
            self.effects.push(Effect::Keep(job, deployed));
        }
        let links = self.entries[&name].life.workload.links.clone();
        let health = if stays { Health::Pending } else { Health::None };
        self.set_workload(&name, Workload { health, links, ..Workload::default() });
        if !stays {
            self.mark_ready(&name);
        }
    }

    pub(super) fn mark_ready(&mut self, name: &Name) {
        let now = self.now;
        let entry = self.entry(name);
        entry.life.first_ready.get_or_insert(now.wall);
        entry.life.was_running = true;
    }

    fn set_workload(&mut self, name: &Name, workload: Workload) {
        let now = self.now;
        let life = &mut self.entry(name).life;
        let health = workload.health;
        if std::mem::replace(&mut life.workload, workload).health != health {
            life.health_since = now;
        }
        life.was_running |= health == Health::Starting;
        life.was_completed |= health == Health::Completed;
        if matches!(health, Health::Ready | Health::Completed) {
            self.mark_ready(name);
        }
        self.reconsider(name);
    }

    fn is_kept(&self, name: &Name, run: RunId) -> bool {
        self.entries.get(name).is_some_and(|entry| entry.keeps(run))
    }

    pub(super) fn workload_changed(&mut self, name: &Name, run: RunId, workload: Workload) {
        if self.is_kept(name, run) {
            self.set_workload(name, workload);
        }
    }

    pub(super) fn process_changed(&mut self, name: &Name, run: RunId, process: Process) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        if entry.keeps(run) {
            entry.life.server = Some(process);
        } else if entry.active.as_ref().is_some_and(|active| active.job.run == run) {
            entry.life.command = Some(process);
        }
    }

    pub(super) fn container_fell_behind(&mut self, name: &Name, run: RunId) {
        if self.is_kept(name, run) {
            self.entry(name).life.pending.new_container = true;
            self.reconsider(name);
        }
    }

    /// Even a manual row runs for this: its last update is not done until the container has gone.
    pub(super) fn container_is_stale(&mut self, name: &Name, run: RunId, why: String) {
        if self.is_kept(name, run) {
            let pending = &mut self.entry(name).life.pending;
            (pending.stale_container, pending.unsyncable) = (true, Some(why));
            self.reconsider(name);
        }
    }

    pub(super) fn server_exited(
        &mut self,
        name: &Name,
        run: RunId,
        success: bool,
        mut message: String,
    ) {
        if !self.is_kept(name, run) {
            return;
        }
        let (entry, now) = (&self.entries[name], self.now.uptime);
        let restart = match self.settings_of(entry).restart {
            Restart::Never => false,
            Restart::OnFailure => !success,
            Restart::Always => true,
        };
        let life = &entry.life;
        let stable =
            life.workload.health == Health::Ready && now.since(life.health_since.uptime) > STABLE;
        let restarts = life.kept.as_ref().filter(|_| !stable).map_or(0, |kept| kept.restarts);
        if restart {
            let restart_at = Some(self.wake_at(name, now + backoff(restarts)));
            if let Some(kept) = &mut self.entry(name).life.kept {
                (kept.restarts, kept.restart_at) = (restarts + 1, restart_at);
            }
            let wait = brief(backoff(restarts));
            self.log(name, Line::Info(format!("Restarting in {wait}")));
            message += &format!("; restarts after {wait}");
        }
        self.set_workload(
            name,
            Workload { health: Health::Crashed, message, ..Workload::default() },
        );
    }

    pub(super) fn restart_server_if_due(&mut self, name: &Name) {
        let (now, run, settings) = (self.now.uptime, RunId(self.tick()), self.settings.clone());
        if let Some(kept) = &mut self.entry(name).life.kept
            && kept.restart_at.take_if(|at| *at <= now).is_some()
        {
            kept.job = Job { run, settings, ..kept.job.clone() };
            let effect = Effect::Keep(kept.job.clone(), Deployed::default());
            self.effects.push(effect);
            self.set_workload(name, Workload { health: Health::Pending, ..Workload::default() });
        }
    }
}
