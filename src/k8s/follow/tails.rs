//! A resource's log streams: one task per container, which lasts through its restarts.

use std::{
    collections::HashMap,
    mem::replace,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use super::{
    ContainerFilter,
    container_log::{ContainerLog, LogPart},
    pod::{ContainerView, PodView},
};
use crate::{
    k8s::{
        Cluster,
        api::pause_after,
        secrets::{self, WatchedSecret},
    },
    logs::Log,
    model::ContainerState,
    support::children::Tasks,
};

/// Left out unless they are asked for by name, as in Tilt.
const MESHES: [&str; 4] = ["istio-init", "istio-proxy", "linkerd-init", "linkerd-proxy"];

/// A kubelet that is slower than this does not keep a pod from counting as ready.
const FIRST_LINES_WITHIN: Duration = Duration::from_secs(2);

/// The count of runs read that stands for all of them: there will be no more to read.
const ALL: u32 = u32::MAX;

/// A pod's uid, and a container's name.
type Key = (String, String);

fn key(pod: &PodView, container: &ContainerView) -> Key {
    (pod.summary.uid.clone(), container.summary.name.clone())
}

pub struct Tails {
    cluster: Cluster,
    log: Log,
    progress: Arc<Notify>,
    tasks: Tasks<Key, ()>,
    tails: HashMap<Key, Tail>,
}

struct Tail {
    /// It changes once, if its lines come to need their pod's name.
    log: watch::Sender<Log>,
    is_named: bool,
    /// What tells it from the other containers of its pod.
    prefix: String,
    /// The Secrets to hide before its lines are copied.
    secrets: Vec<Arc<WatchedSecret>>,
    /// What it wrote before its stream was opened is awaited, and is not in the log yet.
    is_behind: Arc<AtomicBool>,
    /// The container's latest state, and whether its pod is gone.
    status: watch::Sender<(ContainerView, bool)>,
    /// How many of its runs have been read to their end.
    read: watch::Sender<u32>,
}

impl Tails {
    pub fn new(cluster: Cluster, log: Log, progress: Arc<Notify>) -> Self {
        Self { cluster, log, progress, tasks: Tasks::default(), tails: HashMap::new() }
    }

    pub fn follows(&self, pod: &str) -> bool {
        self.tails.keys().any(|(uid, _)| uid == pod)
    }

    pub fn update(&mut self, pod: &PodView, filter: &ContainerFilter) {
        let shown =
            || pod.containers.iter().filter(|container| filter.shows(&container.summary.name));
        let several = shown().filter(|container| !container.init).count() > 1;
        let is_new = pod.summary.created.as_second() >= self.cluster.since.as_second();
        for container in shown() {
            let name = &container.summary.name;
            let tail = self.tails.entry(key(pod, container)).or_insert_with(|| {
                let prefix =
                    if several || container.init { format!("[{name}] ") } else { String::new() };
                let log = self.log.of_replica(&container.summary.full_name()).prefixed(&prefix);
                let secrets = (pod.secrets.iter().filter(|_| !filter.shows_secrets))
                    .map(|it| self.cluster.watch_secret(&pod.summary.namespace, it, &self.log));
                Tail {
                    log: watch::Sender::new(log),
                    is_named: false,
                    prefix,
                    secrets: secrets.collect(),
                    is_behind: Arc::new((filter.awaits_first_lines && is_new).into()),
                    status: watch::Sender::new((container.clone(), false)),
                    read: watch::Sender::new(0),
                }
            });
            let (before, _) = tail.status.send_replace((container.clone(), false));
            if before.summary.restarts < container.summary.restarts {
                let how =
                    container.exit.as_ref().map(|exit| format!(" It {exit}.")).unwrap_or_default();
                let pod = &pod.summary.name;
                // The cluster keeps the logs of the latest two runs only.
                let how = match container.summary.restarts - before.summary.restarts {
                    1 => how,
                    times => format!("{how} It restarted {times} times, so lines may be missing."),
                };
                self.log.of_replica(&container.summary.full_name()).warn(format!(
                    "Detected container restart. Pod: {pod}. Container: {name}.{how}"
                ));
            }
        }
    }

    /// From now on, the lines of this pod start with its name.
    pub fn name(&mut self, pod: &PodView) {
        for container @ ContainerView { summary, .. } in &pod.containers {
            if let Some(tail) = self.tails.get_mut(&key(pod, container))
                && !replace(&mut tail.is_named, true)
            {
                let prefix = format!("[{}] {}", pod.short_name(), tail.prefix);
                tail.log.send_replace(self.log.of_replica(&summary.full_name()).prefixed(&prefix));
            }
        }
    }

    /// A stream whose pod is gone is left to reach its end.
    pub fn reconcile(&mut self, exists: impl Fn(&str) -> bool) {
        self.tails.retain(|(pod, _), tail| {
            tail.status.send_if_modified(|(_, gone)| !exists(pod) && !replace(gone, true));
            exists(pod) || *tail.read.borrow() != ALL
        });
        self.tasks.reconcile(self.tails.keys().map(|key| (key.clone(), ())), |key, ()| {
            let Tail { log, secrets, is_behind, status, read, .. } = &self.tails[key];
            let (read, progress) = (read.clone(), self.progress.clone());
            let report = move |runs| {
                read.send_replace(runs);
                progress.notify_one();
            };
            let (secrets, is_behind) = (secrets.clone(), is_behind.clone());
            tail(
                self.cluster.clone(),
                secrets,
                is_behind,
                status.subscribe(),
                log.subscribe(),
                report,
            )
        });
    }

    pub fn awaits_first_lines(&self, pod: &PodView) -> bool {
        let started =
            pod.containers.iter().filter(|it| it.summary.state != ContainerState::Waiting);
        started
            .filter_map(|it| self.tails.get(&key(pod, it)))
            .any(|it| it.is_behind.load(Ordering::SeqCst))
    }

    /// Whether all that its ended containers wrote is in the log.
    pub fn has_copied_all_output(&self, pod: &PodView) -> bool {
        let ended = |container: &&ContainerView| container.summary.state == ContainerState::Ended;
        pod.containers.iter().filter(ended).all(|container| {
            let tail = self.tails.get(&key(pod, container));
            tail.is_none_or(|tail| *tail.read.borrow() > container.summary.restarts)
        })
    }
}

impl ContainerFilter {
    fn shows(&self, name: &String) -> bool {
        let wanted = if self.only.is_empty() {
            !MESHES.contains(&&**name)
        } else {
            self.only.contains(name)
        };
        wanted && !self.ignore.contains(name)
    }
}

/// Reads each run of a container in turn. The cluster serves only the latest and the one before.
async fn tail(
    cluster: Cluster,
    secrets: Vec<Arc<WatchedSecret>>,
    is_behind: Arc<AtomicBool>,
    mut status: watch::Receiver<(ContainerView, bool)>,
    mut logs: watch::Receiver<Log>,
    report: impl Fn(u32),
) {
    let log = logs.borrow_and_update().clone();
    let first = status.borrow().0.summary.clone();
    let (namespace, pod) = first.pod.unwrap_or_default();
    let mut source = ContainerLog::new(&cluster.api, &namespace, &pod, &first.name, &log);
    // Its last words say why it is down, and its next try may be minutes away.
    let is_down =
        |container: &ContainerView| !container.is_running() && container.crash().is_some();
    if !is_down(&status.borrow().0) {
        source.skip_until(cluster.since);
    }
    let (mut read, mut failures, mut complaint) = (0, 0, String::new());
    let mut hidden_for = None;
    loop {
        let (container, gone) = status.borrow_and_update().clone();
        let restarts = container.summary.restarts;
        let run = match container.summary.state {
            _ if gone => {
                source.give_up();
                return report(ALL);
            }
            _ if read < restarts && container.waiting.is_none() => Some(LogPart::Previous),
            ContainerState::Running => Some(LogPart::Live),
            ContainerState::Ended if read <= restarts => Some(LogPart::SoFar),
            _ => None,
        };
        let Some(run) = run else {
            let _ = status.changed().await;
            continue;
        };
        // Each run of the container may have got other values.
        if hidden_for.replace(restarts) != Some(restarts) {
            secrets::until_hidden(&secrets, &log).await;
        }
        if logs.has_changed().unwrap_or(false) {
            source.redirect(&logs.borrow_and_update());
        }
        if is_behind.load(Ordering::SeqCst) {
            if run != LogPart::Previous {
                _ = timeout(FIRST_LINES_WITHIN, source.copy(LogPart::SoFar)).await;
            }
            is_behind.store(false, Ordering::SeqCst);
            report(read);
        }
        let result = tokio::select! {
            biased;
            Ok(()) = logs.changed() => {
                source.redirect(&logs.borrow_and_update());
                continue;
            }
            result = source.copy(run) => result,
        };
        if let Err(error) = &result {
            // Other answers only say that the status is behind, and an outage is told elsewhere.
            let lasting = error.is(403) || error.code >= Some(500) && failures > 0;
            if lasting && replace(&mut complaint, error.to_string()) != complaint {
                log.warn(format!("Cannot read the log of pod {pod}: {error}"));
            }
            if error.is(403) {
                return report(ALL);
            }
        }
        // An answer other than the log will not change by asking again and again.
        let settled =
            result.as_ref().map_or_else(|error| error.code.is_some() && failures > 0, |()| true);
        if settled && run != LogPart::Live {
            read = if run == LogPart::Previous { restarts } else { restarts + 1 };
            report(read);
            failures = 0;
            continue;
        }
        if result.is_ok() {
            failures = 0;
        }
        // A live stream ends before the status says that its container has.
        tokio::select! {
            _ = status.changed() => {}
            () = pause_after(failures) => {}
        }
        failures += u32::from(result.is_err());
    }
}
