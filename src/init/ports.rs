//! The ports that a workload declares, and a port on this machine for each.

use std::{collections::HashSet, sync::Arc};

use itertools::Itertools;
use serde_json::Value;

use crate::{k8s::manifest::items, model::Object};

/// Only root may listen below this.
const FIRST_UNPRIVILEGED: u16 = 1024;

/// The local ports that the Tiltfile uses. It will be shared, so what is free on this machine at
/// this moment does not count.
#[derive(Default)]
pub struct Ports(HashSet<u16>);

impl Ports {
    pub fn reserve(&mut self, ports: impl Iterator<Item = u16>) {
        self.0.extend(ports);
    }

    /// Takes this port or the next unused one. 80 becomes 8080.
    pub fn near(&mut self, port: u16) -> u16 {
        let wanted = if port < FIRST_UNPRIVILEGED { port + 8000 } else { port };
        let mut all = (wanted..=u16::MAX).chain(FIRST_UNPRIVILEGED..wanted);
        all.find(|port| self.0.insert(*port)).unwrap_or(wanted)
    }
}

/// The TCP ports of a pod's containers, or else those that its Services lead to.
pub fn declared(template: &Value, resource: &[Arc<Object>]) -> Vec<u16> {
    let numbers = |list: &Value, keys: &[&str]| {
        let tcp =
            items(list).iter().filter(|it| it["protocol"].as_str().is_none_or(|it| it == "TCP"));
        let numbers = tcp.filter_map(|port| keys.iter().find_map(|key| port.get(key))?.as_u64());
        numbers.filter_map(|it| u16::try_from(it).ok()).filter(|it| *it != 0).collect_vec()
    };
    let containers = items(&template["spec"]["containers"]).iter();
    let mut ports =
        containers.flat_map(|it| numbers(&it["ports"], &["containerPort"])).collect_vec();
    if ports.is_empty() {
        let services = resource.iter().filter(|object| object.id.kind == "Service");
        let targets =
            |it: &Arc<Object>| numbers(&it.body["spec"]["ports"], &["targetPort", "port"]);
        ports = services.flat_map(targets).collect();
    }
    ports.into_iter().unique().collect()
}
