//! Where a resource answers.

use serde::{Deserialize, Serialize};

/// The usual ports of servers that do not speak HTTP, by the scheme that their clients take.
const SCHEMES: [(&str, &[u16]); 9] = [
    ("redis", &[6379]),
    ("postgres", &[5432, 6432, 26257]),
    ("mysql", &[3306]),
    ("mongodb", &[27017]),
    ("amqp", &[5672]),
    ("nats", &[4222]),
    ("mqtt", &[1883]),
    ("smtp", &[25, 587, 1025]),
    // SQL Server, Oracle, ZooKeeper, Delve, Java's debugger, Cassandra, Kafka, Memcached, gRPC.
    ("tcp", &[1433, 1521, 2181, 2345, 5005, 9042, 9092, 11211, 50051]),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// As Tilt has it, which is `http://` for every forwarded or published port.
    pub url: String,
    pub name: String,
    /// What the port behind it is known to speak instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheme: Option<String>,
}

impl Link {
    pub fn new(url: impl Into<String>, name: impl Into<String>) -> Self {
        Self { url: url.into(), name: name.into(), scheme: None }
    }

    /// The same link, known to lead to this port of a container. One with a path is for a browser.
    pub fn leading_to(self, port: u16) -> Self {
        let has_path = self.url.splitn(4, '/').nth(3).is_some_and(|path| !path.is_empty());
        let known = SCHEMES.iter().find(|(_, ports)| ports.contains(&port) && !has_path);
        Self { scheme: known.map(|(scheme, _)| (*scheme).into()), ..self }
    }

    /// What people are shown.
    pub fn address(&self) -> String {
        match (&self.scheme, self.url.strip_prefix("http://")) {
            (Some(scheme), Some(rest)) => format!("{scheme}://{}", rest.trim_end_matches('/')),
            _ => self.url.clone(),
        }
    }

    /// Whether a browser has no use for this address.
    pub fn is_for_a_client(address: &str) -> bool {
        let scheme = address.split_once("://").map_or("", |(scheme, _)| scheme);
        ["rediss", "postgresql", "amqps", "grpc"].contains(&scheme)
            || SCHEMES.iter().any(|(known, _)| *known == scheme)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_containers_port_decides_the_scheme() {
        for (url, port, address) in [
            ("http://localhost:16379/", 6379, "redis://localhost:16379"),
            ("http://localhost:6379/", 80, "http://localhost:6379/"),
            ("http://localhost:2345/admin", 2345, "http://localhost:2345/admin"),
        ] {
            assert_eq!(Link::new(url, "").leading_to(port).address(), address);
            assert_eq!(Link::is_for_a_client(address), address != url);
        }
    }
}
