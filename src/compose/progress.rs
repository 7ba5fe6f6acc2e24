//! Sorting the output of one `compose up` into the logs of its services.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use tokio::sync::OwnedMutexGuard;

use crate::{
    logs::Log,
    model::ComposeService,
    process::{Canceled, Scope},
};

pub struct Progress {
    owners: Vec<Owner>,
    /// This call's turn at the project. It is given up once Compose first mentions a container.
    turn: Option<OwnedMutexGuard<()>>,
    unfinished: Vec<u8>,
    /// The lines that were not progress: after a failure, its cause.
    remarks: Vec<String>,
}

struct Owner {
    /// Its `container_name`, or what comes before each container's number.
    container: String,
    /// Whether each container that has been named was up when Compose last mentioned it.
    up: HashMap<String, bool>,
    log: Log,
}

impl Progress {
    pub fn new(services: &[(&ComposeService, &Scope)], turn: OwnedMutexGuard<()>) -> Self {
        let owner = |(service, scope): &(&ComposeService, &Scope)| {
            let numbered = || format!("{}-{}", service.project.name, service.service);
            let container =
                service.config["container_name"].as_str().map_or_else(numbered, Into::into);
            Owner { container, up: HashMap::new(), log: scope.log.clone() }
        };
        Self {
            owners: services.iter().map(owner).collect(),
            turn: Some(turn),
            unfinished: Vec::new(),
            remarks: Vec::new(),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.unfinished.extend(bytes);
        let end = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |at| at + 1);
        let lines: Vec<_> = self.unfinished.drain(..end).collect();
        String::from_utf8_lossy(&lines).lines().for_each(|line| self.line(line));
    }

    /// Compose indents its progress: ` Container shop-db-1 Started`.
    fn line(&mut self, line: &str) {
        let container = line.trim().strip_prefix("Container ").and_then(|it| it.split(' ').next());
        if container.is_none() && !line.starts_with(' ') {
            return self.remarks.extend((!line.is_empty()).then(|| line.to_owned()));
        }
        if container.is_some() {
            self.turn = None;
        }
        let owner = container.and_then(|name| self.owners.iter().position(|owner| owner.has(name)));
        if let Some((owner, name)) = owner.zip(container) {
            let is_up = matches!(line.split_whitespace().nth(2), Some("Started" | "Running"));
            self.owners[owner].up.insert(name.into(), is_up);
        }
        self.owners[owner.unwrap_or(0)].log.info(line.trim());
    }

    /// For each service, whether all its containers were started.
    pub fn started(&self) -> Vec<bool> {
        let started = |Owner { up, .. }: &Owner| !up.is_empty() && up.values().all(|is_up| *is_up);
        self.owners.iter().map(started).collect()
    }

    /// Warnings are left out: loading the Tiltfile has shown them.
    pub fn finish(&mut self, result: Result<()>) -> Result<()> {
        self.write(b"\n");
        self.remarks.retain(|remark| !remark.contains("level=warning"));
        match result {
            Err(error) if !error.is::<Canceled>() && !self.remarks.is_empty() => {
                Err(anyhow!("`docker compose up` failed: {}", self.remarks.join("\n")))
            }
            result => {
                self.remarks.iter().for_each(|remark| self.owners[0].log.info(remark));
                result
            }
        }
    }
}

impl Owner {
    fn has(&self, container: &str) -> bool {
        let unnumbered =
            container.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok());
        container == self.container || unnumbered.is_some_and(|(name, _)| name == self.container)
    }
}
