//! `Session` and `UISession`.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};

use super::{View, micros, omit_empty, resources::wait_reason, seconds};
use crate::model::{CiOptions, Health, ResourceStatus, ResourceType, TILT_VERSION, Update};

pub fn session(view: &View) -> Value {
    let instance = &view.snapshot.instance;
    let go = |duration: Option<Duration>| duration.map(|it| format!("{}s", it.as_secs_f64()));
    let CiOptions { k8s_grace_period, timeout, readiness_timeout } = view.snapshot.ci;
    let ci = omit_empty(
        json!({"k8sGracePeriod": go(k8s_grace_period), "timeout": go(timeout), "readinessTimeout": go(readiness_timeout)}),
    );
    let mut targets: Vec<_> = view.resources().flat_map(|detail| targets(&detail.status)).collect();
    let load = targets.iter_mut().find(|target| target["name"] == "tiltfile:update");
    if let Some(Value::String(error)) =
        load.and_then(|it| it.pointer_mut("/state/terminated/error"))
    {
        *error = with_absolute_file(error, &instance.tiltfile);
    }
    targets.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
    json!({
        "metadata": {"name": "Tiltfile"},
        "spec": {"tiltfilePath": instance.tiltfile, "exitCondition": if instance.ci { "ci" } else { "manual" }, "ci": ci},
        "status": {
            "pid": instance.pid,
            "startTime": micros(instance.started.wall),
            "done": view.snapshot.stopping,
            "targets": targets,
        },
    })
}

/// Tilt's plugin for VS Code marks the place that a load's error starts with, and has no folder to
/// start a relative path from.
fn with_absolute_file(error: &str, tiltfile: &Path) -> String {
    let place = error.split_once(": ").and_then(|(place, _)| place.rsplit_once(':'));
    match place.filter(|(_, number)| number.parse::<u32>().is_ok()).and(tiltfile.parent()) {
        Some(folder) => folder.join(error).display().to_string(),
        None => error.into(),
    }
}

fn targets(resource: &ResourceStatus) -> impl Iterator<Item = Value> {
    let name = if resource.name.is_tiltfile() { "tiltfile" } else { &resource.name };
    let target = |part, kind, state| json!({"name": format!("{name}:{part}"), "type": kind, "resources": [resource.name], "state": state});
    let update = match resource.kind {
        ResourceType::Local { cmd: false, .. } => None,
        _ => Some(target("update", "job", update_state(resource))),
    };
    let runtime = match resource.kind {
        ResourceType::Tiltfile | ResourceType::Local { server: false, .. } => None,
        ResourceType::Local { .. } => Some(("serve", "server")),
        ResourceType::Kubernetes { job: true } => Some(("runtime", "job")),
        ResourceType::Kubernetes { .. } | ResourceType::Compose => Some(("runtime", "server")),
    };
    update
        .into_iter()
        .chain(runtime.map(|(part, kind)| target(part, kind, runtime_state(resource))))
}

fn update_state(resource: &ResourceStatus) -> Value {
    match (&resource.update, resource.runs.last()) {
        (Update::Disabled, _) => json!({"disabled": {}}),
        (Update::Held(hold), _) => json!({"waiting": {"waitReason": wait_reason(hold)}}),
        (Update::Idle, _) | (_, None) => json!({}),
        (_, Some(run)) => match &run.end {
            None => json!({"active": {"startTime": micros(run.started), "ready": false}}),
            Some(end) => {
                let times = json!({"startTime": micros(run.started), "finishTime": micros(end.at), "error": end.message});
                json!({"terminated": omit_empty(times)})
            }
        },
    }
}

fn runtime_state(resource: &ResourceStatus) -> Value {
    let since = micros(resource.health_since.wall);
    let started =
        resource.runs.iter().rev().find_map(|run| run.end.as_ref()).map(|end| micros(end.at));
    let ended = |error: &str| json!({"terminated": omit_empty(json!({"startTime": started, "finishTime": since, "error": error}))});
    match (resource.workload.health, &resource.update) {
        (Health::None, Update::Disabled | Update::Idle) => update_state(resource),
        (Health::None | Health::Pending, _) => json!({"waiting": {"waitReason": "pending"}}),
        (Health::Starting | Health::PortTaken | Health::Failing, _) => {
            json!({"active": {"startTime": started, "ready": false}})
        }
        (Health::Ready, _) => {
            json!({"active": {"startTime": started, "ready": true, "lastReadyTime": since}})
        }
        (Health::Completed, _) => ended(""),
        (Health::Crashed, _) => ended(&resource.workload.message),
    }
}

pub fn ui_session(view: &View) -> Value {
    let instance = &view.snapshot.instance;
    json!({
        "metadata": {"name": "Tiltfile"},
        "spec": {},
        "status": {
            "runningTiltBuild": {"version": TILT_VERSION},
            "tiltStartTime": seconds(instance.started.wall),
            "tiltfileKey": instance.tiltfile,
        },
    })
}
