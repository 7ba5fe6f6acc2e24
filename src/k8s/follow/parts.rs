//! The rows of the pod view, from a resource's pods and objects.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    claim::Relation,
    objects::{Objects, Tracked},
    pod::{ContainerView, Exit, PodView},
    verdict,
};
use crate::{
    k8s::manifest::{
        condition, find_condition, is_a, is_built_in, job_failure, template_pointer, text,
    },
    model::{Health, Part, PartId},
};

/// The current pods come first, by name, so that the rows stay where they are. Of the other objects,
/// those that make pods come first.
pub fn of<'a>(
    pods: impl Iterator<Item = (&'a PodView, Relation)>,
    objects: &Objects,
    now: Timestamp,
) -> Vec<Part> {
    let pods = pods.filter(|(_, relation)| *relation != Relation::Foreign);
    let pods = pods.sorted_by_key(|&(pod, it)| (Reverse(it), &pod.summary.name));
    // A bare Pod is among the pods for as long as it is there.
    let objects =
        objects.iter().filter(|it| !it.live.is_null() && (it.is_deleted || !is_a(&it.id, "Pod")));
    let objects = objects.sorted_by_key(|it| template_pointer(&it.id).is_none());
    pods.flat_map(|(view, relation)| pod(view, relation, now)).chain(objects.map(object)).collect()
}

fn pod(pod: &PodView, relation: Relation, now: Timestamp) -> Vec<Part> {
    let (summary, health) = (&pod.summary, verdict::judge_pod(pod, now));
    let last_ended = pod.containers.iter().filter(|it| !(it.init && it.has_succeeded()));
    let last_ended = last_ended.max_by_key(|it| (it.summary.restarts, it.exit.is_some()));
    let note = match (relation, health) {
        _ if pod.terminating => "",
        (Relation::Outdated, _) => ", outdated",
        (_, Health::Starting) => ", not ready",
        _ => "",
    };
    let own = Part {
        id: PartId::pod(&summary.namespace, &summary.name, &summary.uid),
        health: if pod.terminating { Health::None } else { health },
        state: format!("{}{note}", summary.status),
        since: Some(summary.created),
        restarts: Some(pod.containers.iter().map(|it| it.summary.restarts).sum()),
        last_exit: last_ended.map(last_exit).unwrap_or_default(),
    };
    let containers = pod.containers.iter().map(|it| match container(it) {
        part if pod.terminating => Part { health: Health::None, ..part },
        part => part,
    });
    [own].into_iter().chain(containers).collect()
}

fn container(container: &ContainerView) -> Part {
    let (health, state) = match (&container.waiting, &container.exit) {
        _ if container.is_running() && container.summary.ready => (Health::Ready, "Running"),
        _ if container.is_running() => (Health::Starting, "Running, not ready"),
        _ if container.has_succeeded() => (Health::Completed, "Completed"),
        (Some((reason, _)), _) if matches!(&**reason, "ContainerCreating" | "PodInitializing") => {
            (Health::Pending, "Waiting")
        }
        (Some((reason, _)), _) | (None, Some(Exit { reason, .. })) => (Health::Failing, &**reason),
        (None, None) => (Health::Pending, "Waiting"),
    };
    Part {
        id: (&container.summary).into(),
        health,
        state: if container.init { format!("Init: {state}") } else { state.into() },
        since: container.running_since,
        restarts: Some(container.summary.restarts),
        last_exit: if container.has_succeeded() { String::new() } else { last_exit(container) },
    }
}

fn last_exit(container: &ContainerView) -> String {
    container
        .exit
        .as_ref()
        .map(|exit| format!("{} ({})", exit.reason, exit.code))
        .unwrap_or_default()
}

fn object(object: &Tracked) -> Part {
    let (health, state) =
        if object.is_deleted { (Health::None, "Deleted".into()) } else { state(object) };
    Part {
        id: PartId { object: object.id.clone(), uid: object.uid.clone(), container: None },
        health,
        state,
        since: text(&object.live, "/metadata/creationTimestamp").parse().ok(),
        ..Part::default()
    }
}

fn state(Tracked { id, live, .. }: &Tracked) -> (Health, String) {
    let (spec, status) = (&live["spec"], &live["status"]);
    let counted = |ready: &Value, wanted: &Value| {
        let (ready, wanted) = (ready.as_u64().unwrap_or(0), wanted.as_u64().unwrap_or(0));
        let health = if ready >= wanted { Health::Ready } else { Health::Starting };
        (health, format!("{ready}/{wanted} ready"))
    };
    match if is_built_in(id) { &*id.kind } else { "" } {
        "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
            counted(&status["readyReplicas"], &spec["replicas"])
        }
        "DaemonSet" => counted(&status["numberReady"], &status["desiredNumberScheduled"]),
        "Job" if job_failure(live).is_some() => (Health::Crashed, "Failed".into()),
        "Job" if condition(live, "Complete").is_some() => (Health::Completed, "Complete".into()),
        "Job" | "CronJob" if spec["suspend"] == true => (Health::None, "Suspended".into()),
        "Job" => (Health::Starting, "Running".into()),
        "CronJob" => (Health::None, text(spec, "/schedule").into()),
        "Service" => (Health::None, text(spec, "/type").into()),
        _ => match find_condition(live, "Ready") {
            Some(ready) if ready["status"] == "True" => (Health::Ready, "Ready".into()),
            Some(_) => (Health::Starting, "Not ready".into()),
            None => (Health::None, text(status, "/phase").into()),
        },
    }
}
