//! The output of a BuildRun's steps: each container of its pods, in order, each byte once.

use std::{collections::HashMap, convert::Infallible, pin::pin};

use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::{
    Api, ResourceExt,
    api::{ListParams, LogParams},
    runtime::{WatchStreamExt, watcher},
};

use super::cluster::{Cluster, code};
use crate::{
    logs::{Log, Stream},
    model::backoff,
};

pub struct StepLogs {
    pods: Api<Pod>,
    selector: String,
    log: Log,
    /// By pod and container.
    steps: HashMap<(String, String), Step>,
}

struct Step {
    bytes_read: usize,
    /// `None` once all of it has been read.
    out: Option<Stream>,
}

impl StepLogs {
    pub fn new(cluster: &Cluster, run: &str, log: &Log) -> Self {
        Self {
            pods: Api::namespaced(cluster.client.clone(), &cluster.namespace),
            selector: format!("buildrun.shipwright.io/name={run}"),
            log: log.clone(),
            steps: HashMap::new(),
        }
    }

    /// Streams live, since Tekton deletes the pod of a run that is cancelled or times out.
    pub async fn follow(&mut self) -> Infallible {
        let pods = watcher(self.pods.clone(), watcher::Config::default().labels(&self.selector));
        let mut pods = pin!(pods.default_backoff().applied_objects());
        let mut failures = 0;
        while let Some(pod) = pods.next().await {
            let Ok(pod) = pod else { continue };
            while let Err(error) = self.read(&pod, true).await
                && code(&error).is_none_or(|code| code >= 500)
            {
                tokio::time::sleep(backoff(failures)).await;
                failures += 1;
            }
        }
        std::future::pending().await
    }

    /// Reads what has been written so far and not yet seen.
    pub async fn catch_up(&mut self) {
        let read = async {
            for pod in self.pods.list(&ListParams::default().labels(&self.selector)).await? {
                self.read(&pod, false).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if let Err(error) = read.await
            && code(&error) != Some(404)
        {
            self.log.warn(format!("Cannot read the build pod's log: {error}"));
        }
    }

    async fn read(&mut self, pod: &Pod, follow: bool) -> kube::Result<()> {
        for (name, has_ended) in started_steps(pod) {
            let step = self.steps.entry((pod.name_any(), name.clone())).or_insert_with(|| {
                let log = self.log.prefixed(&format!("[{}] ", name.trim_start_matches("step-")));
                Step { bytes_read: 0, out: Some(log.stream()) }
            });
            let Some(out) = &mut step.out else { continue };
            let options = LogParams { container: Some(name.clone()), follow, ..Default::default() };
            let mut text = pin!(self.pods.log_stream(&pod.name_any(), &options).await?);
            let mut position = 0;
            while let chunk @ [_, ..] = text.fill_buf().await.map_err(kube::Error::ReadEvents)? {
                out.write(chunk.get(step.bytes_read - position..).unwrap_or_default());
                let length = chunk.len();
                position += length;
                step.bytes_read = step.bytes_read.max(position);
                text.consume_unpin(length);
            }
            if has_ended {
                step.out = None;
            }
        }
        Ok(())
    }
}

/// The names of its containers, in order, each with whether it has ended.
fn started_steps(pod: &Pod) -> Vec<(&String, bool)> {
    let statuses = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let started = containers.map_while(|Container { name, .. }| {
        let state = statuses.clone().find(|status| status.name == *name)?.state.as_ref()?;
        state.waiting.is_none().then_some((name, state.terminated.is_some()))
    });
    started.collect()
}
