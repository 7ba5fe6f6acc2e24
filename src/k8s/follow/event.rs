//! The events that are worth a line in a log: warnings, and image pulls.

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Event, apimachinery::pkg::apis::meta::v1::OwnerReference};

use super::owners::{Lineage, Owners};
use crate::k8s::api::Api;

pub struct EventView {
    pub uid: String,
    /// Grows when the same thing happens again.
    pub count: i32,
    pub warning: bool,
    pub line: String,
    /// The uid of a pod that a probe keeps from being ready, and what the probe said.
    pub failed_probe: Option<(String, String)>,
    /// Of the object that it is about.
    pub lineage: Lineage,
}

impl EventView {
    pub async fn of(event: Event, since: Timestamp, api: &Api, owners: &Owners) -> Option<Self> {
        let warning = event.type_.as_deref() != Some("Normal");
        let pull = matches!(event.reason.as_deref(), Some("Pulling" | "Pulled"));
        let series = event.series.unwrap_or_default();
        let times = [
            series.last_observed_time.map(|time| time.0),
            event.last_timestamp.map(|time| time.0),
            event.metadata.creation_timestamp.map(|time| time.0),
        ];
        if !(warning || pull) || times.into_iter().flatten().max()? < since {
            return None;
        }
        let about = event.involved_object;
        let object = OwnerReference {
            api_version: about.api_version.unwrap_or_else(|| "v1".into()),
            kind: about.kind?,
            name: about.name?,
            uid: about.uid?,
            ..OwnerReference::default()
        };
        let name = match about.namespace.as_deref() {
            None | Some("default") => object.name.clone(),
            Some(namespace) => format!("{namespace}/{}", object.name),
        };
        let message = event.message.unwrap_or_default();
        let failure = ["Readiness ", "Startup "].iter().find_map(|kind| message.strip_prefix(kind));
        let failure = failure.filter(|_| event.reason.as_deref() == Some("Unhealthy"));
        let in_one_line =
            |text: &str| text.split_whitespace().join(" ").trim_end_matches(':').into();
        Some(Self {
            failed_probe: failure.map(|text| (object.uid.clone(), in_one_line(text))),
            uid: event.metadata.uid?,
            count: series.count.or(event.count).unwrap_or(1),
            warning,
            line: format!("[event: {} {name}] {}", object.kind.to_lowercase(), message.trim_end()),
            lineage: owners.trace(api, about.namespace.as_deref(), vec![object]).await,
        })
    }
}

/// The pod's uid and the container's name, if the event says that one has started.
pub fn started_container(event: &Event) -> Option<(String, String)> {
    let about =
        Some(&event.involved_object).filter(|_| event.reason.as_deref() == Some("Started"))?;
    let name = about.field_path.as_ref()?.strip_prefix("spec.containers{")?.strip_suffix('}')?;
    Some((about.uid.clone()?, name.to_owned()))
}
