//! Rows come, change and go in two moves: note each difference, then act on all of them at once.

use std::{collections::HashSet, sync::Arc};

use super::{
    State,
    entry::{Entry, Presence},
};
use crate::model::{Kind, Name, Object, Resource};

/// All that a plan says about one row: the resource, and the configs that its pods read.
pub type Declaration = (Arc<Resource>, Vec<Arc<Object>>);

#[derive(Default)]
pub struct Turnover {
    pub ended: Vec<(Name, Presence)>,
    pub enabled: Vec<Name>,
    pub fresh: HashSet<Name>,
    /// Redeclared so that they must run again.
    changed: Vec<Name>,
}

impl State {
    /// Adds a row, in place of any that had its name.
    pub(super) fn declare(
        &mut self,
        owner: Option<&Name>,
        (resource, configs): Declaration,
        turnover: &mut Turnover,
    ) {
        let name = resource.name.clone();
        if self.entries.contains_key(&name) {
            self.forget_children(&name, turnover);
            turnover.ended.push((name.clone(), Presence::Disabled));
        }
        turnover.fresh.insert(name.clone());
        let entry = self.entries.entry(name).or_insert_with(|| Entry::new(resource.clone(), None));
        (entry.resource, entry.configs) = (resource, configs);
        (entry.owner, entry.trigger_mode) = (owner.cloned(), None);
    }

    /// Gives a row its new declaration.
    pub(super) fn redeclare(&mut self, (resource, configs): Declaration, turnover: &mut Turnover) {
        let (name, tick) = (resource.name.clone(), self.tick());
        let entry = self.entry(&name);
        let old = std::mem::replace(&mut entry.resource, resource.clone());
        let changed = !old.runs_like(&resource) || entry.configs != configs;
        entry.configs = configs;
        if old.trigger_mode != resource.trigger_mode {
            entry.trigger_mode = None;
        }
        if !old.images.iter().map(|it| &it.watch).eq(resource.images.iter().map(|it| &it.watch)) {
            entry.outdate_images(tick);
        }
        if entry.is_enabled() && entry.life.first_started.is_none() {
            entry.life.pending.first = resource.auto_init;
        }
        if changed && entry.is_enabled() {
            let args = matches!((&old.kind, &resource.kind),
                (Kind::Tiltfile(old), Kind::Tiltfile(new)) if old.args != new.args);
            let pending = &mut entry.life.pending;
            pending.args |= args;
            pending.config |= !args && !pending.first;
            self.note_new_reason(&name);
        }
        turnover.changed.extend(changed.then_some(name));
    }

    pub(super) fn forget(&mut self, name: Name, turnover: &mut Turnover) {
        self.forget_children(&name, turnover);
        turnover.ended.push((name, Presence::Gone));
    }

    fn forget_children(&mut self, name: &Name, turnover: &mut Turnover) {
        if self.entries[name].declared.args.is_some() {
            self.declare_objects(name, &[]);
        }
        for child in std::mem::take(&mut self.entry(name).declared).rows {
            self.forget(child, turnover);
        }
    }

    pub(super) fn turn_over(&mut self, mut turnover: Turnover) {
        // Twice, since an extension that goes takes its objects with it.
        self.declare_object_rows(&mut turnover);
        self.declare_object_rows(&mut turnover);
        let Turnover { mut ended, enabled, fresh, changed } = turnover;
        // A row that moved from an extension to its parent is replaced, and not gone.
        ended.retain(|(name, presence)| *presence != Presence::Gone || !fresh.contains(name));

        // The rows that end must be there to link, and so be taken down in order.
        ended.iter().for_each(|(name, _)| self.entry(name).begin_retiring());
        self.link();
        self.retire(&ended, "it was removed or disabled");
        self.with_dependencies(enabled).iter().for_each(|name| self.enable(name));
        self.obey_switches();
        changed.iter().for_each(|name| self.supersede(name, None));
        for name in self.order.clone() {
            self.rewatch(&name);
            self.requeue(&name);
        }
        // The edges have changed, so what waited for a dependent may be free.
        let retiring = self.entries.iter().filter(|(_, entry)| entry.retiring.is_some());
        let retiring: Vec<_> = retiring.map(|(name, _)| name.clone()).collect();
        retiring.iter().for_each(|name| self.take_down(name));
    }
}
