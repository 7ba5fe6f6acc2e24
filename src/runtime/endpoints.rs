//! Where a checkout's resources answer. A plan comes in. If the checkout is isolated, its ports are
//! moved, and its links, probes and Compose projects follow. Out come the variables that tell commands.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use itertools::Itertools;
use url::Url;

use super::Workspace;
use crate::{
    compose::{self, Compose, Existing},
    image::Docker,
    k8s::Kubeconfig,
    model::{Cmd, Isolation, Kind, Kubernetes, Plan, Probe, ProbeAction, Resource, SharedList},
    process::ports::{LOCALHOST, is_held},
    support::checkout::Checkout,
};

/// A load does not wait longer for Docker, which may be down.
const DOCKER_WITHIN: Duration = Duration::from_secs(20);

const ENDPOINT: &str = "KILTER_ENDPOINT_";
const PROJECT: &str = "COMPOSE_PROJECT_NAME";

pub type Variables = BTreeMap<String, String>;

fn is_free(port: u16) -> bool {
    let mut addresses = LOCALHOST.into_iter().chain([Ipv4Addr::UNSPECIFIED.into()]);
    !addresses.any(|ip| is_held((ip, port).into()))
}

/// Its forwards or published ports as they were written, each with the host that it names, if any.
fn ports(resource: &Resource) -> Vec<(u16, &str)> {
    match &resource.kind {
        Kind::Kubernetes(spec) => {
            let fixed = spec.port_forwards.iter().filter(|it| it.local_port != 0);
            fixed.map(|it| (it.local_port, &*it.host)).collect()
        }
        Kind::Compose(service) => compose::published_ports(service).collect(),
        Kind::Local(_) | Kind::Tiltfile(_) => Vec::new(),
    }
}

fn is_shared_service(resource: &Resource) -> bool {
    matches!(&resource.kind, Kind::Compose(service) if service.shared)
}

/// For forwards that no plan has: those of API objects, and those that `kilter.yaml` gives an extension.
pub fn move_forwards(checkout: &Checkout, spec: &mut Kubernetes) {
    let written = spec.port_forwards.iter().map(|it| it.local_port).collect_vec();
    // They are moved all the same if that cannot be written down.
    let _ = checkout.move_ports(&written, &is_free);
    spec.port_forwards.iter_mut().for_each(|it| it.moved_to = checkout.moved_port(it.local_port));
}

impl Workspace {
    /// What takes back an earlier `kilter env` in the shell that started this process. That may have been
    /// another checkout's.
    pub fn stale_variables() -> Vec<(String, Option<String>)> {
        let own_projects =
            format!("{}{}_", Isolation::PREFIX, env::var("KILTER_INSTANCE").unwrap_or_default());
        let all = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let stale = all.filter(|(name, value)| {
            name.starts_with(ENDPOINT) || name == PROJECT && value.starts_with(&own_projects)
        });
        let kubeconfig = Kubeconfig::before_shell().map(|list| ("KUBECONFIG".into(), Some(list)));
        stale.map(|(name, _)| (name, None)).chain(kubeconfig).collect()
    }

    /// Returns the variables for this plan's endpoints.
    pub(super) async fn place(&self, plan: &mut Plan, shared: &SharedList) -> Result<Variables> {
        let Some(isolation) = &self.checkout.isolation else { return Ok(self.endpoints(plan)) };
        let mut projects = Vec::new();
        for resource in plan.resources.iter_mut().map(Arc::make_mut) {
            let is_shared = shared.has(resource);
            if let Kind::Compose(service) = &mut resource.kind {
                service.shared = is_shared;
                projects.push(service.project.name.clone());
            }
        }
        let existing = match self.checkout.runs && !projects.is_empty() {
            true => self.existing_containers(isolation).await.unwrap_or_default(),
            false => Existing::default(),
        };
        let own = plan.resources.iter().filter(|it| !is_shared_service(it));
        let (written, hosts): (Vec<_>, Vec<_>) =
            own.flat_map(|it| ports(it)).map(|(port, host)| (port, host.to_owned())).unzip();
        self.checkout
            .move_ports(&written, &|port| existing.own_ports.contains(&port) || is_free(port))?;

        let mut variables = self.endpoints(plan);
        if let Ok(only) = projects.into_iter().all_equal_value() {
            variables.insert(PROJECT.into(), only);
        }
        let moved = written.iter().filter_map(|it| Some((*it, self.checkout.moved_port(*it)?)));
        let (moves, mut services) = (Moves { ports: moved.collect(), hosts }, Vec::new());
        for Resource { links, kind, images, .. } in plan.resources.iter_mut().map(Arc::make_mut) {
            links.iter_mut().for_each(|link| moves.follow(&mut link.url));
            match kind {
                Kind::Kubernetes(spec) => move_forwards(&self.checkout, spec),
                Kind::Local(local) => {
                    local.readiness_probe.iter_mut().for_each(|it| moves.probe(it, &self.checkout))
                }
                Kind::Compose(service) => services.push((&mut **service, !images.is_empty())),
                Kind::Tiltfile(_) => {}
            }
        }
        compose::isolate(services, &self.checkout, &existing)?;
        Ok(variables)
    }

