//! The run lifecycle: start, steps, cancellation, timeout, end and retry.

use std::sync::Arc;

use super::{
    Effect, Failure, Line, Output, Recipe, State, Work,
    entry::{Active, Mode, Verdict},
    queue::Lane,
    state::Reach,
};
use crate::model::{
    Deployed, End, Image, Name, Outcome, ResourceStatus, Run, RunId, Step, backoff, brief,
};

impl State {
    pub(super) fn start(&mut self, name: &Name, mode: Mode, lane: Lane) {
        let (id, now) = (RunId(self.tick()), self.now.wall);
        let entry = &self.entries[name];
        let job = self.job(id, entry.resource.clone());
        let blocker = self.unmet_dependency(entry);
        let deadline =
            job.own_settings().timeout.map(|limit| self.wake_at(name, self.now.uptime + limit));

        let entry = self.entry(name);
        let taken = entry.take_pending();
        let life = &mut entry.life;
        life.echo.streak = if life.echo.file.take().is_some() { life.echo.streak + 1 } else { 0 };
        life.first_started.get_or_insert(now);
        if mode == Mode::Full {
            life.admitted = true;
            life.syncable = false;
        }
        let good_since =
            |image: &Arc<Image>| RunId(*life.image_changed.get(&image.name).unwrap_or(&life.born));
        let recipe = Recipe {
            force: taken.force,
            first: taken.first && !taken.trigger && !taken.has_changes() && taken.retry == 0,
            good_since: job.resource.images.iter().map(good_since).collect(),
            configs: entry.configs.clone(),
        };
        let work = match mode {
            Mode::Full => Work::Update(recipe),
            Mode::BuildAhead => Work::Build(recipe),
            Mode::Live => Work::Sync(taken.files.iter().map(|file| file.to_path_buf()).collect()),
        };
        let run = Run {
            id,
            number: entry.runs.last().map_or(1, |last| last.number + 1),
            reasons: taken.reasons(),
            live_update: mode == Mode::Live,
            ahead: mode == Mode::BuildAhead,
            queued: taken.since.map_or(now, |(_, at)| at),
            started: now,
            steps: Vec::new(),
            end: None,
        };
        let runs = Arc::make_mut(&mut entry.runs);
        runs.drain(..(runs.len() + 1).saturating_sub(ResourceStatus::HISTORY));
        runs.push(run.clone());
        let note = match (&taken.unsyncable, blocker) {
            (_, Some(blocker)) => Some(format!("Building ahead, while waiting for {blocker}")),
            (Some(why), _) if !why.is_empty() => Some(format!("Rebuilding: {why}")),
            _ => None,
        };
        let (building, verdict, held_back) = (None, None, None);
        entry.active =
            Some(Active { job: job.clone(), mode, taken, deadline, building, verdict, held_back });

        if lane != Lane::Immediate {
            self.running.insert(name.clone(), lane);
        }
        self.log(name, Line::RunStarted(run));
        note.into_iter().for_each(|note| self.log(name, Line::Info(note)));
        self.effects.push(Effect::Run(job, work));
    }

    pub(super) fn active(&mut self, name: &Name, run: RunId) -> Option<&mut Active> {
        let active = self.entries.get_mut(name)?.active.as_mut();
        active.filter(|active| active.job.run == run && active.held_back.is_none())
    }

    pub(super) fn step_started(
        &mut self,
        row: &Name,
        run: RunId,
        name: String,
        image: Option<usize>,
    ) {
        let Some(active) = self.active(row, run) else { return };
        active.building = image;
        let step = Step { name, started: self.now.wall };
        if let Some(run) = Arc::make_mut(&mut self.entry(row).runs).last_mut() {
            run.steps.push(step);
        }
    }

    /// Tells the row's run, if it has one, to stop. It ends once its task has.
    pub(super) fn interrupt(&mut self, name: &Name, verdict: Verdict) {
        let Some(active) = &mut self.entry(name).active else { return };
        if active.held_back.is_some() {
            self.conclude(name, verdict);
        } else if let Some(earlier) = &mut active.verdict {
            earlier.repeat &= verdict.repeat;
        } else {
            active.verdict = Some(verdict);
            self.effects.push(Effect::Cancel { row: name.clone() });
        }
    }

    pub(super) fn time_out_if_due(&mut self, name: &Name) {
        if let Some(active) = &self.entries[name].active
            && active.deadline.is_some_and(|deadline| deadline <= self.now.uptime)
            && active.verdict.is_none()
            && let Some(limit) = active.job.own_settings().timeout
        {
            let message = format!("timed out after {}", brief(limit));
            self.interrupt(name, Verdict::new(Outcome::TimedOut, message));
        }
    }

