//! What a finished load does to the rows.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use super::{
    Effect, Line, Loaded, State,
    entry::{Entry, Presence, Verdict},
    turnover::{Declaration, Turnover},
};
use crate::{
    children::{Change, diff},
    model::{Condition, Kind, Name, Outcome, Plan, Settings},
};

/// How long a Tiltfile's files must rest before a reload may delete or stop anything. A file that
/// is half written can look like one from which things were removed.
const QUIET: Duration = Duration::from_secs(1);

impl State {
    pub(super) fn loaded(&mut self, name: &Name, loaded: Box<Loaded>) {
        let entry = &self.entries[name];
        let edited = !entry.life.pending.files.is_empty()
            || entry.active.as_ref().is_some_and(|active| !active.taken.files.is_empty());
        self.watch_reads(name, loaded.load.reads.clone());
        let entry = &self.entries[name];
        if !(edited && self.would_remove(name, &loaded)) {
            return self.finish_load(name, *loaded);
        }
        self.wake_at(name, entry.life.last_change + QUIET);
        if let Some(active) = &mut self.entry(name).active {
            active.held_back = Some(loaded);
        }
        self.finish_load_if_quiet(name);
    }

    pub(super) fn finish_load_if_quiet(&mut self, name: &Name) {
        let now = self.now.uptime;
        let entry = self.entry(name);
        let Some(active) = entry.active.as_mut().filter(|it| it.held_back.is_some()) else {
            return;
        };
        let life = &entry.life;
        if !life.pending.files.is_empty() {
            let verdict = Verdict::new(Outcome::Canceled, "its files changed again");
            self.conclude(name, verdict.and_repeat());
        } else if life.changing.is_empty()
            && now.since(life.last_change) >= QUIET
            && let Some(loaded) = active.held_back.take()
        {
            self.finish_load(name, *loaded);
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
        let rows = own.filter_map(|(_, object)| object.resource.as_ref().map(|it| &it.name));
        let old = self.entries[tiltfile]
            .declared
            .rows
            .iter()
            .chain(rows)
            .filter_map(|it| self.entries.get(it));
        old.filter(|entry| entry.life.first_started.is_some()).map(|entry| &entry.resource).any(
            |old| {
                let stays = new.get(&old.name).is_some_and(|new| {
                    new.is_same_kind(old) && (new.server().is_some() || old.server().is_none())
                });
                !stays || old.objects().iter().any(|object| !objects.contains(&object.id))
            },
        )
    }

    fn changes_profile(&self, settings: &Settings) -> bool {
        let profile = self.launch.profile.as_deref().unwrap_or_default();
        settings.profiles.get(profile) != self.settings.profiles.get(profile)
    }

    fn finish_load(&mut self, name: &Name, loaded: Loaded) {
        self.entry(name).declared.warnings = loaded.load.warnings.clone();
        let plan = loaded.load.plan.clone().and_then(|plan| self.check_names(name, plan));
        let verdict = match plan {
            Ok(plan) => {
                self.adopt(name, &plan, loaded);
                self.mark_ready(name);
                Verdict::new(Outcome::Succeeded, "")
            }
            Err(error) => Verdict::new(Outcome::Failed, error),
        };
        self.conclude(name, verdict);
        self.warn_of_unknown_settings();
    }

    fn check_names(&self, tiltfile: &Name, plan: Arc<Plan>) -> Result<Arc<Plan>, String> {
        let existing = plan.resources.iter().filter_map(|it| self.entries.get(&it.name));
        let mut present = existing.filter(|entry| entry.presence != Presence::Gone);
        // An extension that this very plan drops gives up its names.
        let dropped = |owner: &Name| {
            self.entries[owner].owner.as_ref() == Some(tiltfile)
                && plan.resources.iter().all(|it| it.name != *owner)
        };
        let foreign = |owner: &Name| owner != tiltfile && !dropped(owner);
        match present.find(|entry| entry.owner.as_ref().is_none_or(foreign)) {
            None => Ok(plan),
            Some(Entry { resource, owner, .. }) => {
                let owner = owner.as_deref().unwrap_or("kilter");
                Err(format!("resource {:?} is already defined by {owner}", &*resource.name))
            }
        }
    }

    fn adopt(&mut self, tiltfile: &Name, plan: &Plan, loaded: Loaded) {
        let Loaded { load, settings, mut configs } = loaded;
        let entry = self.entry(tiltfile);
        let args = entry.active.as_ref().and_then(|active| match &active.job.resource.kind {
            Kind::Tiltfile(loaded) => Some(loaded.args.clone()),
            _ => None,
        });
        // An ordinary reload keeps what the user has toggled.
        let mut reselect = std::mem::replace(&mut entry.declared.args, args.clone()) != args;
        entry.declared.ignores = load.watch_ignores;
        let names = plan.resources.iter().map(|resource| resource.name.clone()).collect();
        let earlier = std::mem::replace(&mut entry.declared.rows, names);
        if let Some(settings) = settings {
            reselect |= self.changes_profile(&settings);
            if settings.watch != self.settings.watch {
                self.effects.push(Effect::ConfigureWatcher(settings.watch));
            }
            (self.settings, self.options) = (settings, Arc::new(plan.options.clone()));
        }

        let declaration = |entry: &Entry| (entry.resource.clone(), entry.configs.clone());
        let have: Vec<Declaration> =
            earlier.iter().map(|it| declaration(&self.entries[it])).collect();
        let want = plan.resources.iter().map(|resource| {
            let configs = configs.remove(&resource.name).unwrap_or_default();
            (resource.name.clone(), (resource.clone(), configs))
        });
        let mut turnover = Turnover::default();
        for change in diff(earlier.iter().zip(&have), want) {
            match change {
                Change::Delete(name) => self.forget(name, &mut turnover),
                Change::Update(name, new) if self.entries[&name].resource.is_same_kind(&new.0) => {
                    self.redeclare(new, &mut turnover);
                }
                Change::Create(_, new) | Change::Update(_, new) => {
                    self.declare(Some(tiltfile), new, &mut turnover);
                }
            }
        }
        for resource in &plan.resources {
            let (name, entry) = (&resource.name, &self.entries[&resource.name]);
            if !reselect && !turnover.fresh.contains(name) {
                continue;
            }
            if entry.is_tiltfile() || !plan.disabled.contains(name) {
                turnover.enabled.push(name.clone());
            } else if entry.is_enabled() {
                turnover.ended.push((name.clone(), Presence::Disabled));
            }
        }
        self.declare_objects(tiltfile, &plan.objects);
        self.turn_over(turnover);
    }

    /// A name in `kilter.yaml` can belong to an extension, so with any it is checked only now.
    fn warn_of_unknown_settings(&mut self) {
        let loaded = |name: &Name| self.entries[name].has_met(Condition::Ready);
        if self.tiltfiles.len() > 1
            && self.tiltfiles.iter().all(loaded)
            && let Err(error) = self.settings.check_resources(&self.order)
        {
            self.log(&Name::tiltfile(), Line::Warning(error));
        }
    }
}
