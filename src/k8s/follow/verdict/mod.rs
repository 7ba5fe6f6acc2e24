//! A resource's health, and the reason in words. All that is known of its objects and pods comes
//! in. Each of them gives a finding, and the worst finding decides.
//!
//! The rules follow kstatus (kubernetes-sigs/cli-utils), but count pods where those tell sooner than
//! a controller's status, and are lenient with what a small cluster lacks.

mod custom;
mod job;
mod pod;
mod replicas;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;

use super::{FollowTarget, claim::Relation, objects::Tracked, pod::PodView};
use crate::{
    k8s::manifest::{is_a, is_built_in, template_pointer},
    model::{Deploy, Health, Name, PodReadiness, Workload},
};

/// All that a verdict rests on.
pub struct Evidence<'a> {
    pub target: &'a FollowTarget,
    pub objects: Vec<&'a Tracked>,
    /// Newest first. A pod that is being deleted is left out, unless it had finished by then.
    pub pods: Vec<(&'a PodView, Relation)>,
    /// False while there may be pods that are not among `pods` yet.
    pub has_all_pods: bool,
    /// A later run has begun to deploy, so a change to the objects may be kilter's own.
    pub is_superseded: bool,
    /// By the cluster's clock.
    pub now: Timestamp,
}

/// What one object, pod or group of pods has to say.
#[derive(Clone)]
struct Finding {
    health: Health,
    message: String,
    /// What is wrong, as opposed to not there yet.
    troubles: Vec<String>,
    /// It is not ready, but one of its replicas is.
    partly_ready: bool,
}

#[derive(Default)]
struct Findings {
    /// These decide the resource's health.
    binding: Vec<Finding>,
    /// These only warn.
    advisory: Vec<Finding>,
    deletions: Vec<String>,
}

pub struct Judgement {
    /// With its `health`, `message`, `partly_ready` and `warnings`.
    pub workload: Workload,
    /// A line for the log about each object that was deleted or replaced from outside.
    pub deletions: Vec<String>,
}

pub fn judge(evidence: &Evidence) -> Judgement {
    let readiness = evidence.target.spec.pod_readiness;
    let Findings { mut binding, mut advisory, deletions } = evidence.findings();
    if readiness == PodReadiness::Ignore {
        advisory.append(&mut binding);
    }
    for (finding, binds) in evidence.custom_findings() {
        if binds { binding.push(finding) } else { advisory.push(finding) }
    }
    let (health, message) = match worst(&binding) {
        Some(worst) => (worst.health, worst.message.clone()),
        None => {
            let of_pods = worst(&advisory).filter(|_| !evidence.pods.is_empty());
            (Health::Ready, of_pods.map(|it| it.message.clone()).unwrap_or_default())
        }
    };
    let health = match health {
        Health::Ready if readiness == PodReadiness::Succeeded => Health::Completed,
        health => health,
    };
    let troubles = binding.iter().chain(&advisory).flat_map(|finding| &finding.troubles);
    // The cause of a failure is said already.
    let is_news = |trouble: &&String| !(health.is_failure() && message.contains(*trouble));
    let workload = Workload {
        health,
        partly_ready: !is_good(health)
            && binding.iter().all(|it| is_good(it.health) || it.partly_ready),
        warnings: troubles.filter(is_news).unique().cloned().collect(),
        message,
        ..Workload::default()
    };
    Judgement { workload, deletions }
}

