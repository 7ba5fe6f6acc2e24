use std::collections::HashMap;

use parking_lot::Mutex;

use crate::{
    engine::Job,
    model::{Name, RunId},
    process::{Child, Keyboard},
};

/// The pseudo-terminals that can be typed into. A resource's newest process gets the keys.
#[derive(Default)]
pub struct Keyboards(Mutex<HashMap<Name, Terminals>>);

#[derive(Default)]
struct Terminals {
    size: Option<(u16, u16)>,
    open: Vec<(RunId, Keyboard)>,
}

pub struct Attached<'a>(&'a Keyboards, &'a Job);

impl Keyboards {
    pub fn attach<'a>(&'a self, job: &'a Job, child: &Child) -> Option<Attached<'a>> {
        let keyboard = child.keyboard()?;
        let mut all = self.0.lock();
        let terminals = all.entry(job.name()).or_default();
        terminals.size.into_iter().for_each(|(columns, rows)| keyboard.resize(columns, rows));
        terminals.open.push((job.run, keyboard));
        Some(Attached(self, job))
    }

    pub fn send(&self, name: &Name, keys: Vec<u8>) -> Result<(), String> {
        let all = self.0.lock();
        let newest = all.get(name).and_then(|terminals| terminals.open.last());
        let (_, keyboard) =
            newest.ok_or_else(|| format!("{name} has no running process with a tty"))?;
        keyboard.send(keys);
        Ok(())
    }

    pub fn resize(&self, name: Name, columns: u16, rows: u16) {
        let mut all = self.0.lock();
        let terminals = all.entry(name).or_default();
        terminals.size = Some((columns, rows));
        terminals.open.iter().for_each(|(_, keyboard)| keyboard.resize(columns, rows));
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        let Self(keyboards, job) = self;
        keyboards.0.lock().entry(job.name()).or_default().open.retain(|(run, _)| *run != job.run);
    }
}
