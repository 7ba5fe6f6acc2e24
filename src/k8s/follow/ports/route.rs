//! Chooses among pods: which one a forward leads to, and which of its ports.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    k8s::{
        follow::{
            claim::Relation,
            pod::{DeclaredPort, PodView},
        },
        forward::Destination,
        manifest::{condition, containers, items, text},
    },
    model::{PodSelector, PortForward},
};

/// A pod, or the template of pods to come.
#[derive(Clone)]
pub struct Candidate {
    pub namespace: String,
    name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    ports: Vec<DeclaredPort>,
    /// It serves or is going to, so a forward waits for it and does not take a worse fit.
    is_awaited: bool,
    /// `None` while it cannot serve.
    standing: Option<Standing>,
}

/// The greater, the better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    stays: bool,
    ready: bool,
    relation: Relation,
    created: Timestamp,
}

/// The signs that a pod is the one meant, from the strongest down. A pod may listen on a port that it
/// does not declare, so one with no sign at all will do if there is no other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// The pod or its Service has the port that was asked for.
    has_port: bool,
    is_selected: bool,
    declares_it: bool,
}

#[derive(Default)]
pub struct Route {
    /// The pod for new connections, and then those whose open connections may stay.
    pub destinations: Vec<Destination>,
    /// These two are about the first.
    pub is_ready: bool,
    pub has_port: bool,
}

impl Route {
    pub fn among<'a>(
        candidates: impl IntoIterator<Item = &'a Candidate>,
        fit: impl Fn(&Candidate) -> Option<(Fit, u16)>,
    ) -> Self {
        let fits = candidates.into_iter().filter_map(|pod| Some((pod, fit(pod)?))).collect_vec();
        let best_fit =
            fits.iter().filter(|(pod, _)| pod.is_awaited).map(|(_, (fit, _))| *fit).max();
        let serving = (fits.into_iter())
            .filter(|(_, (fit, _))| Some(*fit) >= best_fit)
            .filter_map(|(pod, (fit, port))| Some((pod.standing?, fit, pod, port)))
            .sorted_by_key(|&(standing, fit, pod, _)| Reverse((standing, fit, &pod.name)))
            .collect_vec();
        let Some(&(best, fit, ..)) = serving.first() else { return Self::default() };
        // A pod that a debugger has paused fails its probe, and must keep the debugger's connection.
        let peers = serving
            .iter()
            .filter(|(it, ..)| it.stays == best.stays && it.relation >= best.relation);
        let destinations = peers.map(|&(_, _, pod, port)| Destination {
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            uid: pod.uid.clone(),
            port,
        });
        Self { destinations: destinations.collect(), is_ready: best.ready, has_port: fit.has_port }
    }
}

impl Candidate {
    pub fn claimed(pod: &PodView, relation: Relation, serves: bool) -> Self {
        // Its status says that it has started up to a second after its events do.
        let has_just_started = pod.summary.phase == "Pending" && !pod.has_probe;
        let (stays, ready) = (!pod.terminating, pod.is_ready() || has_just_started);
        Self {
            namespace: pod.summary.namespace.clone(),
            name: pod.summary.name.clone(),
            uid: pod.summary.uid.clone(),
            labels: pod.labels.clone(),
            ports: pod.ports.clone(),
            is_awaited: stays && !pod.ended_by_itself && relation == Relation::Current,
            standing: serves.then_some(Standing {
                stays,
                ready,
                relation,
                created: pod.summary.created,
            }),
        }
    }

    /// A pod that the resource does not follow.
    pub fn foreign(pod: &Value) -> Self {
        let (stays, phase) =
            (pod["metadata"]["deletionTimestamp"].is_null(), text(pod, "/status/phase"));
        let standing = Standing {
            stays,
            ready: condition(pod, "Ready").is_some(),
            relation: Relation::Foreign,
            created: text(pod, "/metadata/creationTimestamp").parse().unwrap_or_default(),
        };
        Self {
            name: text(pod, "/metadata/name").into(),
            uid: text(pod, "/metadata/uid").into(),
            is_awaited: stays && matches!(phase, "Pending" | "Running"),
            standing: (phase == "Running").then_some(standing),
            ..Self::template(pod, text(pod, "/metadata/namespace"))
        }
    }

