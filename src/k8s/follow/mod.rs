//! What becomes of a deploy: its objects and pods, their health, logs, events and forwarded ports.
//!
//! One watch per namespace and kind (`feed`) serves every resource. It traces each pod and event to
//! the objects above it (`owners`). Each resource's follower picks out its own pods (`claim`) and
//! `objects`, keeps a task per container log (`tails`) and per local port (`ports`), and reports a
//! `verdict`.

mod ahead;
mod claim;
mod container_log;
mod event;
mod feed;
mod first_status;
mod objects;
mod owners;
mod parts;
mod pod;
mod ports;
mod restart;
mod tails;
mod verdict;
mod watches;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::sleep,
};

pub use container_log::{ContainerLog, LogPart};
pub use owners::Owners;
pub use watches::Watches;

use self::{
    claim::{Claim, Relation},
    event::EventView,
    feed::{Feed, FeedUpdate},
    objects::{Objects, without_offspring},
    pod::{ContainerView, PodView},
    ports::Ports,
    tails::Tails,
    verdict::{Evidence, Judgement},
    watches::Topic,
};
use super::{Cluster, manifest::is_a};
use crate::{logs::Log, model::*};

/// What `follow` follows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FollowTarget {
    pub resource: Name,
    /// The run that applied it.
    pub run: RunId,
    pub spec: Arc<Kubernetes>,
    /// An object needs only its namespace and uid, or a namespace for the extra selectors.
    pub applied: Arc<Applied>,
    pub restarted: Restarted,
    /// Where a forward with no host of its own binds. Empty for loopback.
    pub host: String,
    pub logs: ContainerFilter,
}

/// Whose logs are streamed. By default: all but the containers of service meshes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerFilter {
    /// Empty for all.
    pub only: Vec<String>,
    pub ignore: Vec<String>,
    /// The Secrets that they read are not hidden.
    pub shows_secrets: bool,
    /// A new pod is not ready before the log has what it has written so far. `ci` ends at that moment.
    pub awaits_first_lines: bool,
}

impl Cluster {
    /// Says that this run is about to deploy the resource, so that what it deletes and makes anew
    /// is not taken for deleted from outside.
    pub fn expect_deploy(&self, resource: Name, run: RunId) {
        self.watches.deploys.lock().insert(resource, run);
    }

    fn is_superseded(&self, target: &FollowTarget) -> bool {
        self.watches.deploys.lock().get(&target.resource).is_some_and(|run| *run > target.run)
    }

