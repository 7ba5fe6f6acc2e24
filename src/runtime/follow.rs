//! Follows what a deploy left running, and keeps its containers ready for live updates.

use std::{sync::Arc, time::Instant};

use anyhow::{Result, bail};
use futures::{FutureExt, future::BoxFuture};
use tokio::sync::watch;

use super::{checkouts, endpoints, shared::Shared};
use crate::{
    engine::{Event, Job, WorkloadReport},
    k8s::{Cluster, ContainerFilter, FollowTarget},
    live_update::{Need, Syncer},
    logs::Log,
    model::{
        BuiltImage, ComposeService, Container, Deployed, Health, Kind, Kubernetes, RunId, Workload,
    },
    process::{Mark, Pipes, Scope, Transport},
    support::diagnostics::crash,
};

/// Points a running follower at each new deploy, so that its ports and log streams stay open.
pub enum Follower {
    Pods(watch::Sender<FollowTarget>),
    Service(Box<ComposeService>, watch::Sender<RunId>),
}

impl Follower {
    pub fn start(
        shared: Arc<Shared>,
        job: Job,
        deployed: &Deployed,
        scope: Scope,
    ) -> (Option<Self>, BoxFuture<'static, ()>) {
        let Scope { log, cancel, .. } = scope;
        let report = reporter(shared.clone(), &job);
        let (follower, following) = match job.resource.kind.clone() {
            Kind::Kubernetes(spec) => {
                let (targets, target) = watch::channel(target(&shared, &job, &spec, deployed));
                let following = async move {
                    if let Some(cluster) = shared.systems.connected_cluster() {
                        cluster.follow(target, log, report).await;
                    }
                };
                (Some(Self::Pods(targets)), following.boxed())
            }
            Kind::Compose(service) => {
                let (runs, run) = watch::channel(job.run);
                let follower = Self::Service(service.clone(), runs);
                let following = async move {
                    if let Some(compose) = shared.systems.connected_compose() {
                        let (shared, name) = (shared.clone(), job.name());
                        let recreate = move |run, why| {
                            let report = WorkloadReport::ContainerIsStale(why);
                            shared.report(Event::Workload { resource: name.clone(), run, report });
                        };
                        compose.follow(&service, run, log, report, recreate).await;
                    }
                };
                (Some(follower), following.boxed())
            }
            Kind::Tiltfile(_) | Kind::Local(_) => (None, async {}.boxed()),
        };
        (follower, cancel.run_until_cancelled_owned(following).map(drop).boxed())
    }

    /// False if this deploy is of something else, and needs a follower of its own.
    pub fn retarget(&self, shared: &Shared, job: &Job, deployed: &Deployed) -> bool {
        match (self, &job.resource.kind) {
            (Self::Pods(targets), Kind::Kubernetes(spec)) => {
                targets.send(target(shared, job, spec, deployed)).is_ok()
            }
            (Self::Service(old, runs), Kind::Compose(new)) => {
                old == new && runs.send(job.run).is_ok()
            }
            _ => false,
        }
    }
}

pub fn target(shared: &Shared, job: &Job, spec: &Kubernetes, deployed: &Deployed) -> FollowTarget {
    let mut spec = spec.clone();
    // An extension's plan is made without the settings.
    spec.adopt(job.own_settings());
    spec.port_forwards.retain(|_| !shared.options.no_port_forwards);
    endpoints::move_forwards(&shared.workspace.checkout, &mut spec);
    let mut logs = ContainerFilter {
        shows_secrets: job.options.shows_secrets,
        awaits_first_lines: shared.options.ci,
        ..<_>::default()
    };
    if let Some(asked) = job.object.as_ref().and_then(|it| it.pod_logs()) {
        (logs.only, logs.ignore) =
            (asked.only_containers.to_vec(), asked.ignore_containers.to_vec());
    }
    let (applied, host) = (deployed.applied.clone(), shared.options.host.clone());
    FollowTarget {
        resource: job.name(),
        run: job.run,
        spec: Arc::new(spec),
        applied,
        restarted: deployed.restarted.clone().unwrap_or_default(),
        host,
        logs,
    }
}

