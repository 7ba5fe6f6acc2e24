//! The finding on a Job. Its conditions decide, so a failed pod that will be retried is no failure.

use super::{Evidence, Finding, no_pod_yet, pod::lacks_an_image, worst};
use crate::{
    k8s::{
        follow::{objects::Tracked, pod::PodView},
        manifest::{condition, job_failure, text},
    },
    model::{Deploy, Health, PodReadiness},
};

impl Evidence<'_> {
    /// `None` until it has ended. The answer stands once the cluster has cleaned it away.
    pub(super) fn job_ending(&self, job: &Tracked, pods: &[&PodView]) -> Option<Finding> {
        let (id, live, spec) = (&job.id, &*job.live, &job.live["spec"]);
        let in_phase = |phase| pods.iter().filter(move |pod| pod.summary.phase == phase);
        let (succeeded, failed) = (in_phase("Succeeded").count(), in_phase("Failed").count());
        let cause = in_phase("Failed").next().map(|pod| self.pod(pod).message);
        if let Some(failure) = job_failure(live) {
            let reason = text(failure, "/reason");
            let cause = cause.unwrap_or_else(|| text(failure, "/message").into());
            let message = format!("{cause}; {id} failed ({reason})");
            return Some(Finding::trouble(Health::Crashed, message));
        }
        // Its status follows its pods by a second.
        let has_enough = match spec["completions"].as_u64() {
            Some(completions) => succeeded as u64 >= completions,
            None => succeeded > 0 && succeeded + failed == pods.len(),
        };
        if has_enough || condition(live, "Complete").is_some() {
            return Some(Finding::new(Health::Completed, format!("{id} has completed")));
        }
        let is_out_of_tries = spec["backoffLimit"].as_u64().is_some_and(|it| failed as u64 > it);
        let cause = cause.filter(|_| is_out_of_tries && !job.is_watched)?;
        Some(Finding::trouble(Health::Crashed, format!("{cause}; {id} failed")))
    }

    pub(super) fn running_job(&self, job: &Tracked, pods: &[&PodView]) -> Finding {
        let (id, spec) = (&job.id, &self.target.spec);
        if job.live["spec"]["suspend"] == true {
            // Beside a chart's servers, it is there to be run by hand. Alone, it is work not yet done.
            let is_server = |it: &&Tracked| self.is_workload(it) && it.id.kind != "Job";
            let health =
                if self.objects.iter().any(is_server) { Health::Ready } else { Health::Pending };
            return Finding::trouble(health, format!("{id} is suspended"));
        }
        // The YAML's Job is a server, since `pod_readiness='wait'` says so.
        let serves =
            spec.pod_readiness == PodReadiness::Wait && matches!(spec.deploy, Deploy::Objects(_));
        // Beside servers, `Starting` would put the Job under their readiness timeout.
        let is_task = spec.pod_readiness == PodReadiness::Succeeded;
        let at_work = if is_task { Health::Starting } else { Health::Pending };
        let judge = |pod: &&PodView| {
            let finding = self.pod(pod);
            match finding.health {
                Health::Ready | Health::Starting if serves => finding,
                Health::Pending => finding,
                // No condition will ever tell of this.
                Health::Crashed if lacks_an_image(pod) => finding,
                Health::Crashed | Health::Failing if pod.may_restart && !pod.ended_by_itself => {
                    finding.with_health(Health::Failing)
                }
                Health::Crashed | Health::Failing => {
                    let message = format!("a try of {id} has failed: {}", finding.message);
                    Finding::trouble(at_work, message)
                }
                _ => finding.with_health(at_work),
            }
        };
        // Between tries, the last one tells the most.
        let is_idle = pods.iter().all(|pod| pod.ended_by_itself);
        let telling = pods.iter().filter(|pod| is_idle || !pod.ended_by_itself);
        worst(&telling.map(judge).collect::<Vec<_>>()).cloned().unwrap_or_else(no_pod_yet)
    }
}
