//! `v1alpha1` objects. One that runs something is a row that is not shown, so it has the same
//! lifecycle, watcher, supervisor and forwards as a resource.

use std::sync::Arc;

use super::{State, entry::Presence, turnover::Turnover};
use crate::{
    children::{Change, diff},
    model::{
        ApiObject, Button, ChangedFiles, ChangedPaths, Field, FileEvent, Input, Kind, Name, Stored,
        WatchKey, is_true,
    },
};

/// Of each row's watches, as in Tilt.
const FILE_EVENTS: usize = 20;

/// Kind and name.
pub type ObjectKey = (String, String);

fn key(kind: &str, name: &str) -> ObjectKey {
    (kind.to_owned(), name.to_owned())
}

impl State {
    /// Why a script may not store this object, if it may not.
    pub fn check_object(&self, object: &ApiObject) -> Result<(), String> {
        self.check_changeable(&object.kind, &object.name)?;
        let row = object.resource.as_ref().map(|resource| &resource.name);
        let taken =
            row.filter(|row| self.order.contains(row) && !self.object_rows.contains_key(*row));
        taken.map_or(Ok(()), |row| Err(format!("a resource named {:?} already exists", &**row)))
    }

    pub(super) fn check_changeable(&self, kind: &str, name: &str) -> Result<(), String> {
        match self.objects.get(&key(kind, name)).and_then(|stored| stored.declared.as_ref()) {
            _ if self.stopping.is_some() => Err("kilter is stopping".into()),
            Some((owner, _)) if kind == "Extension" => {
                Err(format!("{name} is declared by {owner}: change it there"))
            }
            _ => Ok(()),
        }
    }

    /// For a script.
    pub(super) fn store(&mut self, object: Arc<ApiObject>) {
        if self.check_object(&object).is_ok() {
            let runs = object.resource.is_some();
            self.put(object);
            self.follow_objects(runs);
        }
    }

    pub(super) fn unstore(&mut self, kind: &str, name: &str) {
        let gone = self.objects.shift_remove(&key(kind, name));
        self.follow_objects(gone.is_some_and(|gone| gone.object.resource.is_some()));
    }

    /// An object that runs nothing, such as a ConfigMap, can only switch others on and off.
    fn follow_objects(&mut self, rows_change: bool) {
        if rows_change { self.turn_over(Turnover::default()) } else { self.obey_switches() }
    }

    fn put(&mut self, object: Arc<ApiObject>) -> &mut Stored {
        let fresh =
            Stored { object: object.clone(), declared: None, created: self.now.wall, click: None };
        let stored = self.objects.entry(key(&object.kind, &object.name)).or_insert(fresh);
        stored.object = object;
        stored
    }

    /// What a script has changed stays so until the Tiltfile declares it differently.
    pub(super) fn declare_objects(&mut self, tiltfile: &Name, objects: &[Arc<ApiObject>]) {
        let have = self.objects.iter().filter_map(|(key, stored)| {
            stored
                .declared
                .as_ref()
                .filter(|(owner, _)| owner == tiltfile)
                .map(|(_, object)| (key, object))
        });
        for change in diff(have, objects.iter().map(|it| (key(&it.kind, &it.name), it.clone()))) {
            match change {
                Change::Delete(key) => drop(self.objects.shift_remove(&key)),
                Change::Create(_, object) | Change::Update(_, object) => {
                    let stored = self.put(object.clone());
                    stored.declared = Some((tiltfile.clone(), object));
                }
            }
        }
    }

    /// Brings the rows of objects in line with the objects.
    pub(super) fn declare_object_rows(&mut self, turnover: &mut Turnover) {
        let objects = self.objects.values().map(|stored| &stored.object);
        let want = objects
            .filter_map(|object| Some((object.resource.as_ref()?.name.clone(), object.clone())));
        for change in diff(&self.object_rows, want) {
            let (name, new) = match change {
                Change::Create(name, new) | Change::Update(name, new) => (name, new),
                Change::Delete(name) => {
                    self.object_rows.shift_remove(&name);
                    self.forget(name, turnover);
                    continue;
                }
            };
            let Some(resource) = new.resource.clone() else { continue };
            match self.object_rows.insert(name.clone(), new.clone()) {
                Some(old) if (&old.resource, &old.discovers) == (&new.resource, &new.discovers) => {
                }
                // A command that is changed stops, and its start rule applies again.
                Some(_) if new.kind != "Cmd" => {
                    self.redeclare((resource, Vec::new()), turnover);
                    let entry = self.entry(&name);
                    entry.life.pending.config |= new.discovers.is_some() && entry.is_enabled();
                }
                _ => self.declare(None, (resource, Vec::new()), turnover),
            }
            let entry = self.entry(&name);
            entry.object = Some(new).filter(|_| !entry.is_tiltfile());
        }
    }

