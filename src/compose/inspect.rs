//! Reading and deleting one container for the pod view. Nothing here is scrubbed.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use bollard::{
    models::ContainerInspectResponse as Inspected,
    query_parameters::{EventsOptions, LogsOptions},
};
use futures::TryStreamExt;
use jiff::Timestamp;
use serde_json::Value;

use super::{Compose, events::Connection, tail::split_time};
use crate::{
    logs::Log,
    model::{PartEvent, PartId},
};

const PODMAN_EVENTS_WITHIN: jiff::SignedDuration = jiff::SignedDuration::from_secs(1);
/// Leaves out each `exec`, which every health check causes.
const ACTIONS: [&str; 10] = [
    "create",
    "start",
    "restart",
    "kill",
    "oom",
    "die",
    "stop",
    "pause",
    "unpause",
    "health_status",
];

impl Compose {
    /// As `docker inspect` gives it.
    pub async fn live(&self, part: &PartId) -> Result<Value> {
        Ok(serde_json::to_value(self.find(part).await?)?)
    }

    async fn find(&self, part: &PartId) -> Result<Inspected> {
        self.engine.container(&part.uid).await?.with_context(|| format!("container {part} is gone"))
    }

    /// The last `lines` that it wrote before its latest start. Docker keeps one log for all its runs.
    pub async fn previous_log(&self, part: &PartId, lines: usize) -> Result<Vec<u8>> {
        let state = self.find(part).await?.state.unwrap_or_default();
        let [mut started, ended] = [state.started_at, state.finished_at]
            .map(|time| time.and_then(|it| it.parse::<Timestamp>().ok()).unwrap_or_default());
        // An engine may note a start only after its first lines, so the runs are parted in the pause.
        if Timestamp::UNIX_EPOCH < ended && ended < started {
            started -= started.duration_since(ended) / 2;
        }
        let options = LogsOptions {
            until: started.as_second().max(0) as i32 + 1,
            stdout: true,
            stderr: true,
            timestamps: true,
            ..Default::default()
        };
        let mut messages = self.engine.api().logs(&part.uid, Some(options));
        let mut last = VecDeque::new();
        while let Some(message) = messages.try_next().await? {
            if let Some((_, text)) = split_time(message.as_ref()).filter(|(at, _)| *at < started) {
                last.drain(..(last.len() + 1).saturating_sub(lines));
                last.push_back(text.to_vec());
            }
        }
        Ok(last.into_iter().flatten().collect())
    }

    /// Docker remembers only its latest events, of all containers together, and five health checks.
    pub async fn events(&self, part: &PartId) -> Result<Vec<PartEvent>> {
        let checks = self.find(part).await?.state.and_then(|it| it.health?.log).unwrap_or_default();
        let mut all: Vec<_> = (checks.into_iter().filter(|check| check.exit_code != Some(0)))
            .map(|check| PartEvent {
                at: at(check.start.map(|start| start.unix_timestamp_nanos())),
                is_warning: true,
                text: format!("healthcheck: {}", check.output.unwrap_or_default().trim_end()),
            })
            .collect();
        let now = match &*self.events.connection().borrow() {
            Connection::Open(clock) => clock.now(),
            _ => Timestamp::now(),
        };
        // Podman ends the stream at that time, even if it has not yet sent all earlier events.
        let until = if self.engine.is_podman() { now + PODMAN_EVENTS_WITHIN } else { now };
        let actions = ACTIONS.map(String::from).into();
        let mut events = self.engine.api().events(Some(EventsOptions {
            since: Some("1".into()),
            until: Some(format!("{}.{:09}", until.as_second(), until.subsec_nanosecond())),
            filters: Some(
                [("container".into(), vec![part.uid.clone()]), ("event".into(), actions)].into(),
            ),
        }));
        while let Some(event) = events.try_next().await? {
            let (action, facts) =
                (event.action.unwrap_or_default(), event.actor.and_then(|it| it.attributes));
            let fact = |key| facts.as_ref()?.get(key);
            let text = match (fact("exitCode"), fact("signal")) {
                (Some(code), _) => format!("{action}: exit code {code}"),
                (_, Some(signal)) => format!("{action}: signal {signal}"),
                _ => action.clone(),
            };
            let is_warning = fact("exitCode").is_some_and(|code| code != "0")
                || matches!(&*action, "oom" | "health_status: unhealthy");
            all.push(PartEvent { at: at(event.time_nano.map(Into::into)), is_warning, text });
        }
        Ok(all)
    }

    /// As a disable does, so one with anonymous volumes is only stopped.
    pub async fn delete_part(&self, part: &PartId, log: &Log) -> Result<()> {
        self.remove_one(&self.find(part).await?, log).await
    }
}

fn at(nanoseconds: Option<i128>) -> Timestamp {
    nanoseconds.and_then(|it| Timestamp::from_nanosecond(it).ok()).unwrap_or_default()
}
