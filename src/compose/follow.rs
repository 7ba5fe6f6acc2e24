//! Following a service: its state to the engine, its output to the log.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Compose, containers,
    events::{ANSWER_TIMEOUT, Clock, Connection, RETRY},
    status::{self, ContainerStatus},
    tail::{self, Tail},
};
use crate::{logs::Log, model::*, support::diagnostics::crash};

impl Compose {
    /// Until dropped: reports the service's state and streams its log. After each `up`, `run`
    /// changes, and the state is read again and reported under the new id. A container is reported
    /// as ended only once all its output is in the log.
    pub async fn follow(
        &self,
        service: &ComposeService,
        run: watch::Receiver<RunId>,
        log: Log,
        report: impl Fn(RunId, Workload) + Send + Sync + 'static,
    ) {
        let mut connection = self.events.connection();
        let mut follower = Follower {
            compose: self,
            service,
            run,
            log,
            report: Box::new(report),
            last: Default::default(),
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
        Tail { docker: self.docker.clone(), container: id.to_owned(), cursor: cursor.clone(), log }
    }

    pub(super) async fn statuses(
        &self,
        service: &ComposeService,
        clock: Clock,
    ) -> Result<Vec<ContainerStatus>> {
        let inspect =
            containers::inspect(&self.engine, &service.project.name, Some(&service.service));
        let now = clock.now();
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
    last: Option<(RunId, Workload)>,
}

/// By container id: when it last started, and the task that reads its output, until that has ended.
type Tails = HashMap<String, (Timestamp, Option<AbortOnDropHandle<()>>)>;

impl Follower<'_> {
    async fn follow(&mut self, clock: Clock) {
        let mut changes =
            self.compose.events.subscribe(&self.service.project.name, &self.service.service);
        let mut tails = Tails::new();
        loop {
            let run = *self.run.borrow_and_update();
            let was_replacing = *changes.borrow_and_update() > 0;
            let recheck_in = match self.compose.statuses(self.service, clock).await {
                Ok(mut statuses) => {
                    if was_replacing || *changes.borrow() > 0 {
                        statuses.iter_mut().for_each(ContainerStatus::mark_as_replaced);
                    }
                    self.tail(&statuses, &mut tails, clock).await;
                    self.publish(run, &statuses);
                    statuses.iter().filter_map(|status| status.recheck_in).min()
                }
                Err(error) => {
                    self.warn(&format!("{error:#}"));
                    Some(RETRY)
                }
            };
            tokio::select! {
                _ = changes.changed() => {}
                Ok(()) = self.run.changed() => {}
                Some(()) = after(recheck_in) => {}
            }
        }
    }

    async fn tail(&self, statuses: &[ContainerStatus], tails: &mut Tails, clock: Clock) {
        // A removed container's stream is left to run out.
        let is_listed = |id: &String| statuses.iter().any(|status| status.container.id == *id);
        let has_run_out =
            |task: &Option<AbortOnDropHandle<()>>| task.as_ref().is_none_or(|it| it.is_finished());
        for (id, _) in tails.extract_if(|id, (_, task)| !is_listed(id) && has_run_out(task)) {
            self.compose.cursors.lock().remove(&id);
        }

        // One that was only created has no start time.
        for status in statuses.iter().filter(|status| status.started > Timestamp::UNIX_EPOCH) {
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
            let log = if status::replicas(self.service) > 1 {
                self.log.prefixed(&format!("[{name}] "))
            } else {
                self.log.clone()
            };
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

    fn publish(&mut self, run: RunId, statuses: &[ContainerStatus]) {
        let workload = status::workload(self.service, statuses);
        let is_news = self.last.as_ref().is_none_or(|(_, last)| last.message != workload.message);
        for check_output in
            statuses.iter().filter_map(|status| status.check_output.as_ref()).filter(|_| is_news)
        {
            self.log.warn(format!("healthcheck: {}", check_output.trim_end()));
        }
        self.send(run, workload);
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
