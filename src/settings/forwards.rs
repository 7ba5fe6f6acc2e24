//! One entry of a resource's `forwards`, checked and made into a `PortForward`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{ForwardTo, PortForward};

#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ForwardKeys {
    /// The local port.
    #[cfg_attr(test, schemars(with = "super::schema::Port"))]
    port: String,
    /// The Service's or the pod's port, by number or by name.
    #[cfg_attr(test, schemars(with = "Option<super::schema::Word>"))]
    to: Option<String>,
    /// Lead to the pods that this Service selects.
    service: Option<String>,
    /// Lead to the pods that have these labels.
    #[cfg_attr(test, schemars(with = "Option<BTreeMap<String, super::schema::Word>>"))]
    selector: Option<BTreeMap<String, String>>,
    /// Where the Service or the selected pods are. The default is the resource's namespace.
    namespace: Option<String>,
    /// The address to listen on. The default is loopback.
    host: Option<String>,
    /// The name of the forward's link.
    name: Option<String>,
}

impl ForwardKeys {
    pub fn resolve(&self) -> Result<PortForward, String> {
        let Self { port, to, service, selector, namespace, host, name } = self.clone();
        let (container_port, port_name) = match to {
            None => (0, String::new()),
            Some(to) if to.parse::<f64>().is_ok() => (number("to", &to)?, String::new()),
            Some(to) => (0, word("to", to, "-")?),
        };
        let to = match (service, selector) {
            (Some(_), Some(_)) => {
                return Err("a forward takes `service` or `selector`, not both".into());
            }
            (Some(name), None) => ForwardTo::Service(word("service", name, "-")?),
            (None, Some(labels)) if labels.is_empty() => {
                return Err("`selector` needs a label".into());
            }
            (None, Some(labels)) => {
                for text in labels.keys().chain(labels.values().filter(|value| !value.is_empty())) {
                    word("selector", text.clone(), "-_./")?;
                }
                ForwardTo::Selector(labels)
            }
            (None, None) if namespace.is_some() => {
                return Err("`namespace` needs a `service` or a `selector`".into());
            }
            (None, None) => ForwardTo::OwnPods,
        };
        Ok(PortForward {
            local_port: number("port", &port)?,
            container_port,
            port_name,
            to,
            namespace: namespace.map_or(Ok(String::new()), |it| word("namespace", it, "-"))?,
            host: host.unwrap_or_default(),
            name: name.unwrap_or_default(),
            ..PortForward::default()
        })
    }
}

fn number(key: &str, text: &str) -> Result<u16, String> {
    let port = text.parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| format!("`{key}` must be a number from 1 to 65535, not {text:?}"))
}

/// These go into requests to the cluster, where any other character would have a meaning.
fn word(key: &str, text: String, punctuation: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    match !text.is_empty() && text.chars().all(is_allowed) {
        true => Ok(text),
        false => {
            Err(format!("`{key}` takes only letters, digits and {punctuation:?}, not {text:?}"))
        }
    }
}
