//! Random events, with the invariants checked after each, and rest at the end.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;

use super::fake_runtime::*;
use crate::{engine::*, model::*};

const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", Name::UNCATEGORIZED];

struct Chaos {
    rng: Rng,
    runtime: FakeRuntime,
    changing: BTreeSet<WatchKey>,
    /// For each resource, which life it was in and how many runs had started when it last changed.
    owed: BTreeMap<Name, (u64, usize)>,
    finished: BTreeMap<RunId, Run>,
}

#[test]
fn no_change_is_lost_and_it_always_comes_to_rest() {
    for seed in 0..400 {
        let outcome = std::panic::catch_unwind(|| Chaos::new(seed).run());
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

impl Chaos {
    fn new(seed: u64) -> Self {
        let (changing, owed, finished) = Default::default();
        let mut chaos = Self {
            rng: Rng::with_seed(seed),
            runtime: FakeRuntime::new(),
            changing,
            owed,
            finished,
        };
        chaos.replan();
        chaos
    }

    fn run(mut self) {
        for _ in 0..120 {
            self.step();
            self.check();
        }
        if self.rng.bool() {
            self.rest();
        }
        self.runtime.obey(Command::Quit);
        let started = self.runtime.started.len();
        self.runtime.settle();
        assert!(self.runtime.state.is_over());
        assert_eq!(self.runtime.started.len(), started, "something started while quitting");
        assert!(
            self.runtime.supervised.is_empty() && self.runtime.watches.is_empty(),
            "something outlived kilter"
        );
    }

    fn pick<T: Clone>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(items.into_iter().collect::<Vec<_>>())
    }

    fn replan(&mut self) {
        let rng = &mut self.rng;
        let (mut own, mut theirs) = (Vec::new(), Vec::new());
        for name in NAMES {
            // Any name at all, so that plans refer to missing resources and form cycles.
            let deps: Vec<_> =
                NAMES.into_iter().filter(|dep| *dep != name && rng.u8(..8) == 0).collect();
            let mut resource = match rng.u8(..9) {
                0 => continue,
                1 => exclusive(name),
                2 | 3 => server(name, &deps),
                4 | 5 => service(name, &deps),
                6 => manifests(name, &[NAMES[rng.usize(..NAMES.len())]]),
                _ => command(name, &deps),
            };
            resource.auto_init = rng.u8(..6) > 0;
            resource.trigger_mode =
                if rng.u8(..5) > 0 { TriggerMode::Auto } else { TriggerMode::Manual };
            if rng.u8(..5) > 0 { own.push(resource) } else { theirs.push(resource) }
        }
        own.extend(rng.bool().then(|| extension("ext")));
        let mut main = plan(own);
        main.disabled.extend(NAMES.into_iter().filter(|_| rng.u8(..8) == 0).map(Name::from));
        main.options.max_parallel_updates = Some(2);
        let main = if rng.u8(..8) > 0 { Ok(main) } else { Err("broken".into()) };
        self.runtime.plans = [(MAIN.into(), main), ("ext".into(), Ok(plan(theirs)))].into();
        self.runtime.settings.defaults = ResourceSettings {
            timeout: rng.bool().then_some(Duration::from_secs(3)),
            retries: rng.u32(..2),
            restart: if rng.bool() { Restart::Always } else { Restart::Never },
            on_change: (rng.u8(..4) == 0).then_some(OnChange::Cancel),
            rerun_with_deps: rng.u8(..4) == 0,
            ..ResourceSettings::default()
        };
    }

    fn step(&mut self) -> Option<()> {
        let name = self.pick(NAMES.into_iter().chain([MAIN, "ext"]))?;
        let running = self.pick(self.runtime.running.keys().cloned().collect::<Vec<_>>());
        let supervised = self.pick(self.runtime.supervised.clone());
        let watch = self.pick(self.runtime.watches.clone().into_keys());
        let runtime = &mut self.runtime;
        // Nothing may depend on the wall clock going forward.
        runtime.now.wall = jiff::Timestamp::from_second(self.rng.i64(0..1 << 31)).unwrap();
        match self.rng.u8(..28) {
            0..7 => runtime.finish(&running?),
            7 => {
                let running = running?;
                let failure = match runtime.running[&running] {
                    (_, Work::Sync(_)) => Failure::NeedsRebuild("why".into()),
                    _ if self.rng.bool() => Failure::Unreachable(System::Cluster, "down".into()),
                    _ => Failure::Error("broken".into()),
                };
                runtime.end(&running, Err(failure));
            }
            8 => {
                let building =
                    running.filter(|name| !runtime.running[name].0.resource.images.is_empty())?;
                runtime.building(&building);
            }
            9 => {
                let key = watch?;
                self.changing.insert(key.clone());
                runtime.send(Event::FilesNoticed(vec![Notice::Changing(key)]));
            }
            10..14 => self.edit(watch?),
            14 => runtime.trigger(name),
            15 => {
                runtime.obey(Command::Cancel(name.into()));
            }
            16 => runtime.set_enabled(name, self.rng.bool()),
            17 => runtime.pass(Duration::from_millis(self.rng.u64(..3000))),
            18 => runtime.connect(),
            19 => drop(runtime.removing.keys().next().cloned().map(|name| runtime.removed(&name))),
            20 | 21 => runtime.report(
                &supervised?.0,
                self.rng.choice([Health::Ready, Health::Ready, Health::Crashed])?,
            ),
            22 => {
                let (resource, run) = supervised?;
                runtime.send(match self.rng.bool() {
                    true => Event::Workload {
                        resource,
                        run,
                        report: WorkloadReport::ContainerFellBehind,
                    },
                    false => Event::Workload {
                        resource,
                        run,
                        report: WorkloadReport::ServerExited {
                            success: false,
                            message: String::new(),
                        },
                    },
                });
            }
            23 => runtime.obey(Command::SetArgs(vec![self.rng.u8(..2).to_string()])),
            24 => self.send_stale_results(),
            25 | 26 => runtime.obey(Command::Restart(name.into())),
            _ => self.replan(),
        }
        Some(())
    }

    fn edit(&mut self, key: WatchKey) {
        self.changing.remove(&key);
        let born = self.runtime.state.resources[&key.resource].progress().enabled_at;
        self.owed.insert(key.resource.clone(), (born, self.runtime.started.len()));
        let file = format!("/p/{}/{}", key.resource, if self.rng.bool() { "src/a" } else { "b" });
        let notices =
            vec![Notice::Changing(key.clone()), self.runtime.settling(key, changed(&file))];
        self.runtime.send(Event::FilesNoticed(notices));
    }

    fn send_stale_results(&mut self) {
        let Some((resource, run)) = self.pick(self.runtime.started.clone()) else { return };
        let runtime = &mut self.runtime;
        let snapshot = runtime.state.snapshot();
        if runtime.running.get(&resource).is_none_or(|(job, _)| job.run != run) {
            runtime.send(Event::Run {
                resource: resource.clone(),
                run,
                report: RunReport::Ended(Err(Failure::Error("stale".into()))),
            });
        }
        if runtime.supervised.get(&resource) != Some(&run) {
            runtime.send(Event::Workload {
                resource,
                run,
                report: WorkloadReport::ServerExited { success: false, message: "stale".into() },
            });
        }
        assert_eq!(runtime.state.snapshot(), snapshot);
    }

    fn check(&mut self) {
        let (runtime, state) = (&self.runtime, &self.runtime.state);
        for resource in state.resources.values().filter(|resource| resource.is_due()) {
            assert!(
                state.hold(resource).is_some(),
                "{} is free, and was not started",
                resource.spec.name
            );
        }
        let updates = runtime.running.values().filter(|(job, work)| {
            !matches!(work, Work::Sync(_) | Work::Restart { .. })
                && !matches!(job.resource.kind, Kind::Tiltfile(_))
        });
        let alone =
            |job: &Job| matches!(&job.resource.kind, Kind::Local(local) if !local.allow_parallel);
        assert!(updates.clone().count() == 1 || !updates.clone().any(|(job, _)| alone(job)));
        assert!(updates.filter(|(job, _)| job.resource.server().is_none()).count() <= 2);

        let snapshot = state.snapshot();
        for run in snapshot.resources.iter().flat_map(|resource| resource.runs.iter()) {
            assert!(!run.reasons.is_empty());
            if run.end.is_some() || self.finished.contains_key(&run.id) {
                assert_eq!(
                    self.finished.entry(run.id).or_insert_with(|| run.clone()),
                    run,
                    "a finished run changed"
                );
            }
        }
        // A resource that starts its life anew owes nothing for the old one.
        let life = |name: &Name| {
            state
                .resources
                .get(name)
                .filter(|it| it.is_enabled())
                .map(|it| it.progress().enabled_at)
        };
        self.owed.retain(|name, (born, _)| life(name) == Some(*born));
        self.changing.retain(|key| runtime.watches.contains_key(key));
    }

    fn rest(&mut self) {
        while let Some(key) = self.changing.pop_first() {
            self.runtime.send(Event::FilesNoticed(vec![self.runtime.settling(key, [].into())]));
        }
        for _ in 0..5 {
            self.runtime.settle();
            self.runtime.pass(Duration::from_mins(6));
            self.check();
        }
        self.runtime.settle();
        for resource in self.runtime.state.snapshot().resources {
            match &resource.update {
                Update::Held(Hold::Dependency(_)) => continue,
                Update::Held(Hold::Container) if resource.workload.health == Health::Crashed => {
                    continue;
                }
                Update::Held(_) | Update::Running => {
                    panic!("{} never comes to rest: {:?}", resource.name, resource.update)
                }
                _ => {}
            }
            let Some((_, since)) = self.owed.get(&resource.name) else { continue };
            let ran = self.runtime.started[*since..].iter().any(|(name, _)| *name == resource.name);
            let awaits_trigger =
                resource.trigger_mode == TriggerMode::Manual && !resource.pending.is_empty();
            assert!(ran || awaits_trigger, "a change to {} was lost", resource.name);
        }
    }
}
