//! A resource's health, and its trouble in words. As in Tilt, the newest pod alone decides.

use super::{
    FollowTarget,
    pod::{ContainerView, PodView},
};
use crate::{
    k8s::manifest::{condition, is_a, template_pointer, text},
    model::{Deploy, Health, PodReadiness, Workload},
};

/// Reasons for waiting that mean failure. Others, such as a missing Secret, often pass by themselves.
const FAILURES: [&str; 8] = [
    "CrashLoopBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
    "StartError",
    "Error",
];

/// Fills in `health`, `message` and `warnings`.
pub fn judge(target: &FollowTarget, pod: Option<&PodView>) -> Workload {
    let readiness = target.spec.pod_readiness;
    let trouble = pod.and_then(trouble);
    let (health, message) = match pod {
        Some(pod) => (health(pod, readiness), trouble.clone().unwrap_or_else(|| describe(pod))),
        None => finished_jobs(target)
            .or_else(|| untriggered_hooks(target))
            .unwrap_or_else(|| (Health::Pending, "no pod yet".into())),
    };
    let (health, message) = match readiness {
        PodReadiness::Ignore => {
            (Health::Ready, if pod.is_some() { message } else { String::new() })
        }
        _ => (health, message),
    };
    // Trouble that does not fail the resource must still show as a warning.
    let warnings = trouble.filter(|_| health != Health::Crashed).into_iter().collect();
    Workload { health, message, warnings, ..Workload::default() }
}

fn health(pod: &PodView, readiness: PodReadiness) -> Health {
    let all_ready = pod.containers.iter().all(|it| it.summary.ready || (it.init && it.terminated));
    match &*pod.summary.phase {
        "Running" if all_ready && readiness != PodReadiness::Succeeded => Health::Ready,
        // Even in a crash loop: servers often crash until their database is up, and `ci` waits.
        "Running" => Health::Starting,
        "Succeeded" => Health::Completed,
        "Failed" => Health::Crashed,
        _ if pod.containers.iter().any(has_failed) => Health::Crashed,
        _ => Health::Pending,
    }
}

fn has_failed(container: &ContainerView) -> bool {
    (container.terminated && !container.has_succeeded())
        || container.waiting.as_ref().is_some_and(|(reason, _)| FAILURES.contains(&&**reason))
}

/// The verdict on Jobs that had already ended when they were applied, and may have no pod left.
fn finished_jobs(target: &FollowTarget) -> Option<(Health, String)> {
    let jobs = || target.applied.objects.iter().filter(|object| is_a(&object.id, "Job"));
    if let Some((job, failed)) = jobs().find_map(|job| Some((job, condition(&job.live, "Failed")?)))
    {
        let why = text(failed, "/message");
        return Some((Health::Crashed, format!("{} failed earlier: {why}", job.id)));
    }
    let first = jobs().next()?;
    let done = target.spec.pod_readiness == PodReadiness::Succeeded
        && jobs().all(|job| condition(&job.live, "Complete").is_some());
    done.then(|| (Health::Completed, format!("{} completed earlier", first.id)))
}

/// If its only workloads are Helm hooks that wait for a trigger, there is no pod to wait for.
fn untriggered_hooks(target: &FollowTarget) -> Option<(Health, String)> {
    let Deploy::Objects(declared) = &target.spec.deploy else { return None };
    let idle = declared.iter().any(|object| object.only_when_triggered)
        && target.applied.objects.iter().all(|object| template_pointer(&object.id).is_none());
    let is_job = target.spec.pod_readiness == PodReadiness::Succeeded;
    let health = if is_job { Health::Completed } else { Health::Ready };
    idle.then(|| (health, "a Helm hook that runs only when triggered".into()))
}

fn describe(pod: &PodView) -> String {
    let restarts: u32 = pod.containers.iter().map(|container| container.summary.restarts).sum();
    let plural = if restarts == 1 { "" } else { "s" };
    format!("pod {} {}, {restarts} restart{plural}", pod.summary.name, pod.summary.status)
}

fn trouble(pod: &PodView) -> Option<String> {
    let of_container = || {
        pod.containers.iter().find_map(|container| {
            Some(format!("container {} {}", container.summary.name, container_trouble(container)?))
        })
    };
    let failed = || (pod.summary.phase == "Failed").then(|| "failed".into());
    let trouble = match &*pod.summary.phase {
        // Its sidecars were killed, which is no fault.
        "Succeeded" => return None,
        _ => pod.complaint.clone().or_else(of_container).or_else(failed)?,
    };
    Some(format!("pod {}: {trouble}", pod.summary.name))
}

fn container_trouble(container: &ContainerView) -> Option<String> {
    let Some((reason, message)) = &container.waiting else {
        return container.exit.as_ref().filter(|_| has_failed(container)).map(ToString::to_string);
    };
    Some(match (&**reason, &container.exit) {
        ("ContainerCreating" | "PodInitializing", _) => return None,
        ("CrashLoopBackOff", Some(exit)) => format!("is in a crash loop ({reason}): it {exit}"),
        _ if reason.contains("Image") => {
            format!("cannot pull its image {} ({reason}): {message}", container.summary.image)
        }
        _ => format!("cannot start ({reason}): {message}"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn verdict(status: Value) -> (Health, String) {
        let spec = json!({"containers": [{"name": "app", "image": "web"}]});
        let pod = json!({"metadata": {"name": "p"}, "spec": spec, "status": status});
        let pod = PodView::of(serde_json::from_value(pod).unwrap(), <_>::default());
        let workload = judge(&FollowTarget::default(), Some(&pod));
        (workload.health, workload.message)
    }

    fn with_container(phase: &str, state: Value, last: Value) -> (Health, String) {
        let ready = state.get("running").is_some();
        let app = json!({"name": "app", "ready": ready, "state": state, "lastState": last});
        verdict(json!({"phase": phase, "containerStatuses": [app]}))
    }

    #[test]
    fn trouble_is_said_in_words() {
        let waiting = |reason| json!({"waiting": {"reason": reason, "message": "why"}});
        let ended = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason}});
        let unschedulable =
            json!({"type": "PodScheduled", "status": "False", "message": "no room"});
        let cases = [
            (
                with_container("Running", json!({"running": {}}), ended(1, "Error")),
                (Health::Ready, "pod p Running, 0 restarts"),
            ),
            (
                with_container("Pending", waiting("ContainerCreating"), json!({})),
                (Health::Pending, "pod p ContainerCreating, 0 restarts"),
            ),
            (
                with_container("Pending", waiting("ErrImagePull"), json!({})),
                (
                    Health::Crashed,
                    "pod p: container app cannot pull its image web (ErrImagePull): why",
                ),
            ),
            (
                with_container("Running", waiting("CrashLoopBackOff"), ended(3, "Error")),
                (
                    Health::Starting,
                    "pod p: container app is in a crash loop (CrashLoopBackOff): it exited with code 3",
                ),
            ),
            (
                with_container("Failed", ended(137, "OOMKilled"), json!({})),
                (
                    Health::Crashed,
                    "pod p: container app ran out of memory (OOMKilled, exit code 137)",
                ),
            ),
            (
                verdict(json!({"phase": "Pending", "conditions": [unschedulable]})),
                (Health::Pending, "pod p: cannot be scheduled: no room"),
            ),
        ];
        for ((health, message), expected) in cases {
            assert_eq!((health, &*message), expected);
        }
    }
}
