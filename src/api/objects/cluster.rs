//! The objects about images and what is deployed.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{View, error, micros, omit_empty, seconds, switches};
use crate::{
    formats::yaml,
    live_update::synced_containers,
    model::{
        Build, Container, ContainerState, Health, Image, Kind, Kubernetes, Outcome, Pod,
        PodCondition, PodDetail, PodOwner, ResourceDetail, Workload, image_object_name,
        v1alpha1::{
            CommandSpec, Forward, KubernetesApplySpec, KubernetesDiscoverySpec, KubernetesWatchRef,
            ObjectKind, PortForwardTemplateSpec,
        },
    },
};

/// What only the cluster can tell is left out until a resource has needed a connection to it.
pub fn cluster(view: &View) -> Option<Value> {
    let (instance, info) = (&view.snapshot.instance, view.details.cluster.as_ref());
    let context = instance.context.as_ref()?;
    let connection = json!({"context": context.name, "namespace": context.namespace, "cluster": context.cluster, "configPath": instance.kubeconfig});
    let registry = info.and_then(|info| {
        let registry = info.registry.as_ref()?;
        Some(omit_empty(json!({
            "host": registry.host,
            "hostFromClusterNetwork": info.registry_host_in_pods,
            "hostFromContainerRuntime": registry.host_from_cluster,
        })))
    });
    let status = omit_empty(json!({
        "connection": {"kubernetes": connection},
        "arch": info.map(|info| info.architecture.as_deref().unwrap_or("unknown")),
        "version": info.map(|info| &info.version),
        "registry": registry,
    }));
    Some(
        json!({"metadata": {"name": "default"}, "spec": {"connection": {"kubernetes": {}}}, "status": status}),
    )
}

pub fn list(view: &View, kind: ObjectKind) -> Vec<Value> {
    let objects = view.details.resources.iter().flat_map(|detail| {
        let images = detail
            .resource
            .images
            .iter()
            .filter_map(move |image| of_image(view, detail, image, kind));
        images.chain(of_deployment(view, detail, kind))
    });
    objects.unique_by(|object| object["metadata"]["name"].to_string()).collect()
}

fn of_image(
    view: &View,
    detail: &ResourceDetail,
    image: &Image,
    kind: ObjectKind,
) -> Option<Value> {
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
        (ObjectKind::ImageMap, _) => {
            let (local, in_cluster) = built.map(|built| (&built.local, &built.in_cluster)).unzip();
            let started = times.map(|(started, _)| started);
            status = json!({"image": in_cluster, "imageFromCluster": in_cluster, "imageFromLocal": local, "buildStartTime": started});
            name = own;
            json!({"selector": image.name})
        }
        _ if detail.object.is_some() => return None,
        (ObjectKind::DockerImage, Build::Docker(build)) => {
            json!({"ref": image.name, "context": build.context.to_string_lossy(), "dockerfileContents": build.dockerfile, "target": build.target})
        }
        (ObjectKind::CmdImage, Build::Custom(build)) => {
            let mut spec = json!(CommandSpec::from(&build.cmd));
            spec["ref"] = json!(image.name);
            spec
        }
        (ObjectKind::LiveUpdate, _) => {
            let live = image.live_update.as_ref()?;
            let syncs = live.syncs.iter().map(
                |it| json!({"localPath": it.local.to_string_lossy(), "containerPath": it.remote}),
            );
            status = json!({"containers": live_containers(detail, image)});
            json!({"syncs": syncs.collect_vec(), "execs": live.runs.iter().map(|run| json!({"args": run.cmd.argv})).collect_vec()})
        }
        _ => return None,
    };
    Some(view.part(detail, name, spec, omit_empty(status)))
}

fn live_containers(detail: &ResourceDetail, image: &Image) -> Vec<Value> {
    let built = detail.deployed.as_ref().map_or(&[][..], |deployed| &deployed.built);
    // A full update replaces the containers, and with them all that was synced.
    let runs = detail.status.runs.iter().rev().filter(|run| !run.ahead);
    let mut syncs = runs.filter(|run| run.end.is_some()).take_while(|run| run.live_update);
    let synced = syncs.find(|run| run.outcome() == Some(Outcome::Succeeded));
    let status = |container: &Container| {
        let (namespace, pod) = container.pod.clone().unwrap_or_default();
        let mut status = omit_empty(json!({
            "containerID": container.id.rsplit("://").next(),
            "waiting": (container.state != ContainerState::Running)
                .then(|| json!({"reason": "ContainerWaiting", "message": "the container has not started"})),
        }));
        status["containerName"] = json!(container.name);
        (status["podName"], status["namespace"]) = (pod.into(), namespace.into());
        status["lastFileTimeSynced"] = json!(synced.map(|run| micros(run.started)));
        status
    };
    let containers = synced_containers(image, built, &detail.status.workload.containers);
    containers.filter(|it| it.state != ContainerState::Ended).map(status).collect()
}

