//! What users ask for.

use std::sync::Arc;

use super::{
    Effect, State,
    resource::{Ending, Pending, ResourceState, Retirement, Trigger},
};
use crate::model::{Command, Kind, Name, Outcome, no_such_resource};

impl State {
    /// Why a command cannot be obeyed now, if it cannot.
    pub fn check(&self, command: &Command) -> Result<(), String> {
        match command {
            Command::Quit | Command::Hurry | Command::Refresh | Command::Flush => Ok(()),
            _ if self.stopping.is_some() => Err("kilter is stopping".into()),
            Command::Trigger(name) | Command::Restart(name) if !self.find(name)?.is_enabled() => {
                Err(format!("resource {:?} is currently disabled", &**name))
            }
            Command::Restart(name) => self.find(name)?.check_restart(),
            Command::Cancel(name) if !self.find(name)?.is_trying() => {
                Err(format!("resource {:?} is not updating", &**name))
            }
            Command::SetEnabled { enable, disable } => {
                enable.iter().try_for_each(|name| self.find(name).map(drop))?;
                disable.iter().try_for_each(|name| match self.find(name)?.is_tiltfile() {
                    true => Err(format!("{name} is a Tiltfile, and cannot be disabled")),
                    false => Ok(()),
                })
            }
            Command::SetTriggerMode(name, _)
            | Command::Inspect { resource: name, .. }
            | Command::PrepareExec { resource: name, .. }
            | Command::Type(name, _)
            | Command::ResizeTty { name, .. } => self.find(name).map(drop),
            Command::Press { button, .. } => self.button(button).map(drop),
            Command::Unstore { kind, name } => self.check_changeable(*kind, name),
            _ => Ok(()),
        }
    }

    fn find(&self, name: &Name) -> Result<&ResourceState, String> {
        self.resources
            .get(name)
            .filter(|resource| !resource.is_removed() && resource.object.is_none())
            .ok_or_else(|| no_such_resource(name, &self.order))
    }

    pub(super) fn obey(&mut self, command: Command) {
        if self.check(&command).is_err() {
            return;
        }
        match command {
            Command::Trigger(name) => self.trigger(&name),
            Command::Restart(name) => self.request_restart(&name),
            Command::Cancel(name) => self.cancel(&name),
            Command::SetEnabled { enable, disable } => self.set_enabled(enable, disable),
            Command::SetTriggerMode(name, mode) => {
                self.resource(&name).trigger_mode = Some(mode);
                self.reconsider(&name);
            }
            Command::SetArgs(args) => self.set_args(args),
            Command::Quit => self.quit(),
            Command::Hurry => {
                self.quit();
                self.effects.push(Effect::Hurry);
            }
            Command::Press { button, inputs } => self.press(&button, inputs),
            Command::Unstore { kind, name } => self.unstore(kind, &name),
            // The runtime carries these out.
            Command::Store { .. }
            | Command::Inspect { .. }
            | Command::PrepareExec { .. }
            | Command::Type(..)
            | Command::ResizeTty { .. }
            | Command::Refresh
            | Command::Flush => {}
        }
    }

    fn trigger(&mut self, name: &Name) {
        let tick = self.tick();
        let resource = self.resource(name);
        if !resource.is_automatic() && !resource.pending().files.is_empty() {
            resource.add_reason(|pending| pending.add_trigger(Trigger::Release));
        } else {
            resource.add_reason(|pending| pending.add_trigger(Trigger::Force));
            resource.outdate_images(tick);
        }
        resource.progress_mut().into_iter().for_each(|it| it.self_triggering = Default::default());
        self.reconsider(name);
    }

    fn cancel(&mut self, name: &Name) {
        let automatic = self.resources[name].is_automatic();
        match self.progress(name).map(|it| &mut it.pending).filter(|pending| pending.retry > 0) {
            Some(pending) if automatic => *pending = Pending::default(),
            // A manual resource may have gathered changes beside its retry, which must be kept.
            Some(pending) => (pending.retry, pending.first, pending.trigger) = Default::default(),
            None => {}
        }
        self.interrupt(name, Ending::new(Outcome::Canceled, "canceled"));
        self.reconsider(name);
    }

    fn set_enabled(&mut self, enable: Vec<Name>, disable: Vec<Name>) {
        let enable: indexmap::IndexSet<_> = self.with_dependencies(enable).into_iter().collect();
        let disable = disable
            .into_iter()
            .filter(|it| !enable.contains(it) && self.resources[it].is_enabled());
        let disable: Vec<_> = disable.map(|name| (name, Retirement::Disabled)).collect();
        self.retire(&disable, "it was disabled");
        enable.iter().for_each(|name| self.enable(name));
        self.obey_switches();
    }

    fn set_args(&mut self, args: Vec<String>) {
        let name = Name::tiltfile();
        let resource = self.resource(&name);
        if let Kind::Tiltfile(tiltfile) = &mut Arc::make_mut(&mut resource.spec).kind
            && tiltfile.args != args
        {
            tiltfile.args = args;
            resource.add_reason(|pending| pending.args = true);
            self.reconsider(&name);
        }
    }
}
