//! The objects about images and what is deployed.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{View, commands, error, lean, micros, seconds, switches};
use crate::{
    model::{
        ApiObject, Build, Container, ContainerState, Detail, Health, Image, Kind, KubeContext,
        Kubernetes, Pod, Workload, image_object_name,
    },
    yaml,
};

pub fn list(view: &View, kind: &str) -> Vec<Value> {
    if kind == "Cluster" {
        let cluster = |context: &KubeContext| {
            let path = &view.snapshot.instance.kubeconfig;
            let connection = json!({"context": context.name, "namespace": context.namespace, "cluster": context.cluster, "configPath": path});
            json!({"metadata": {"name": "default"}, "spec": {"connection": {"kubernetes": {}}}, "status": {"connection": {"kubernetes": connection}}})
        };
        return view.snapshot.instance.context.iter().map(cluster).collect();
    }
    let objects = view.snapshot.details.resources.iter().flat_map(|detail| {
        let images = detail
            .resource
            .images
            .iter()
            .filter_map(move |image| of_image(view, detail, image, kind));
        images.chain(of_deployment(view, detail, kind))
    });
    objects.unique_by(|object| object["metadata"]["name"].to_string()).collect()
}

fn of_image(view: &View, detail: &Detail, image: &Image, kind: &str) -> Option<Value> {
    let built =
        detail.deployed.iter().flat_map(|it| &it.built).find(|built| built.name == image.name);
    let step = format!("build {}", image.name);
    let times = detail.status.runs.iter().rev().find_map(|run| {
        let at = run.steps.iter().position(|it| it.name == step)?;
        let finished =
            run.steps.get(at + 1).map(|next| next.started).or(run.end.as_ref().map(|end| end.at));
        Some((micros(run.steps[at].started), finished))
    });
    let mut status = match &times {
        None => json!({"waiting": {}}),
        Some((started, None)) => json!({"building": {"startedAt": started}}),
        Some((started, Some(finished))) => {
            json!({"completed": {"startedAt": started, "finishedAt": micros(*finished)}})
        }
    };
    status["ref"] = json!(built.map(|built| &built.local));
    let own = image_object_name(&image.name);
    let mut name = format!("{}:{own}", detail.status.name);
    let spec = match (kind, &image.build) {
        ("ImageMap", _) => {
            let (local, in_cluster) = built.map(|built| (&built.local, &built.in_cluster)).unzip();
            let started = times.map(|(started, _)| started);
            status = json!({"image": in_cluster, "imageFromCluster": in_cluster, "imageFromLocal": local, "buildStartTime": started});
            name = own;
            json!({"selector": image.name})
        }
        _ if detail.object.is_some() => return None,
        ("DockerImage", Build::Docker(build)) => {
            json!({"ref": image.name, "context": build.context.to_string_lossy(), "dockerfileContents": build.dockerfile, "target": build.target})
        }
        ("CmdImage", Build::Custom(build)) => {
            let mut spec = commands::spec(&build.cmd);
            spec["ref"] = json!(image.name);
            spec
        }
        ("LiveUpdate", _) => {
            let live = image.live_update.as_ref()?;
            let syncs = live.syncs.iter().map(
                |it| json!({"localPath": it.local.to_string_lossy(), "containerPath": it.remote}),
            );
            status = json!({});
            json!({"syncs": syncs.collect_vec(), "execs": live.runs.iter().map(|run| json!({"args": run.cmd.argv})).collect_vec()})
        }
        _ => return None,
    };
    Some(view.part(detail, name, spec, lean(status)))
}

