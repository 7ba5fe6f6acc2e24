//! `UIResource`, `Tiltfile` and `dump engine`.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{View, error, micros, omit_empty, seconds};
use crate::model::{
    Build, Details, Health, Hold, Kind, Origin, Outcome, Reason, ResourceDetail, ResourceStatus,
    ResourceType, Run, Update, Verdict,
};

pub fn ui_resources(view: &View) -> Vec<Value> {
    let object = |(index, detail): (usize, &ResourceDetail)| {
        let mut object =
            view.part(detail, &*detail.status.name, json!({}), status(view, detail, index + 1));
        if !detail.status.labels.is_empty() {
            object["metadata"]["labels"] =
                detail.status.labels.iter().map(|it| (it, it.as_str())).collect();
        }
        object
    };
    view.resources().enumerate().map(object).collect()
}

fn update_status(resource: &ResourceStatus) -> &'static str {
    match resource.update {
        Update::Disabled | Update::Idle => "none",
        Update::Held(_) => "pending",
        Update::Running => "in_progress",
        Update::Finished(Outcome::Succeeded) => match resource.kind {
            ResourceType::Local { cmd: false, .. } => "not_applicable",
            _ => "ok",
        },
        Update::Finished(_) => "error",
    }
}

fn runtime_status(resource: &ResourceStatus) -> &'static str {
    match (resource.workload.health, resource.kind, &resource.update) {
        (.., Update::Disabled) => "none",
        (_, ResourceType::Tiltfile | ResourceType::Local { server: false, .. }, _) => {
            "not_applicable"
        }
        (Health::None, _, Update::Idle) => "none",
        (Health::None | Health::Pending | Health::Starting, ..) => "pending",
        (Health::Ready | Health::Completed, ..) => "ok",
        (Health::PortTaken | Health::Failing | Health::Crashed, ..) => "error",
    }
}

/// Unlike in Tilt, a server that outlived a failed update, or awaits one, is not `Ready`.
fn conditions(view: &View, resource: &ResourceStatus) -> Value {
    let verdict = resource.verdict();
    let (update, ready) = match verdict {
        Verdict::Ready(_) => ("", ""),
        Verdict::Disabled => ("Disabled", "Disabled"),
        Verdict::Idle => ("Unknown", "Unknown"),
        Verdict::UpdateFailed(..) => ("UpdateError", "UpdateError"),
        Verdict::Held(_) | Verdict::Updating(_) if runtime_status(resource) == "pending" => {
            ("UpdatePending", "RuntimePending")
        }
        Verdict::Held(_) | Verdict::Updating(_) | Verdict::Behind(_) | Verdict::Outdated(_) => {
            ("UpdatePending", "UpdatePending")
        }
        Verdict::Starting(_) => ("", "RuntimePending"),
        Verdict::Failing(_) | Verdict::Crashed(_) => ("", "RuntimeError"),
    };
    // The workload's trouble comes first in a verdict, and hides an edit that has yet to arrive.
    let is_behind = !resource.awaits.is_empty() || !resource.pending.is_empty();
    let update = if update.is_empty() && is_behind { "UpdatePending" } else { update };
    let changed =
        resource.runs.last().map(|run| run.end.as_ref().map_or(run.started, |end| end.at));
    let changed = changed.unwrap_or(view.snapshot.instance.started.wall);
    let condition = |kind, reason: &str, since| {
        let status = if reason.is_empty() { "True" } else { "False" };
        let message = (!reason.is_empty()).then(|| verdict.to_string());
        omit_empty(
            json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": micros(since)}),
        )
    };
    json!([
        condition("UpToDate", update, changed),
        condition("Ready", ready, changed.max(resource.health_since.wall))
    ])
}

