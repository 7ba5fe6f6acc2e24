//! The state of all resources, and what every part of the engine needs of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, LazyLock},
};

use indexmap::IndexMap;

use super::{
    Effect, Job, LogLine,
    objects::ObjectKey,
    queue::{Lane, Queue},
    reload::Loads,
    resource::{Progress, ResourceState},
    retire::Platform,
};
use crate::model::{
    ApiObject, Instance, Kind, Moment, Name, Options, Origin, Outcome, Resource, ResourceSettings,
    Run, RunId, Settings, StoredObject, System, Tiltfile, Uptime, v1alpha1::Spec,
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
    /// Every resource, and what is left of removed ones until they have been taken down.
    pub(super) resources: HashMap<Name, ResourceState>,
    /// The resources that are declared, in the order in which they are shown.
    pub(super) order: Vec<Name>,
    pub(super) tiltfiles: Vec<Name>,
    /// By Tiltfile, from its first load on.
    pub(super) loads: HashMap<Name, Loads>,
    pub(super) objects: IndexMap<ObjectKey, StoredObject>,
    /// The hidden resources that carry out objects, each with its object.
    pub(super) object_resources: IndexMap<Name, Arc<ApiObject>>,
    pub(super) settings: Arc<Settings>,
    pub(super) options: Arc<Options>,
    pub(super) queue: Queue,
    /// The runs that others may have to wait for.
    pub(super) running: IndexMap<Name, Lane>,
    /// The resources that are being taken down, and that a first run may collide with.
    pub(super) leaving: BTreeMap<Name, Platform>,
    /// Absent until something needs it.
    pub(super) systems: HashMap<System, Reach>,
    timers: BTreeSet<(Uptime, Name)>,
    /// The resources that have not finished stopping, once kilter quits.
    pub(super) stopping: Option<BTreeSet<Name>>,
    /// A logical clock, for run ids and for who waited first.
    ticks: u64,
    /// The time of the event being handled.
    pub(super) now: Moment,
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
            resources: HashMap::from([(Name::tiltfile(), ResourceState::new(main))]),
            order: Vec::new(),
            tiltfiles: Vec::new(),
            loads: HashMap::new(),
            objects: IndexMap::new(),
            object_resources: IndexMap::new(),
            settings: Arc::default(),
            options: Arc::default(),
            queue: Queue::default(),
            running: IndexMap::new(),
            leaving: BTreeMap::new(),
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

    pub fn next_timer(&self) -> Option<Uptime> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// It was told to quit, and nothing runs any more.
    pub fn is_over(&self) -> bool {
        self.stopping.as_ref().is_some_and(BTreeSet::is_empty)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn resource(&mut self, name: &Name) -> &mut ResourceState {
        self.resources.get_mut(name).expect("the name was taken from the state")
    }

    /// `None` unless it is enabled.
    pub(super) fn progress(&mut self, name: &Name) -> Option<&mut Progress> {
        self.resource(name).progress_mut()
    }

    /// Empty for anything but a Tiltfile that has been loaded.
    pub(super) fn loads_of(&self, name: &Name) -> &Loads {
        static NONE: LazyLock<Loads> = LazyLock::new(Loads::default);
        self.loads.get(name).unwrap_or(&NONE)
    }

    pub(super) fn settings_of(&self, resource: &ResourceState) -> &ResourceSettings {
        self.settings.of(&resource.spec)
    }

    /// Advances the logical clock. Run ids are ticks too, so they can be compared with its times.
    pub(super) fn tick(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    pub(super) fn job(&self, run: RunId, name: &Name) -> Job {
        let ResourceState { spec, object, .. } = &self.resources[name];
        let (resource, object) = (spec.clone(), object.clone());
        let mut options = self.options.clone();
        if let Some(Spec::KubernetesApply(apply)) = object.as_ref().map(|object| &object.spec) {
            let options = Arc::make_mut(&mut options);
            options.upsert_timeout = apply.timeout.duration().unwrap_or(options.upsert_timeout);
            options.server_side_apply |= *apply.server_side_apply;
        }
        Job { run, resource, settings: self.settings.clone(), options, object }
    }

    /// An object writes into another resource's log, where its runs are no boundaries.
    pub(super) fn log(&mut self, name: &Name, line: LogLine) {
        let Some(object) = &self.resources[name].object else {
            return self.effects.push(Effect::Log(name.clone(), line));
        };
        let line = match line {
            LogLine::RunEnded(Run { end: Some(end), .. }) if end.outcome == Outcome::Failed => {
                LogLine::Error(format!("{name}: {}", end.message))
            }
            LogLine::RunStarted(_) | LogLine::RunEnded(_) => return,
            line => line,
        };
        self.effects.push(Effect::Log(object.log().unwrap_or_else(Name::tiltfile), line));
    }

    /// Looks at the resource again at that time, which it returns.
    pub(super) fn wake_at(&mut self, name: &Name, at: Uptime) -> Uptime {
        self.timers.insert((at, name.clone()));
        at
    }

    /// A timer says only "look again", so one that is out of date does no harm.
    pub(super) fn wake_due_timers(&mut self) {
        while self.next_timer().is_some_and(|at| at <= self.now.uptime) {
            let Some((_, name)) = self.timers.pop_first() else { break };
            if self.resources.contains_key(&name) {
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
            self.log(&Name::tiltfile(), LogLine::Warning(warning));
        }
        self.reconsider_all();
    }
}
