//! A stand-in for the runtime: it keeps the tasks that the engine starts, and ends them on request.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use crate::{engine::*, model::*};

pub struct FakeRuntime {
    pub state: State,
    pub now: Moment,
    pub running: BTreeMap<Name, (Job, Work)>,
    pub canceled: BTreeSet<Name>,
    pub removing: BTreeMap<Name, Removal>,
    pub supervised: BTreeMap<Name, RunId>,
    /// Each with the number of its load.
    pub watches: BTreeMap<WatchKey, u32>,
    /// The resources whose bursts the watcher was asked to end.
    pub cut_short: Vec<Name>,
    pub connecting: BTreeSet<System>,
    /// Every run so far.
    pub started: Vec<(Name, RunId)>,
    /// The names of all objects that runs have applied.
    applied: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// What the next load finds.
    pub plans: BTreeMap<Name, Result<Plan, String>>,
    pub settings: Settings,
}

pub const SECOND: Duration = Duration::from_secs(1);

pub fn manual(resource: Resource) -> Resource {
    Resource { trigger_mode: TriggerMode::Manual, ..resource }
}

pub fn deleted(removal: Removal) -> Vec<String> {
    removal.footprint.all_objects().map(|object| object.id.name.clone()).collect()
}

pub fn command(name: &str, deps: &[&str]) -> Resource {
    local(
        name,
        deps,
        Local { cmd: Some(Cmd::shell(name)), allow_parallel: true, ..Local::default() },
    )
}

pub fn exclusive(name: &str) -> Resource {
    local(name, &[], Local { cmd: Some(Cmd::shell(name)), ..Local::default() })
}

pub fn server(name: &str, deps: &[&str]) -> Resource {
    local(
        name,
        deps,
        Local { serve_cmd: Some(Cmd::shell(name)), allow_parallel: true, ..Local::default() },
    )
}

fn files(name: &str) -> FileSet {
    FileSet { paths: vec![format!("/p/{name}").into()], ignores: Vec::new() }
}

fn local(name: &str, deps: &[&str], local: Local) -> Resource {
    let kind = Kind::Local(Box::new(Local { deps: files(name), ..local }));
    Resource {
        resource_deps: deps.iter().map(|dep| (*dep).into()).collect(),
        ..Resource::new(name, kind)
    }
}

pub fn manifests(name: &str, objects: &[&str]) -> Resource {
    let object = |name: &&str| {
        let id = ObjectId {
            api_version: "v1".into(),
            kind: "Deployment".into(),
            namespace: None,
            name: (*name).into(),
        };
        Arc::new(Object { id, ..Object::default() })
    };
    let deploy = Deploy::Objects(objects.iter().map(object).collect());
    Resource::new(name, Kind::Kubernetes(Box::new(Kubernetes { deploy, ..Kubernetes::default() })))
}

/// Built from `/p/<name>`, of which `src` is synced.
pub fn service(name: &str, deps: &[&str]) -> Resource {
    let syncs = vec![SyncStep { local: format!("/p/{name}/src").into(), remote: "/app".into() }];
    let image = Image {
        name: name.into(),
        build: Build::Docker(Box::default()),
        bases: Vec::new(),
        deployed: true,
        is_passed_on: false,
        watch: files(name),
        live_update: Some(Arc::new(LiveUpdate { syncs, ..LiveUpdate::default() })),
        entrypoint: None,
        container_args: None,
    };
    let resource_deps = deps.iter().map(|dep| (*dep).into()).collect();
    Resource { images: vec![Arc::new(image)], resource_deps, ..manifests(name, &[name]) }
}

pub fn extension(name: &str) -> Resource {
    let origin = Origin::Extension {
        name: name.into(),
        repo_name: "r".into(),
        repo: None,
        path: name.into(),
    };
    Resource::new(name, Kind::Tiltfile(Box::new(Tiltfile { origin, args: Vec::new() })))
}

pub fn plan(resources: impl IntoIterator<Item = Resource>) -> Plan {
    Plan { resources: resources.into_iter().map(Arc::new).collect(), ..Plan::default() }
}

pub fn changed(file: &str) -> ChangedPaths {
    [std::path::Path::new(file).into()].into()
}

pub const MAIN: &str = "(Tiltfile)";

impl FakeRuntime {
    /// The main Tiltfile is loading.
    pub fn new() -> Self {
        let instance = Arc::new(Instance { tiltfile: "/p/Tiltfile".into(), ..Instance::default() });
        let mut runtime = Self {
            now: instance.started,
            state: State::new(Launch { instance, ..Launch::default() }),
            running: BTreeMap::new(),
            canceled: BTreeSet::new(),
            removing: BTreeMap::new(),
            supervised: BTreeMap::new(),
            watches: BTreeMap::new(),
            cut_short: Vec::new(),
            connecting: BTreeSet::new(),
            started: Vec::new(),
            applied: BTreeSet::new(),
            warnings: Vec::new(),
            plans: BTreeMap::new(),
            settings: Settings::default(),
        };
        runtime.send(Event::TimePassed);
        runtime
    }

