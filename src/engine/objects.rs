//! `v1alpha1` objects. One that runs something is a resource that is not shown, so it has the same
//! lifecycle, watcher, supervisor and forwards as a resource.

use std::sync::Arc;

use super::{
    State,
    plan_change::PlanChange,
    resource::{Retirement, Trigger},
};
use crate::{
    formats::go::is_true,
    model::{
        ApiObject, Button, Field, Input, Kind, Name, StoredObject,
        v1alpha1::{ConfigMapDisableSource, ObjectKind, Spec},
    },
    support::children::{Change, diff},
};

/// An object's kind and name.
pub type ObjectKey = (ObjectKind, String);

impl State {
    /// Why a script may not store this object, if it may not.
    pub fn check_object(&self, object: &ApiObject) -> Result<(), String> {
        self.check_changeable(object.kind(), object.name())?;
        let name = object.resource.as_ref().map(|resource| &resource.name);
        let taken =
            name.filter(|it| self.order.contains(it) && !self.object_resources.contains_key(*it));
        taken.map_or(Ok(()), |it| Err(format!("a resource named {:?} already exists", &**it)))
    }

    pub(super) fn check_changeable(&self, kind: ObjectKind, name: &str) -> Result<(), String> {
        match self.objects.get(&(kind, name.to_owned())).and_then(|stored| stored.declared.as_ref())
        {
            _ if self.stopping.is_some() => Err("kilter is stopping".into()),
            Some((owner, _)) if kind == ObjectKind::Extension => {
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

    pub(super) fn unstore(&mut self, kind: ObjectKind, name: &str) {
        let gone = self.objects.shift_remove(&(kind, name.to_owned()));
        self.follow_objects(gone.is_some_and(|gone| gone.object.resource.is_some()));
    }

    /// An object that runs nothing, such as a ConfigMap, can only switch others on and off.
    fn follow_objects(&mut self, resources_change: bool) {
        if resources_change { self.carry_out(PlanChange::default()) } else { self.obey_switches() }
    }

    fn put(&mut self, object: Arc<ApiObject>) -> &mut StoredObject {
        let fresh = StoredObject {
            object: object.clone(),
            declared: None,
            created: self.now.wall,
            click: None,
        };
        let stored = self.objects.entry(object.key()).or_insert(fresh);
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
        for change in diff(have, objects.iter().map(|it| (it.key(), it.clone()))) {
            match change {
                Change::Delete(key) => drop(self.objects.shift_remove(&key)),
                Change::Create(_, object) | Change::Update(_, object) => {
                    let stored = self.put(object.clone());
                    stored.declared = Some((tiltfile.clone(), object));
                }
            }
        }
    }

    /// Brings the resources of objects in line with the objects.
    pub(super) fn declare_object_resources(&mut self, plan_change: &mut PlanChange) {
        let objects = self.objects.values().map(|stored| &stored.object);
        let want = objects
            .filter_map(|object| Some((object.resource.as_ref()?.name.clone(), object.clone())));
        for change in diff(&self.object_resources, want) {
            let (name, new) = match change {
                Change::Create(name, new) | Change::Update(name, new) => (name, new),
                Change::Delete(name) => {
                    self.object_resources.shift_remove(&name);
                    self.forget(name, plan_change);
                    continue;
                }
            };
            let Some(resource) = new.resource.clone() else { continue };
            match self.object_resources.insert(name.clone(), new.clone()) {
                Some(old) if (&old.resource, &old.discovers) == (&new.resource, &new.discovers) => {
                }
                // A command that is changed stops, and its start rule applies again.
                Some(_) if new.kind() != ObjectKind::Cmd => {
                    self.redeclare(resource, plan_change);
                    if new.discovers.is_some() {
                        self.resource(&name).add_reason(|pending| pending.config = true);
                    }
                }
                _ => self.declare(None, resource, plan_change),
            }
            let resource = self.resource(&name);
            resource.object = Some(new).filter(|_| !resource.is_tiltfile());
        }
    }

    /// Enables or disables each object's resource, as its `disable_source` says.
    pub(super) fn obey_switches(&mut self) {
        let (mut on, mut off) = (Vec::new(), Vec::new());
        for (name, object) in &self.object_resources {
            let mut sources = object.disable_sources().peekable();
            let disabled = sources.peek().is_some() && sources.all(|it| self.is_switched_off(it));
            match (disabled, self.resources[name].is_enabled()) {
                (true, true) => off.push((name.clone(), Retirement::Disabled)),
                (false, false) => on.push(name.clone()),
                _ => {}
            }
        }
        self.retire(&off, "it was disabled");
        on.iter().for_each(|name| self.enable(name));
    }

    /// Every resource has a ConfigMap `NAME-disable`, unless one of that name is declared.
    fn is_switched_off(
        &self,
        ConfigMapDisableSource { name, key }: &ConfigMapDisableSource,
    ) -> bool {
        let declared = self.objects.get(&(ObjectKind::ConfigMap, name.to_string()));
        if let Some(Spec::ConfigMap(data)) = declared.map(|stored| &stored.object.spec) {
            return data.get(key.as_str()).is_some_and(|value| is_true(value));
        }
        let resource = name.strip_suffix("-disable").and_then(|name| self.resources.get(name));
        key.as_str() == "isDisabled" && resource.is_some_and(|it| it.is_disabled())
    }

    pub(super) fn button(&self, name: &str) -> Result<&Button, String> {
        let found = self
            .objects
            .get(&(ObjectKind::UIButton, name.to_owned()))
            .and_then(|stored| stored.object.button.as_ref());
        let button = found.ok_or_else(|| format!("button {name:?} does not exist"))?;
        if button.disabled { Err(format!("button {name:?} is disabled")) } else { Ok(button) }
    }

    pub(super) fn press(&mut self, button: &str, inputs: Vec<Input>) {
        let now = self.now.wall;
        let Some(stored) = self.objects.get_mut(&(ObjectKind::UIButton, button.to_owned())) else {
            return;
        };
        let env: Vec<_> =
            inputs.iter().map(|it| (it.name.clone(), variable(&stored.object, it))).collect();
        stored.click = Some((now, inputs));
        self.restart(&env, |object| object.starts_on_click(button, now));
    }

    /// For a change that the `FileWatch` of that name has seen.
    pub(super) fn restart_listeners(&mut self, watch: &str) {
        self.restart(&[], |object| object.starts_on_change(watch));
    }

    /// Runs these objects anew, with `env` added to a command's own.
    fn restart(&mut self, env: &[(String, String)], listens: impl Fn(&ApiObject) -> bool) {
        let listeners = self
            .object_resources
            .iter()
            .filter(|(name, it)| listens(it) && self.resources[*name].is_enabled());
        let listeners: Vec<_> =
            listeners.filter_map(|(_, object)| object.resource.clone()).collect();
        for mut resource in listeners {
            if let Kind::Local(local) = &mut Arc::make_mut(&mut resource).kind {
                local.serve_cmd.iter_mut().for_each(|cmd| cmd.env.extend_from_slice(env));
            }
            let name = resource.name.clone();
            self.resource(&name).spec = resource;
            self.progress(&name)
                .into_iter()
                .for_each(|it| it.pending.add_trigger(Trigger::Release));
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
            let Spec::UIButton(spec) = &button.spec else { return value.to_string() };
            let words = spec.inputs.iter().find(|it| *it.name == input.name).map(|it| &it.bool);
            let word = words
                .and_then(|it| if *value { &it.true_string } else { &it.false_string }.given());
            word.map_or_else(|| value.to_string(), String::clone)
        }
    }
}
