//! What a finished load does to the resources.

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::Arc,
    time::Duration,
};

use super::{
    Effect, Loaded, LogLine, State,
    plan_change::PlanChange,
    resource::{Ending, ResourceState, Retirement, Stage},
};
use crate::{
    model::{Condition, FileRead, IgnoreRules, Kind, Name, Outcome, Plan, Settings},
    support::children::{Change, diff},
};

/// How long a Tiltfile's files must rest before a reload may delete or stop anything. A file that
/// is half written can look like one from which things were removed.
const QUIET: Duration = Duration::from_secs(1);

/// What one Tiltfile's loads have brought.
#[derive(Default)]
pub struct Loads {
    /// Of the last good load.
    pub resources: Vec<Name>,
    pub ignores: Vec<IgnoreRules>,
    args: Option<Vec<String>>,
    /// Of the last load, good or not.
    pub reads: Vec<FileRead>,
    pub number: u32,
    pub warnings: Vec<String>,
}

impl State {
    pub(super) fn loaded(&mut self, name: &Name, loaded: Box<Loaded>) {
        let tiltfile = &self.resources[name];
        let edited = !tiltfile.pending().files.is_empty()
            || tiltfile.phase.run().is_some_and(|run| !run.taken.files.is_empty());
        let quiet_at = tiltfile.progress().files.last_change + QUIET;
        self.watch_reads(name, loaded.load.reads.clone());
        if !(edited && self.would_remove(name, &loaded)) {
            return self.finish_load(name, *loaded);
        }
        self.wake_at(name, quiet_at);
        if let Some(run) = self.resource(name).phase.run_mut() {
            run.stage = Stage::AwaitingQuiet(loaded);
        }
        self.finish_load_if_quiet(name);
    }

    pub(super) fn finish_load_if_quiet(&mut self, name: &Name) {
        let (now, tiltfile) = (self.now.uptime, self.resource(name));
        let (files, edited) = (&tiltfile.progress().files, !tiltfile.pending().files.is_empty());
        let is_quiet = !files.are_changing() && now.since(files.last_change) >= QUIET;
        let Some(stage) = tiltfile.phase.run_mut().map(|run| &mut run.stage) else { return };
        match mem::replace(stage, Stage::Working { image: None }) {
            Stage::AwaitingQuiet(_) if edited => {
                let ending = Ending::new(Outcome::Canceled, "its files changed again");
                self.conclude(name, ending.and_repeat());
            }
            Stage::AwaitingQuiet(loaded) if is_quiet => self.finish_load(name, *loaded),
            unchanged => *stage = unchanged,
        }
    }

    fn would_remove(&self, tiltfile: &Name, loaded: &Loaded) -> bool {
        let Ok(plan) = &loaded.load.plan else { return false };
        let of_objects = plan.objects.iter().filter_map(|object| object.resource.as_ref());
        let reselects =
            loaded.settings.as_ref().is_some_and(|settings| self.changes_profile(settings));
        let new =
            plan.resources.iter().filter(|it| !(reselects && plan.disabled.contains(&it.name)));
        let new: HashMap<_, _> = new.chain(of_objects).map(|it| (&it.name, it)).collect();
        let objects: HashSet<_> =
            new.values().flat_map(|it| it.objects()).map(|it| &it.id).collect();

        let declared = self.objects.values().filter_map(|stored| stored.declared.as_ref());
        let own = declared.filter(|(owner, _)| owner == tiltfile);
        let hidden = own.filter_map(|(_, object)| object.resource.as_ref().map(|it| &it.name));
        let old = self.loads_of(tiltfile).resources.iter().chain(hidden);
        let old = old.filter_map(|name| self.resources.get(name));
        old.filter(|it| it.progress().first_started.is_some()).map(|it| &it.spec).any(|old| {
            let stays = new.get(&old.name).is_some_and(|new| {
                new.is_same_kind(old) && (new.server().is_some() || old.server().is_none())
            });
            !stays || old.objects().iter().any(|object| !objects.contains(&object.id))
        })
    }

    fn changes_profile(&self, settings: &Settings) -> bool {
        let profile = self.launch.profile.as_deref().unwrap_or_default();
        settings.profiles.get(profile) != self.settings.profiles.get(profile)
    }

