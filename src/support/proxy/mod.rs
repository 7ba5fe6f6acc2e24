//! The proxy variables, read as Go reads them, so that kilter goes the way of `docker` and `kubectl`.
//!
//! An address goes in, and its proxy comes out. `dial` opens connections through that.

mod dial;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

pub use dial::{Dialer, dialer};
use ipnet::IpNet;
use url::{Host, Url};

/// Neither these nor `localhost` are ever reached through a proxy.
const LOOPBACK: &str = "127.0.0.0/8,::1";

/// The default has none.
#[derive(Clone, Default)]
pub struct Proxies {
    pub http: Option<Url>,
    pub https: Option<Url>,
    /// The entries of `NO_PROXY`, in lower case.
    exempt: Vec<String>,
}

impl Proxies {
    pub fn from_env() -> Self {
        Self::from_vars(|name| std::env::var(name).ok())
    }

    fn from_vars(var: impl Fn(&str) -> Option<String>) -> Self {
        let var = |name: &str| {
            let upper = var(name).filter(|value| !value.is_empty());
            upper.or_else(|| var(&name.to_lowercase())).unwrap_or_default()
        };
        let exempt = format!("{LOOPBACK},{}", var("NO_PROXY").to_lowercase());
        let exempt = exempt.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Self {
            http: parse(&var("HTTP_PROXY")),
            https: parse(&var("HTTPS_PROXY")),
            exempt: exempt.map(|entry| entry.replacen("*.", ".", 1)).collect(),
        }
    }

    /// `None` if `url` is reached directly.
    pub fn of(&self, url: &Url) -> Option<Url> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        let is_exempt = self.exempt.iter().any(|entry| covers(entry, url));
        proxy.clone().filter(|_| !is_exempt && url.host_str() != Some("localhost"))
    }

    /// A client whose every request, redirects too, takes the way that [`Self::of`] gives.
    pub fn client(&self) -> reqwest::ClientBuilder {
        let proxies = self.clone();
        reqwest::Client::builder().proxy(reqwest::Proxy::custom(move |url| proxies.of(url)))
    }

    /// `NO_PROXY` for a library that matches as curl does, with no ports and with `.a` covering `a`.
    /// It is exact for the host of `url`, and as near as it can be for others.
    pub fn curl_exemptions(&self, url: &Url) -> String {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let others = self.exempt.iter().map(String::as_str);
        let others = others.filter(|entry| entry.strip_prefix('.') != Some(host));
        Vec::from_iter(others.chain(self.of(url).is_none().then_some(host))).join(",")
    }
}

/// A proxy's address, in which the scheme and the port are optional.
pub fn parse(address: &str) -> Option<Url> {
    let scheme = if address.contains("://") { "" } else { "http://" };
    let mut url = Url::parse(&format!("{scheme}{address}")).ok().filter(Url::has_host)?;
    if url.scheme().starts_with("socks") && url.port().is_none() {
        url.set_port(Some(1080)).ok()?;
    }
    Some(url)
}

/// Whether one entry of `NO_PROXY` exempts `url`.
fn covers(entry: &str, url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::V4(address)),
        Some(Host::Ipv6(address)) => Some(address.to_canonical()),
        _ => None,
    };
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (name, port) = match entry.rsplit_once(':') {
        Some((name, port)) if entry.parse::<IpAddr>().is_err() && !entry.ends_with(']') => {
            (name, port)
        }
        _ => (entry, ""),
    };
    let is_named = match (address, url.host_str().and_then(|host| host.strip_suffix(name))) {
        (Some(address), _) => name.trim_matches(['[', ']']).parse() == Ok(address),
        (None, Some(front)) => front.is_empty() || front.ends_with('.') || name.starts_with('.'),
        (None, None) => false,
    };
    entry == "*"
        || is_named && (port.is_empty() || port.parse().ok() == url.port_or_known_default())
}