    /// Until dropped: reports the state of the target's pods (tagged with its `run`), streams their
    /// logs and events, and forwards its ports. Local ports stay open from one target to the next.
    pub async fn follow(
        &self,
        mut targets: watch::Receiver<FollowTarget>,
        log: Log,
        report: impl Fn(RunId, Workload) + Send + Sync + 'static,
    ) {
        let progress = Arc::new(Notify::new());
        let mut follower = Follower {
            tails: Tails::new(self.clone(), log.clone(), progress.clone()),
            ports: Ports::new(self.api.clone(), log.clone(), progress.clone()),
            objects: Objects::new(self.api.clone(), log.clone()),
            log,
            pods: HashMap::new(),
            started: HashMap::new(),
            finished: HashMap::new(),
            events_shown: HashMap::new(),
            failed_probes: HashMap::new(),
            deletions_shown: Vec::new(),
            unlisted: HashSet::new(),
            trouble: None,
            awaited_pods: 0,
        };
        let mut _feeds: Vec<Arc<Feed>>;
        'targets: loop {
            let mut target = targets.borrow_and_update().clone();
            target.applied = Arc::new(without_offspring(&target.applied));
            let claim = Claim::new(&target, self.info().context.default_namespace());
            follower.retarget(&target, &claim);
            for object in &target.applied.objects {
                self.watches.owners.learn(&object.id, &object.live);
            }
            let (subscriber, mut updates) = mpsc::unbounded_channel();
            // The old feeds are let go only now, so that those still needed keep running.
            _feeds = claim
                .topics
                .iter()
                .map(|it| self.watches.subscribe(self, it, &subscriber))
                .collect();
            let objects = follower.objects.all_mut();
            self.watches.first_statuses.learn(&self.api, objects, &target.spec.ready_when).await;
            let mut reported = None;
            loop {
                while let Ok(update) = updates.try_recv() {
                    follower.absorb(update, &claim);
                }
                let now = self.now();
                if let Some(workload) =
                    follower.reconcile(&target, self.is_superseded(&target), now)
                    && reported.as_ref() != Some(&workload)
                {
                    report(target.run, reported.insert(workload).clone());
                }
                follower.objects.poll_unwatched();
                let deadline = follower.next_deadline(now);
                let mut passed = pin!(OptionFuture::from(deadline.map(sleep)));
                loop {
                    tokio::select! {
                        Ok(()) = targets.changed() => continue 'targets,
                        () = progress.notified() => break,
                        Some(()) = &mut passed, if deadline.is_some() => break,
                        Some(reading) = follower.objects.next_reading() => {
                            if !self.is_superseded(&target) {
                                follower.objects.absorb(reading);
                            }
                            break;
                        }
                        Some(update) = updates.recv() => {
                            if follower.absorb(update, &claim) {
                                break;
                            }
                        }
                    }
                }
            }
        }
    }
}

struct Follower {
    log: Log,
    /// By uid: every pod that this target or an earlier one has claimed, until it is gone.
    pods: HashMap<String, (Arc<PodView>, Relation)>,
    /// By the uid of their pod, the containers that are known to have started.
    started: HashMap<String, HashSet<String>>,
    /// A finished pod's verdict stands after the cluster has cleaned it away. These are by uid.
    finished: HashMap<String, Arc<PodView>>,
    objects: Objects,
    deletions_shown: Vec<String>,
    /// How often each event had happened when it was last logged, by uid.
    events_shown: HashMap<String, i32>,
    /// By the uid of its pod, what a probe last said. Only events tell.
    failed_probes: HashMap<String, String>,
    /// The watches that have yet to list their pods. Until they have, no pod is known to be gone.
    unlisted: HashSet<Topic>,
    /// Why pods cannot be watched at the moment.
    trouble: Option<String>,
    /// How many pods must be back after a restart. Zero once they have been.
    awaited_pods: usize,
    tails: Tails,
    ports: Ports,
}

impl Follower {
    /// The feeds replay what they hold, and that decides anew what each pod is to the target.
    fn retarget(&mut self, target: &FollowTarget, claim: &Claim) {
        self.pods.clear();
        self.objects.retarget(&target.applied);
        self.unlisted = claim.topics.iter().filter(|it| it.is_of_pods()).cloned().collect();
        self.trouble = None;
        let is_judged = target.spec.pod_readiness != PodReadiness::Ignore;
        self.awaited_pods = if is_judged { target.restarted.uncounted } else { 0 };
        self.finished.retain(|_, pod| claim.relation(pod) == Relation::Current);
    }