fn reporter(shared: Arc<Shared>, job: &Job) -> impl Fn(RunId, Workload) + Send + Sync + use<> {
    let name = job.name();
    move |run, mut workload| {
        crash::test_point("follower");
        let tell = |report| shared.report(Event::Workload { resource: name.clone(), run, report });
        let syncer = shared.syncers.lock().get(&name).filter(|(of, _)| *of == run).cloned();
        // First, so that `ci` and `wait` never see it ready while its files are wrong.
        if let Some((_, syncer)) = syncer {
            let need = syncer.track(&workload.containers);
            let stale = syncer.stale().first().map(why_stale);
            match (need, &stale) {
                (Need::Sync, _) => tell(WorkloadReport::ContainerFellBehind),
                (Need::Replacement, Some(why)) => {
                    tell(WorkloadReport::ContainerIsStale(why.clone()))
                }
                _ => {}
            }
            if let Some(why) = stale.filter(|_| !workload.health.is_failure()) {
                workload.partly_ready = false;
                (workload.health, workload.message) = (Health::Pending, why);
            }
        }
        let unapplied = shared.workspace.checkout.unapplied.lock().get(&name).cloned();
        workload.warnings.extend(unapplied.into_iter().flatten());
        tell(WorkloadReport::Changed(workload));
    }
}

/// Keeps the resource from being ready while a process that was restarted `since` then does not answer.
/// The run does not wait for that, so a slow start never delays the next sync.
pub fn follow_restarts(shared: &Arc<Shared>, job: &Job, since: Instant, log: &Log) {
    let Some((run, syncer)) = shared.syncers.lock().get(&job.resource.name).cloned() else {
        return;
    };
    for (container, answered) in syncer.restarts(since, log) {
        let (shared, name) = (shared.clone(), job.name());
        let tell =
            move |report| shared.report(Event::Workload { resource: name.clone(), run, report });
        tell(WorkloadReport::RestartBegan(container.clone()));
        tokio::spawn(async move {
            if answered.await {
                tell(WorkloadReport::RestartEnded(container));
            }
        });
    }
}

pub fn why_stale(container: &Container) -> String {
    format!("{} holds files of an earlier live update", container.full_name())
}

pub fn renew_syncer(shared: &Shared, job: &Job, deployed: &Deployed) {
    if deployed.restarted.is_some() {
        // The same syncer goes on, since it knows what has changed since the images were built.
        shared.syncers.lock().entry(job.name()).and_modify(|(run, _)| *run = job.run);
    } else if let Some(syncer) = syncer_for(shared, job, &deployed.built) {
        syncer.deployed();
    }
}

/// The syncer of this run's deploy, which takes the place of the one before. Even a resource with no
/// live update has one, since its containers may be from a time when it had.
pub fn syncer_for(shared: &Shared, job: &Job, built: &[BuiltImage]) -> Option<Arc<Syncer>> {
    let only_watches = job.object.as_ref().is_some_and(|object| object.discovers.is_some());
    let mut syncers = shared.syncers.lock();
    let earlier = match syncers.get(&job.resource.name) {
        Some((run, syncer)) if *run == job.run => return Some(syncer.clone()),
        _ => syncers.remove(&job.resource.name).map(|(_, syncer)| syncer),
    };
    let transport = match job.resource.kind {
        _ if checkouts::has_shared_containers(shared, job) => return None,
        Kind::Compose(_) => shared.systems.connected_compose()?.transport(),
        Kind::Kubernetes(_) if !only_watches => {
            Arc::new(PodExec(shared.systems.connected_cluster()?.clone()))
        }
        _ => return None,
    };
    let may_sync = !shared.options.no_live_update;
    let syncer =
        Arc::new(Syncer::new(&job.resource, built, may_sync, transport, earlier.as_deref()));
    syncers.insert(job.name(), (job.run, syncer.clone()));
    Some(syncer)
}

struct PodExec(Cluster);

impl Transport for PodExec {
    fn context_name(&self) -> &str {
        &self.0.info().context.name
    }

    fn exec<'a>(
        &'a self,
        container: &'a Container,
        argv: &'a [String],
    ) -> BoxFuture<'a, Result<Pipes>> {
        self.0.exec(container, argv).boxed()
    }

    fn mark<'a>(&'a self, container: &'a Container, mark: &'a Mark) -> BoxFuture<'a, Result<()>> {
        self.0.mark(container, mark).boxed()
    }

    fn restart<'a>(&'a self, _: &'a Container) -> BoxFuture<'a, Result<()>> {
        async { bail!("restart_container() works only with Docker Compose") }.boxed()
    }
}
