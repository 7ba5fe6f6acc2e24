//! A service's published ports: their links, and other programs that answer on them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bollard::models::ContainerInspectResponse;
use itertools::Itertools;
use serde_json::Value;

use super::config::items;
use crate::{
    model::Link,
    process::ports::{Holders, LOCALHOST, Overlap, is_held},
};

/// Those that the configuration gives a number.
fn fixed(config: &Value) -> impl Iterator<Item = SocketAddr> {
    items(&config["ports"]).filter_map(|it| Some(address(it["host_ip"].as_str(), number(it)?)))
}

/// What an entry of `ports` publishes, unless it leaves the choice to Docker.
pub fn number(entry: &Value) -> Option<u16> {
    let port = match &entry["published"] {
        Value::String(port) => port.parse().ok(),
        number => number.as_u64()?.try_into().ok(),
    };
    port.filter(|port| *port != 0)
}

/// The TCP ports that Docker says it has opened for a container.
pub fn opened(container: &ContainerInspectResponse) -> Vec<SocketAddr> {
    let ports = container.network_settings.iter().flat_map(|it| it.ports.iter().flatten());
    (ports.filter(|(port, _)| port.ends_with("/tcp")).flat_map(|(_, all)| all.iter().flatten()))
        .filter_map(|it| Some(address(it.host_ip.as_deref(), it.host_port.as_ref()?.parse().ok()?)))
        .collect()
}

fn address(ip: Option<&str>, port: u16) -> SocketAddr {
    SocketAddr::new(ip.and_then(|ip| ip.parse().ok()).unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port)
}

fn is_on_localhost(ip: &IpAddr) -> bool {
    ip.is_unspecified() || LOCALHOST.contains(ip)
}

pub fn links(config: &Value) -> Vec<Link> {
    let url = |address: SocketAddr| match is_on_localhost(&address.ip()) {
        true => format!("http://localhost:{}/", address.port()),
        false => format!("http://{address}/"),
    };
    let link = |entry: &Value| {
        let url = url(address(entry["host_ip"].as_str(), number(entry)?));
        let behind = entry["target"].as_u64().and_then(|port| port.try_into().ok());
        Some(Link::new(url, "").leading_to(behind.unwrap_or_default()))
    };
    items(&config["ports"]).filter_map(link).unique_by(|link| link.url.clone()).collect()
}

/// Names a program that takes some of `localhost`'s clients from a port that Docker has opened.
///
/// An engine in a virtual machine, or behind a tunnel, may listen elsewhere than it says. So only a
/// program other than the one on Docker's own address counts.
pub async fn rival(opened: Vec<SocketAddr>) -> Option<String> {
    let by_port = opened.iter().map(|it| (it.port(), it.ip())).into_group_map();
    for (port, ips) in by_port.into_iter().sorted() {
        let Some(own) = ips.iter().copied().find(is_on_localhost) else { continue };
        let mut sides = Overlap::HERE.left_open(&ips);
        sides.retain(|side| is_held((*side, port).into()));
        if sides.is_empty() {
            continue;
        }
        let holders = Holders::of(port).await;
        let name = |ip| holders.at(ip).map(|program| &program.name);
        if (name(own).is_some() || is_held((own, port).into()))
            && let Some(side) = sides.into_iter().find(|side| name(*side) != name(own))
        {
            return Some(holders.explain(side));
        }
    }
    None
}

/// Docker's refusal names the port, but not the program.
pub async fn explain(config: &Value, error: anyhow::Error) -> anyhow::Error {
    let said = format!("{error:#}");
    let is_named = |it: &SocketAddr| said.contains(&format!(":{}", it.port()));
    let Some(address) = fixed(config).find(is_named).filter(|_| said.contains("already in use"))
    else {
        return error;
    };
    error.context(Holders::of(address.port()).await.explain(address.ip()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_fixed_ports_become_links() {
        let ports = json!([
            {"published": "80"}, {"published": 80, "host_ip": "::1"}, {"published": "7-9"}, {},
            {"published": "81", "host_ip": "127.0.0.2"}, {"published": "82", "target": 5432},
        ]);
        let urls = links(&json!({"ports": ports})).into_iter().map(|link| link.address());
        assert_eq!(
            Vec::from_iter(urls),
            ["http://localhost:80/", "http://127.0.0.2:81/", "postgres://localhost:82"]
        );
    }
}
