//! What becomes of a deploy: its pods, their health, logs, events and forwarded ports.
//!
//! One watch per namespace (`feed`) serves every resource. It traces each pod and event to the
//! objects above it (`owners`). Each resource's follower picks out its own (`claim`), keeps a task
//! per container log (`tails`) and per local port (`ports`), and reports a `verdict`.

mod claim;
mod container_log;
mod event;
mod feed;
mod owners;
mod pod;
mod ports;
mod tails;
mod verdict;
mod watches;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use itertools::Itertools;
use tokio::sync::{Notify, mpsc, watch};

pub use container_log::{ContainerLog, LogPart};
pub use owners::Owners;
pub use watches::Watches;

use self::{
    claim::{Claim, Relation},
    event::EventView,
    feed::{Feed, FeedUpdate},
    pod::PodView,
    ports::Ports,
    tails::Tails,
    watches::Subject,
};
use super::Cluster;
use crate::{logs::Log, model::*};

/// What `follow` follows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FollowTarget {
    /// The run that applied it.
    pub run: RunId,
    pub spec: Arc<Kubernetes>,
    /// An object needs only its namespace and uid, or a namespace for the extra selectors.
    pub applied: Arc<Applied>,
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
}

impl Cluster {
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
            log,
            pods: HashMap::new(),
            started: HashMap::new(),
            last_ended: None,
            events_shown: HashMap::new(),
            unlisted: 0,
            trouble: None,
        };
        let mut _feeds: Vec<Arc<Feed>>;
        loop {
            let target = targets.borrow_and_update().clone();
            let claim = Claim::new(&target, self.info().context.default_namespace());
            follower.retarget(&claim);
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
            let mut reported = None;
            loop {
                while let Ok(update) = updates.try_recv() {
                    follower.absorb(update, &claim);
                }
                if let Some(workload) = follower.reconcile(&target)
                    && reported.as_ref() != Some(&workload)
                {
                    report(target.run, reported.insert(workload).clone());
                }
                let ours = async {
                    while let Some(update) = updates.recv().await {
                        if follower.absorb(update, &claim) {
                            break;
                        }
                    }
                };
                tokio::select! {
                    Ok(()) = targets.changed() => break,
                    () = progress.notified() => {}
                    () = ours => {}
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
    /// A finished pod's verdict stands after the cluster has cleaned it away.
    last_ended: Option<Arc<PodView>>,
    /// How often each event had happened when it was last logged, by uid.
    events_shown: HashMap<String, i32>,
    /// How many watches have yet to list their pods. Until they have, no pod is known to be gone.
    unlisted: usize,
    /// Why pods cannot be watched at the moment.
    trouble: Option<String>,
    tails: Tails,
    ports: Ports,
}

impl Follower {
    /// The feeds replay what they hold, and that decides anew what each pod is to the target.
    fn retarget(&mut self, claim: &Claim) {
        self.pods.clear();
        self.unlisted = claim.topics.iter().filter(|it| it.subject != Subject::Events).count();
        self.trouble = None;
        self.last_ended.take_if(|pod| claim.relation(pod) != Relation::Current);
    }

    /// False if it is of no concern to this resource.
    fn absorb(&mut self, update: FeedUpdate, claim: &Claim) -> bool {
        match update {
            FeedUpdate::Pod(pod) => {
                let relation = claim.relation(&pod);
                if relation == Relation::Foreign && !self.tails.follows(&pod.summary.uid) {
                    return self.pods.remove(&pod.summary.uid).is_some();
                }
                if relation == Relation::Current && !pod.terminating {
                    self.last_ended.take_if(|ended| ended.age_rank() <= pod.age_rank());
                }
                if relation == Relation::Current && pod.ended_by_itself {
                    self.last_ended = Some(pod.clone());
                }
                self.tails.update(&pod, &claim.logs);
                self.pods.insert(pod.summary.uid.clone(), (pod, relation));
                true
            }
            FeedUpdate::Event(event) => {
                self.show(&event, claim);
                false
            }
            FeedUpdate::Started { pod, container } => {
                self.pods.contains_key(&pod)
                    && self.started.entry(pod).or_default().insert(container)
            }
            FeedUpdate::Gone(uid) => {
                self.started.remove(&uid);
                self.events_shown.remove(&uid);
                self.pods.remove(&uid).is_some()
            }
            FeedUpdate::Listed => {
                self.unlisted -= 1;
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

    fn show(&mut self, event: &EventView, claim: &Claim) {
        let ours = |uid: &String| claim.owns(uid) || self.pods.contains_key(uid);
        if event.lineage.uids.iter().any(ours)
            && self.events_shown.insert(event.uid.clone(), event.count) != Some(event.count)
        {
            if event.warning { self.log.warn(&event.line) } else { self.log.info(&event.line) }
        }
    }

    /// Brings the log streams and forwards in line with the pods. `None` while what there is to
    /// report would be ahead of them.
    fn reconcile(&mut self, target: &FollowTarget) -> Option<Workload> {
        self.tails.reconcile(|uid| self.unlisted > 0 || self.pods.contains_key(uid));
        let claimed = self.pods.values().filter(|(_, relation)| *relation != Relation::Foreign);
        let claimed = claimed.map(|(pod, relation)| {
            (&**pod, *relation, pod.can_serve(self.started.get(&pod.summary.uid)))
        });
        self.ports.reconcile(target, &claimed.collect_vec());

        let current = (self.pods.values())
            .filter(|(pod, relation)| *relation == Relation::Current && !pod.terminating)
            .map(|(pod, _)| &**pod)
            .sorted_by(|a, b| b.age_rank().cmp(&a.age_rank()))
            .collect_vec();
        let judged = current.first().copied().or(self.last_ended.as_deref());
        let mut workload = verdict::judge(target, judged);
        if matches!(workload.health, Health::Completed | Health::Crashed)
            && !current
                .iter()
                .copied()
                .chain(judged)
                .all(|pod| self.tails.has_copied_all_output(pod))
        {
            return None;
        }
        workload.pods = current.iter().map(|pod| pod.summary.clone()).collect();
        workload.containers =
            current.iter().flat_map(|pod| pod.main_containers(&target.applied)).collect();
        workload.warnings.extend(self.trouble.clone());
        self.ports.describe(target, &mut workload).then_some(workload)
    }
}
