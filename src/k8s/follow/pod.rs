//! Reduces a pod, as the cluster reports it, to the little that kilter keeps of it.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use super::owners::Lineage;
use crate::{
    k8s::{manifest, synced},
    model::{Applied, Container, ContainerState, Pod, PodCondition, PodDetail, PodOwner},
};

/// A container that has restarted has recovered once it has run for this long, beyond any run that
/// it may be repeating.
const STEADY_AFTER: SignedDuration = SignedDuration::from_secs(5);

pub struct PodView {
    pub summary: Pod,
    pub labels: BTreeMap<String, String>,
    pub lineage: Lineage,
    pub terminating: bool,
    /// It succeeded or failed, and not because it was being deleted.
    pub ended_by_itself: bool,
    /// Init containers first.
    pub containers: Vec<ContainerView>,
    /// The TCP ports that its containers declare, in order, and then those of its sidecars.
    pub ports: Vec<DeclaredPort>,
    /// The names of the Secrets that its containers read.
    pub secrets: Vec<String>,
    /// Without a probe, a pod is ready as soon as its containers have started.
    pub has_probe: bool,
    /// Why the scheduler or the node refuses the pod as a whole, in words.
    pub complaint: Option<String>,
    pub is_unschedulable: bool,
    /// Its `restartPolicy` is not `Never`.
    pub may_restart: bool,
}

#[derive(Clone, PartialEq)]
pub struct DeclaredPort {
    pub number: u16,
    pub name: Option<String>,
}

#[derive(Clone)]
pub struct ContainerView {
    pub summary: Container,
    pub init: bool,
    /// The reason and the message, while the container is waiting.
    pub waiting: Option<(String, String)>,
    /// How it ended, or if it is running or waiting again, how it ended last time.
    pub exit: Option<Exit>,
    pub terminated: bool,
    /// It is restarted even after it has exited with success.
    pub must_keep_running: bool,
    pub running_since: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Exit {
    pub code: i32,
    pub reason: String,
    pub message: String,
    ran_for: SignedDuration,
}

impl PodView {
    pub fn of(pod: core::Pod, lineage: Lineage) -> Self {
        let detail = Some(Arc::new(detail(&pod, &lineage)));
        let (meta, spec) = (pod.metadata, pod.spec.unwrap_or_default());
        let status = pod.status.unwrap_or_default();
        let (namespace, name) = (meta.namespace.unwrap_or_default(), meta.name.unwrap_or_default());
        let statuses = [&status.init_container_statuses, &status.container_statuses];
        let inits = spec.init_containers.iter().flatten().map(|container| (container, true));
        let containers: Vec<_> = (inits.chain(spec.containers.iter().map(|main| (main, false))))
            .map(|(container, init)| {
                let found =
                    statuses.into_iter().flatten().flatten().find(|it| it.name == container.name);
                let pod = (namespace.clone(), name.clone());
                let mut view =
                    ContainerView::of(container, found.cloned().unwrap_or_default(), init, pod);
                let notes = meta.annotations.iter().flatten().map(|(key, value)| (key, &**value));
                view.summary.pod_uid = meta.uid.clone().unwrap_or_default();
                view.summary.marks = synced::marks(&view.summary, notes);
                let of_pod = spec.restart_policy.as_deref().filter(|_| !init);
                view.must_keep_running =
                    container.restart_policy.as_deref().or(of_pod) == Some("Always");
                view.summary.volumes = lasting_mounts(container, &spec);
                view
            })
            .collect();
        let unscheduled = (status.conditions.iter().flatten())
            .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
        let no_room = unscheduled
            .and_then(|it| Some(format!("cannot be scheduled: {}", it.message.as_ref()?)));

        let phase = status.phase.unwrap_or_else(|| "Pending".into());
        let terminating = meta.deletion_timestamp.is_some();
        let ended = phase == "Succeeded" || phase == "Failed";
        let shown = match terminating {
            true => "Terminating".into(),
            false => {
                status.reason.or_else(|| headline(&containers)).unwrap_or_else(|| phase.clone())
            }
        };
        Self {
            summary: Pod {
                namespace,
                name,
                uid: meta.uid.unwrap_or_default(),
                phase,
                status: shown,
                created: meta.creation_timestamp.map(|time| time.0).unwrap_or_default(),
                detail,
            },
            labels: meta.labels.unwrap_or_default(),
            lineage,
            terminating,
            ended_by_itself: ended && !terminating,
            containers,
            ports: declared_ports(&spec),
            secrets: manifest::secrets_read(&json!({ "spec": spec })).map(String::from).collect(),
            has_probe: (spec.containers.iter())
                .any(|it| it.readiness_probe.is_some() || it.startup_probe.is_some()),
            complaint: no_room.or(status.message),
            is_unschedulable: unscheduled
                .is_some_and(|it| it.reason.as_deref() == Some("Unschedulable")),
            may_restart: spec.restart_policy.as_deref() != Some("Never"),
        }
    }

