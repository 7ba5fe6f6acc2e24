//! Following a service: its state to the engine, its output to the log.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use futures::future::{OptionFuture, select_all};
use itertools::Itertools;
use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Compose, containers,
    events::{ANSWER_TIMEOUT, Clock, Connection, RETRY},
    published,
    sharing::Tie,
    status::{self, ContainerStatus},
    tail::{self, Tail},
};
use crate::{logs::Log, model::*, support::diagnostics::crash};

/// No event says that another program has let go of a port.
const RIVAL_RECHECK: Duration = Duration::from_secs(2);

impl Compose {
    /// Until dropped: reports the service's state and streams its log. After each `up`, `run`
    /// changes, and the state is read again and reported under the new id. A container is reported
    /// as ended only once all its output is in the log. `recreate` is told why, if the service
    /// needs another `up`.
    pub async fn follow(
        &self,
        service: &ComposeService,
        run: watch::Receiver<RunId>,
        log: Log,
        report: impl Fn(RunId, Workload) + Send + Sync + 'static,
        recreate: impl Fn(RunId, String) + Send + Sync + 'static,
    ) {
        let mut connection = self.events.connection();
        let mut follower = Follower {
            compose: self,
            service,
            run,
            log,
            report: Box::new(report),
            recreate: Box::new(recreate),
            last: None,
            asked_to_recreate: None,
            last_exits: HashMap::new(),
        };
        loop {
            let state = connection.borrow_and_update().clone();
            let work = async {
                match state {
                    Connection::Open(clock) => follower.follow(clock).await,
                    Connection::Lost(why) => follower.warn(&why),
                    Connection::Opening => {}
                }
                std::future::pending().await
            };
            tokio::select! {
                () = work => {}
                _ = connection.changed() => {}
            }
        }
    }

    pub(super) fn tail(&self, id: &str, clock: Clock, log: Log) -> Tail {
        let mut cursors = self.cursors.lock();
        let cursor = cursors.entry(id.to_owned()).or_insert_with(|| tail::cursor_at(clock.start));
        Tail { docker: self.api().clone(), container: id.to_owned(), cursor: cursor.clone(), log }
    }

    pub(super) async fn statuses(
        &self,
        project: &str,
        service: &str,
        now: Timestamp,
    ) -> Result<Vec<ContainerStatus>> {
        let inspect = containers::inspect(&self.engine, project, Some(service));
        let inspected = timeout(ANSWER_TIMEOUT, inspect).await.context("no answer")??;
        Ok(inspected.iter().map(|container| ContainerStatus::new(container, now)).collect())
    }
}

struct Follower<'a> {
    compose: &'a Compose,
    service: &'a ComposeService,
    run: watch::Receiver<RunId>,
    log: Log,
    report: Box<dyn Fn(RunId, Workload) + Send + Sync>,
    recreate: Box<dyn Fn(RunId, String) + Send + Sync>,
    last: Option<(RunId, Workload)>,
    /// In which run, and for which break of its [`Tie`]. An update that fails is not asked for again.
    asked_to_recreate: Option<(RunId, Timestamp)>,
    /// By container id. Docker forgets how a container ended once it runs again.
    last_exits: HashMap<String, String>,
}

/// By container id: when it last started, and the task that reads its output, until that has ended.
type Tails = HashMap<String, (Timestamp, Option<AbortOnDropHandle<()>>)>;

