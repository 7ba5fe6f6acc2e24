//! Turns each effect into a task, and keeps what is needed to end it.
//!
//! A panic in a resource's task fails that resource and nothing else.

use std::{collections::HashMap, sync::Arc, time::Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    checkouts, deploy,
    down::GoodLoad,
    follow::{self, Follower},
    images, local, remove, restart,
    shared::Shared,
    systems,
};
use crate::{
    engine::{
        Effect, Event, Failure, Job, LogLine, Removal, RunReport, RunResult, Work, WorkloadReport,
    },
    logs::Source,
    model::{Deployed, Health, Kind, Name, RunId, Workload},
    process::Scope,
    support::diagnostics::crash,
};

pub struct Tasks {
    pub shared: Arc<Shared>,
    /// The latest run of each resource.
    runs: HashMap<Name, CancellationToken>,
    supervisors: HashMap<Name, Supervisor>,
    /// Ends the work that nothing waits for: connecting, pruning, sitting out an outage.
    quitting: CancellationToken,
    /// Ends the removals too, and a `down`.
    pub hurried: CancellationToken,
    /// Ends every run and supervisor. Only after a crash are any left for it to end.
    finishing: CancellationToken,
    all: TaskTracker,
}

/// The task that runs a resource's server, or follows its pods or containers.
struct Supervisor {
    cancel: CancellationToken,
    task: JoinHandle<()>,
    follower: Option<Follower>,
    /// The run whose workload it looks after, which changes when the follower is retargeted.
    run: Arc<Mutex<RunId>>,
}

impl Supervisor {
    async fn stop(self) {
        self.cancel.cancel();
        let _ = self.task.await;
    }
}

impl Tasks {
    pub fn new(shared: Arc<Shared>) -> Self {
        let (runs, supervisors, quitting, hurried, finishing, all) = Default::default();
        Self { shared, runs, supervisors, quitting, hurried, finishing, all }
    }

    pub fn perform(&mut self, effect: Effect) {
        let shared = self.shared.clone();
        match effect {
            Effect::Run(job, work) => {
                let scope = self.scope(&job, Source::Build);
                self.runs.insert(job.name(), scope.cancel.clone());
                shared.watcher.iter().for_each(|watcher| watcher.run_begins(&job.resource.name));
                self.all.spawn(run(shared, job, work, scope));
            }
            Effect::Cancel(name) => {
                self.runs.get(&name).into_iter().for_each(CancellationToken::cancel)
            }
            Effect::Supervise(job, deployed) => self.supervise(job, deployed),
            Effect::Remove(removal) => self.remove(removal),
            Effect::Watch(key, spec) => {
                if let Some(watcher) = &shared.watcher {
                    watcher.set(key, spec);
                }
            }
            Effect::EndBursts(name) => shared.watcher.iter().for_each(|it| it.end_bursts(&name)),
            Effect::ConfigureWatcher(settings) => {
                shared.watcher.iter().for_each(|it| it.configure(settings))
            }
            Effect::Connect(system) => self.chore(crash::vital(systems::connect(shared, system))),
            Effect::Log(name, line) => {
                let log = shared.workspace.store.log(&name, Source::Build);
                match line {
                    LogLine::RunStarted(run) => log.run_started(&run),
                    LogLine::RunEnded(run) => log.run_ended(&run),
                    LogLine::Info(text) => log.info(text),
                    LogLine::Warning(text) => log.warn(text),
                    LogLine::Error(text) => log.error(text),
                }
            }
            Effect::Abandon => self.quitting.cancel(),
            Effect::Hurry => self.hurry(),
        }
    }

    pub fn hurry(&self) {
        self.hurried.cancel();
        self.shared.workspace.host.hurry();
    }

    fn scope(&self, job: &Job, source: Source) -> Scope {
        Scope { cancel: self.finishing.child_token(), ..self.shared.scope(job, source) }
    }

    fn supervise(&mut self, job: Job, deployed: Deployed) {
        let (shared, name) = (self.shared.clone(), job.name());
        follow::renew_syncer(&shared, &job, &deployed);
        if let Some(Supervisor { follower: Some(follower), run, .. }) = self.supervisors.get(&name)
            && follower.retarget(&shared, &job, &deployed)
        {
            *run.lock() = job.run;
            return;
        }
        let scope = self.scope(&job, Source::Runtime);
        let (cancel, run) = (scope.cancel.clone(), Arc::new(Mutex::new(job.run)));
        let fail = fail_workload(shared.clone(), job.clone(), run.clone());
        let (follower, work) = match job.resource.kind {
            Kind::Local(_) => (None, local::serve(shared, job, scope).boxed()),
            _ => Follower::start(shared, job, &deployed, scope),
        };
        let earlier = self.supervisors.remove(&name);
        let task = self.all.spawn(async move {
            if let Some(earlier) = earlier {
                earlier.stop().await;
            }
            if let Err(panic) = crash::contain(work).await {
                fail(panic.report());
            }
        });
        self.supervisors.insert(name, Supervisor { cancel, task, follower, run });
    }