    /// A key that sorts pods from the oldest to the newest.
    pub fn age_rank(&self) -> (Timestamp, &str) {
        (self.summary.created, &self.summary.name)
    }

    /// Its name without the hash of its ReplicaSet, which all its replicas share.
    pub fn short_name(&self) -> String {
        let hash = self.labels.get("pod-template-hash").map(|hash| format!("-{hash}-"));
        let name = &self.summary.name;
        hash.map_or_else(|| name.clone(), |hash| name.replacen(&hash, "-", 1))
    }

    /// Whether a Service would send it requests.
    pub fn is_ready(&self) -> bool {
        let mut conditions = self.summary.detail.iter().flat_map(|detail| &detail.conditions);
        conditions.any(|condition| condition.kind == "Ready" && condition.status == "True")
    }

    /// Whether a port can be forwarded to it. One that is terminating stays `Running` to its end.
    /// `started` names the containers that run already, which its status may not say yet.
    pub fn can_serve(&self, started: Option<&HashSet<String>>) -> bool {
        let mains = || self.containers.iter().filter(|container| !container.init);
        match &*self.summary.phase {
            "Pending" => {
                started.is_some_and(|all| mains().all(|it| all.contains(&it.summary.name)))
            }
            phase => phase == "Running",
        }
    }