pub fn wait_reason(hold: &Hold) -> &'static str {
    match hold {
        Hold::Tiltfile(_) => "tiltfile-reload",
        Hold::Dependency(_) | Hold::DependencyUpdating(_) => "waiting-for-dep",
        Hold::Exclusive(_) => "waiting-for-local",
        Hold::NeedsSolitude(_) => "is-unparallelizable-local",
        Hold::Uncategorized => "waiting-for-uncategorized",
        Hold::Unreachable { .. } => "waiting-for-cluster",
        Hold::Container => "waiting-for-deploy",
        Hold::EarlierRun | Hold::Removal(_) => "building-component",
        Hold::FilesChanging => "waiting-for-files",
        Hold::Slots(_) => "waiting-for-slot",
        Hold::Backoff { .. } => "waiting-for-backoff",
    }
}

fn status(view: &View, detail: &ResourceDetail, order: usize) -> Value {
    let (resource, workload) = (&detail.status, &detail.status.workload);
    let build = |run: &Run| {
        let (finished, error) = run.end.as_ref().map(|end| (micros(end.at), &end.message)).unzip();
        let span = format!("build:{}", run.id.0);
        omit_empty(
            json!({"startTime": micros(run.started), "finishTime": finished, "error": error, "spanID": span}),
        )
    };
    let runs = || resource.runs.iter().rev().filter(|_| resource.update != Update::Disabled);
    let history = runs()
        .filter(|run| run.end.is_some())
        .take(if resource.kind == ResourceType::Tiltfile { 1 } else { 2 });
    let deployed =
        runs().filter_map(|run| run.end.as_ref()).find(|end| end.outcome == Outcome::Succeeded);
    let waiting = |hold: &Hold| {
        let on = hold.blocker().map(|name| json!([{"apiVersion": "v1alpha1", "group": "tilt.dev", "kind": "UIResource", "name": name}]));
        omit_empty(json!({"reason": wait_reason(hold), "on": on}))
    };
    let changes =
        |reason: &Reason| !matches!(reason, Reason::FirstRun | Reason::Trigger | Reason::Restart);
    let mut status = omit_empty(json!({
        "order": order,
        "updateStatus": update_status(resource),
        "runtimeStatus": runtime_status(resource),
        "conditions": conditions(view, resource),
        "triggerMode": resource.trigger_mode.tilt_number(resource.auto_init),
        "hasPendingChanges": resource.pending.iter().any(changes),
        "queued": resource.pending.contains(&Reason::Trigger),
        "buildHistory": history.map(build).collect_vec(),
        "currentBuild": runs().next().filter(|run| run.end.is_none()).map(build),
        "waiting": if let Update::Held(hold) = &resource.update { Some(waiting(hold)) } else { None },
        "endpointLinks": resource.links.iter().map(|link| omit_empty(json!({"url": link.url, "name": link.name}))).collect_vec(),
        "specs": specs(detail),
        "disableStatus": disable_status(resource),
    }));
    status["lastDeployTime"] = json!(deployed.map(|end| micros(end.at)));
    status["pendingBuildSince"] = json!(detail.pending_since.map(micros));
    match resource.kind {
        ResourceType::Tiltfile => {}
        ResourceType::Local { .. } => {
            status["localResourceInfo"] = omit_empty(json!({"pid": workload.pid}))
        }
        ResourceType::Compose => {
            status["composeResourceInfo"] =
                omit_empty(json!({"healthStatus": workload.health_check}))
        }
        ResourceType::Kubernetes { .. } => status["k8sResourceInfo"] = pod_info(detail),
    }
    status
}

fn disable_status(resource: &ResourceStatus) -> Value {
    if resource.kind == ResourceType::Tiltfile {
        return json!({"state": "", "enabledCount": 0, "disabledCount": 0, "sources": null});
    }
    let disabled = resource.update == Update::Disabled;
    json!({
        "state": if disabled { "Disabled" } else { "Enabled" },
        "enabledCount": u8::from(!disabled),
        "disabledCount": u8::from(disabled),
        "sources": [super::switches::source(&resource.name)],
    })
}

