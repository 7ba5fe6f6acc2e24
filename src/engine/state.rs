use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;
use jiff::Timestamp;

use super::{
    Effect, Job, Line,
    entry::Entry,
    queue::{Lane, Queue},
};
use crate::model::{
    Instance, Kind, Name, Options, Origin, Resource, ResourceSettings, RunId, Settings, System,
    Tiltfile,
};

/// How an instance was started.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub instance: Arc<Instance>,
    pub args: Vec<String>,
    pub profile: Option<String>,
    /// `--update-mode image`.
    pub no_live_update: bool,
}

pub struct State {
    pub(super) launch: Launch,
    /// Every row, and what is left of removed ones until they have been taken down.
    pub(super) entries: HashMap<Name, Entry>,
    /// The rows as they are shown.
    pub(super) order: Vec<Name>,
    pub(super) tiltfiles: Vec<Name>,
    pub(super) settings: Arc<Settings>,
    pub(super) options: Arc<Options>,
    pub(super) queue: Queue,
    /// The runs that others may have to wait for.
    pub(super) running: IndexMap<Name, Lane>,
    /// Absent until something needs it.
    pub(super) systems: HashMap<System, Reach>,
    timers: BTreeSet<(Timestamp, Name)>,
    /// The rows that have not finished stopping, once kilter quits.
    pub(super) stopping: Option<BTreeSet<Name>>,
    /// A logical clock, for run ids and for who waited first.
    ticks: u64,
    /// Of the event being handled.
    pub(super) now: Timestamp,
    pub(super) effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reach {
    Connecting,
    Up,
    Down(String),
}

impl State {
    /// The main Tiltfile is due. Its load starts with the first event.
    pub fn new(launch: Launch) -> Self {
        let origin = Origin::Main(launch.instance.tiltfile.clone());
        let tiltfile = Box::new(Tiltfile { origin, args: launch.args.clone() });
        let main = Arc::new(Resource::new(Name::tiltfile(), Kind::Tiltfile(tiltfile)));
        let mut state = Self {
            now: launch.instance.started,
            launch,
            entries: HashMap::from([(Name::tiltfile(), Entry::new(main, None))]),
            order: Vec::new(),
            tiltfiles: Vec::new(),
            settings: Arc::default(),
            options: Arc::default(),
            queue: Queue::default(),
            running: IndexMap::new(),
            systems: HashMap::new(),
            timers: BTreeSet::new(),
            stopping: None,
            ticks: 0,
            effects: Vec::new(),
        };
        state.link();
        state.enable(&Name::tiltfile());
        state
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// It was told to quit, and nothing runs any more.
    pub fn is_over(&self) -> bool {
        self.stopping.as_ref().is_some_and(BTreeSet::is_empty)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn entry(&mut self, name: &Name) -> &mut Entry {
        self.entries.get_mut(name).expect("the name was taken from the state")
    }

    pub(super) fn settings_of(&self, entry: &Entry) -> &ResourceSettings {
        self.settings.of(&entry.resource)
    }

    pub(super) fn tick(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    pub(super) fn job(&self, run: RunId, resource: Arc<Resource>) -> Job {
        Job { run, resource, settings: self.settings.clone(), options: self.options.clone() }
    }

    pub(super) fn log(&mut self, name: &Name, line: Line) {
        self.effects.push(Effect::Log(name.clone(), line));
    }

    /// Looks at the row again `wait` after `from`, and says when that is.
    pub(super) fn wake_after(&mut self, name: &Name, from: Timestamp, wait: Duration) -> Timestamp {
        let at = from.checked_add(wait).unwrap_or(Timestamp::MAX);
        self.timers.insert((at, name.clone()));
        at
    }

    /// A timer says only "look again", so one that is out of date does no harm.
    pub(super) fn wake_due_timers(&mut self) {
        while self.next_timer().is_some_and(|at| at <= self.now) {
            let Some((_, name)) = self.timers.pop_first() else { break };
            if self.entries.contains_key(&name) {
                self.time_out_if_due(&name);
                self.restart_server_if_due(&name);
                self.finish_load_if_quiet(&name);
                self.reconsider(&name);
            }
        }
    }

    pub(super) fn connected(&mut self, system: System, result: Result<(), String>) {
        let reach = result.map_or_else(Reach::Down, |()| Reach::Up);
        if self.systems.insert(system, reach.clone()).as_ref() == Some(&reach) {
            return;
        }
        if let Reach::Down(error) = reach {
            let warning = format!("Cannot reach {system}: {error}");
            self.log(&Name::tiltfile(), Line::Warning(warning));
        }
        self.reconsider_all();
    }
}
