//! A resource's port-forwards. Its pods come in, each forward is pointed along the best `route`, and
//! links and trouble go out. A forward that names a Service or a selector finds its pods in `lookups`.

mod lookups;
mod route;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use self::{
    lookups::{Lookups, Query},
    route::{Candidate, Route},
};
use super::{FollowTarget, claim::Relation, pod::PodView};
use crate::{
    k8s::{
        api::{Api, Selector},
        forward::{Address, Binding, Destination, forward},
        manifest::{self, is_a, text},
    },
    logs::Log,
    model::{ForwardTo, Health, Link, PodSelector, PortForward, Workload},
    support::children::Tasks,
};

/// The local address, and which of those that ask for it: any number may ask for port 0.
type Key = (Address, usize);

pub struct Ports {
    api: Api,
    log: Log,
    progress: Arc<Notify>,
    lookups: Lookups,
    tasks: Tasks<Key, ()>,
    forwards: HashMap<Key, Forward>,
}

#[derive(Default)]
struct Forward {
    destinations: watch::Sender<Vec<Destination>>,
    binding: Arc<Mutex<Binding>>,
    /// Why it does not lead to a ready pod, if the resource's own health would not say so.
    trouble: Option<String>,
    warned: bool,
}

/// What the resource has deployed.
struct Own<'a> {
    candidates: Vec<Candidate>,
    services: Vec<&'a Value>,
    namespace: String,
}

impl Ports {
    pub fn new(api: Api, log: Log, progress: Arc<Notify>) -> Self {
        let lookups = Lookups::new(api.clone(), progress.clone());
        Self { api, log, progress, lookups, tasks: Tasks::default(), forwards: HashMap::new() }
    }

    /// Each of the resource's pods comes with whether it can serve.
    pub fn reconcile(&mut self, target: &FollowTarget, pods: &[(&PodView, Relation, bool)]) {
        let mut before = std::mem::take(&mut self.forwards);
        let mut own = None;
        for (key, spec) in keyed(target) {
            let own = own.get_or_insert_with(|| Own::new(target, pods, self.api.namespace()));
            let mut forward = before.remove(&key).unwrap_or_default();
            let route = self.route(spec, own);
            forward.trouble = trouble(spec, &route);
            let Route { destinations, has_port, .. } = route.unwrap_or_default();
            if let Some(Destination { port, .. }) = destinations.first().filter(|_| !has_port)
                && ![spec.container_port, spec.local_port].contains(port)
                && !std::mem::replace(&mut forward.warned, true)
            {
                let local = spec.local_port;
                let how = match spec.to {
                    ForwardTo::OwnPods => {
                        format!("k8s_resource(..., port_forwards='{local}:{port}')")
                    }
                    _ => format!("`to: {port}` in kilter.yaml"),
                };
                self.log.warn(format!(
                    "Forwarding port {local} to {port}, the first that the pod declares. To say \
                     so yourself: {how}"
                ));
            }
            forward
                .destinations
                .send_if_modified(|now| std::mem::replace(now, destinations) != *now);
            self.forwards.insert(key, forward);
        }
        self.lookups.settle();
        self.tasks.reconcile(self.forwards.keys().map(|key| (key.clone(), ())), |key, ()| {
            let Forward { destinations, binding, .. } = &self.forwards[key];
            let (binding, progress) = (binding.clone(), self.progress.clone());
            let report = move |now| {
                *binding.lock() = now;
                progress.notify_one();
            };
            forward(
                self.api.clone(),
                key.0.clone(),
                destinations.subscribe(),
                self.log.clone(),
                report,
            )
        });
    }

    fn route(&mut self, spec: &PortForward, own: &Own) -> Result<Route, String> {
        let namespace = own.namespace_of(spec);
        match &spec.to {
            ForwardTo::OwnPods => {
                Ok(Route::among(&own.candidates, |pod| pod.fit(spec, &own.services)))
            }
            ForwardTo::Selector(labels) => {
                Ok(Route::among(&self.selected(namespace, labels, own)?, |pod| pod.fit(spec, &[])))
            }
            ForwardTo::Service(name) => {
                let selector = Selector::Name(name.clone());
                let found = self.lookups.get(Query {
                    namespace: namespace.into(),
                    kind: "Service",
                    selector,
                })?;
                let missing = || format!("there is no Service {name} in namespace {namespace}");
                let service = found.first().ok_or_else(missing)?;
                let port = route::service_port(service, spec)?;
                let labels = route::labels(&service["spec"]["selector"]);
                if labels.is_empty() {
                    return Err(format!("Service {name} has no selector"));
                }
                Ok(Route::among(&self.selected(namespace, &labels, own)?, |pod| {
                    pod.fit_behind(port)
                }))
            }
        }
    }

