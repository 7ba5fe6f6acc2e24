//! Holds a resource of a Helm chart while one that Helm would start before it is still at work.
//!
//! Unlike `resource_deps`, this order holds for every update, and the user did not ask for it. So it
//! never keeps a resource waiting for one that is not going to run, nor for ever for one that runs.

use std::time::Duration;

use super::{LogLine, State, resource::ResourceState};
use crate::model::{Condition, Health, Kind, Name, Outcome, PodReadiness, Uptime, brief};

/// How far one of a resource's `helm_order` has got.
enum Turn {
    Over,
    /// It has yet to be applied, or it has failed.
    Open,
    /// It is running, and is waited for until then.
    OpenUntil(Uptime),
}

impl State {
    /// A trigger skips the order.
    pub(super) fn earlier_in_chart(&self, resource: &ResourceState) -> Option<Name> {
        let mut turns = self.turns(resource).filter(|_| !resource.pending().is_forced());
        let open = turns.find(|(.., turn)| match turn {
            Turn::Over => false,
            Turn::Open => true,
            Turn::OpenUntil(limit) => self.now.uptime < *limit,
        });
        open.map(|(name, ..)| name.clone())
    }

    /// Has a held resource looked at again when one of its waits runs out.
    pub(super) fn time_chart_waits(&mut self, name: &Name) {
        let limits = self.turns(&self.resources[name]).filter_map(|(.., turn)| match turn {
            Turn::OpenUntil(limit) if self.now.uptime < limit => Some(limit),
            _ => None,
        });
        limits.min().into_iter().for_each(|limit| _ = self.wake_at(name, limit));
    }

    pub(super) fn warn_of_overdue(&mut self, name: &Name) {
        let overdue = self.turns(&self.resources[name]).filter_map(|(other, condition, turn)| {
            let goal = if condition == Condition::Completed { "done" } else { "ready" };
            matches!(turn, Turn::OpenUntil(limit) if limit <= self.now.uptime).then(|| {
                let waited = brief(patience(condition));
                format!(
                    "Starting although {other} is not {goal} after {waited}: it may need {name}"
                )
            })
        });
        let overdue: Vec<_> = overdue.collect();
        overdue.into_iter().for_each(|warning| self.log(name, LogLine::Warning(warning)));
    }

    fn turns<'a>(
        &'a self,
        resource: &'a ResourceState,
    ) -> impl Iterator<Item = (&'a Name, Condition, Turn)> {
        resource.spec.helm_order.iter().filter_map(|(name, condition)| {
            Some((name, *condition, turn(self.resources.get(name)?, *condition)))
        })
    }
}

/// Helm gives a hook five minutes. It does not wait at all for a workload, which may itself be
/// waiting for a post hook.
fn patience(condition: Condition) -> Duration {
    match condition {
        Condition::Completed => Duration::from_mins(5),
        Condition::Started | Condition::Ready => Duration::from_secs(30),
    }
}

fn turn(resource: &ResourceState, condition: Condition) -> Turn {
    if resource.is_nearly_due() || resource.is_enabled() && resource.phase.run().is_some() {
        return Turn::Open;
    }
    // It is disabled, or waits for a trigger.
    let Some(last) = resource.progress().last_run else { return Turn::Over };
    let workload = &resource.progress().readiness.workload;
    let is_judged = !matches!(&resource.spec.kind,
        Kind::Kubernetes(it) if it.pod_readiness == PodReadiness::Ignore);
    let must_end = condition == Condition::Completed && is_judged;
    match workload.health {
        _ if last.outcome != Outcome::Succeeded => Turn::Open,
        Health::Completed => Turn::Over,
        Health::Crashed if must_end => Turn::Open,
        // A server may well crash until its post hook has run.
        health if !must_end && (workload.admits_dependents() || health.is_failure()) => Turn::Over,
        _ => Turn::OpenUntil(last.ended + patience(condition)),
    }
}