    /// False if it is of no concern to this resource.
    fn absorb(&mut self, update: FeedUpdate, claim: &Claim) -> bool {
        match update {
            FeedUpdate::Pod(pod) => {
                let relation = claim.relation(&pod);
                if relation == Relation::Foreign && !self.tails.follows(&pod.summary.uid) {
                    return self.pods.remove(&pod.summary.uid).is_some();
                }
                if relation == Relation::Current && pod.ended_by_itself {
                    self.finished.insert(pod.summary.uid.clone(), pod.clone());
                }
                if pod.terminating {
                    // That is how the end of a bare pod shows, or of an owner that is not watched.
                    self.objects.check(|object| {
                        object.uid == pod.summary.uid
                            || (!object.is_watched && pod.lineage.uids.contains(&object.uid))
                    });
                }
                if pod.is_ready() {
                    self.failed_probes.remove(&pod.summary.uid);
                }
                self.tails.update(&pod, &claim.logs);
                self.pods.insert(pod.summary.uid.clone(), (pod, relation));
                true
            }
            FeedUpdate::Object(object) => self.objects.see(&object),
            FeedUpdate::Event(event) => {
                self.show(&event, claim);
                let failed = event.failed_probe.clone().filter(|_| self.is_ours(&event, claim));
                failed.is_some_and(|(pod, said)| {
                    self.failed_probes.insert(pod, said.clone()) != Some(said)
                })
            }
            FeedUpdate::Started { pod, container } => {
                self.pods.contains_key(&pod)
                    && self.started.entry(pod).or_default().insert(container)
            }
            FeedUpdate::Gone(uid) => {
                self.started.remove(&uid);
                self.events_shown.remove(&uid);
                self.failed_probes.remove(&uid);
                self.objects.check(|object| object.uid == uid);
                let was_ours = self.pods.remove(&uid).is_some();
                if was_ours {
                    self.forget_finished_pods();
                }
                was_ours
            }
            FeedUpdate::Listed(topic) => {
                self.objects.listed(&topic);
                let was_awaited = self.unlisted.remove(&*topic);
                if was_awaited && self.unlisted.is_empty() {
                    self.objects.pods_listed(|uid| self.pods.contains_key(uid));
                }
                was_awaited
            }
            FeedUpdate::Refused(topic) => {
                self.objects.refused(&topic);
                true
            }
            FeedUpdate::Trouble(trouble) => {
                if let Some(trouble) = &trouble {
                    self.log.warn(trouble);
                }
                self.trouble = trouble;
                true
            }
        }
    }

    /// A CronJob or an operator makes pods without end. Of those that are gone, only the newest
    /// matters, except to a Job, which counts them.
    fn forget_finished_pods(&mut self) {
        let newest = self.finished.values().max_by_key(|pod| pod.age_rank()).cloned();
        let is_counted = |pod: &PodView| {
            let mut tasks =
                self.objects.iter().filter(|it| is_a(&it.id, "Job") || is_a(&it.id, "Pod"));
            tasks.any(|task| pod.lineage.uids.contains(&task.uid))
        };
        self.finished.retain(|uid, pod| {
            self.pods.contains_key(uid)
                || newest.as_ref().is_some_and(|newest| Arc::ptr_eq(newest, pod))
                || is_counted(pod)
        });
    }

    /// No event marks the moment at which a restarted container has stayed up for long enough, or at
    /// which the wait for an object's first status ends.
    fn next_deadline(&self, now: Timestamp) -> Option<Duration> {
        let containers = self.pods.values().flat_map(|(pod, _)| &pod.containers);
        let statuses =
            self.objects.iter().filter_map(|it| it.status_due_at().or(it.answer_due_at()));
        let all = containers.filter_map(ContainerView::steady_at).chain(statuses);
        let next = all.filter(|at| *at > now).min()?;
        Some(next.duration_since(now).unsigned_abs())
    }

    /// Once several pods run side by side, each line says whose it is. A pod and its successor do not count.
    fn name_replicas(&mut self) {
        let pods = self.pods.values().filter(|(pod, relation)| {
            *relation == Relation::Current && !pod.terminating && !pod.ended_by_itself
        });
        if pods.clone().count() > 1 {
            pods.for_each(|(pod, _)| self.tails.name(pod));
        }
    }

    fn show(&mut self, event: &EventView, claim: &Claim) {
        if self.is_ours(event, claim)
            && self.events_shown.insert(event.uid.clone(), event.count) != Some(event.count)
        {
            if event.warning { self.log.warn(&event.line) } else { self.log.info(&event.line) }
        }
    }

    fn is_ours(&self, event: &EventView, claim: &Claim) -> bool {
        event.lineage.uids.iter().any(|uid| claim.owns(uid) || self.pods.contains_key(uid))
    }