    fn finish_load(&mut self, name: &Name, loaded: Loaded) {
        self.loads.entry(name.clone()).or_default().warnings = loaded.load.warnings.clone();
        let ending = match loaded.load.plan.clone().and_then(|plan| self.check_names(name, plan)) {
            Ok(plan) => {
                self.adopt(name, &plan, loaded);
                let now = self.now;
                self.progress(name).into_iter().for_each(|it| it.readiness.mark_ready(now));
                Ending::new(Outcome::Succeeded, "")
            }
            Err(error) => Ending::new(Outcome::Failed, error),
        };
        self.conclude(name, ending);
        self.warn_of_unknown_settings();
    }

    fn check_names(&self, tiltfile: &Name, plan: Arc<Plan>) -> Result<Arc<Plan>, String> {
        let existing = plan.resources.iter().filter_map(|it| self.resources.get(&it.name));
        let mut present = existing.filter(|resource| !resource.is_removed());
        // An extension that this very plan drops gives up its names.
        let dropped = |owner: &Name| {
            self.resources[owner].owner.as_ref() == Some(tiltfile)
                && plan.resources.iter().all(|it| it.name != *owner)
        };
        let foreign = |owner: &Name| owner != tiltfile && !dropped(owner);
        match present.find(|resource| resource.owner.as_ref().is_none_or(foreign)) {
            None => Ok(plan),
            Some(ResourceState { spec, owner, .. }) => {
                let owner = owner.as_deref().unwrap_or("kilter");
                Err(format!("resource {:?} is already defined by {owner}", &*spec.name))
            }
        }
    }

    fn adopt(&mut self, tiltfile: &Name, plan: &Plan, Loaded { load, settings }: Loaded) {
        let args = match self.resources[tiltfile].phase.run().map(|run| &run.job.resource.kind) {
            Some(Kind::Tiltfile(loaded)) => Some(loaded.args.clone()),
            _ => None,
        };
        let loads = self.loads.entry(tiltfile.clone()).or_default();
        // An ordinary reload keeps what the user has toggled.
        let mut reselect = mem::replace(&mut loads.args, args.clone()) != args;
        loads.ignores = load.watch_ignores;
        let names = plan.resources.iter().map(|resource| resource.name.clone()).collect();
        let earlier = mem::replace(&mut loads.resources, names);
        if let Some(settings) = settings {
            reselect |= self.changes_profile(&settings);
            if settings.watch != self.settings.watch {
                self.effects.push(Effect::ConfigureWatcher(settings.watch));
            }
            (self.settings, self.options) = (settings, Arc::new(plan.options.clone()));
        }

        let have = earlier.iter().map(|name| (name, &self.resources[name].spec));
        let want = plan.resources.iter().map(|spec| (spec.name.clone(), spec.clone()));
        let mut change = PlanChange::default();
        for difference in diff(have, want) {
            match difference {
                Change::Delete(name) => self.forget(name, &mut change),
                Change::Update(name, new) if self.resources[&name].spec.is_same_kind(&new) => {
                    self.redeclare(new, &mut change);
                }
                Change::Create(_, new) | Change::Update(_, new) => {
                    self.declare(Some(tiltfile), new, &mut change);
                }
            }
        }
        for name in plan.resources.iter().map(|spec| &spec.name) {
            let resource = &self.resources[name];
            if !reselect && !change.added.contains(name) {
                continue;
            }
            if resource.is_tiltfile() || !plan.disabled.contains(name) {
                change.enabled.push(name.clone());
            } else if resource.is_enabled() {
                change.retired.push((name.clone(), Retirement::Disabled));
            }
        }
        self.declare_objects(tiltfile, &plan.objects);
        self.carry_out(change);
    }

    /// A name in `kilter.yaml` can belong to an extension, so with any it is checked only now.
    fn warn_of_unknown_settings(&mut self) {
        let loaded = |name| self.resources[name].progress().readiness.has_met(Condition::Ready);
        if self.tiltfiles.len() > 1
            && self.tiltfiles.iter().all(loaded)
            && let Err(error) = self.settings.check_resources(&self.order)
        {
            self.log(&Name::tiltfile(), LogLine::Warning(error));
        }
    }
}