    pub(super) fn run_ended(&mut self, name: &Name, run: RunId, result: Result<Output, Failure>) {
        let Some(active) = self.active(name, run) else { return };
        if let Some(verdict) = active.verdict.take() {
            if let Ok(Output::Loaded(loaded)) = result {
                self.watch_reads_too(name, loaded.load.reads);
            }
            return self.conclude(name, verdict);
        }
        let verdict = match result {
            Ok(Output::Loaded(loaded)) => return self.loaded(name, loaded),
            Ok(Output::Deployed(deployed)) => self.succeed(name, deployed),
            Ok(Output::Nothing) => self.succeed(name, Deployed::default()),
            Err(Failure::Error(message)) => Verdict::new(Outcome::Failed, message),
            Err(Failure::TimedOut(message)) => Verdict::new(Outcome::TimedOut, message),
            Err(Failure::Canceled(message)) => Verdict::new(Outcome::Canceled, message),
            Err(Failure::NeedsRebuild(why)) => {
                // Even a manual resource rebuilds now: its container cannot be kept up to date.
                active.taken.trigger |= active.taken.files.is_empty();
                active.taken.unsyncable = Some(why.clone());
                Verdict::new(Outcome::Canceled, why).and_repeat()
            }
            Err(Failure::Unreachable(system, error)) => {
                if self.systems.get(&system) == Some(&Reach::Up) {
                    self.effects.push(Effect::Connect(system));
                    self.connected(system, Err(error.clone()));
                }
                Verdict::new(Outcome::Failed, format!("cannot reach {system}: {error}"))
                    .and_repeat()
            }
        };
        self.conclude(name, verdict);
    }

    fn succeed(&mut self, name: &Name, deployed: Deployed) -> Verdict {
        let verdict = Verdict::new(Outcome::Succeeded, String::new());
        let blocker = self.unmet_dependency(&self.entries[name]);
        let entry = self.entry(name);
        let Some(active) = &entry.active else { return verdict };
        match active.mode {
            Mode::BuildAhead => {
                let pending = &mut entry.life.pending;
                pending.built_ahead = !pending.has_changes();
                pending.dependency = blocker;
                return verdict.and_repeat();
            }
            Mode::Full => {
                let job = active.job.clone();
                self.delete_leftovers(name, &job, &deployed);
                self.keep(job, deployed);
            }
            Mode::Live => {}
        }
        for dependent in self.entries[name].links.dependents.clone() {
            let entry = &self.entries[&dependent];
            if entry.life.admitted && self.settings_of(entry).rerun_with_deps {
                self.entry(&dependent).life.pending.dependency = Some(name.clone());
                self.note_new_reason(&dependent);
            }
        }
        verdict
    }

    /// Ends the row's run, whose task is over.
    pub(super) fn conclude(&mut self, name: &Name, verdict: Verdict) {
        let (now, instance) = (self.now, self.launch.instance.clone());
        self.running.swap_remove(name);
        let entry = self.entry(name);
        let Some(Active { job, taken, .. }) = entry.active.take() else { return };
        let Verdict { outcome, message, repeat } = verdict;
        let ended = Arc::make_mut(&mut entry.runs).last_mut().map(|run| {
            run.end = Some(End { at: now.wall, outcome, message });
            run.clone()
        });
        // A run from before a disable says nothing about the row's new life.
        if entry.retiring.is_none() {
            let life = &mut entry.life;
            life.last_outcome = Some(outcome);
            (life.last_began, life.last_ended) = (job.run.0, now.uptime);
            life.superseded = repeat && outcome == Outcome::Canceled;
            let failed = matches!(outcome, Outcome::Failed | Outcome::TimedOut);
            let tries = taken.retry;
            if repeat {
                life.pending.restore(taken, instance.project());
            } else if failed && tries < job.own_settings().retries && !entry.is_due() {
                entry.life.pending.restore(taken, instance.project());
                entry.life.pending.retry = tries + 1;
                self.entry(name).life.pending.not_before =
                    Some(self.wake_at(name, now.uptime + backoff(tries)));
            }
            self.slow_if_echoing(name);
        }
        ended.into_iter().for_each(|run| self.log(name, Line::RunEnded(run)));
        self.reconsider(name);
        self.take_down(name);
    }

    /// A fresh reason starts the count of retries anew, and does not wait for one.
    pub(super) fn note_new_reason(&mut self, name: &Name) {
        let entry = self.entry(name);
        if entry.is_automatic() || entry.life.pending.trigger {
            let pending = &mut entry.life.pending;
            (pending.retry, pending.not_before) = (0, None);
        }
        entry.life.pending.built_ahead = false;
    }
}

impl Verdict {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: message.into(), repeat: false }
    }

    pub fn and_repeat(self) -> Self {
        Self { repeat: true, ..self }
    }
}
