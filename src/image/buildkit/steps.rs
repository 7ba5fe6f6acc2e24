//! BuildKit's progress, as lines of a log.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use base64::prelude::*;
use bollard::moby::buildkit::v1::{StatusResponse, Vertex};
use prost::Message;

use crate::{
    image::progress::Transfers,
    logs::{Log, Stream},
};

/// A quicker step is not worth a line for its time.
const NOTABLE: Duration = Duration::from_secs(1);

pub struct Steps {
    log: Log,
    transfers: Transfers,
    /// The steps that have started, by digest.
    steps: HashMap<String, Step>,
    /// The step that the last line of the log belongs to. Stages run side by side.
    last_logged: String,
    failed: Option<String>,
    /// The name and the inputs of every step that was announced, by digest.
    graph: HashMap<String, (String, Vec<String>)>,
}

struct Step {
    name: String,
    started: Instant,
    /// The step's output is open from its first line until the step ends.
    output: Option<Stream>,
}

impl Steps {
    pub fn new(log: Log) -> Self {
        let transfers = Transfers::new(log.clone());
        let (steps, last_logged, failed, graph) = Default::default();
        Self { log, transfers, steps, last_logged, failed, graph }
    }

    /// The name of the step that failed first.
    pub fn failed(&self) -> Option<&str> {
        self.failed.as_deref()
    }

    /// The names of the steps that read the context, and of those that a base image added.
    pub fn context_readers(&self) -> Vec<String> {
        let is_context = |digest: &String| {
            self.graph.get(digest).is_some_and(|(name, _)| name.ends_with("] load build context"))
        };
        let readers = self
            .graph
            .values()
            .filter(|(name, inputs)| name.contains("] ONBUILD ") || inputs.iter().any(is_context));
        readers.map(|(name, _)| name.clone()).collect()
    }

    pub fn is_exporting(&self) -> bool {
        self.steps.get(&self.last_logged).is_some_and(|step| step.name == "exporting to image")
    }

    pub fn update(&mut self, trace: &str) {
        let bytes = BASE64_STANDARD.decode(trace).unwrap_or_default();
        let status = StatusResponse::decode(&*bytes).unwrap_or_default();
        for Vertex { digest, name, inputs, .. } in &status.vertexes {
            self.graph.entry(digest.clone()).or_insert_with(|| (name.clone(), inputs.clone()));
        }
        status.vertexes.iter().filter(|v| v.started.is_some()).for_each(|v| self.start(v));
        for line in status.logs {
            let Some(step) = self.steps.get_mut(&line.vertex) else { continue };
            if self.last_logged != line.vertex {
                self.log.info(format!("{} (continued)", step.name));
                self.last_logged = line.vertex;
            }
            step.output.get_or_insert_with(|| self.log.prefixed("  → ").stream()).write(&line.msg);
        }
        for transfer in status.statuses {
            self.transfers.update(
                &format!("{:.19}", transfer.id),
                transfer.current,
                transfer.total,
            );
        }
        for warning in status.warnings {
            self.log.info(format!("Dockerfile check: {}", String::from_utf8_lossy(&warning.short)));
        }
        status.vertexes.iter().filter(|v| v.completed.is_some()).for_each(|v| self.end(v));
    }

    fn start(&mut self, vertex: &Vertex) {
        if self.steps.contains_key(&vertex.digest) {
            return;
        }
        if !vertex.name.contains("internal]") {
            self.log.info(format!(
                "{}{}",
                vertex.name,
                if vertex.cached { " (cached)" } else { "" }
            ));
            self.last_logged = vertex.digest.clone();
        }
        let step = Step { name: vertex.name.clone(), started: Instant::now(), output: None };
        self.steps.insert(vertex.digest.clone(), step);
    }

    fn end(&mut self, vertex: &Vertex) {
        let Some(step) = self.steps.get_mut(&vertex.digest) else { return };
        step.output = None;
        let took = std::mem::replace(&mut step.started, Instant::now()).elapsed();
        if vertex.error.is_empty() && !vertex.cached && took >= NOTABLE {
            let name = if self.last_logged == vertex.digest { " " } else { &step.name };
            self.log.info(format!("{name} done in {took:.1?}"));
        }
        // The first failure cancels the other steps, and a missing cache fails no build.
        let is_harmless =
            vertex.error.ends_with("canceled") || vertex.name.starts_with("importing cache");
        if !vertex.error.is_empty() && !is_harmless {
            self.failed.get_or_insert_with(|| vertex.name.clone());
        }
    }
}