    /// The plan has loaded, Docker and the cluster are up, and the first runs have started.
    pub fn with(resources: impl IntoIterator<Item = Resource>) -> Self {
        Self::with_settings(resources, ResourceSettings::default())
    }

    pub fn with_settings(
        resources: impl IntoIterator<Item = Resource>,
        defaults: ResourceSettings,
    ) -> Self {
        let mut runtime = Self::new();
        runtime.settings.defaults = defaults;
        runtime.plans.insert(MAIN.into(), Ok(plan(resources)));
        runtime.finish(MAIN);
        runtime.connect();
        runtime
    }

    pub fn send(&mut self, event: Event) {
        for effect in update(&mut self.state, event, self.now) {
            match effect {
                Effect::Run(job, work) => {
                    let resource = job.name();
                    assert!(
                        !self.removing.contains_key(&resource),
                        "{resource} runs while it is being removed"
                    );
                    self.started.push((resource.clone(), job.run));
                    assert!(
                        self.running.insert(resource.clone(), (job, work)).is_none(),
                        "{resource} runs twice at once"
                    );
                }
                Effect::Cancel(resource) => {
                    assert!(self.running.contains_key(&resource) && self.canceled.insert(resource));
                }
                Effect::Supervise(job, _)
                    if matches!(job.resource.kind, Kind::Local(_))
                        && job.resource.server().is_none() =>
                {
                    self.supervised.remove(&job.name());
                }
                Effect::Supervise(job, _) => drop(self.supervised.insert(job.name(), job.run)),
                Effect::Remove(removal) => {
                    let resource = removal.job.name();
                    assert!(
                        !self.running.contains_key(&resource),
                        "{resource} is removed while it runs"
                    );
                    let was_applied = |it: &ObjectRef| self.applied.contains(&it.id.name);
                    assert!(removal.footprint.all_objects().all(was_applied), "never applied");
                    if removal.stop {
                        self.supervised.remove(&resource);
                    }
                    assert!(self.removing.insert(resource, removal).is_none());
                }
                Effect::Watch(key, Some(spec)) => self.watches.extend([(key, spec.load)]),
                Effect::Watch(key, None) => assert!(self.watches.remove(&key).is_some()),
                Effect::EndBursts(resource) => self.cut_short.push(resource),
                Effect::Connect(system) => assert!(self.connecting.insert(system)),
                Effect::Log(_, LogLine::Warning(warning)) => self.warnings.push(warning),
                _ => {}
            }
        }
    }

    pub fn obey(&mut self, command: Command) {
        self.send(Event::Commanded(command));
    }

    pub fn trigger(&mut self, name: &str) {
        self.obey(Command::Trigger(name.into()));
    }

    pub fn set_enabled(&mut self, name: &str, enabled: bool) {
        let (enable, disable) = [Name::from(name)].into_iter().partition(|_| enabled);
        self.obey(Command::SetEnabled { enable, disable });
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
        self.send(Event::TimePassed);
    }

    pub fn connect(&mut self) {
        while let Some(system) = self.connecting.pop_first() {
            self.send(Event::Connected { system, result: Ok(()) });
        }
    }

    pub fn key(&self, name: &str) -> WatchKey {
        self.watches.keys().find(|key| &*key.resource == name).expect("a watch").clone()
    }

    pub fn settling(&self, key: WatchKey, files: ChangedPaths) -> Notice {
        let load = self.watches.get(&key).copied().unwrap_or_default();
        Notice::Settled(key, files, load)
    }

    /// A whole burst, for a file in the resource's own folder.
    pub fn edit(&mut self, name: &str, file: &str) {
        let (key, files) = (self.key(name), changed(&format!("/p/{name}/{file}")));
        self.send(Event::FilesNoticed(vec![
            Notice::Changing(key.clone()),
            self.settling(key, files),
        ]));
    }

    pub fn end(&mut self, name: &str, result: Result<RunResult, Failure>) {
        let (job, _) = self.running.remove(name).unwrap_or_else(|| panic!("{name} is not running"));
        self.canceled.remove(name);
        self.send(Event::Run {
            resource: job.name(),
            run: job.run,
            report: RunReport::Ended(result),
        });
    }