    /// Of its own pods the resource knows more, and sooner.
    fn selected(
        &mut self,
        namespace: &str,
        labels: &BTreeMap<String, String>,
        own: &Own,
    ) -> Result<Vec<Candidate>, String> {
        let selector = Selector::Label(label_list(labels));
        let found =
            self.lookups.get(Query { namespace: namespace.into(), kind: "Pod", selector })?;
        let selector = PodSelector::from_iter(labels.clone());
        let ours = (own.candidates.iter()).filter(|it| {
            !it.uid.is_empty() && it.namespace == namespace && selector.matches(&it.labels)
        });
        let all = ours.cloned().chain(found.iter().map(Candidate::foreign));
        Ok(all.unique_by(|it| it.uid.clone()).collect())
    }

    /// Adds links, and what keeps a port from answering. False while a port is about to open: whoever
    /// waits for the resource to be ready may use it at once.
    pub fn describe(&self, target: &FollowTarget, workload: &mut Workload) -> bool {
        let mut trouble = None;
        for (key, spec) in keyed(target) {
            let forward = &self.forwards[&key];
            match forward.binding.lock().clone() {
                Binding::Free if forward.destinations.borrow().is_empty() => {}
                Binding::Free | Binding::Untried => return false,
                Binding::Open(port) => {
                    let behind = forward.destinations.borrow().first().map(|it| it.port);
                    let link = link(spec, Address { port, ..key.0 });
                    workload.links.push(link.leading_to(behind.unwrap_or(spec.container_port)));
                }
                Binding::Failed(problem) => workload.port_is_taken(problem),
            }
            trouble = trouble.or(forward.trouble.as_ref());
        }
        if let Some(trouble) = trouble {
            workload.partly_ready = false;
            if matches!(workload.health, Health::Ready | Health::Completed) {
                (workload.health, workload.message) = (Health::Starting, trouble.clone());
            }
        }
        true
    }
}

impl<'a> Own<'a> {
    fn new(
        target: &'a FollowTarget,
        pods: &[(&PodView, Relation, bool)],
        default_namespace: &str,
    ) -> Self {
        let objects = || target.applied.objects.iter();
        let keep_running = objects().filter(|it| {
            !matches!(&*it.id.kind, "Job" | "CronJob" | "Pod") && it.live["spec"]["replicas"] != 0
        });
        let templates = keep_running.filter(|_| !target.spec.selectors_only).filter_map(|it| {
            let template = manifest::template(&it.id, &it.live)?;
            Some(Candidate::template(template, text(&it.live, "/metadata/namespace")))
        });
        let pods =
            pods.iter().map(|&(pod, relation, serves)| Candidate::claimed(pod, relation, serves));
        let namespace =
            objects().filter_map(|it| it.id.namespace.as_deref()).find(|it| !it.is_empty());
        Self {
            candidates: pods.chain(templates).collect(),
            services: objects().filter(|it| is_a(&it.id, "Service")).map(|it| &*it.live).collect(),
            namespace: namespace.unwrap_or(default_namespace).into(),
        }
    }

    fn namespace_of<'b>(&'b self, spec: &'b PortForward) -> &'b str {
        let is_named = |it: &&&Value| matches!(&spec.to, ForwardTo::Service(name) if it["metadata"]["name"] == *name);
        match (&*spec.namespace, self.services.iter().find(is_named)) {
            ("", Some(service)) => text(service, "/metadata/namespace"),
            ("", None) => &self.namespace,
            (given, _) => given,
        }
    }
}

fn trouble(spec: &PortForward, route: &Result<Route, String>) -> Option<String> {
    let why = match route.as_ref().map(|it| (it.destinations.first(), it.is_ready)) {
        Err(why) => why.clone(),
        Ok((Some(_), ready)) if ready || spec.to == ForwardTo::OwnPods => return None,
        Ok((Some(to), _)) => format!("pod {} is not ready", to.pod),
        Ok((None, _)) => match (&spec.to, &*spec.port_name) {
            (ForwardTo::Service(name), _) => format!("Service {name} has no running pod for it"),
            (ForwardTo::Selector(labels), "") => {
                format!("no running pod has {}", label_list(labels))
            }
            (_, "") => return None,
            (_, name) => format!("no running pod has a port named {name}"),
        },
    };
    Some(format!("port {}: {why}", spec.listening_port()))
}

fn label_list(labels: &BTreeMap<String, String>) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).join(",")
}

fn keyed(target: &FollowTarget) -> impl Iterator<Item = (Key, &PortForward)> {
    let mut seen = HashMap::new();
    target.spec.port_forwards.iter().map(move |spec| {
        let hosts = [&*spec.host, &target.host];
        let host = hosts.into_iter().find(|host| !host.is_empty()).unwrap_or("localhost");
        let address = Address { host: host.to_owned(), port: spec.listening_port() };
        let earlier = *seen.entry(address.clone()).and_modify(|count| *count += 1).or_insert(0);
        ((address, earlier), spec)
    })
}

fn link(spec: &PortForward, mut address: Address) -> Link {
    if address.is_localhost() {
        address.host = "localhost".into();
    }
    let url = format!("http://{address}/{}", spec.link_path.trim_start_matches('/'));
    Link::new(url, &spec.name)
}