    fn remove(&mut self, removal: Removal) {
        let (shared, name) = (self.shared.clone(), removal.job.name());
        self.runs.remove(&name);
        let supervisor = removal.stop.then(|| self.supervisors.remove(&name)).flatten();
        let (cancel, quitting) = (self.hurried.child_token(), self.quitting.clone());
        self.all.spawn(async move {
            if let Some(supervisor) = supervisor {
                shared.syncers.lock().remove(&name);
                supervisor.stop().await;
            }
            let scope = Scope { cancel, ..shared.scope(&removal.job, Source::Build) };
            let undeploy = remove::undeploy(&shared.systems, &removal, &scope, &quitting);
            if let Err(panic) = crash::contain(undeploy).await {
                scope.log.error(panic.report());
            }
            if removal.stop {
                shared.workspace.checkout.holdings.release(&name);
            }
            shared.report(Event::Removed { resource: name });
        });
    }

    pub fn prune_if_due(&mut self) {
        if let Some(prune) = images::prune_if_due(&self.shared) {
            self.chore(prune);
        }
    }

    fn chore(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.all.spawn(self.quitting.clone().run_until_cancelled_owned(work));
    }

    /// Stops whatever still runs, with its grace period, and waits for it.
    pub async fn finish(&self) {
        self.quitting.cancel();
        self.finishing.cancel();
        self.all.close();
        self.all.wait().await;
        self.hurried.run_until_cancelled(self.shared.builds.finish()).await;
    }
}

/// What to call with the report of a supervisor's panic.
fn fail_workload(shared: Arc<Shared>, job: Job, run: Arc<Mutex<RunId>>) -> impl FnOnce(String) {
    move |message| {
        shared.scope(&job, Source::Runtime).log.error(&message);
        let report = match job.resource.kind {
            // The panic has dropped the server's process, which kills it.
            Kind::Local(_) => WorkloadReport::ServerExited { success: false, message },
            _ => WorkloadReport::Changed(Workload {
                health: Health::Crashed,
                message,
                ..Workload::default()
            }),
        };
        shared.report(Event::Workload { resource: job.name(), run: *run.lock(), report });
    }
}

async fn run(shared: Arc<Shared>, job: Job, work: Work, scope: Scope) {
    // The resource's watches must be live before its files are read.
    scope.cancel.run_until_cancelled(shared.flush()).await;
    let began = Instant::now();
    let result = crash::contain(perform(&shared, &job, work, &scope)).await;
    follow::follow_restarts(&shared, &job, began, &scope.log);
    let result = result.unwrap_or_else(|panic| Err(Failure::Error(panic.report())));
    // What the run wrote reaches every watch before anything that waited for it starts.
    scope.cancel.run_until_cancelled(shared.flush()).await;
    shared.report_run(&job, RunReport::Ended(result));
}

async fn perform(
    shared: &Shared,
    job: &Job,
    work: Work,
    scope: &Scope,
) -> Result<RunResult, Failure> {
    crash::test_point("run");
    if matches!(work, Work::Update(_) | Work::Build(_))
        && let Err(error) = checkouts::admit(shared, job, scope).await
    {
        return Err(deploy::explain(shared, job, error, scope).await);
    }
    let result = match (&job.resource.kind, work) {
        (Kind::Tiltfile(tiltfile), _) => {
            let loaded = shared.workspace.load(tiltfile, scope).await;
            shared.good_loads.lock().extend(GoodLoad::of(&loaded).map(|it| (job.name(), it)));
            return Ok(RunResult::Loaded(Box::new(loaded)));
        }
        (_, Work::Sync(files)) => deploy::sync(shared, job, &files, scope).await,
        (_, Work::Restart { deployed, is_synced }) => {
            match restart::restart(shared, job, &deployed, is_synced, scope).await {
                Ok(deployed) => return Ok(RunResult::Deployed(deployed)),
                Err(error) => Err(error),
            }
        }
        (_, Work::Build(recipe)) => images::build_all(shared, job, &recipe, scope).await.map(drop),
        (Kind::Local(it), Work::Update(recipe)) => {
            local::update(shared, job, it, recipe.first, scope).await
        }
        (_, Work::Update(recipe)) => match deploy::update(shared, job, &recipe, scope).await {
            Ok(deployed) => return Ok(RunResult::Deployed(deployed)),
            Err(error) => Err(error),
        },
    };
    match result {
        Ok(()) => Ok(RunResult::Nothing),
        Err(error) => Err(deploy::explain(shared, job, error, scope).await),
    }
}