fn of_deployment(view: &View, detail: &ResourceDetail, kind: ObjectKind) -> Vec<Value> {
    let workload = &detail.status.workload;
    let name = detail.object.as_ref().map_or(&*detail.status.name, |object| object.name());
    let applied = || detail.deployed.iter().flat_map(|deployed| &deployed.applied.objects);
    let declared = detail.object.as_ref().map(|object| object.kind());
    match (kind, &detail.resource.kind) {
        // A declared object is listed as itself, and a discovery applies nothing.
        _ if declared.is_some_and(|own| own == kind || kind == ObjectKind::KubernetesApply) => {
            Vec::new()
        }
        (ObjectKind::DockerComposeService, Kind::Compose(service)) => {
            let container = workload.containers.first();
            let spec = json!({"service": service.service, "project": {"name": service.project.name, "projectPath": service.project.dir.to_string_lossy()}});
            let status = json!({
                "containerID": container.map(|it| &it.id),
                "containerName": container.map(|it| &it.name),
                "containerState": container.map(|it| json!({"running": it.state == ContainerState::Running})),
                "applyError": error(detail),
            });
            vec![view.part(detail, name, spec, omit_empty(status))]
        }
        (ObjectKind::KubernetesApply, Kind::Kubernetes(spec)) => {
            let custom = detail.resource.custom_deploy();
            let images = detail.resource.images.iter().map(|image| image_object_name(&image.name));
            let spec = KubernetesApplySpec {
                yaml: stream(detail.resource.objects().iter().map(|object| &object.body)).into(),
                apply_cmd: custom.map(|it| CommandSpec::from(&it.apply)).unwrap_or_default().into(),
                delete_cmd: custom
                    .map(|it| CommandSpec::from(&it.delete))
                    .unwrap_or_default()
                    .into(),
                image_maps: images.collect_vec().into(),
                port_forward_template_spec: forwards(spec).into(),
                cluster: "default".to_owned().into(),
                ..KubernetesApplySpec::default()
            };
            vec![view.part(detail, name, spec, apply_status(detail))]
        }
        (ObjectKind::KubernetesDiscovery, Kind::Kubernetes(spec)) if detail.deployed.is_some() => {
            let context = view.snapshot.instance.context.as_ref().map(|it| it.default_namespace());
            let watches = applied().map(|it| KubernetesWatchRef {
                uid: it.uid.clone().into(),
                namespace: it
                    .id
                    .namespace
                    .as_deref()
                    .or(context)
                    .unwrap_or_default()
                    .to_owned()
                    .into(),
                name: it.id.name.clone().into(),
            });
            let spec = KubernetesDiscoverySpec {
                watches: watches.collect_vec().into(),
                port_forward_template_spec: forwards(spec).into(),
                cluster: "default".to_owned().into(),
                ..KubernetesDiscoverySpec::default()
            };
            vec![view.part(detail, name, spec, discovery_status(detail))]
        }
        (ObjectKind::PortForward, Kind::Kubernetes(spec)) if !spec.port_forwards.is_empty() => {
            let forward = |pod: &Pod| {
                let spec = json!({"podName": pod.name, "namespace": pod.namespace, "forwards": forwards(spec).forwards});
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
        (ObjectKind::PodLogStream, Kind::Kubernetes(_)) => {
            let stream = |pod: &Pod| {
                let spec = json!({"pod": pod.name, "namespace": pod.namespace});
                view.part(detail, format!("{name}-{}-{}", pod.namespace, pod.name), spec, json!({}))
            };
            workload.pods.iter().map(stream).collect()
        }
        _ => Vec::new(),
    }
}

fn forwards(spec: &Kubernetes) -> PortForwardTemplateSpec {
    let forwards = spec.port_forwards.iter().map(|it| {
        let host = if it.host.is_empty() { "localhost" } else { &it.host };
        let container = if it.container_port == 0 { it.local_port } else { it.container_port };
        Forward {
            local_port: i32::from(it.listening_port()).into(),
            container_port: i32::from(container).into(),
            host: host.to_owned().into(),
            name: it.name.clone().into(),
            path: it.link_path.clone().into(),
        }
    });
    PortForwardTemplateSpec { forwards: forwards.collect_vec().into() }
}

fn stream<'a>(bodies: impl Iterator<Item = &'a Value>) -> String {
    bodies.map(yaml::encode).join("---\n")
}

pub fn apply_status(detail: &ResourceDetail) -> Value {
    let applied = detail.deployed.iter().flat_map(|deployed| &deployed.applied.objects);
    let last =
        detail.status.runs.iter().rev().find_map(|run| Some((run.started, run.end.as_ref()?.at)));
    omit_empty(json!({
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

pub fn discovery_status(detail: &ResourceDetail) -> Value {
    let pods = detail.status.workload.pods.iter().zip(&detail.pods);
    json!({"pods": pods.map(|(pod, more)| pod_status(&detail.status.workload, pod, more)).collect_vec()})
}

fn pod_status(workload: &Workload, pod: &Pod, more: &PodDetail) -> Value {
    let container = |it: &Container| {
        let state = |state| (it.state == state).then(|| json!({}));
        let state = json!({"waiting": state(ContainerState::Waiting), "running": state(ContainerState::Running), "terminated": state(ContainerState::Ended)});
        json!({"id": it.id, "name": it.name, "image": it.image, "ready": it.ready, "restarts": it.restarts, "state": state, "ports": more.ports.get(&it.name)})
    };
    let condition = |it: &PodCondition| {
        let mut condition = omit_empty(
            json!({"type": it.kind, "status": it.status, "reason": it.reason, "message": it.message}),
        );
        condition["lastTransitionTime"] = json!(it.since.map(seconds));
        condition
    };
    let owner = |it: &PodOwner| json!({"apiVersion": it.api_version, "kind": it.kind, "name": it.name, "creationTimestamp": it.created.map(seconds)});
    let mut status = json!({
        "name": pod.name,
        "namespace": pod.namespace,
        "uid": pod.uid,
        "phase": pod.phase,
        "status": pod.status,
        "createdAt": seconds(pod.created),
        "errors": Vec::from_iter(matches!(workload.health, Health::Failing | Health::Crashed).then_some(&workload.message)),
        "containers": containers(workload, pod).map(container).collect_vec(),
    });
    if !more.conditions.is_empty() {
        status["conditions"] = more.conditions.iter().map(condition).collect();
    }
    if let Some(it) = &more.owner {
        status["owner"] = owner(it);
    }
    status
}