    /// Enables or disables each object's row, as its `disable_source` says.
    pub(super) fn obey_switches(&mut self) {
        let is_off =
            |(map, field): &(String, String)| match self.objects.get(&key("ConfigMap", map)) {
                Some(stored) => stored.object.body["data"][field].as_str().is_some_and(is_true),
                None => {
                    let row = map.strip_suffix("-disable").and_then(|name| self.entries.get(name));
                    field == "isDisabled"
                        && row.is_some_and(|row| row.presence == Presence::Disabled)
                }
            };
        let (mut on, mut off) = (Vec::new(), Vec::new());
        for (name, object) in &self.object_rows {
            let disabled =
                !object.disable_source.is_empty() && object.disable_source.iter().all(is_off);
            match (disabled, self.entries[name].is_enabled()) {
                (true, true) => off.push((name.clone(), Presence::Disabled)),
                (false, false) => on.push(name.clone()),
                _ => {}
            }
        }
        self.retire(&off, "it was disabled");
        on.iter().for_each(|name| self.enable(name));
    }

    pub(super) fn button(&self, name: &str) -> Result<&Button, String> {
        let found = self
            .objects
            .get(&key("UIButton", name))
            .and_then(|stored| stored.object.button.as_ref());
        let button = found.ok_or_else(|| format!("button {name:?} does not exist"))?;
        if button.disabled { Err(format!("button {name:?} is disabled")) } else { Ok(button) }
    }

    pub(super) fn press(&mut self, button: &str, inputs: Vec<Input>) {
        let now = self.now.wall;
        let Some(stored) = self.objects.get_mut(&key("UIButton", button)) else { return };
        let env: Vec<_> =
            inputs.iter().map(|it| (it.name.clone(), variable(&stored.object, it))).collect();
        stored.click = Some((now, inputs));
        self.restart(&env, |object| {
            object.buttons.iter().any(|name| name == button)
                && object.start_after.is_none_or(|after| after <= now)
        });
    }

    pub(super) fn record_file_event(&mut self, key: &WatchKey, files: &ChangedPaths) {
        let at = self.now.wall;
        let entry = self.entry(&key.row);
        let watch = key.object_name(&entry.resource);
        let events = Arc::make_mut(&mut entry.life.file_events);
        events.drain(..(events.len() + 1).saturating_sub(FILE_EVENTS));
        if let Some(last) = events.last_mut() {
            last.files = last.files.iter().take(ChangedFiles::LISTED).cloned().collect();
        }
        events.push(FileEvent { watch: watch.clone(), at, files: files.clone() });
        self.restart(&[], |object| object.file_watches.contains(&watch));
    }

    /// Runs these objects anew, with `env` added to a command's own.
    fn restart(&mut self, env: &[(String, String)], listens: impl Fn(&ApiObject) -> bool) {
        let rows = self
            .object_rows
            .iter()
            .filter(|(name, it)| listens(it) && self.entries[*name].is_enabled());
        let rows: Vec<_> = rows.filter_map(|(_, object)| object.resource.clone()).collect();
        for mut resource in rows {
            if let Kind::Local(local) = &mut Arc::make_mut(&mut resource).kind {
                local.serve_cmd.iter_mut().for_each(|cmd| cmd.env.extend_from_slice(env));
            }
            let name = resource.name.clone();
            let entry = self.entry(&name);
            (entry.resource, entry.life.pending.trigger) = (resource, true);
            self.reconsider(&name);
        }
    }
}

/// An input's value, as its command's environment gets it.
fn variable(button: &ApiObject, input: &Input) -> String {
    match &input.field {
        Field::Text { value, .. } | Field::Hidden(value) => value.clone(),
        Field::Choice { choices, chosen } => {
            choices.get(*chosen).or(choices.first()).cloned().unwrap_or_default()
        }
        Field::Bool(value) => {
            let mut specs = button.body["spec"]["inputs"].as_array().into_iter().flatten();
            let spec = specs.find(|spec| spec["name"] == *input.name);
            let word = spec.and_then(|spec| spec["bool"][format!("{value}String")].as_str());
            word.map_or_else(|| value.to_string(), str::to_owned)
        }
    }
}