    pub fn template(template: &Value, namespace: &str) -> Self {
        let mains = items(&template["spec"]["containers"]).iter();
        let sidecars = containers(template).filter(|it| it["restartPolicy"] == "Always");
        let ports =
            mains.chain(sidecars).flat_map(|it| tcp_ports(&it["ports"])).filter_map(|port| {
                let name = port["name"].as_str().map(str::to_owned);
                Some(DeclaredPort { number: number(&port["containerPort"])?, name })
            });
        Self {
            namespace: namespace.into(),
            name: String::new(),
            uid: String::new(),
            labels: labels(&template["metadata"]["labels"]),
            ports: ports.collect(),
            is_awaited: true,
            standing: None,
        }
    }

    /// For a forward to a pod's port. `services` are those of the resource.
    pub fn fit(&self, spec: &PortForward, services: &[&Value]) -> Option<(Fit, u16)> {
        let served = (services.iter().filter(|service| self.is_selected_by(service)))
            .flat_map(|service| tcp_ports(&service["spec"]["ports"]))
            .filter_map(|port| Some((number(&port["port"])?, self.target_of(port)?)))
            .collect_vec();
        let has = |port| self.declares(port) || served.iter().any(|(_, target)| *target == port);
        let (has_port, port) = match (spec.container_port, spec.local_port) {
            _ if !spec.port_name.is_empty() => (true, self.port_named(&spec.port_name)?),
            (0, local) if has(local) => (true, local),
            (0, local) => match served.iter().find(|(port, _)| *port == local) {
                Some((_, target)) => (true, *target),
                None => (false, self.ports.first().map_or(local, |first| first.number)),
            },
            (port, _) => (has(port), port),
        };
        let is_selected = !served.is_empty();
        Some((Fit { has_port, is_selected, declares_it: self.declares(port) }, port))
    }

    /// For a forward to this port of a Service that selects it.
    pub fn fit_behind(&self, service_port: &Value) -> Option<(Fit, u16)> {
        let port = self.target_of(service_port)?;
        Some((Fit { has_port: true, is_selected: true, declares_it: self.declares(port) }, port))
    }

    fn is_selected_by(&self, service: &Value) -> bool {
        let selector = PodSelector::from_iter(labels(&service["spec"]["selector"]));
        text(service, "/metadata/namespace") == self.namespace && selector.matches(&self.labels)
    }

    fn target_of(&self, service_port: &Value) -> Option<u16> {
        match &service_port["targetPort"] {
            Value::String(name) => self.port_named(name),
            target => number(target).or(number(&service_port["port"])),
        }
    }

    fn declares(&self, port: u16) -> bool {
        self.ports.iter().any(|it| it.number == port)
    }

    fn port_named(&self, name: &str) -> Option<u16> {
        self.ports.iter().find(|it| it.name.as_deref() == Some(name)).map(|it| it.number)
    }
}

/// The port that the forward names. If it names none: the one with its local number, or else the first.
pub fn service_port<'a>(service: &'a Value, spec: &PortForward) -> Result<&'a Value, String> {
    let ports = || tcp_ports(&service["spec"]["ports"]);
    let (found, wanted) = match (&*spec.port_name, spec.container_port) {
        ("", 0) => (ports().find_or_first(|it| it["port"] == spec.local_port), String::new()),
        ("", port) => (ports().find(|it| it["port"] == port), format!(" {port}")),
        (name, _) => (ports().find(|it| it["name"] == name), format!(" named {name}")),
    };
    found.ok_or_else(|| {
        let known = ports().map(|it| format!("{} {}", text(it, "/name"), it["port"]));
        let known = known.map(|it| it.trim().to_owned()).join(", ");
        let hint = if known.is_empty() { known } else { format!(". It has: {known}") };
        format!("Service {} has no TCP port{wanted}{hint}", text(service, "/metadata/name"))
    })
}

