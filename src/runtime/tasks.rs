//! Turns each effect into a task, and keeps what is needed to end it.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    deploy,
    follow::{self, Follower},
    images, local, remove, systems,
    world::World,
};
use crate::{
    engine::{Effect, Event, Failure, Job, Line, Output, Removal, Work},
    logs::Source,
    model::{Deployed, Kind, Name},
    process::Scope,
};

pub struct Tasks {
    pub world: Arc<World>,
    /// The latest run of each row.
    runs: HashMap<Name, CancellationToken>,
    kept: HashMap<Name, Kept>,
    /// Ends the work that nothing waits for: connecting, pruning, sitting out an outage.
    quitting: CancellationToken,
    hurried: CancellationToken,
    chores: TaskTracker,
}

/// The task of what a row keeps running.
struct Kept {
    cancel: CancellationToken,
    task: JoinHandle<()>,
    follower: Option<Follower>,
}

impl Kept {
    async fn stop(self) {
        self.cancel.cancel();
        let _ = self.task.await;
    }
}

impl Tasks {
    pub fn new(world: Arc<World>) -> Self {
        let (runs, kept, quitting, hurried, chores) = Default::default();
        Self { world, runs, kept, quitting, hurried, chores }
    }

    pub fn perform(&mut self, effect: Effect) {
        let world = self.world.clone();
        match effect {
            Effect::Run(job, work) => {
                let scope = world.scope(&job, Source::Build);
                self.runs.insert(job.row(), scope.cancel.clone());
                world.watcher.iter().for_each(|watcher| watcher.run_begins(&job.resource.name));
                tokio::spawn(run(world, job, work, scope));
            }
            Effect::Cancel { row } => {
                self.runs.get(&row).into_iter().for_each(CancellationToken::cancel)
            }
            Effect::Keep(job, deployed) => self.keep(job, deployed),
            Effect::Remove(removal) => self.remove(removal),
            Effect::Watch(key, spec) => {
                if let Some(watcher) = &world.watcher {
                    watcher.set(key, spec);
                }
            }
            Effect::EndBursts { row } => world.watcher.iter().for_each(|it| it.end_bursts(&row)),
            Effect::ConfigureWatcher(settings) => {
                world.watcher.iter().for_each(|it| it.configure(settings))
            }
            Effect::Connect(system) => self.chore(systems::connect(world, system)),
            Effect::Log(name, line) => {
                let log = world.workspace.store.log(&name, Source::Build);
                match line {
                    Line::RunStarted(run) => log.run_started(&run),
                    Line::RunEnded(run) => log.run_ended(&run),
                    Line::Info(text) => log.info(text),
                    Line::Warning(text) => log.warn(text),
                    Line::Error(text) => log.error(text),
                }
            }
            Effect::Abandon => self.quitting.cancel(),
            Effect::Hurry => {
                self.hurried.cancel();
                world.workspace.host.hurry();
            }
        }
    }

    fn keep(&mut self, job: Job, deployed: Deployed) {
        let (world, row) = (self.world.clone(), job.row());
        follow::renew_syncer(&world, &job, &deployed);
        let follower = self.kept.get(&row).and_then(|kept| kept.follower.as_ref());
        if follower.is_some_and(|follower| follower.retarget(&world, &job, &deployed)) {
            return;
        }
        let scope = world.scope(&job, Source::Runtime);
        let cancel = scope.cancel.clone();
        let (follower, work) = match job.resource.kind {
            Kind::Local(_) => (None, local::serve(world, job, scope).boxed()),
            _ => Follower::start(world, job, &deployed, scope),
        };
        let earlier = self.kept.remove(&row);
        let task = tokio::spawn(async move {
            if let Some(earlier) = earlier {
                earlier.stop().await;
            }
            work.await;
        });
        self.kept.insert(row, Kept { cancel, task, follower });
    }

    fn remove(&mut self, removal: Removal) {
        let (world, row) = (self.world.clone(), removal.job.row());
        self.runs.remove(&row);
        let kept = removal.stop.then(|| self.kept.remove(&row)).flatten();
        let (cancel, quitting) = (self.hurried.child_token(), self.quitting.clone());
        tokio::spawn(async move {
            if let Some(kept) = kept {
                world.syncers.lock().remove(&row);
                kept.stop().await;
            }
            let scope = Scope { cancel, ..world.scope(&removal.job, Source::Build) };
            let _ = AssertUnwindSafe(remove::undeploy(&world.systems, &removal, &scope, &quitting))
                .catch_unwind()
                .await;
            world.report(Event::Removed { row });
        });
    }

    pub fn prune_if_due(&mut self) {
        if let Some(prune) = images::prune_if_due(&self.world) {
            self.chore(prune);
        }
    }

    fn chore(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.chores.spawn(self.quitting.clone().run_until_cancelled_owned(work));
    }

    pub async fn finish(&mut self) {
        self.chores.close();
        self.chores.wait().await;
        self.world.workspace.close();
    }
}

async fn run(world: Arc<World>, job: Job, work: Work, scope: Scope) {
    // The row's watches must be live before its files are read.
    scope.cancel.run_until_cancelled(world.flush()).await;
    let result = AssertUnwindSafe(perform(&world, &job, work, &scope)).catch_unwind().await;
    let result =
        result.unwrap_or_else(|_| Err(Failure::Error("kilter hit a bug of its own".into())));
    // What the run wrote reaches every watch before anything that waited for it starts.
    scope.cancel.run_until_cancelled(world.flush()).await;
    world.report(Event::RunEnded { row: job.row(), run: job.run, result });
}

async fn perform(world: &World, job: &Job, work: Work, scope: &Scope) -> Result<Output, Failure> {
    let result = match (&job.resource.kind, work) {
        (Kind::Tiltfile(tiltfile), _) => {
            return Ok(Output::Loaded(Box::new(world.workspace.load(tiltfile, scope).await)));
        }
        (_, Work::Sync(files)) => deploy::sync(world, job, &files, scope).await,
        (_, Work::Build(recipe)) => images::build_all(world, job, &recipe, scope).await.map(drop),
        (Kind::Local(it), Work::Update(recipe)) => {
            local::update(world, job, it, recipe.first, scope).await
        }
        (_, Work::Update(recipe)) => match deploy::update(world, job, &recipe, scope).await {
            Ok(deployed) => return Ok(Output::Deployed(deployed)),
            Err(error) => Err(error),
        },
    };
    match result {
        Ok(()) => Ok(Output::Nothing),
        Err(error) => Err(deploy::explain(world, job, error, scope).await),
    }
}
