//! What users ask for.

use std::sync::Arc;

use super::{
    Effect, State,
    entry::{Entry, Presence, Verdict},
    pending::Pending,
};
use crate::model::{Command, Kind, Name, Outcome, no_such_resource};

impl State {
    /// Why a command cannot be obeyed now, if it cannot.
    pub fn check(&self, command: &Command) -> Result<(), String> {
        match command {
            Command::Quit | Command::Hurry | Command::Flush => Ok(()),
            _ if self.stopping.is_some() => Err("kilter is stopping".into()),
            Command::Trigger(name) if !self.find(name)?.is_enabled() => {
                Err(format!("resource {:?} is currently disabled", &**name))
            }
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
            | Command::Type(name, _)
            | Command::ResizeTty { name, .. } => self.find(name).map(drop),
            Command::Press { button, .. } => self.button(button).map(drop),
            Command::Unstore { kind, name } => self.check_changeable(kind, name),
            _ => Ok(()),
        }
    }

    fn find(&self, name: &Name) -> Result<&Entry, String> {
        self.entries
            .get(name)
            .filter(|entry| entry.presence != Presence::Gone && entry.object.is_none())
            .ok_or_else(|| no_such_resource(name, &self.order))
    }

    pub(super) fn obey(&mut self, command: Command) {
        if self.check(&command).is_err() {
            return;
        }
        match command {
            Command::Trigger(name) => self.trigger(&name),
            Command::Cancel(name) => self.cancel(&name),
            Command::SetEnabled { enable, disable } => self.set_enabled(enable, disable),
            Command::SetTriggerMode(name, mode) => {
                self.entry(&name).trigger_mode = Some(mode);
                self.reconsider(&name);
            }
            Command::SetArgs(args) => self.set_args(args),
            Command::Quit => self.quit(),
            Command::Hurry => {
                self.quit();
                self.effects.push(Effect::Hurry);
            }
            Command::Press { button, inputs } => self.press(&button, inputs),
            Command::Unstore { kind, name } => self.unstore(&kind, &name),
            // The runtime carries these out.
            Command::Store { .. }
            | Command::Type(..)
            | Command::ResizeTty { .. }
            | Command::Flush => {}
        }
    }

    fn trigger(&mut self, name: &Name) {
        let tick = self.tick();
        let entry = self.entry(name);
        let releases = !entry.is_automatic() && !entry.life.pending.files.is_empty();
        let life = &mut entry.life;
        life.pending.trigger = true;
        life.echo = Default::default();
        if !releases {
            life.pending.force = true;
            entry.outdate_images(tick);
        }
        self.note_new_reason(name);
        self.reconsider(name);
    }

    fn cancel(&mut self, name: &Name) {
        let entry = self.entry(name);
        // A manual row may have gathered changes beside its retry, which must be kept.
        let keep = !entry.is_automatic();
        let pending = &mut entry.life.pending;
        if pending.retry > 0 && keep {
            (pending.retry, pending.first, pending.trigger, pending.force) = Default::default();
        } else if pending.retry > 0 {
            *pending = Pending::default();
        }
        self.interrupt(name, Verdict::new(Outcome::Canceled, "canceled"));
        self.reconsider(name);
    }

    fn set_enabled(&mut self, enable: Vec<Name>, disable: Vec<Name>) {
        let enable: indexmap::IndexSet<_> = self.with_dependencies(enable).into_iter().collect();
        let disable =
            disable.into_iter().filter(|it| !enable.contains(it) && self.entries[it].is_enabled());
        let disable: Vec<_> = disable.map(|name| (name, Presence::Disabled)).collect();
        self.retire(&disable, "it was disabled");
        enable.iter().for_each(|name| self.enable(name));
        self.obey_switches();
    }

    fn set_args(&mut self, args: Vec<String>) {
        let name = Name::tiltfile();
        let entry = self.entry(&name);
        if let Kind::Tiltfile(tiltfile) = &mut Arc::make_mut(&mut entry.resource).kind
            && tiltfile.args != args
        {
            tiltfile.args = args;
            entry.life.pending.args = true;
            self.note_new_reason(&name);
            self.reconsider(&name);
        }
    }
}