impl Evidence<'_> {
    /// On all but the status of custom objects.
    fn findings(&self) -> Findings {
        let Findings { mut binding, mut advisory, mut deletions } = Findings::default();
        let owner = |pod: &PodView| {
            let mut above = pod.lineage.uids.iter();
            above.find_map(|uid| self.objects.iter().position(|object| object.uid == *uid))
        };
        let mut by_owner = self.pods.iter().copied().into_group_map_by(|(pod, _)| owner(pod));
        let mut has_workload = false;
        for (index, object) in self.objects.iter().enumerate() {
            let is_workload = self.is_workload(object);
            has_workload |= is_workload;
            let pods = is_workload.then(|| by_owner.remove(&Some(index))).flatten();
            let pods = pods.unwrap_or_default();
            let current = current(&pods);
            let newest = current.first().map(|pod| self.pod(pod));
            let ending = match &*object.id.kind {
                "Job" if is_workload => self.job_ending(object, &current),
                "Pod" => current.first().filter(|pod| pod.ended_by_itself).map(|pod| self.pod(pod)),
                _ => None,
            };
            match &*object.id.kind {
                _ if ending.is_some() => binding.extend(ending),
                _ if object.is_deleted => deletions.extend(self.deletion(object)),
                _ if !is_workload => {}
                _ if !self.is_superseded
                    && let Some(how) = object.replacement() =>
                {
                    let (id, trigger) = (&object.id, self.trigger_command());
                    deletions.push(format!(
                        "{id} was replaced from outside, and now {how}. {trigger} brings yours back"
                    ));
                }
                "CronJob" => advisory.extend(newest),
                "Pod" => binding.push(newest.map_or_else(no_pod_yet, |it| self.as_task(it))),
                "Job" => binding.push(self.running_job(object, &current)),
                _ => binding.push(self.replicated(object, &pods)),
            }
        }
        let others = by_owner.into_values().flatten().collect_vec();
        binding.extend(self.other_pods(current(&others), has_workload));
        let failures = deletions.iter().map(|it| Finding::trouble(Health::Crashed, it.clone()));
        binding.splice(..0, failures);
        Findings { binding, advisory, deletions }
    }

    /// Whether it is of a built-in kind that makes pods, and is to be judged by that kind's rules.
    fn is_workload(&self, object: &Tracked) -> bool {
        let spec = &self.target.spec;
        match &*object.id.kind {
            _ if template_pointer(&object.id).is_none() => false,
            "Job" => true,
            // With another `pod_readiness`, its pods are waited for.
            "CronJob" => matches!(spec.pod_readiness, PodReadiness::Auto | PodReadiness::Ignore),
            _ => !spec.selectors_only,
        }
    }

    /// The pods of custom objects and of selectors. Nothing says how many there should be.
    fn other_pods(&self, mut pods: Vec<&PodView>, has_workload: bool) -> Option<Finding> {
        let spec = &self.target.spec;
        let may_have_any = !spec.pod_selectors.is_empty()
            || self.objects.iter().any(|object| !is_built_in(&object.id));
        if may_have_any && !self.has_all_pods {
            return Some(Finding::new(Health::Pending, "looking for its pods"));
        }
        pods.sort_by_key(|pod| Reverse(pod.age_rank()));
        // An operator's finished pods linger, and a later one has taken over from each.
        let counted =
            pods.iter().enumerate().filter(|(age, pod)| *age == 0 || !pod.ended_by_itself);
        let counted = counted.map(|(_, pod)| (*pod, self.as_task(self.pod(pod)))).collect_vec();
        match counted.len() {
            0 if has_workload => None,
            0 => self.without_pods(),
            count => Some(replicas::together(counted, count, "pods", true)),
        }
    }

    /// For a resource that has neither a workload nor a pod.
    fn without_pods(&self) -> Option<Finding> {
        let spec = &self.target.spec;
        let needs_none = match (&spec.deploy, spec.pod_readiness) {
            (Deploy::Objects(all), _) if all.iter().any(|it| it.only_when_triggered) => {
                let message = "a Helm hook that runs only when triggered";
                return Some(Finding::new(Health::Ready, message));
            }
            _ if !spec.pod_selectors.is_empty() => return Some(no_pod_yet()),
            (Deploy::Custom(_), _) if self.objects.is_empty() => {
                let message = "apply_cmd printed no objects, so there is nothing to judge it by";
                return Some(Finding::new(Health::Pending, message));
            }
            (_, PodReadiness::Auto | PodReadiness::Ignore) => true,
            _ => self.objects.iter().any(|object| self.vouches_for_itself(object)),
        };
        let message = "no pod yet. If it makes none, set pod_readiness='ignore'";
        (!needs_none).then(|| Finding::new(Health::Pending, message))
    }

    /// With `pod_readiness='succeeded'`, a pod that runs is not done.
    fn as_task(&self, finding: Finding) -> Finding {
        match (finding.health, self.target.spec.pod_readiness) {
            (Health::Ready, PodReadiness::Succeeded) => finding.with_health(Health::Starting),
            _ => finding,
        }
    }

    /// `None` for what is meant to go once it has done its work.
    fn deletion(&self, object: &Tracked) -> Option<String> {
        let has_finished = |(pod, _): &(&PodView, _)| {
            pod.ended_by_itself && pod.lineage.uids.contains(&object.uid)
        };
        let was_a_task = self.target.spec.pod_readiness == PodReadiness::Succeeded
            && !is_a(&object.id, "Job")
            && self.pods.iter().any(has_finished);
        (!was_a_task && !object.is_helm_hook).then(|| {
            let (id, trigger) = (&object.id, self.trigger_command());
            match object.live["spec"]["ttlSecondsAfterFinished"].as_u64() {
                Some(ttl) if is_a(&object.id, "Job") => format!(
                    "{id} was deleted before kilter saw it complete, from outside or by its \
                     ttlSecondsAfterFinished of {ttl}. {trigger} runs it again"
                ),
                _ => format!("{id} was deleted from outside. {trigger} brings it back"),
            }
        })
    }

    fn trigger_command(&self) -> String {
        let words = ["kilter", "trigger", &self.target.resource];
        format!("`{}`", shlex::try_join(words).unwrap_or_default())
    }

    /// Each with whether it decides. A `ready_when` asks for that even where pods are ignored.
    fn custom_findings(&self) -> impl Iterator<Item = (Finding, bool)> {
        let FollowTarget { resource, spec, .. } = self.target;
        let custom = self.objects.iter().filter(|it| !is_built_in(&it.id) && !it.is_deleted);
        custom.filter_map(move |object| {
            let criterion = spec.ready_when.for_kind(&object.id.kind);
            let finding = custom::judge(object, criterion, self.now)?;
            let is_asked = criterion.is_some() || spec.pod_readiness != PodReadiness::Ignore;
            Some((finding, is_asked && &**resource != Name::UNCATEGORIZED))
        })
    }

    /// Whether a custom object says when it is ready, so that it need not have a pod.
    fn vouches_for_itself(&self, object: &Tracked) -> bool {
        let spec = &self.target.spec;
        let reports = spec.pod_readiness == PodReadiness::Wait && object.reports_ready();
        !is_built_in(&object.id) && (reports || spec.ready_when.for_kind(&object.id.kind).is_some())
    }

    fn pod(&self, pod: &PodView) -> Finding {
        pod::judge(pod, self.now)
    }
}

