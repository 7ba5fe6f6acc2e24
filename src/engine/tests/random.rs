//! Random events, with the invariants checked after each, and rest at the end.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;

use super::bench::*;
use crate::{engine::*, model::*};

const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", Name::UNCATEGORIZED];

struct Chaos {
    rng: Rng,
    bench: Bench,
    changing: BTreeSet<WatchKey>,
    /// For each row, which life it was in and how many runs had started when it last changed.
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
        let mut chaos =
            Self { rng: Rng::with_seed(seed), bench: Bench::new(), changing, owed, finished };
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
        self.bench.obey(Command::Quit);
        let started = self.bench.started.len();
        self.bench.settle();
        assert!(self.bench.state.is_over());
        assert_eq!(self.bench.started.len(), started, "something started while quitting");
        assert!(
            self.bench.kept.is_empty() && self.bench.watches.is_empty(),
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
            // Any name at all, so that plans refer to missing rows and form cycles.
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
        self.bench.plans = [(MAIN.into(), main), ("ext".into(), Ok(plan(theirs)))].into();
        self.bench.settings.defaults = ResourceSettings {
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
        let running = self.pick(self.bench.running.keys().cloned().collect::<Vec<_>>());
        let kept = self.pick(self.bench.kept.clone());
        let watch = self.pick(self.bench.watches.clone());
        let bench = &mut self.bench;
        // Nothing may depend on the wall clock going forward.
        bench.now.wall = jiff::Timestamp::from_second(self.rng.i64(0..1 << 31)).unwrap();
        match self.rng.u8(..26) {
            0..7 => bench.finish(&running?),
            7 => {
                let running = running?;
                let failure = match bench.running[&running] {
                    (_, Work::Sync(_)) => Failure::NeedsRebuild("why".into()),
                    _ if self.rng.bool() => Failure::Unreachable(System::Cluster, "down".into()),
                    _ => Failure::Error("broken".into()),
                };
                bench.end(&running, Err(failure));
            }
            8 => {
                let building =
                    running.filter(|name| !bench.running[name].0.resource.images.is_empty())?;
                bench.building(&building);
            }
            9 => {
                let key = watch?;
                self.changing.insert(key.clone());
                bench.send(Event::FilesNoticed(vec![Notice::Changing(key)]));
            }
            10..14 => self.edit(watch?),
            14 => bench.trigger(name),
            15 => {
                bench.obey(Command::Cancel(name.into()));
            }
            16 => bench.set_enabled(name, self.rng.bool()),
            17 => bench.pass(Duration::from_millis(self.rng.u64(..3000))),
            18 => bench.connect(),
            19 => drop(bench.removing.keys().next().cloned().map(|name| bench.removed(&name))),
            20 | 21 => bench.report(
                &kept?.0,
                self.rng.choice([Health::Ready, Health::Ready, Health::Crashed])?,
            ),
            22 => {
                let (row, run) = kept?;
                bench.send(match self.rng.bool() {
                    true => Event::ContainerFellBehind { row, run },
                    false => {
                        Event::ServerExited { row, run, success: false, message: String::new() }
                    }
                });
            }
            23 => bench.obey(Command::SetArgs(vec![self.rng.u8(..2).to_string()])),
            24 => self.send_stale_results(),
            _ => self.replan(),
        }
        Some(())
    }

    fn edit(&mut self, key: WatchKey) {
        self.changing.remove(&key);
        let born = self.bench.state.entries[&key.row].life.born;
        self.owed.insert(key.row.clone(), (born, self.bench.started.len()));
        let file = format!("/p/{}/{}", key.row, if self.rng.bool() { "src/a" } else { "b" });
        let notices = vec![Notice::Changing(key.clone()), Notice::Settled(key, changed(&file))];
        self.bench.send(Event::FilesNoticed(notices));
    }

    fn send_stale_results(&mut self) {
        let Some((row, run)) = self.pick(self.bench.started.clone()) else { return };
        let bench = &mut self.bench;
        let snapshot = bench.state.snapshot();
        if bench.running.get(&row).is_none_or(|(job, _)| job.run != run) {
            bench.send(Event::RunEnded {
                row: row.clone(),
                run,
                result: Err(Failure::Error("stale".into())),
            });
        }
        if bench.kept.get(&row) != Some(&run) {
            bench.send(Event::ServerExited { row, run, success: false, message: "stale".into() });
        }
        assert_eq!(bench.state.snapshot(), snapshot);
    }

    fn check(&mut self) {
        let (bench, state) = (&self.bench, &self.bench.state);
        for entry in state.entries.values().filter(|entry| entry.is_due()) {
            assert!(
                state.hold(entry).is_some(),
                "{} is free, and was not started",
                entry.resource.name
            );
        }
        let updates = bench.running.values().filter(|(job, work)| {
            !matches!(work, Work::Sync(_)) && !matches!(job.resource.kind, Kind::Tiltfile(_))
        });
        let alone =
            |job: &Job| matches!(&job.resource.kind, Kind::Local(local) if !local.allow_parallel);
        assert!(updates.clone().count() == 1 || !updates.clone().any(|(job, _)| alone(job)));
        assert!(updates.filter(|(job, _)| job.resource.server().is_none()).count() <= 2);

        let snapshot = state.snapshot();
        for run in snapshot.resources.iter().flat_map(|row| row.runs.iter()) {
            assert!(!run.reasons.is_empty());
            if run.end.is_some() || self.finished.contains_key(&run.id) {
                assert_eq!(
                    self.finished.entry(run.id).or_insert_with(|| run.clone()),
                    run,
                    "a finished run changed"
                );
            }
        }
        // A row that starts its life anew owes nothing for the old one.
        let life = |name: &Name| {
            state.entries.get(name).filter(|it| it.is_enabled()).map(|it| it.life.born)
        };
        self.owed.retain(|name, (born, _)| life(name) == Some(*born));
        self.changing.retain(|key| bench.watches.contains(key));
    }

    fn rest(&mut self) {
        while let Some(key) = self.changing.pop_first() {
            self.bench.send(Event::FilesNoticed(vec![Notice::Settled(key, [].into())]));
        }
        for _ in 0..5 {
            self.bench.settle();
            self.bench.pass(Duration::from_mins(6));
            self.check();
        }
        self.bench.settle();
        for row in self.bench.state.snapshot().resources {
            match &row.update {
                Update::Held(Hold::Dependency(_)) => continue,
                Update::Held(Hold::Container) if row.workload.health == Health::Crashed => continue,
                Update::Held(_) | Update::Running => {
                    panic!("{} never comes to rest: {:?}", row.name, row.update)
                }
                _ => {}
            }
            let Some((_, since)) = self.owed.get(&row.name) else { continue };
            let ran = self.bench.started[*since..].iter().any(|(name, _)| *name == row.name);
            let awaits_trigger = row.trigger_mode == TriggerMode::Manual && !row.pending.is_empty();
            assert!(ran || awaits_trigger, "a change to {} was lost", row.name);
        }
    }
}
