//! Enabling a row, and taking one down: for a disable, a removal or quitting.

use std::mem;

use super::{
    Effect, Removal, State,
    entry::{Presence, Retiring, Verdict},
};
use crate::model::{Footprint, Name, Outcome, RunId};

impl State {
    /// Starts the row's life anew. Its dependencies are the caller's business.
    pub(super) fn enable(&mut self, name: &Name) {
        let tick = self.tick();
        let entry = self.entry(name);
        if entry.is_enabled() {
            return;
        }
        entry.presence = Presence::Enabled;
        entry.life.born = tick;
        entry.life.pending.first = entry.resource.auto_init;
        self.rewatch(name);
        self.reconsider(name);
    }

    /// Ends the lives of these rows. They are taken down dependents first.
    pub(super) fn retire(&mut self, rows: &[(Name, Presence)], why: &str) {
        let quitting = self.stopping.is_some();
        for (name, presence) in rows {
            let entry = self.entry(name);
            entry.presence = *presence;
            let stop = mem::take(&mut entry.life).kept.is_some();
            let retiring = entry.retiring.get_or_insert_default();
            retiring.stop |= stop;
            // Quitting deletes nothing, but what an earlier disable began is seen through.
            retiring.undeploy |= !quitting;
            let ground = entry.ground().filter(|_| !quitting);
            self.leaving.extend(ground.map(|ground| (name.clone(), ground)));
            self.rewatch(name);
        }
        for (name, _) in rows {
            if self.entries.contains_key(name) {
                self.interrupt(name, Verdict::new(Outcome::Canceled, why));
                self.reconsider(name);
                self.take_down(name);
            }
        }
    }

    pub(super) fn quit(&mut self) {
        if self.stopping.is_some() {
            return;
        }
        self.effects.push(Effect::Abandon);
        self.stopping = Some(self.entries.keys().cloned().collect());
        let ended =
            |presence| if presence == Presence::Enabled { Presence::Stopped } else { presence };
        let names = self.stopping.iter().flatten();
        let rows: Vec<_> =
            names.map(|name| (name.clone(), ended(self.entries[name].presence))).collect();
        self.retire(&rows, "kilter is quitting");
    }

    pub(super) fn removed(&mut self, name: &Name) {
        let Some(entry) = self.entries.get_mut(name).filter(|entry| entry.removing) else { return };
        entry.removing = false;
        self.reconsider(name);
        self.take_down(name);
    }

    /// Takes the next step, if any, in retiring this row, and then those that waited for it.
    pub(super) fn take_down(&mut self, name: &Name) {
        let mut work = vec![name.clone()];
        while let Some(name) = work.pop() {
            let Some(entry) = self.entries.get(&name) else { continue };
            let Some(retiring) = &entry.retiring else { continue };
            let mut dependents =
                entry.links.dependents.iter().filter_map(|it| self.entries.get(it));
            if entry.active.is_some()
                || entry.removing
                || dependents.any(|it| it.retiring.is_some())
            {
                continue;
            }
            if retiring.stop || retiring.undeploy && !entry.footprint.is_empty() {
                self.begin_removal(&name);
                continue;
            }
            work.extend(entry.links.deps.iter().map(|(dep, _)| dep.clone()));
            self.entry(&name).retiring = None;
            if let Some(ground) = self.leaving.remove(&name)
                && self.leaving.values().all(|other| *other != ground)
            {
                self.reconsider_all();
            }
            if let Some(left) = &mut self.stopping {
                left.remove(&name);
            }
            self.reconsider(&name);
        }
    }

    fn begin_removal(&mut self, name: &Name) {
        let entry = self.entry(name);
        entry.removing = true;
        let Retiring { undeploy, stop } =
            entry.retiring.replace(Retiring::default()).unwrap_or_default();
        let footprint =
            if undeploy { mem::take(&mut entry.footprint) } else { Footprint::default() };
        let resource = entry.resource.clone();
        let (job, footprint) =
            (self.job(RunId::default(), resource), self.unclaimed(name, footprint));
        self.effects.push(Effect::Remove(Removal { job, stop, footprint }));
    }
}
