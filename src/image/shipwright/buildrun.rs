//! Reads the state and the result of a BuildRun from its JSON.

use std::time::Duration;

use serde_json::Value;

use crate::{formats::reference::Reference, model::elapsed};

/// What `spec.state` is set to, to ask for a run's end.
pub const CANCELED: &str = "BuildRunCanceled";

#[derive(Clone)]
pub struct BuildRun(pub Value);

pub enum BuildResult {
    Built { digest: String },
    Failed(String),
    TimedOut(String),
    Canceled(String),
}

impl BuildRun {
    pub fn name(&self) -> String {
        self.0["metadata"]["name"].as_str().unwrap_or_default().to_owned()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn age(&self) -> Duration {
        let now = jiff::Timestamp::now();
        let created = self.0["metadata"]["creationTimestamp"].as_str();
        elapsed(created.and_then(|time| time.parse().ok()).unwrap_or(now), now)
    }

    pub fn is_canceled(&self) -> bool {
        self.0["spec"]["state"] == CANCELED || !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    /// Shipwright's word for the BuildRun's state. `None` until Tekton has seen it too.
    fn reason(&self) -> Option<&str> {
        self.condition()?["reason"].as_str()
    }

    /// The reason, with the message if something keeps the pod from starting.
    pub fn progress(&self) -> Option<String> {
        let (condition, reason) = (self.condition()?, self.reason()?);
        let is_stuck = match reason {
            // Its other messages only count off the containers as they start.
            "Pending" => condition["message"]
                .as_str()
                .is_some_and(|it| it.contains("PodScheduled") || it.contains("with reason")),
            "Running" | CANCELED => false,
            _ => condition["status"] == "Unknown",
        };
        Some(if is_stuck { describe(condition) } else { reason.into() })
    }

    /// Why the BuildRun has not ended, as far as its status tells.
    pub fn delay(&self) -> String {
        let name = self.name();
        let silent = |who| {
            format!("No {who} controller has answered BuildRun {name}. Check that one is running.")
        };
        match self.condition() {
            Some(_) if self.reason() == Some("Running") => "Its steps were still running.".into(),
            Some(condition) => format!("Its last state was {}", describe(condition)),
            None if self.0["status"]["taskRunName"].is_null()
                && self.0["status"]["executor"].is_null() =>
            {
                silent("Shipwright")
            }
            None => silent("Tekton"),
        }
    }

    /// `None` until the BuildRun has ended.
    pub fn result(&self) -> Option<BuildResult> {
        let (condition, status) = (self.condition()?, &self.0["status"]);
        let name = self.name();
        if condition["status"] == "True" {
            let digest = status["output"]["digest"].as_str();
            return Some(match digest.filter(|d| Reference::parse(&format!("a@{d}")).is_ok()) {
                Some(digest) => BuildResult::Built { digest: digest.to_owned() },
                None => BuildResult::Failed(format!(
                    "BuildRun {name} succeeded but reported no image digest. \
                     Use a strategy that reports one, or that lets Shipwright push."
                )),
            });
        }
        let said = [condition, &status["failureDetails"]].map(describe);
        let message = format!("BuildRun {name}: {}", said.join("\n").trim_end());
        (condition["status"] == "False").then(|| match self.reason() {
            Some("BuildRunTimeout") => BuildResult::TimedOut(message),
            Some(CANCELED | "TaskRunCancelled" | "Cancelled") => BuildResult::Canceled(message),
            _ => BuildResult::Failed(message),
        })
    }

    fn condition(&self) -> Option<&Value> {
        let conditions = self.0["status"]["conditions"].as_array()?;
        conditions.iter().find(|condition| condition["type"] == "Succeeded")
    }
}

fn describe(part: &Value) -> String {
    let words = ["reason", "message"].map(|key| part[key].as_str().unwrap_or_default());
    words.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(": ")
}