fn specs(detail: &ResourceDetail) -> Vec<Value> {
    let own = match detail.status.kind {
        ResourceType::Tiltfile => return Vec::new(),
        ResourceType::Local { .. } => "local",
        ResourceType::Kubernetes { .. } => "k8s",
        ResourceType::Compose => "docker-compose",
    };
    let spec = |kind, name: &str, live: bool| {
        omit_empty(json!({"id": format!("{kind}:{name}"), "type": kind, "hasLiveUpdate": live}))
    };
    let images = detail
        .resource
        .images
        .iter()
        .map(|image| spec("image", &image.name, image.live_update.is_some()));
    images.chain([spec(own, &detail.status.name, false)]).collect()
}

fn pod_info(detail: &ResourceDetail) -> Value {
    let workload = &detail.status.workload;
    let pod = workload.pods.first();
    let containers =
        pod.into_iter().flat_map(|pod| super::cluster::containers(workload, pod)).collect_vec();
    let ids = detail.resource.objects().iter().map(|object| &object.id);
    omit_empty(json!({
        "displayNames": ids.map(|id| format!("{}:{}", id.name, id.kind).to_lowercase()).collect_vec(),
        "podName": pod.map(|pod| &pod.name),
        "podStatus": pod.map(|pod| &pod.status),
        "podCreationTime": pod.map(|pod| seconds(pod.created)),
        "podStatusMessage": workload.health.is_failure().then_some(&workload.message),
        "podRestarts": containers.iter().map(|container| container.restarts).sum::<u32>(),
        "allContainersReady": !containers.is_empty() && containers.iter().all(|container| container.ready),
    }))
}

pub fn tiltfiles(view: &View) -> Vec<Value> {
    let object = |detail: &ResourceDetail| {
        let Kind::Tiltfile(tiltfile) = &detail.resource.kind else { return None };
        let path = if let Origin::Main(path) = &tiltfile.origin { Some(path) } else { None };
        let status = match detail.status.runs.last().map(|run| (micros(run.started), &run.end)) {
            None => json!({"waiting": {}}),
            Some((started, None)) => json!({"running": {"startedAt": started}}),
            Some((started, Some(end))) => json!({
                "terminated": omit_empty(json!({"startedAt": started, "finishedAt": micros(end.at), "error": error(detail)})),
            }),
        };
        Some(view.part(
            detail,
            &*detail.status.name,
            json!({"path": path, "args": tiltfile.args}),
            status,
        ))
    };
    view.resources().filter_map(object).collect()
}

/// The parts of Tilt's engine state that extensions read.
pub fn dump_engine(details: &Details) -> Value {
    let snapshot = &details.snapshot;
    let resources = View::of(details)
        .resources()
        .filter(|detail| detail.status.kind != ResourceType::Tiltfile)
        .collect_vec();
    let target = |detail: &&ResourceDetail| {
        let ResourceStatus { name, resource_deps, labels, .. } = &*detail.status;
        let images = detail
            .resource
            .images
            .iter()
            .filter(|image| !matches!(image.build, Build::SyncOnly(_)));
        let manifest = json!({
            "Name": name,
            "ResourceDependencies": Some(resource_deps).filter(|deps| !deps.is_empty()),
            "Labels": labels.iter().map(|label| (label, label.as_str())).collect::<Value>(),
            "ImageTargets": images.map(|image| json!({"selector": image.name})).collect_vec(),
            "SourceTiltfile": detail.owner,
        });
        (name.to_string(), json!({"Manifest": manifest, "State": {"Name": name}}))
    };
    json!({
        "DesiredTiltfilePath": snapshot.instance.tiltfile,
        "TiltStartTime": snapshot.instance.started.wall,
        "UserConfigState": {"Args": snapshot.args},
        "ManifestDefinitionOrder": resources.iter().map(|detail| &detail.status.name).collect_vec(),
        "ManifestTargets": resources.iter().map(target).collect::<Map<_, _>>(),
    })
}
