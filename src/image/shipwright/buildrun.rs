//! Reading a BuildRun.

use std::time::Duration;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::{model::elapsed, reference::Reference};

/// What `spec.state` is set to, to ask for a run's end.
pub const CANCELED: &str = "BuildRunCanceled";

#[derive(Clone)]
pub struct BuildRun(pub DynamicObject);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the image's digest.
    Built(String),
    Failed(String),
    TimedOut(String),
    Canceled(String),
}

impl BuildRun {
    pub fn name(&self) -> String {
        self.0.name_any()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.labels().get(key).map(String::as_str)
    }

    pub fn age(&self) -> Duration {
        let now = jiff::Timestamp::now();
        elapsed(self.0.creation_timestamp().map_or(now, |time| time.0), now)
    }

    pub fn is_canceled(&self) -> bool {
        self.0.data["spec"]["state"] == CANCELED || self.0.metadata.deletion_timestamp.is_some()
    }

    /// Shipwright's word for its state. `None` until a controller has seen it.
    pub fn reason(&self) -> Option<&str> {
        self.condition()?["reason"].as_str()
    }

    /// `None` until it has ended.
    pub fn verdict(&self) -> Option<Verdict> {
        let (condition, status) = (self.condition()?, &self.0.data["status"]);
        let name = self.name();
        if condition["status"] == "True" {
            let digest = status["output"]["digest"].as_str();
            return Some(match digest.filter(|d| Reference::parse(&format!("a@{d}")).is_ok()) {
                Some(digest) => Verdict::Built(digest.to_owned()),
                None => Verdict::Failed(format!(
                    "BuildRun {name} succeeded but reported no image digest. \
                     Use a strategy that reports one, or that lets Shipwright push."
                )),
            });
        }
        let said = [condition, &status["failureDetails"]].map(|part| {
            let words = ["reason", "message"].map(|key| part[key].as_str().unwrap_or_default());
            words.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(": ")
        });
        let message = format!("BuildRun {name}: {}", said.join("\n").trim_end());
        (condition["status"] == "False").then(|| match self.reason() {
            Some("BuildRunTimeout") => Verdict::TimedOut(message),
            Some(CANCELED | "TaskRunCancelled" | "Cancelled") => Verdict::Canceled(message),
            _ => Verdict::Failed(message),
        })
    }

    fn condition(&self) -> Option<&Value> {
        let conditions = self.0.data["status"]["conditions"].as_array()?;
        conditions.iter().find(|condition| condition["type"] == "Succeeded")
    }
}