impl Finding {
    fn new(health: Health, message: impl Into<String>) -> Self {
        Self { health, message: message.into(), troubles: Vec::new(), partly_ready: false }
    }

    /// The cluster's own words may span lines.
    fn trouble(health: Health, message: String) -> Self {
        let message = message.split_whitespace().join(" ");
        Self { troubles: vec![message.clone()], ..Self::new(health, message) }
    }

    fn with_health(self, health: Health) -> Self {
        Self { health, ..self }
    }
}

pub fn judge_pod(pod: &PodView, now: Timestamp) -> Health {
    pod::judge(pod, now).health
}

fn no_pod_yet() -> Finding {
    Finding::new(Health::Pending, "no pod yet")
}

fn current<'a>(pods: &[(&'a PodView, Relation)]) -> Vec<&'a PodView> {
    pods.iter().filter(|(_, it)| *it == Relation::Current).map(|(pod, _)| *pod).collect()
}

fn is_good(health: Health) -> bool {
    matches!(health, Health::Ready | Health::Completed)
}

/// Of those that are equally bad, the first that names a trouble, or else the first.
fn worst<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Option<&'a Finding> {
    // `Starting` is ahead of `Pending`, since only that has a readiness timeout.
    const WORST_FIRST: [Health; 5] =
        [Health::Crashed, Health::Failing, Health::Starting, Health::Pending, Health::Ready];
    let rank = |health| WORST_FIRST.iter().take_while(|it| **it != health).count();
    findings.into_iter().min_by_key(|it| (rank(it.health), it.troubles.is_empty()))
}