pub fn labels(map: &Value) -> BTreeMap<String, String> {
    let all = map.as_object().into_iter().flatten();
    all.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

fn tcp_ports(ports: &Value) -> impl Iterator<Item = &Value> {
    items(ports).iter().filter(|port| matches!(text(port, "/protocol"), "" | "TCP"))
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// It is ready, has the label `app: NAME`, and is newer than one whose name sorts before it.
    fn pod(name: &str, ports: &[u16]) -> Candidate {
        let ports = ports.iter().map(|it| json!({"containerPort": it, "name": format!("p{it}")}));
        Candidate::foreign(&json!({
            "metadata": {"name": name, "labels": {"app": name}},
            "spec": {"containers": [{"ports": ports.collect_vec()}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    }

    fn with(mut pod: Candidate, change: impl Fn(&mut Standing)) -> Candidate {
        pod.standing.iter_mut().for_each(change);
        pod
    }

    fn service(app: &str, port: u16, target: Value) -> Value {
        json!({"spec": {"selector": {"app": app}, "ports": [{"port": port, "targetPort": target}]}})
    }

    fn route(ports: [u16; 2], pods: &[Candidate], services: &[&Value]) -> String {
        let [local_port, container_port] = ports;
        let spec = PortForward { local_port, container_port, ..PortForward::default() };
        let route = Route::among(pods, |pod| pod.fit(&spec, services));
        route.destinations.iter().map(|it| format!("{}:{}", it.pod, it.port)).join(" ")
    }

    #[test]
    fn the_container_port_is_chosen_from_the_pod_and_its_service() {
        assert_eq!(route([8000, 0], &[pod("web", &[80, 8000])], &[]), "web:8000");
        assert_eq!(route([8000, 0], &[pod("web", &[80, 443])], &[]), "web:80");
        assert_eq!(route([8000, 0], &[pod("web", &[])], &[]), "web:8000");
        assert_eq!(route([8000, 9], &[pod("web", &[80])], &[]), "web:9");
        let named = service("web", 8000, json!("p443"));
        assert_eq!(route([8000, 0], &[pod("web", &[80, 443])], &[&named]), "web:443");
    }

    #[test]
    fn a_worker_without_the_port_is_never_chosen() {
        let worker = || pod("worker", &[9090]);
        assert_eq!(route([1, 80], &[pod("web", &[80]), worker()], &[]), "web:80");
        assert_eq!(route([80, 0], &[pod("web", &[80]), worker()], &[]), "web:80");
        let web = service("web", 8080, json!(80));
        assert_eq!(route([1, 80], &[pod("web", &[]), worker()], &[&web]), "web:80");
        assert_eq!(route([1, 9229], &[pod("web", &[]), worker()], &[&web]), "web:9229");
        let to_come = Candidate { standing: None, ..pod("web", &[80]) };
        assert_eq!(route([1, 80], &[to_come.clone(), worker()], &[]), "");
        let ended = Candidate { is_awaited: false, ..to_come };
        assert_eq!(route([1, 80], &[ended, worker()], &[]), "worker:80");
    }

    #[test]
    fn a_ready_pod_gets_new_connections_and_only_a_replaced_one_loses_its_own() {
        let current = |name| with(pod(name, &[]), |it| it.relation = Relation::Current);
        let unready = |name| with(current(name), |it| it.ready = false);
        let outdated = |name| with(pod(name, &[]), |it| it.relation = Relation::Outdated);
        let leaving = |name| with(current(name), |it| it.stays = false);
        assert_eq!(route([1, 1], &[current("a"), unready("b"), leaving("c")], &[]), "a:1 b:1");
        assert_eq!(route([1, 1], &[outdated("a"), unready("b")], &[]), "a:1 b:1");
        assert_eq!(route([1, 1], &[current("a"), outdated("b")], &[]), "a:1");
        assert_eq!(route([1, 1], &[unready("a"), leaving("b")], &[]), "a:1");
    }
}