    /// Its containers without the init containers, except those that keep running as sidecars.
    pub fn main_containers(&self, applied: &Applied) -> impl Iterator<Item = Container> {
        let applied_as = |uid: &String| applied.objects.iter().find(|object| object.uid == *uid);
        let owner = self.lineage.uids.iter().find_map(applied_as).filter(|_| !self.ended_by_itself);
        let above = owner.filter(|owner| owner.uid != self.summary.uid);
        let is_main = |it: &&ContainerView| !it.init || (it.is_running() && self.can_serve(None));
        self.containers.iter().filter(is_main).map(move |ContainerView { summary, .. }| {
            let notes = above.into_iter().flat_map(|owner| synced::annotations(&owner.live));
            let marks = [summary.marks.clone(), synced::marks(summary, notes)].concat();
            Container { owner: owner.cloned().map(Box::new), marks, ..summary.clone() }
        })
    }
}

fn detail(pod: &core::Pod, lineage: &Lineage) -> PodDetail {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let conditions = conditions.map(|it| PodCondition {
        kind: it.type_.clone(),
        status: it.status.clone(),
        since: it.last_transition_time.as_ref().map(|time| time.0),
        reason: it.reason.clone(),
        message: it.message.clone(),
    });
    let owner = pod.metadata.owner_references.iter().flatten().next().map(|it| PodOwner {
        api_version: it.api_version.clone(),
        kind: it.kind.clone(),
        name: it.name.clone(),
        created: lineage.owner_created,
    });
    let containers = pod
        .spec
        .iter()
        .flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
    let ports = containers.map(|it| {
        (it.name.clone(), it.ports.iter().flatten().map(|port| port.container_port).collect())
    });
    PodDetail { conditions: conditions.collect(), owner, ports: ports.collect() }
}

fn declared_ports(pod: &core::PodSpec) -> Vec<DeclaredPort> {
    let sidecars = pod.init_containers.iter().flatten().filter(|it| it.restart_policy.is_some());
    (pod.containers.iter().chain(sidecars))
        .flat_map(|container| container.ports.iter().flatten())
        .filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"))
        .filter_map(|port| {
            let number = port.container_port.try_into().ok()?;
            Some(DeclaredPort { number, name: port.name.clone() })
        })
        .collect()
}

/// Where a container can write to a volume that outlives its pod.
fn lasting_mounts(container: &core::Container, pod: &core::PodSpec) -> Vec<PathBuf> {
    let lasts = |it: &&core::Volume| {
        let is_made_from_objects = it.config_map.is_some()
            || it.secret.is_some()
            || it.projected.is_some()
            || it.downward_api.is_some();
        it.empty_dir.is_none() && it.ephemeral.is_none() && !is_made_from_objects
    };
    let mounts = container.volume_mounts.iter().flatten().filter(|mount| {
        mount.read_only != Some(true)
            && pod.volumes.iter().flatten().filter(lasts).any(|volume| volume.name == mount.name)
    });
    mounts.map(|mount| mount.mount_path.clone().into()).collect()
}

/// The most telling of the containers' states, as kubectl picks it.
fn headline(containers: &[ContainerView]) -> Option<String> {
    let reason = |container: &ContainerView| match (&container.waiting, &container.exit) {
        (Some((reason, _)), _) => Some(reason.clone()),
        (_, Some(exit)) if container.terminated => Some(exit.reason.clone()),
        _ => None,
    };
    let (inits, mains) = containers.split_at(containers.partition_point(|it| it.init));
    match inits.iter().position(|init| !init.summary.ready && !init.has_succeeded()) {
        Some(done) if mains.iter().all(|main| main.summary.id.is_empty()) => {
            let trouble = reason(&inits[done]).filter(|reason| reason != "PodInitializing");
            Some(format!("Init:{}", trouble.unwrap_or_else(|| format!("{done}/{}", inits.len()))))
        }
        _ if mains.iter().all(ContainerView::has_succeeded) => Some("Completed".into()),
        _ => mains.iter().filter(|main| !main.has_succeeded()).find_map(reason),
    }
}

impl ContainerView {
    fn of(
        spec: &core::Container,
        status: core::ContainerStatus,
        init: bool,
        pod: (String, String),
    ) -> Self {
        let now = status.state.unwrap_or_default();
        let terminated = now.terminated.is_some();
        let exit = now.terminated.or(status.last_state.and_then(|last| last.terminated));
        let state = match (&now.running, &exit) {
            (Some(_), _) => ContainerState::Running,
            (None, Some(_)) => ContainerState::Ended,
            (None, None) => ContainerState::Waiting,
        };
        Self {
            summary: Container {
                id: status.container_id.unwrap_or_default(),
                name: spec.name.clone(),
                image: spec.image.clone().unwrap_or_default(),
                pod: Some(pod),
                state,
                ready: status.ready,
                restarts: status.restart_count.try_into().unwrap_or(0),
                ..Container::default()
            },
            init,
            waiting: (now.waiting)
                .and_then(|waiting| Some((waiting.reason?, waiting.message.unwrap_or_default()))),
            exit: exit.map(|exit| Exit {
                code: exit.exit_code,
                reason: exit.reason.unwrap_or_else(|| "Error".into()),
                message: exit.message.unwrap_or_default(),
                ran_for: (exit.finished_at.zip(exit.started_at))
                    .map(|(end, start)| end.0.duration_since(start.0))
                    .unwrap_or_default(),
            }),
            terminated,
            must_keep_running: false,
            running_since: now.running.and_then(|running| Some(running.started_at?.0)),
        }
    }

    pub fn is_running(&self) -> bool {
        self.summary.state == ContainerState::Running
    }

    /// Its latest exit, unless that was in order.
    pub fn crash(&self) -> Option<&Exit> {
        let is_too_soon = self.must_keep_running && self.crashed_early();
        self.exit.as_ref().filter(|exit| exit.code != 0 || is_too_soon)
    }

    /// Whether its last run was so short that the next may well end in the same way.
    pub fn crashed_early(&self) -> bool {
        let early = SignedDuration::from_secs(if self.summary.restarts > 1 { 60 } else { 15 });
        self.exit.as_ref().is_some_and(|exit| exit.ran_for < early)
    }

    /// If it runs again after a crash: when it will have recovered. Until then it may only be
    /// between two crashes, even if it is ready.
    pub fn steady_at(&self) -> Option<Timestamp> {
        let last_run = self.crash()?.ran_for.max(SignedDuration::ZERO);
        let repeat = if self.crashed_early() { last_run * 5 / 4 } else { SignedDuration::ZERO };
        self.running_since?.checked_add(repeat + STEADY_AFTER).ok()
    }

    pub fn has_succeeded(&self) -> bool {
        self.terminated && self.exit.as_ref().is_some_and(|exit| exit.code == 0)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &*self.reason {
            "OOMKilled" => write!(f, "ran out of memory (OOMKilled, exit code {})", self.code),
            "StartError" | "ContainerCannotRun" => write!(f, "cannot start: {}", self.message),
            _ => write!(f, "exited with code {}", self.code),
        }
    }
}