impl Follower<'_> {
    async fn follow(&mut self, clock: Clock) {
        let (compose, service) = (self.compose, self.service);
        let subscribe = |name: &str| compose.events.subscribe(&service.project.name, name);
        let mut changes = subscribe(&service.service);
        let mut others = service.shares().map(|(name, _)| subscribe(name)).collect_vec();
        let mut tails = Tails::new();
        // The run and the containers' starts for which no other program had one of their ports.
        let mut unrivalled = None;
        loop {
            let run = *self.run.borrow_and_update();
            let was_replacing = *changes.borrow_and_update() > 0;
            let recheck_in = match self.look(clock).await {
                Ok((mut statuses, mut tie)) => {
                    if was_replacing || *changes.borrow() > 0 {
                        statuses.iter_mut().for_each(ContainerStatus::mark_as_replaced);
                        if let Tie::Broken(why, _) = tie {
                            tie = Tie::Waits(why);
                        }
                    }
                    self.tail(&statuses, &mut tails, clock).await;
                    let opened = statuses.iter().flat_map(|it| &it.published).copied().collect();
                    let starts = Some((run, statuses.iter().map(|it| it.started).collect_vec()));
                    // Finding a port's holder can mean reading the open files of every process.
                    let rival =
                        if unrivalled == starts { None } else { published::rival(opened).await };
                    unrivalled = starts.filter(|_| rival.is_none());
                    let port_recheck = rival.is_some().then_some(RIVAL_RECHECK);
                    self.publish(run, &statuses, tie, rival);
                    statuses.iter().filter_map(|status| status.recheck_in).chain(port_recheck).min()
                }
                Err(error) => {
                    self.warn(&format!("{error:#}"));
                    Some(RETRY)
                }
            };
            let signals = others.iter_mut().chain([&mut changes]);
            let changed = select_all(signals.map(|signal| Box::pin(signal.changed())));
            tokio::select! {
                _ = changed => {}
                Ok(()) = self.run.changed() => {}
                Some(()) = after(recheck_in) => {}
            }
        }
    }

    async fn look(&self, clock: Clock) -> Result<(Vec<ContainerStatus>, Tie)> {
        let ComposeService { project, service, .. } = self.service;
        let statuses = self.compose.statuses(&project.name, service, clock.now()).await?;
        // What has done its work needs the other service no more.
        let unfinished = statuses.iter().filter(|it| it.health != Health::Completed).collect_vec();
        let tie = timeout(ANSWER_TIMEOUT, self.compose.tie(self.service, &unfinished)).await;
        Ok((statuses, tie.context("no answer")??))
    }

    async fn tail(&self, statuses: &[ContainerStatus], tails: &mut Tails, clock: Clock) {
        // A removed container's stream is left to run out.
        let is_listed = |id: &String| statuses.iter().any(|status| status.container.id == *id);
        let has_run_out =
            |task: &Option<AbortOnDropHandle<()>>| task.as_ref().is_none_or(|it| it.is_finished());
        for (id, _) in tails.extract_if(|id, (_, task)| !is_listed(id) && has_run_out(task)) {
            self.compose.cursors.lock().remove(&id);
        }

        for status in statuses.iter().filter(|status| status.has_started()) {
            let Container { id, name, state, .. } = &status.container;
            let has_ended = *state == ContainerState::Ended;
            let (started, task) = tails.entry(id.clone()).or_default();
            if *started == status.started && !(has_ended && task.is_some()) {
                continue;
            }
            if let Some(earlier) = task.take() {
                earlier.abort();
                earlier.await.ok();
            }
            let mut log = self.log.of_replica(name);
            if status::replicas(self.service) > 1 {
                log = log.prefixed(&format!("[{name}] "));
            }
            let tail = self.compose.tail(id, clock, log);
            *started = status.started;
            match has_ended {
                true => tail.run(false).await,
                false => {
                    *task =
                        Some(AbortOnDropHandle::new(tokio::spawn(crash::inherit(tail.run(true)))))
                }
            }
        }
    }

    fn publish(
        &mut self,
        run: RunId,
        statuses: &[ContainerStatus],
        tie: Tie,
        rival: Option<String>,
    ) {
        let mut workload = status::workload(self.service, statuses);
        workload.parts = self.parts(statuses).into();
        if let Tie::Broken(why, when) = &tie
            && self.asked_to_recreate.replace((run, *when)) != Some((run, *when))
        {
            (self.recreate)(run, why.clone());
        }
        if let Tie::Waits(why) | Tie::Broken(why, _) = tie {
            (workload.health, workload.message) = (Health::Pending, why);
        }
        if let Some(why) = self.compose.started.replacement(self.service, statuses) {
            (workload.health, workload.message) = (Health::Crashed, why);
            // No file may be synced into another's container.
            workload.containers.clear();
        }
        rival.into_iter().for_each(|rival| workload.port_is_taken(rival));
        let is_news = self.last.as_ref().is_none_or(|(_, last)| last.message != workload.message);
        for check_output in
            statuses.iter().filter_map(|status| status.check_output.as_ref()).filter(|_| is_news)
        {
            self.log.warn(format!("healthcheck: {}", check_output.trim_end()));
        }
        self.send(run, workload);
    }

    fn parts(&mut self, statuses: &[ContainerStatus]) -> Vec<Part> {
        let mut earlier = std::mem::take(&mut self.last_exits);
        let part = |status: &ContainerStatus| {
            let id = &status.container.id;
            let exit = status.exit.clone().or(earlier.remove(id)).unwrap_or_default();
            self.last_exits.insert(id.clone(), exit.clone());
            status.part(exit)
        };
        statuses.iter().map(part).collect()
    }

    /// The last known state stands, with a warning.
    fn warn(&mut self, why: &str) {
        let pending =
            || (*self.run.borrow(), Workload { health: Health::Pending, ..Workload::default() });
        let (run, workload) = self.last.clone().unwrap_or_else(pending);
        self.send(
            run,
            Workload { warnings: vec![format!("Docker is unreachable: {why}")], ..workload },
        );
    }

    fn send(&mut self, run: RunId, workload: Workload) {
        let latest = Some((run, workload.clone()));
        if self.last != latest {
            self.last = latest;
            (self.report)(run, workload);
        }
    }
}

pub(super) fn after(wait: Option<Duration>) -> OptionFuture<tokio::time::Sleep> {
    wait.map(sleep).into()
}
