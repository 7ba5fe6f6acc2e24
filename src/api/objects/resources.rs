//! `UIResource`, `Tiltfile` and `dump engine`.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{View, error, lean, micros, seconds};
use crate::model::{
    Build, Detail, Health, Hold, Kind, Name, Origin, Outcome, Reason, Row, RowKind, Run, Snapshot,
    Update, closure,
};

pub fn ui_resources(view: &View) -> Vec<Value> {
    let object = |(index, detail): (usize, &Detail)| {
        let mut object =
            view.part(detail, &*detail.row.name, json!({}), status(view, detail, index + 1));
        if !detail.row.labels.is_empty() {
            object["metadata"]["labels"] =
                detail.row.labels.iter().map(|it| (it, it.as_str())).collect();
        }
        object
    };
    view.rows().enumerate().map(object).collect()
}

fn update_status(row: &Row) -> &'static str {
    match row.update {
        Update::Disabled | Update::Idle => "none",
        Update::Held(_) => "pending",
        Update::Running => "in_progress",
        Update::Finished(Outcome::Succeeded) => match row.kind {
            RowKind::Local { cmd: false, .. } => "not_applicable",
            _ => "ok",
        },
        Update::Finished(_) => "error",
    }
}

fn runtime_status(row: &Row) -> &'static str {
    match (row.workload.health, row.kind, &row.update) {
        (.., Update::Disabled) => "none",
        (_, RowKind::Tiltfile | RowKind::Local { server: false, .. }, _) => "not_applicable",
        (Health::None, _, Update::Idle) => "none",
        (Health::None | Health::Pending | Health::Starting, ..) => "pending",
        (Health::Ready | Health::Completed, ..) => "ok",
        (Health::Crashed, ..) => "error",
    }
}