    async fn existing_containers(&self, isolation: &Isolation) -> Result<Existing> {
        let look = async {
            Compose::new(Docker::connect(&self.host, None).await?).existing(isolation).await
        };
        tokio::time::timeout(DOCKER_WITHIN, look).await?
    }

    /// `KILTER_ENDPOINT_API_8000` for each port, and `KILTER_ENDPOINT_API` for a resource's first.
    fn endpoints(&self, plan: &Plan) -> Variables {
        let (mut variables, forwards_on) = (Variables::new(), self.host.var("TILT_HOST"));
        for resource in &plan.resources {
            let default =
                forwards_on.as_deref().filter(|_| matches!(resource.kind, Kind::Kubernetes(_)));
            for (written, host) in ports(resource) {
                let moved =
                    self.checkout.moved_port(written).filter(|_| !is_shared_service(resource));
                let host = Some(host).filter(|it| !it.is_empty()).or(default).unwrap_or_default();
                let address = address(host, moved.unwrap_or(written));
                let name = resource.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                let name = format!("{ENDPOINT}{}", name.to_ascii_uppercase());
                variables.insert(format!("{name}_{written}"), address.clone());
                variables.entry(name).or_insert(address);
            }
        }
        variables
    }
}

fn address(host: &str, port: u16) -> String {
    match host.parse::<IpAddr>() {
        Ok(ip) if !ip.is_unspecified() => std::net::SocketAddr::new(ip, port).to_string(),
        Err(_) if !host.is_empty() => format!("{host}:{port}"),
        _ => format!("localhost:{port}"),
    }
}

fn is_loopback(host: &str) -> bool {
    host.rsplit('.').next() == Some("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// The port of this machine at which a local server is expected to answer.
pub(super) fn probed_port(probe: &Probe) -> Option<u16> {
    match &probe.action {
        ProbeAction::HttpGet { url, .. } => {
            let url = Url::parse(url).ok()?;
            let is_here = is_loopback(url.host_str()?.trim_matches(['[', ']']));
            url.port_or_known_default().filter(|_| is_here)
        }
        ProbeAction::TcpSocket { host, port } => is_loopback(host).then_some(*port),
        ProbeAction::Exec(_) => None,
    }
}

/// The ports that have moved, and the hosts on which they listen besides loopback.
struct Moves {
    ports: HashMap<u16, u16>,
    hosts: Vec<String>,
}

impl Moves {
    fn port(&self, host: &str, written: u16) -> Option<u16> {
        let host = host.trim_matches(['[', ']']);
        let is_here = is_loopback(host) || self.hosts.iter().any(|it| it == host);
        self.ports.get(&written).copied().filter(|_| is_here)
    }

    /// Otherwise the link would lead to the checkout that is not isolated.
    fn follow(&self, link: &mut String) {
        let moved = || {
            let scheme = if link.contains("://") { "" } else { "http://" };
            let mut url = Url::parse(&format!("{scheme}{link}")).ok()?;
            let port = self.port(url.host_str()?, url.port_or_known_default()?)?;
            url.set_port(Some(port)).ok().map(|()| url.into())
        };
        if let Some(moved) = moved() {
            *link = moved;
        }
    }

    fn probe(&self, probe: &mut Probe, checkout: &Checkout) {
        match &mut probe.action {
            ProbeAction::HttpGet { url, .. } => self.follow(url),
            ProbeAction::TcpSocket { host, port } => {
                *port = self.port(host, *port).unwrap_or(*port)
            }
            ProbeAction::Exec(argv) => {
                *argv = checkout.with_own_ports(&Cmd::new(argv.clone())).argv
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_to_a_moved_port_of_this_machine_follow() {
        let moves =
            Moves { ports: [(80, 180), (8000, 8100)].into(), hosts: vec!["10.0.0.1".into()] };
        for (written, expected) in [
            ("http://localhost:8000/docs?a=8000", "http://localhost:8100/docs?a=8000"),
            ("localhost:8000", "http://localhost:8100/"),
            ("http://app.localhost/", "http://app.localhost:180/"),
            ("postgres://me@[::1]:8000/shop", "postgres://me@[::1]:8100/shop"),
            ("http://10.0.0.1:8000/", "http://10.0.0.1:8100/"),
            ("http://10.0.0.2:8000/", "http://10.0.0.2:8000/"),
            ("localhost:9000", "localhost:9000"),
        ] {
            let mut link = written.to_owned();
            moves.follow(&mut link);
            assert_eq!(link, expected);
        }
    }
}
