//! The run lifecycle: start, steps, cancellation, timeout, end and retry.

use super::{
    Effect, Failure, LogLine, Recipe, RunReport, RunResult, State, Work,
    queue::Lane,
    rebuild::{Rebuild, image_without_container},
    resource::{ActiveRun, Ending, LastRun, Mode, Phase, Stage, Trigger},
    state::Reach,
};
use crate::model::{Deployed, End, Name, Outcome, Run, RunId, Step, backoff, brief};

impl State {
    pub(super) fn start(&mut self, name: &Name, mode: Mode, lane: Lane) {
        let (id, now) = (RunId(self.tick()), self.now);
        let resource = &self.resources[name];
        let (mut job, only_fills) = (self.job(id, name), !resource.wants_update());
        // A manual resource may have been declared anew since it last ran.
        if let (Mode::Restart, Some(running)) = (mode, resource.progress().supervised.job()) {
            job.resource = running.resource.clone();
        }
        let number = resource.runs.last().map_or(1, |last| last.number + 1);
        let blocker = self.unmet_dependency(resource).filter(|_| mode == Mode::BuildAhead);
        let unreached = image_without_container(resource)
            .filter(|_| mode == Mode::Full && resource.pending().can_sync())
            .map(|image| Rebuild::Fallback(format!("no container keeps running {}", image.name)));
        let deadline = job.own_settings().timeout.map(|it| self.wake_at(name, now.uptime + it));

        let Some(progress) = self.progress(name) else { return };
        let mut taken = progress.begin_run(mode, only_fills, now.wall);
        taken.rebuild = taken.rebuild.or(unreached);
        let recipe = Recipe {
            force: taken.is_forced(),
            released: taken.is_released(),
            first: taken.is_only_first(),
            good_since: job.resource.images.iter().map(|it| progress.good_since(it)).collect(),
        };
        let work = match mode {
            Mode::Full => Work::Update(recipe),
            Mode::BuildAhead => Work::Build(recipe),
            Mode::Live => Work::Sync(taken.files.iter().map(|file| file.to_path_buf()).collect()),
            Mode::Restart => self.resources[name].restart_work(),
        };
        let run = Run {
            id,
            number,
            reasons: taken.reasons(),
            live_update: mode == Mode::Live,
            ahead: mode == Mode::BuildAhead,
            queued: taken.since.map_or(now.wall, |(_, at)| at),
            started: now.wall,
            steps: Vec::new(),
            end: None,
        };
        let note = match blocker {
            Some(blocker) => Some(format!("Building ahead, while waiting for {blocker}")),
            None => taken.fallback().map(|why| format!("Rebuilding: {why}")),
        };
        let (resource, stage) = (self.resource(name), Stage::Working { image: None });
        resource.phase =
            Phase::Running(ActiveRun { job: job.clone(), mode, taken, deadline, stage });
        resource.record_run(run.clone());

        if lane != Lane::Immediate {
            self.running.insert(name.clone(), lane);
        }
        self.log(name, LogLine::RunStarted(run));
        note.into_iter().for_each(|note| self.log(name, LogLine::Info(note)));
        if mode == Mode::Full {
            self.warn_of_overdue(name);
        }
        self.effects.push(Effect::Run(job, work));
    }

    pub(super) fn run_reported(&mut self, name: &Name, id: RunId, report: RunReport) {
        let Some(resource) = self.resources.get_mut(name) else { return };
        let Some(run) = resource.phase.task(id) else { return };
        match report {
            RunReport::StepStarted { name, image } => {
                if let Stage::Working { .. } = run.stage {
                    run.stage = Stage::Working { image };
                }
                let step = Step { name, started: self.now.wall };
                resource.latest_run().into_iter().for_each(|run| run.steps.push(step.clone()));
            }
            // A run from before a disable says nothing about the resource as it is now.
            RunReport::CommandChanged(_) if resource.phase.is_retiring() => {}
            RunReport::CommandChanged(process) => {
                resource
                    .progress_mut()
                    .into_iter()
                    .for_each(|it| it.supervised.set_command(process));
            }
            RunReport::BuildsDone => self.give_up_slot(name),
            RunReport::Deployed(footprint) => {
                self.note_applied_configs(name, &footprint);
                self.resource(name).footprint.extend(footprint);
            }
            RunReport::Ended(result) => self.task_ended(name, result),
        }
    }

    /// Tells the resource's run, if it has one, to stop. It ends once its task has.
    pub(super) fn interrupt(&mut self, name: &Name, ending: Ending) {
        let Some(run) = self.resource(name).phase.run_mut() else { return };
        match &mut run.stage {
            Stage::AwaitingQuiet(_) => self.conclude(name, ending),
            Stage::Stopping(earlier) => earlier.repeat &= ending.repeat,
            Stage::Working { .. } => {
                run.stage = Stage::Stopping(ending);
                self.effects.push(Effect::Cancel(name.clone()));
            }
        }
    }

    pub(super) fn time_out_if_due(&mut self, name: &Name) {
        if let Some(run) = self.resources[name].phase.run()
            && run.deadline.is_some_and(|deadline| deadline <= self.now.uptime)
            && !matches!(run.stage, Stage::Stopping(_))
            && let Some(limit) = run.job.own_settings().timeout
        {
            let message = format!("timed out after {}", brief(limit));
            self.interrupt(name, Ending::new(Outcome::TimedOut, message));
        }
    }

