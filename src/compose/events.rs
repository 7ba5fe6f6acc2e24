//! One stream of Docker's events, which tells each service when to look at its containers again.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bollard::{Docker, query_parameters::EventsOptions};
use futures::TryStreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::containers::{NOT_ONE_OFF, PROJECT_LABEL, SERVICE_LABEL};
use crate::support::diagnostics::crash;

/// A quiet stream looks like a dead one, so Docker is asked to end each after this long.
const WINDOW: Duration = Duration::from_secs(20);
/// How late an answer of Docker's may be.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
pub const RETRY: Duration = Duration::from_secs(1);
/// Leaves out the events of each `exec`, which every health check causes. `remove` is Podman's word
/// for `destroy`.
const ACTIONS: [&str; 9] =
    ["create", "start", "die", "destroy", "remove", "rename", "pause", "unpause", "health_status"];

/// The state of the connection. Each new connection is a reason to open every stream anew.
#[derive(Clone, Debug)]
pub enum Connection {
    Opening,
    Open(Clock),
    Lost(String),
}

/// Docker's time, which in a virtual machine is not ours.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    read: Timestamp,
    at: Instant,
    /// When kilter began to use Compose, or a little before.
    pub start: Timestamp,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        self.read + self.at.elapsed()
    }
}

/// For each project and service, a signal. Its value counts the operations of ours that are
/// stopping the service's containers on purpose.
type Signals = Mutex<HashMap<(String, String), watch::Sender<usize>>>;

pub struct Events {
    docker: Docker,
    created: Instant,
    signals: Arc<Signals>,
    stream: OnceLock<(watch::Receiver<Connection>, AbortOnDropHandle<()>)>,
}

/// While this guard lives, kilter is stopping the service's containers, so their end is no crash.
pub struct Replacing(watch::Sender<usize>);

impl Drop for Replacing {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Events {
    pub fn new(docker: Docker) -> Self {
        Self { docker, created: Instant::now(), signals: Arc::default(), stream: OnceLock::new() }
    }

    /// The first call connects.
    pub fn connection(&self) -> watch::Receiver<Connection> {
        let connect = || {
            let (state, connection) = watch::channel(Connection::Opening);
            let listener =
                Listener { docker: self.docker.clone(), signals: self.signals.clone(), state };
            (
                connection,
                AbortOnDropHandle::new(tokio::spawn(crash::vital(listener.run(self.created)))),
            )
        };
        self.stream.get_or_init(connect).0.clone()
    }

    pub fn subscribe(&self, project: &str, service: &str) -> watch::Receiver<usize> {
        self.signal(project, service).subscribe()
    }

    pub fn replacing(&self, project: &str, service: &str) -> Replacing {
        let signal = self.signal(project, service);
        signal.send_modify(|count| *count += 1);
        Replacing(signal)
    }

    fn signal(&self, project: &str, service: &str) -> watch::Sender<usize> {
        self.signals.lock().entry((project.into(), service.into())).or_default().clone()
    }
}

struct Listener {
    docker: Docker,
    signals: Arc<Signals>,
    state: watch::Sender<Connection>,
}

impl Listener {
    async fn run(self, created: Instant) {
        loop {
            let Err(error) = self.listen(created).await;
            self.state.send_replace(Connection::Lost(format!("{error:#}")));
            sleep(RETRY).await;
        }
    }

    async fn listen(&self, created: Instant) -> Result<std::convert::Infallible> {
        let info = timeout(ANSWER_TIMEOUT, self.docker.info()).await.context("no answer")??;
        let read: Timestamp = info.system_time.context("Docker did not tell its time")?.parse()?;
        let clock = Clock { read, at: Instant::now(), start: read - created.elapsed() };
        self.state.send_replace(Connection::Open(clock));

        // Docker replays the events from `since`, so none falls between two streams.
        let mut since = read;
        loop {
            let until = clock.now() + WINDOW;
            timeout(WINDOW + ANSWER_TIMEOUT, self.relay(since, until))
                .await
                .context("no answer")??;
            ensure!(clock.now() + WINDOW / 2 > until, "its stream of events ended");
            since = until - RETRY;
        }
    }

    async fn relay(&self, since: Timestamp, until: Timestamp) -> Result<()> {
        let filter = |key: &str, values: &[&str]| {
            (key.into(), values.iter().map(|it| it.to_string()).collect())
        };
        let filters = [
            filter("type", &["container"]),
            // Before Podman 5.7, a label without a value matches nothing.
            filter("label", &[NOT_ONE_OFF]),
            filter("event", &ACTIONS),
        ];
        let mut events = self.docker.events(Some(EventsOptions {
            since: Some(since.as_second().to_string()),
            until: Some(until.as_second().to_string()),
            filters: Some(filters.into()),
        }));
        while let Some(event) = events.try_next().await? {
            let mut labels = event.actor.and_then(|actor| actor.attributes).unwrap_or_default();
            let key = labels.remove(PROJECT_LABEL).zip(labels.remove(SERVICE_LABEL));
            if let Some(signal) = self.signals.lock().get(&key.unwrap_or_default()) {
                signal.send_modify(|_| {});
            }
        }
        Ok(())
    }
}
