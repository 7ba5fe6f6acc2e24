//! Copies the output of a BuildRun's steps to the log. Each step is a container of the BuildRun's
//! pod, and they are copied in order.

use std::{collections::HashMap, convert::Infallible, pin::pin};

use futures::StreamExt;
use serde_json::Value;

use crate::{
    k8s::{
        ContainerLog, LogPart,
        api::{self, Api, Selector},
    },
    logs::Log,
};

pub struct StepLogs<'a> {
    api: &'a Api,
    label: String,
    log: &'a Log,
    /// By pod and container. A step that has been copied to its end is `None`.
    steps: HashMap<(String, String), Option<ContainerLog>>,
}

impl<'a> StepLogs<'a> {
    pub fn new(api: &'a Api, buildrun: &str, log: &'a Log) -> Self {
        let label = format!("buildrun.shipwright.io/name={buildrun}");
        Self { api, label, log, steps: HashMap::new() }
    }

    /// Streams live, since Tekton deletes the pod of a BuildRun that is cancelled or times out.
    pub async fn follow(&mut self) -> Infallible {
        let mut changes = pin!(self.api.watch("v1", "Pod", Selector::Label(self.label.clone())));
        while let Some(pods) = changes.next().await {
            let Ok(pods) = pods else { continue };
            let mut failures = 0;
            while self.copy(&pods, LogPart::Live).await.is_err_and(|error| error.may_pass()) {
                api::pause_after(failures).await;
                failures += 1;
            }
        }
        std::future::pending().await
    }

    /// Copies what has been written so far and not yet copied.
    pub async fn catch_up(&mut self) {
        let copy = async {
            let (pods, label) = (self.api.collection("v1", "pods"), api::escape(&self.label));
            let pods = self.api.list(&format!("{pods}?labelSelector={label}")).await?;
            self.copy(&pods, LogPart::SoFar).await
        };
        if let Err(error) = copy.await
            && !error.is(404)
        {
            self.log.warn(format!("Cannot read the build pod's log: {error}"));
        }
    }

    async fn copy(&mut self, pods: &[Value], part: LogPart) -> api::Result<()> {
        for pod in pods {
            let pod_name = pod["metadata"]["name"].as_str().unwrap_or_default();
            for (name, has_ended) in started_steps(pod) {
                let step = self.steps.entry((pod_name.into(), name.into())).or_insert_with(|| {
                    let log =
                        self.log.prefixed(&format!("[{}] ", name.trim_start_matches("step-")));
                    Some(ContainerLog::new(self.api, self.api.namespace(), pod_name, name, &log))
                });
                let Some(output) = step else { continue };
                output.copy(part).await?;
                if has_ended {
                    *step = None;
                }
            }
        }
        Ok(())
    }
}

/// The names of the pod's containers up to the first that waits, each with whether it has ended.
fn started_steps(pod: &Value) -> Vec<(&str, bool)> {
    let statuses = pod["status"]["containerStatuses"].as_array();
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let started = containers.map_while(|container| {
        let name = container["name"].as_str()?;
        let state = statuses?.iter().find(|status| status["name"] == name)?.get("state")?;
        state["waiting"].is_null().then_some((name, !state["terminated"].is_null()))
    });
    started.collect()
}