fn of_deployment(view: &View, detail: &Detail, kind: &str) -> Vec<Value> {
    let workload = &detail.status.workload;
    let name = detail.object.as_ref().map_or(&*detail.status.name, |object| &object.name);
    let applied = || detail.deployed.iter().flat_map(|deployed| &deployed.applied.objects);
    let is_own = |object: &Arc<ApiObject>| object.kind == kind || kind == "KubernetesApply";
    match (kind, &detail.resource.kind) {
        _ if detail.object.as_ref().is_some_and(is_own) => Vec::new(),
        ("DockerComposeService", Kind::Compose(service)) => {
            let container = workload.containers.first();
            let spec = json!({"service": service.service, "project": {"name": service.project.name, "projectPath": service.project.dir.to_string_lossy()}});
            let status = json!({
                "containerID": container.map(|it| &it.id),
                "containerName": container.map(|it| &it.name),
                "containerState": container.map(|it| json!({"running": it.state == ContainerState::Running})),
                "applyError": error(detail),
            });
            vec![view.part(detail, name, spec, lean(status))]
        }
        ("KubernetesApply", Kind::Kubernetes(spec)) => {
            let custom = detail.resource.custom_deploy();
            let spec = json!({
                "yaml": stream(detail.resource.objects().iter().map(|object| &object.body)),
                "applyCmd": custom.map(|custom| commands::spec(&custom.apply)),
                "deleteCmd": custom.map(|custom| commands::spec(&custom.delete)),
                "imageMaps": detail.resource.images.iter().map(|image| image_object_name(&image.name)).collect_vec(),
                "portForwardTemplateSpec": template(spec),
                "cluster": "default",
            });
            vec![view.part(detail, name, spec, apply_status(detail))]
        }
        ("KubernetesDiscovery", Kind::Kubernetes(spec)) if detail.deployed.is_some() => {
            let context = view.snapshot.instance.context.as_ref().map(|it| it.default_namespace());
            let watches = applied().map(|it| json!({"uid": it.uid, "name": it.id.name, "namespace": it.id.namespace.as_deref().or(context)}));
            let spec = json!({"watches": watches.collect_vec(), "portForwardTemplateSpec": template(spec), "cluster": "default"});
            vec![view.part(detail, name, spec, discovery_status(detail))]
        }
        ("PortForward", Kind::Kubernetes(spec)) if !spec.port_forwards.is_empty() => {
            let forward = |pod: &Pod| {
                let spec = json!({"podName": pod.name, "namespace": pod.namespace, "forwards": forwards(spec)});
                view.part(
                    detail,
                    format!("{name}-{}", pod.name),
                    spec.clone(),
                    json!({"forwardStatuses": spec["forwards"]}),
                )
            };
            workload
                .pods
                .iter()
                .find(|pod| pod.phase == "Running")
                .map(forward)
                .into_iter()
                .collect()
        }
        ("PodLogStream", Kind::Kubernetes(_)) => {
            let stream = |pod: &Pod| {
                let spec = json!({"pod": pod.name, "namespace": pod.namespace});
                view.part(detail, format!("{name}-{}-{}", pod.namespace, pod.name), spec, json!({}))
            };
            workload.pods.iter().map(stream).collect()
        }
        _ => Vec::new(),
    }
}

fn forwards(spec: &Kubernetes) -> Vec<Value> {
    let forwards = spec.port_forwards.iter().map(|it| {
        let host = if it.host.is_empty() { "localhost" } else { &it.host };
        let container = if it.container_port == 0 { it.local_port } else { it.container_port };
        lean(json!({"localPort": it.local_port, "containerPort": container, "host": host, "name": it.name, "path": it.link_path}))
    });
    forwards.collect()
}

fn template(spec: &Kubernetes) -> Option<Value> {
    (!spec.port_forwards.is_empty()).then(|| json!({"forwards": forwards(spec)}))
}

fn stream<'a>(bodies: impl Iterator<Item = &'a Value>) -> String {
    bodies.map(yaml::encode).join("---\n")
}

pub fn apply_status(detail: &Detail) -> Value {
    let applied = detail.deployed.iter().flat_map(|deployed| &deployed.applied.objects);
    let last =
        detail.status.runs.iter().rev().find_map(|run| Some((run.started, run.end.as_ref()?.at)));
    lean(json!({
        "resultYAML": stream(applied.map(|object| &*object.live)),
        "error": error(detail),
        "lastApplyStartTime": last.map(|(started, _)| micros(started)),
        "lastApplyTime": last.map(|(_, ended)| micros(ended)),
        "disableStatus": switches::disable_status(detail),
    }))
}

pub fn containers<'a>(workload: &'a Workload, pod: &'a Pod) -> impl Iterator<Item = &'a Container> {
    let inside =
        |(namespace, name): &(String, String)| (namespace, name) == (&pod.namespace, &pod.name);
    workload.containers.iter().filter(move |container| container.pod.as_ref().is_some_and(inside))
}

pub fn discovery_status(detail: &Detail) -> Value {
    let workload = &detail.status.workload;
    let container = |it: &Container| {
        let state = |state| (it.state == state).then(|| json!({}));
        let state = json!({"waiting": state(ContainerState::Waiting), "running": state(ContainerState::Running), "terminated": state(ContainerState::Ended)});
        json!({"id": it.id, "name": it.name, "image": it.image, "ready": it.ready, "restarts": it.restarts, "state": state})
    };
    let pods = workload.pods.iter().map(|pod| {
        json!({
            "name": pod.name,
            "namespace": pod.namespace,
            "uid": pod.uid,
            "phase": pod.phase,
            "status": pod.status,
            "createdAt": seconds(pod.created),
            "errors": Vec::from_iter((workload.health == Health::Crashed).then_some(&workload.message)),
            "containers": containers(workload, pod).map(container).collect_vec(),
        })
    });
    json!({"pods": pods.collect_vec()})
}