    pub fn finish(&mut self, name: &str) {
        let (job, work) = self.running.get(name).unwrap_or_else(|| panic!("{name} is not running"));
        let product = match (&job.resource.kind, work) {
            (Kind::Tiltfile(_), _) => {
                let plan =
                    self.plans.get(name).cloned().unwrap_or(Ok(Plan::default())).map(Arc::new);
                let reads =
                    vec![FileRead { path: format!("/p/{name}").into(), seen: Seen::Missing }];
                let load = Load { plan, reads, watch_ignores: Vec::new(), warnings: Vec::new() };
                let settings = (name == MAIN).then(|| Arc::new(self.settings.clone()));
                RunResult::Loaded(Box::new(Loaded { load, settings }))
            }
            (Kind::Kubernetes(_), Work::Update(_)) => {
                RunResult::Deployed(self.apply(name, usize::MAX))
            }
            (Kind::Kubernetes(_), Work::Restart { deployed, .. }) => {
                let restarted = Some(Restarted::default());
                RunResult::Deployed(Deployed { restarted, ..(**deployed).clone() })
            }
            _ => RunResult::Nothing,
        };
        self.end(name, Ok(product));
    }

    /// The resource's run applies that many of its objects. Each has its name as its uid.
    pub fn apply(&mut self, name: &str, count: usize) -> Deployed {
        let job = &self.running[name].0;
        let applied = |object: &Arc<Object>| AppliedObject {
            id: ObjectId { namespace: Some("default".into()), ..object.id.clone() },
            uid: object.id.name.clone(),
            ..AppliedObject::default()
        };
        let objects: Vec<_> = job.resource.objects().iter().take(count).map(applied).collect();
        let footprint = Footprint {
            objects: objects.iter().map(ObjectRef::from).collect(),
            ..Footprint::default()
        };
        self.applied.extend(footprint.objects.iter().map(|object| object.id.name.clone()));
        self.send(Event::Run {
            resource: job.name(),
            run: job.run,
            report: RunReport::Deployed(footprint),
        });
        Deployed { applied: Arc::new(Applied { objects, ..<_>::default() }), ..Deployed::default() }
    }

    pub fn fail(&mut self, name: &str) {
        self.end(name, Err(Failure::Error("broken".into())));
    }

    pub fn removed(&mut self, name: &str) -> Removal {
        let removal =
            self.removing.remove(name).unwrap_or_else(|| panic!("{name} is not being removed"));
        self.send(Event::Removed { resource: name.into() });
        removal
    }

    pub fn building(&mut self, name: &str) {
        let run = self.running[name].0.run;
        let report = RunReport::StepStarted { name: "build".into(), image: Some(0) };
        self.send(Event::Run { resource: name.into(), run, report });
    }

    pub fn builds_done(&mut self, name: &str) {
        self.send(Event::Run {
            resource: name.into(),
            run: self.running[name].0.run,
            report: RunReport::BuildsDone,
        });
    }

    pub fn report(&mut self, name: &str, health: Health) {
        let state = match health {
            Health::Starting | Health::Ready | Health::PortTaken => ContainerState::Running,
            Health::Failing | Health::Crashed | Health::Completed => ContainerState::Ended,
            Health::None | Health::Pending => ContainerState::Waiting,
        };
        let containers = vec![Container { state, ..Container::default() }];
        let workload = Workload { health, containers, ..Workload::default() };
        self.send(Event::Workload {
            resource: name.into(),
            run: self.supervised[name],
            report: WorkloadReport::Changed(workload),
        });
    }

    /// Loads this plan, for a trigger.
    pub fn reload(&mut self, resources: impl IntoIterator<Item = Resource>) {
        self.plans.insert(MAIN.into(), Ok(plan(resources)));
        self.trigger(MAIN);
        self.finish(MAIN);
        self.connect();
    }

    /// Lets everything succeed and become ready, until nothing more happens without time passing.
    pub fn settle(&mut self) {
        for _ in 0..10_000 {
            let snapshot = self.state.snapshot();
            let unready = |name: &&Name| {
                snapshot.resource(name).is_some_and(|resource| {
                    matches!(
                        resource.workload.health,
                        Health::Pending | Health::Starting | Health::Failing
                    )
                })
            };
            if let Some(name) = self.running.keys().next().cloned() {
                self.finish(&name);
            } else if let Some(name) = self.removing.keys().next().cloned() {
                self.removed(&name);
            } else if let Some(name) = self.supervised.keys().find(unready).cloned() {
                self.report(&name, Health::Ready);
            } else if self.connecting.is_empty() {
                return;
            }
            self.connect();
        }
        panic!("it never comes to rest");
    }

    pub fn settled(mut self) -> Self {
        self.settle();
        self
    }

    pub fn active(&self) -> Vec<&str> {
        self.running.keys().map(|name| &**name).collect()
    }

    pub fn status(&self, name: &str) -> ResourceStatus {
        self.state.snapshot().resource(name).unwrap_or_else(|| panic!("no resource {name}")).clone()
    }

    pub fn hold(&self, name: &str) -> Hold {
        match self.status(name).update {
            Update::Held(hold) => hold,
            other => panic!("{name} is {other:?}"),
        }
    }

    /// Of the latest run.
    pub fn reasons(&self, name: &str) -> Vec<String> {
        self.status(name).runs.last().unwrap().reasons.iter().map(Reason::to_string).collect()
    }
}