    fn task_ended(&mut self, name: &Name, result: Result<RunResult, Failure>) {
        let Some(run) = self.resource(name).phase.run_mut() else { return };
        if let Stage::Stopping(ending) = &run.stage {
            let ending = ending.clone();
            if let Ok(RunResult::Loaded(loaded)) = result {
                self.watch_reads_too(name, loaded.load.reads);
            }
            return self.conclude(name, ending);
        }
        let ending = match result {
            Ok(RunResult::Loaded(loaded)) => return self.loaded(name, loaded),
            Ok(RunResult::Deployed(deployed)) => return self.succeed(name, deployed),
            Ok(RunResult::Nothing) => return self.succeed(name, Deployed::default()),
            Err(Failure::Error(message)) => Ending::new(Outcome::Failed, message),
            Err(Failure::TimedOut(message)) => Ending::new(Outcome::TimedOut, message),
            Err(Failure::Canceled(message)) => Ending::new(Outcome::Canceled, message),
            Err(Failure::NeedsRebuild(why)) => {
                // Even a manual resource rebuilds now: its container cannot be kept up to date.
                if run.taken.files.is_empty() {
                    run.taken.add_trigger(Trigger::Release);
                }
                run.taken.rebuild = Some(Rebuild::Fallback(why.clone()));
                Ending::new(Outcome::Canceled, why).and_repeat()
            }
            Err(Failure::Unreachable(system, error)) => {
                if self.systems.get(&system) == Some(&Reach::Up) {
                    self.effects.push(Effect::Connect(system));
                    self.connected(system, Err(error.clone()));
                }
                Ending::new(Outcome::Failed, format!("cannot reach {system}: {error}")).and_repeat()
            }
        };
        self.conclude(name, ending);
    }

    fn succeed(&mut self, name: &Name, deployed: Deployed) {
        let (resource, ending) = (&self.resources[name], Ending::new(Outcome::Succeeded, ""));
        let Some(run) = resource.phase.run() else { return };
        let (job, mode) = (run.job.clone(), run.mode);
        if mode == Mode::BuildAhead {
            let blocker = self.unmet_dependency(resource);
            if let Some(pending) = self.progress(name).map(|progress| &mut progress.pending) {
                (pending.built_ahead, pending.dependency) = (!pending.has_changes(), blocker);
            }
            return self.conclude(name, ending.and_repeat());
        }
        for dependent in resource.links.dependents.clone() {
            let resource = &self.resources[&dependent];
            let reruns = mode != Mode::Restart && self.settings_of(resource).rerun_with_deps;
            if reruns && resource.progress().admitted {
                self.resource(&dependent).add_reason(|it| it.dependency = Some(name.clone()));
            }
        }
        if mode != Mode::Live {
            self.supervise(&job, &deployed);
        }
        self.conclude(name, ending);
        if mode == Mode::Full {
            self.delete_leftovers(job, &deployed);
        }
    }

    /// Ends the resource's run, whose task is over.
    pub(super) fn conclude(&mut self, name: &Name, ending: Ending) {
        let (now, resource) = (self.now, self.resource(name));
        let Some(run) = resource.phase.end_run() else { return };
        let Ending { outcome, message, repeat } = ending;
        let ended = resource.latest_run().map(|run| {
            run.end = Some(End { at: now.wall, outcome, message });
            run.clone()
        });
        // A run from before a disable says nothing about the resource as it is now.
        if !resource.phase.is_retiring() {
            let (id, is_full) = (run.job.run, run.mode == Mode::Full);
            self.plan_next_attempt(name, run, outcome, repeat);
            self.slow_if_self_triggering(name);
            if is_full {
                self.catch_up_on_configs(name, id);
            }
        }
        self.running.swap_remove(name);
        ended.into_iter().for_each(|run| self.log(name, LogLine::RunEnded(run)));
        self.reconsider(name);
        self.take_down(name);
    }

    /// Gives a run's reasons back if it is to be repeated now, or retried after a wait.
    fn plan_next_attempt(&mut self, name: &Name, run: ActiveRun, outcome: Outcome, repeat: bool) {
        let (ended, instance, tries) =
            (self.now.uptime, self.launch.instance.clone(), run.taken.retry);
        if outcome != Outcome::Succeeded && !repeat {
            // A restart that waited for this run would hide its failure.
            self.progress(name).into_iter().for_each(|it| it.pending.restart = false);
        }
        let retry = matches!(outcome, Outcome::Failed | Outcome::TimedOut)
            && !repeat
            && run.mode != Mode::Restart
            && tries < run.job.own_settings().retries
            && !self.resources[name].is_due();
        let retry_at = retry.then(|| self.wake_at(name, ended + backoff(tries)));
        let Some(progress) = self.progress(name) else { return };
        let superseded = repeat && outcome == Outcome::Canceled;
        progress.last_run = Some(LastRun { id: run.job.run, outcome, ended, superseded });
        if repeat || retry {
            progress.pending.restore(run.taken, instance.project());
        }
        if retry {
            (progress.pending.retry, progress.pending.not_before) = (tries + 1, retry_at);
        }
    }
}