/// Unlike in Tilt, a server that outlived a failed update, or awaits one, is not `Ready`.
fn conditions(view: &View, row: &Row) -> Value {
    let update = match update_status(row) {
        _ if row.update == Update::Disabled => "Disabled",
        "error" => "UpdateError",
        "pending" | "in_progress" => "UpdatePending",
        "none" => "Unknown",
        _ => "",
    };
    let ready = match (runtime_status(row), update) {
        ("error", _) => "RuntimeError",
        ("pending", "" | "UpdatePending") => "RuntimePending",
        _ => update,
    };
    let changed = row.runs.last().map(|run| run.end.as_ref().map_or(run.started, |end| end.at));
    let changed = changed.unwrap_or(view.snapshot.instance.started.wall);
    let condition = |kind, reason: &str, since| {
        let status = if reason.is_empty() { "True" } else { "False" };
        lean(
            json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": micros(since)}),
        )
    };
    json!([
        condition("UpToDate", update, changed),
        condition("Ready", ready, changed.max(row.health_since.wall))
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

fn status(view: &View, detail: &Detail, order: usize) -> Value {
    let (row, workload) = (&detail.row, &detail.row.workload);
    let build = |run: &Run| {
        let (finished, error) = run.end.as_ref().map(|end| (micros(end.at), &end.message)).unzip();
        let span = format!("build:{}", run.id.0);
        lean(
            json!({"startTime": micros(run.started), "finishTime": finished, "error": error, "spanID": span}),
        )
    };
    let runs = || row.runs.iter().rev().filter(|_| row.update != Update::Disabled);
    let history = runs().filter(|run| run.end.is_some()).take(if row.kind == RowKind::Tiltfile {
        1
    } else {
        2
    });
    let deployed =
        runs().filter_map(|run| run.end.as_ref()).find(|end| end.outcome == Outcome::Succeeded);
    let waiting = |hold: &Hold| {
        let on = hold.blocker().map(|name| json!([{"apiVersion": "v1alpha1", "group": "tilt.dev", "kind": "UIResource", "name": name}]));
        lean(json!({"reason": wait_reason(hold), "on": on}))
    };
    let changes = |reason: &Reason| !matches!(reason, Reason::FirstRun | Reason::Trigger);
    let mut status = lean(json!({
        "order": order,
        "updateStatus": update_status(row),
        "runtimeStatus": runtime_status(row),
        "conditions": conditions(view, row),
        "triggerMode": row.trigger_mode.tilt_number(row.auto_init),
        "hasPendingChanges": row.pending.iter().any(changes),
        "queued": row.pending.contains(&Reason::Trigger),
        "buildHistory": history.map(build).collect_vec(),
        "currentBuild": runs().next().filter(|run| run.end.is_none()).map(build),
        "waiting": if let Update::Held(hold) = &row.update { Some(waiting(hold)) } else { None },
        "endpointLinks": row.links.iter().map(|link| lean(json!(link))).collect_vec(),
        "specs": specs(detail),
        "disableStatus": disable_status(row),
    }));
    status["lastDeployTime"] = json!(deployed.map(|end| micros(end.at)));
    status["pendingBuildSince"] = json!(detail.pending_since.map(micros));
    match row.kind {
        RowKind::Tiltfile => {}
        RowKind::Local { .. } => status["localResourceInfo"] = lean(json!({"pid": workload.pid})),
        RowKind::Compose => {
            status["composeResourceInfo"] = lean(json!({"healthStatus": workload.health_check}))
        }
        RowKind::Kubernetes { .. } => status["k8sResourceInfo"] = pod_info(detail),
    }
    status
}

fn disable_status(row: &Row) -> Value {
    if row.kind == RowKind::Tiltfile {
        return json!({"state": "", "enabledCount": 0, "disabledCount": 0, "sources": null});
    }
    let disabled = row.update == Update::Disabled;
    json!({
        "state": if disabled { "Disabled" } else { "Enabled" },
        "enabledCount": u8::from(!disabled),
        "disabledCount": u8::from(disabled),
        "sources": [super::switches::source(&row.name)],
    })
}

fn specs(detail: &Detail) -> Vec<Value> {
    let own = match detail.row.kind {
        RowKind::Tiltfile => return Vec::new(),
        RowKind::Local { .. } => "local",
        RowKind::Kubernetes { .. } => "k8s",
        RowKind::Compose => "docker-compose",
    };
    let spec = |kind, name: &str, live: bool| {
        lean(json!({"id": format!("{kind}:{name}"), "type": kind, "hasLiveUpdate": live}))
    };
    let images = detail
        .resource
        .images
        .iter()
        .map(|image| spec("image", &image.name, image.live_update.is_some()));
    images.chain([spec(own, &detail.row.name, false)]).collect()
}

fn pod_info(detail: &Detail) -> Value {
    let workload = &detail.row.workload;
    let pod = workload.pods.first();
    let containers =
        pod.into_iter().flat_map(|pod| super::cluster::containers(workload, pod)).collect_vec();
    let ids = detail.resource.objects().iter().map(|object| &object.id);
    lean(json!({
        "displayNames": ids.map(|id| format!("{}:{}", id.name, id.kind).to_lowercase()).collect_vec(),
        "podName": pod.map(|pod| &pod.name),
        "podStatus": pod.map(|pod| &pod.status),
        "podCreationTime": pod.map(|pod| seconds(pod.created)),
        "podStatusMessage": (workload.health == Health::Crashed).then_some(&workload.message),
        "podRestarts": containers.iter().map(|container| container.restarts).sum::<u32>(),
        "allContainersReady": !containers.is_empty() && containers.iter().all(|container| container.ready),
    }))
}

/// What may still bring a resource a change: a Tiltfile that has not loaded, or a local command
/// that it depends on. Its own updates show in its conditions.
pub fn behind(snapshot: &Snapshot) -> BTreeMap<Name, String> {
    let unloaded = |row: &Row| {
        row.kind == RowKind::Tiltfile && row.update != Update::Finished(Outcome::Succeeded)
    };
    let updating = |row: &Row| {
        let busy = match &row.update {
            Update::Held(hold) => !hold.is_lasting(),
            Update::Running => true,
            // The edit that it failed on never reached what depends on it.
            Update::Finished(outcome) if *outcome != Outcome::Succeeded => {
                let mut reasons = row.runs.last().into_iter().flat_map(|run| &run.reasons);
                reasons.any(|reason| matches!(reason, Reason::Files(_)))
            }
            _ => false,
        };
        busy && matches!(row.kind, RowKind::Local { cmd: true, .. })
    };
    let mut dependents: HashMap<&Name, Vec<Name>> = HashMap::new();
    for detail in &snapshot.details.rows {
        for above in detail.row.resource_deps.iter().chain(&detail.owner) {
            dependents.entry(above).or_default().push(detail.row.name.clone());
        }
    }
    let below = |name: &Name| dependents.get(name).cloned().unwrap_or_default();
    let mut behind = BTreeMap::new();
    for cause in snapshot.rows.iter().filter(|row| unloaded(row) || updating(row)) {
        let why = format!("{} {}", cause.name, cause.activity());
        behind
            .extend(closure(below(&cause.name), below).into_iter().map(|name| (name, why.clone())));
    }
    behind
}

pub fn tiltfiles(view: &View) -> Vec<Value> {
    let object = |detail: &Detail| {
        let Kind::Tiltfile(tiltfile) = &detail.resource.kind else { return None };
        let path = if let Origin::Main(path) = &tiltfile.origin { Some(path) } else { None };
        let status = match detail.row.runs.last().map(|run| (micros(run.started), &run.end)) {
            None => json!({"waiting": {}}),
            Some((started, None)) => json!({"running": {"startedAt": started}}),
            Some((started, Some(end))) => json!({
                "terminated": lean(json!({"startedAt": started, "finishedAt": micros(end.at), "error": error(detail)})),
            }),
        };
        Some(view.part(
            detail,
            &*detail.row.name,
            json!({"path": path, "args": tiltfile.args}),
            status,
        ))
    };
    view.rows().filter_map(object).collect()
}

/// The parts of Tilt's engine state that extensions read.
pub fn dump_engine(snapshot: &Snapshot) -> Value {
    let rows = View::of(snapshot)
        .rows()
        .filter(|detail| detail.row.kind != RowKind::Tiltfile)
        .collect_vec();
    let target = |detail: &&Detail| {
        let Row { name, resource_deps, labels, .. } = &*detail.row;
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
        "ManifestDefinitionOrder": rows.iter().map(|detail| &detail.row.name).collect_vec(),
        "ManifestTargets": rows.iter().map(target).collect::<Map<_, _>>(),
    })
}