    /// Brings the log streams and forwards in line with the pods. `None` while what there is to
    /// report would be ahead of them.
    fn reconcile(
        &mut self,
        target: &FollowTarget,
        is_superseded: bool,
        now: Timestamp,
    ) -> Option<Workload> {
        self.tails.reconcile(|uid| !self.unlisted.is_empty() || self.pods.contains_key(uid));
        let claimed = self.pods.values().filter(|(_, relation)| *relation != Relation::Foreign);
        let claimed = claimed.map(|(pod, relation)| {
            (&**pod, *relation, pod.can_serve(self.started.get(&pod.summary.uid)))
        });
        self.ports.reconcile(target, &claimed.collect_vec());
        self.name_replicas();

        let staying = (self.pods.values())
            .filter(|(pod, relation)| *relation != Relation::Foreign && !pod.terminating)
            .map(|(pod, relation)| (&**pod, *relation));
        let finished = self.finished.values().map(|pod| (&**pod, Relation::Current));
        let evidence = Evidence {
            target,
            objects: self.objects.iter().collect(),
            pods: (staying.clone().chain(finished))
                .unique_by(|(pod, _)| &pod.summary.uid)
                .sorted_by_key(|(pod, _)| Reverse(pod.age_rank()))
                .collect(),
            has_all_pods: self.unlisted.is_empty() || self.trouble.is_some(),
            is_superseded,
            now,
        };
        let Judgement { mut workload, deletions } = verdict::judge(&evidence);
        let news = deletions.iter().filter(|line| !self.deletions_shown.contains(line));
        news.for_each(|line| self.log.warn(line));
        self.deletions_shown = deletions;

        // `ci` may end on this report, so the last words of what has ended go first.
        let is_final =
            matches!(workload.health, Health::Completed | Health::Crashed | Health::Failing);
        let mut ended = (evidence.pods.iter())
            .filter(|(pod, it)| *it == Relation::Current && (is_final || pod.ended_by_itself));
        if !ended.all(|(pod, _)| self.tails.has_copied_all_output(pod)) {
            return None;
        }
        let mut ready = evidence.pods.iter().filter(|_| workload.health == Health::Ready);
        if ready.any(|(pod, _)| self.tails.awaits_first_lines(pod)) {
            return None;
        }
        let current = (staying.filter(|(_, relation)| *relation == Relation::Current))
            .map(|(pod, _)| pod)
            .sorted_by_key(|pod| Reverse(pod.age_rank()))
            .collect_vec();
        let mut unready = current.iter().filter(|pod| !pod.is_ready());
        let said = unready.find_map(|pod| self.failed_probes.get(&pod.summary.uid));
        // With no crash, it is failing only because its rollout has run out of time.
        let has_crashed =
            current.iter().flat_map(|pod| &pod.containers).any(|it| it.crash().is_some());
        let is_cause = workload.health == Health::Starting
            || workload.health == Health::Failing && !has_crashed;
        if let Some(said) = said.filter(|_| is_cause) {
            workload.message = format!("{said:.300} ({})", workload.message);
        }
        if current.len() >= self.awaited_pods {
            self.awaited_pods = 0;
        } else if workload.admits_dependents() {
            (workload.health, workload.partly_ready) = (Health::Pending, false);
            workload.message = format!("{} of {} pods are back", current.len(), self.awaited_pods);
        }
        workload.pods = current.iter().map(|pod| pod.summary.clone()).collect();
        workload.containers =
            current.iter().flat_map(|pod| pod.main_containers(&target.applied)).collect();
        let known = self.pods.values().map(|(pod, relation)| (&**pod, *relation));
        workload.parts = parts::of(known, &self.objects, now).into();
        workload.warnings.extend(self.trouble.clone());
        self.ports.describe(target, &mut workload).then_some(workload)
    }
}
