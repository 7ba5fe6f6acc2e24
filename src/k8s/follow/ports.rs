//! A resource's port-forwards, pointed at its best pod.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{FollowTarget, claim::Relation, pod::PodView};
use crate::{
    k8s::{
        api::Api,
        forward::{Address, Binding, Destination, forward},
    },
    logs::Log,
    model::{Link, PortForward, Workload},
    support::children::Tasks,
};

/// The local address, and which of those that ask for it: any number may ask for port 0.
type Key = (Address, usize);

pub struct Ports {
    api: Api,
    log: Log,
    progress: Arc<Notify>,
    tasks: Tasks<Key, ()>,
    forwards: HashMap<Key, Forward>,
}

#[derive(Default)]
struct Forward {
    destination: watch::Sender<Option<Destination>>,
    binding: Arc<Mutex<Binding>>,
    warned: bool,
}

impl Ports {
    pub fn new(api: Api, log: Log, progress: Arc<Notify>) -> Self {
        Self { api, log, progress, tasks: Tasks::default(), forwards: HashMap::new() }
    }

    /// Each of the resource's pods comes with whether it can serve.
    pub fn reconcile(&mut self, target: &FollowTarget, pods: &[(&PodView, Relation, bool)]) {
        let is_ready = |pod: &PodView| pod.is_ready() || !pod.has_probe;
        let best = (pods.iter().filter(|(.., serves)| *serves))
            .max_by_key(|(pod, it, _)| (!pod.terminating, *it, is_ready(pod), pod.age_rank()))
            .map(|(pod, ..)| *pod);
        let mut before = std::mem::take(&mut self.forwards);
        for (key, spec) in keyed(target) {
            let mut forward = before.remove(&key).unwrap_or_default();
            let destination = best.map(|pod| Destination {
                namespace: pod.summary.namespace.clone(),
                pod: pod.summary.name.clone(),
                uid: pod.summary.uid.clone(),
                port: container_port(spec, &pod.ports.iter().map(|it| it.number).collect_vec()),
            });
            if let Some(Destination { port, .. }) = destination
                && ![spec.container_port, spec.local_port].contains(&port)
                && !std::mem::replace(&mut forward.warned, true)
            {
                let local = spec.local_port;
                self.log.warn(format!(
                    "Forwarding port {local} to {port}, the first that the pod declares. To say \
                     so yourself: k8s_resource(..., port_forwards='{local}:{port}')"
                ));
            }
            forward.destination.send_if_modified(|now| std::mem::replace(now, destination) != *now);
            self.forwards.insert(key, forward);
        }
        self.tasks.reconcile(self.forwards.keys().map(|key| (key.clone(), ())), |key, ()| {
            let Forward { destination, binding, .. } = &self.forwards[key];
            let (binding, progress) = (binding.clone(), self.progress.clone());
            let report = move |now| {
                *binding.lock() = now;
                progress.notify_one();
            };
            forward(
                self.api.clone(),
                key.0.clone(),
                destination.subscribe(),
                self.log.clone(),
                report,
            )
        });
    }

    /// Adds links and warnings. False while a port is about to open: whoever waits for the
    /// resource to be ready may use it at once.
    pub fn describe(&self, target: &FollowTarget, workload: &mut Workload) -> bool {
        keyed(target).all(|(key, spec)| {
            let forward = &self.forwards[&key];
            match forward.binding.lock().clone() {
                Binding::Closed => return forward.destination.borrow().is_none(),
                Binding::Open(port) => workload.links.push(link(spec, Address { port, ..key.0 })),
                Binding::Failed(problem) => workload.warnings.push(problem),
            }
            true
        })
    }
}

fn keyed(target: &FollowTarget) -> impl Iterator<Item = (Key, &PortForward)> {
    let mut seen = HashMap::new();
    target.spec.port_forwards.iter().map(move |spec| {
        let hosts = [&*spec.host, &target.host];
        let host = hosts.into_iter().find(|host| !host.is_empty()).unwrap_or("localhost");
        let address = Address { host: host.to_owned(), port: spec.local_port };
        let earlier = *seen.entry(address.clone()).and_modify(|count| *count += 1).or_insert(0);
        ((address, earlier), spec)
    })
}

fn container_port(spec: &PortForward, declared: &[u16]) -> u16 {
    match spec.container_port {
        0 => *declared
            .iter()
            .find_or_first(|port| **port == spec.local_port)
            .unwrap_or(&spec.local_port),
        port => port,
    }
}

fn link(spec: &PortForward, mut address: Address) -> Link {
    if address.host == "0.0.0.0" || address.host == "::" {
        address.host = "localhost".into();
    }
    let url = format!("http://{address}/{}", spec.link_path.trim_start_matches('/'));
    Link { url, name: spec.name.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_container_port_is_chosen_from_the_pod() {
        let open = PortForward { local_port: 8000, ..PortForward::default() };
        assert_eq!(container_port(&open, &[80, 8000]), 8000);
        assert_eq!(container_port(&open, &[80, 443]), 80);
        assert_eq!(container_port(&open, &[]), 8000);
        assert_eq!(container_port(&PortForward { container_port: 9, ..open }, &[80]), 9);
    }
}
