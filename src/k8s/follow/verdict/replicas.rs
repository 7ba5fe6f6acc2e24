//! The finding on a workload that keeps a number of like pods running: a Deployment, StatefulSet,
//! DaemonSet, ReplicaSet or ReplicationController.

use itertools::Itertools;
use serde_json::Value;

use super::{Evidence, Finding, is_good, no_pod_yet, worst};
use crate::{
    k8s::{
        follow::{claim::Relation, objects::Tracked, pod::PodView},
        manifest::{condition, find_condition, is_held_back, is_observed, text},
    },
    model::{Deploy, Health},
};

impl Evidence<'_> {
    pub(super) fn replicated(&self, object: &Tracked, pods: &[(&PodView, Relation)]) -> Finding {
        let (id, live) = (&object.id, &*object.live);
        // An evicted pod lingers beside its successor.
        let (ended, alive): (Vec<_>, Vec<_>) = pods.iter().partition(|(it, _)| it.ended_by_itself);
        let wanted = match &*id.kind {
            "DaemonSet" if is_observed(live) => number(&live["status"]["desiredNumberScheduled"]),
            "DaemonSet" => alive.len().max(1),
            _ => live["spec"]["replicas"].as_u64().map_or(1, |count| count as usize),
        };
        match (wanted, &*id.kind) {
            (0, "DaemonSet") => {
                return Finding::trouble(Health::Ready, format!("no node suits {id}"));
            }
            (0, _) => return Finding::new(Health::Ready, format!("{id} is scaled to 0")),
            _ => {}
        }
        let replicas = (alive.iter().copied())
            .filter(|(pod, relation): &&(&PodView, Relation)| {
                *relation == Relation::Current || is_held_back(live, &pod.summary.name)
            })
            .take(self.most_that_are_current(object, &alive))
            .map(|(pod, _)| (*pod, self.pod(pod)))
            .collect_vec();
        let last_failure = ended.iter().find(|(pod, relation): &&&(&PodView, Relation)| {
            *relation == Relation::Current && pod.summary.phase == "Failed"
        });
        if let Some((pod, _)) = last_failure.filter(|_| replicas.is_empty()) {
            return self.pod(pod).with_health(Health::Failing);
        }
        let has_older = replicas.len() < alive.len();
        // While an older pod runs, a new one that finds no room may be waiting for its place.
        let is_placed = |pod: &PodView| !pod.is_unschedulable;
        let is_rolled_out = alive.iter().filter(|(pod, _)| is_placed(pod)).count()
            == replicas.iter().filter(|(pod, _)| is_placed(pod)).count();
        let finding = together(replicas, wanted, &format!("replicas of {id}"), is_rolled_out);
        match self.obstacle(object, has_older) {
            Some(obstacle) if !is_good(finding.health) && finding.troubles.is_empty() => {
                Finding { partly_ready: finding.partly_ready, ..obstacle }
            }
            _ => finding,
        }
    }

    /// The pods of a set that a command applied are known as current only by their images. Its
    /// status tells of any other edit, and does so long before a new pod is ready.
    fn most_that_are_current(&self, set: &Tracked, pods: &[&(&PodView, Relation)]) -> usize {
        let by_command = matches!(self.target.spec.deploy, Deploy::Custom(_));
        let held_back = pods.iter().filter(|(pod, _)| is_held_back(&set.live, &pod.summary.name));
        let status = &set.live["status"];
        match &*set.id.kind {
            _ if !by_command => usize::MAX,
            "StatefulSet" | "DaemonSet" if !is_observed(&set.live) => 0,
            "StatefulSet" => number(&status["updatedReplicas"]) + held_back.count(),
            "DaemonSet" => number(&status["updatedNumberScheduled"]),
            _ => usize::MAX,
        }
    }

    /// Why its controller does not make the pods that are missing.
    fn obstacle(&self, object: &Tracked, has_older_pods: bool) -> Option<Finding> {
        let (id, live) = (&object.id, &*object.live);
        let progress = find_condition(live, "Progressing").filter(|_| is_observed(live));
        let (health, cause) = if let Some(refusal) = condition(live, "ReplicaFailure") {
            (Health::Pending, format!("cannot make a pod: {}", text(refusal, "/message")))
        } else if progress.is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded") {
            (Health::Failing, "is not ready within its progressDeadlineSeconds".into())
        } else if live["spec"]["paused"] == true {
            (Health::Pending, "is paused".into())
        } else if has_older_pods && live["spec"]["updateStrategy"]["type"] == "OnDelete" {
            let cause = "keeps pods of an earlier template, as its updateStrategy is OnDelete";
            // A trigger recreates only what kilter applies itself.
            let other_way = match self.target.spec.deploy {
                Deploy::Custom(_) => String::new(),
                _ => format!(", or run {}", self.trigger_command()),
            };
            (Health::Pending, format!("{cause}. Delete them{other_way}"))
        } else {
            return None;
        };
        Some(Finding::trouble(health, format!("{id} {cause}")))
    }
}

/// Pods of which `wanted` must be ready. Beside a ready one, those that find no room may be excused,
/// along with any that the controller would only make after them.
pub fn together(
    pods: Vec<(&PodView, Finding)>,
    wanted: usize,
    what: &str,
    may_excuse: bool,
) -> Finding {
    let ready = pods.iter().filter(|(_, finding)| is_good(finding.health)).count();
    let (excused, counted): (Vec<_>, Vec<_>) =
        pods.into_iter().partition(|(pod, _)| may_excuse && ready > 0 && pod.is_unschedulable);
    let mut finding =
        worst(counted.iter().map(|(_, finding)| finding)).cloned().unwrap_or_else(no_pod_yet);
    let has_enough = ready >= wanted || (!excused.is_empty() && ready == counted.len());
    finding.health = match finding.health {
        health if health.is_failure() || (has_enough && is_good(health)) => health,
        _ if has_enough => Health::Ready,
        _ if ready > 0 => Health::Starting,
        health => health,
    };
    finding.partly_ready = ready > 0;
    if wanted > 1 {
        let count = format!("{ready} of {wanted} {what} are ready");
        finding.message = match finding.troubles.first() {
            Some(trouble) => format!("{trouble}; {count}"),
            None => count,
        };
    }
    finding.troubles.extend(excused.into_iter().take(1).flat_map(|(_, it)| it.troubles));
    finding
}

fn number(count: &Value) -> usize {
    count.as_u64().unwrap_or(0) as usize
}
