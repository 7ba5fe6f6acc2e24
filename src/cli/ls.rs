//! `ls`: the running instances of this machine, and the isolated checkouts that have not been taken down.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use futures::future::join_all;
use itertools::Itertools;
use serde_json::{Value, json};
use tabwriter::TabWriter;
use tokio::time::timeout;

use super::{
    down::take_down,
    flags::{Global, ProjectFlags},
    print,
};
use crate::{
    api::{self, Client, InstanceRecord},
    k8s::Kubeconfig,
    logs::plain,
    model::{Snapshot, Verdict, suggestion},
    runtime::{DownOptions, Isolate},
    support::checkout::{Record, git::Repository},
};

/// A suspended instance never answers.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);

/// List the running instances, and the isolated checkouts that were left up.
#[derive(Args)]
pub struct Ls {
    /// Stop this isolated checkout and remove all that belongs to it, as `kilter down --isolate` does.
    /// Its folder need not exist any more.
    #[arg(long, value_name = "NAME")]
    down: Option<String>,
    /// Print JSON, for scripts.
    #[arg(long, conflicts_with = "down")]
    json: bool,
}

struct Row {
    /// `None` if it is not isolated.
    name: Option<String>,
    tiltfile: PathBuf,
    /// Of its running instance.
    port: Option<u16>,
    state: &'static str,
    endpoints: Vec<String>,
}

impl Ls {
    pub async fn run(self, _: &Global) -> Result<()> {
        if let Some(name) = &self.down {
            return take_down_by_name(name).await;
        }
        let mut rows = join_all(api::running().into_iter().map(Row::of_instance)).await;
        let mut left = Record::all();
        left.retain(|record| rows.iter().all(|row| row.name.as_ref() != Some(&record.name)));
        rows.extend(left.into_iter().map(|Record { name, tiltfile, .. }| Row {
            name: Some(name),
            tiltfile,
            port: None,
            state: "stopped",
            endpoints: Vec::new(),
        }));
        rows.sort_by_key(|row| (row.name.clone(), row.tiltfile.clone(), row.port));
        if self.json {
            return print(format!("{:#}", Value::from_iter(rows.iter().map(Row::json))));
        }
        if rows.is_empty() {
            return print("No kilter is running, and no isolated checkout is left.");
        }
        let mut table = TabWriter::new(std::io::stdout());
        writeln!(table, "NAME\tBRANCH\tSTATE\tFOLDER\tENDPOINTS")?;
        for row in &rows {
            writeln!(
                table,
                "{}",
                row.cells().iter().map(|it| plain(it).replace('\t', " ")).join("\t")
            )?;
        }
        Ok(table.flush()?)
    }
}

impl Row {
    async fn of_instance(instance: InstanceRecord) -> Self {
        let ask = async { Client::connect(&instance).await?.snapshot().await };
        let snapshot = timeout(ANSWER_WITHIN, ask).await.ok().and_then(Result::ok);
        let links = snapshot.iter().flat_map(|it| &it.resources).flat_map(|it| &it.links);
        Self {
            endpoints: links.map(|link| link.url.clone()).unique().collect(),
            state: snapshot.as_ref().map_or("unresponsive", state),
            name: instance.isolation,
            tiltfile: instance.tiltfile,
            port: Some(instance.port),
        }
    }

    fn folder(&self) -> &Path {
        self.tiltfile.parent().unwrap_or(&self.tiltfile)
    }

    fn branch(&self) -> Option<String> {
        Repository::around(self.folder()).filter(|_| self.folder().exists())?.branch()
    }

    fn cells(&self) -> [String; 5] {
        let mut folder = self.folder().display().to_string();
        if let Some(port) = self.port.filter(|port| *port != api::DEFAULT_PORT) {
            folder += &format!(" (--port {port})");
        }
        if !self.folder().exists() {
            folder += " (gone)";
        }
        let [name, branch] = [self.name.clone(), self.branch()].map(|it| it.unwrap_or("-".into()));
        [name, branch, self.state.into(), folder, self.endpoints.join(" ")]
    }

    fn json(&self) -> Value {
        json!({
            "name": self.name,
            "branch": self.branch(),
            "state": self.state,
            "tiltfile": self.tiltfile.to_string_lossy(),
            "folder_gone": !self.folder().exists(),
            "port": self.port,
            "endpoints": self.endpoints,
        })
    }
}

/// All of an instance's resources, in one word.
fn state(snapshot: &Snapshot) -> &'static str {
    let verdicts = || snapshot.resources.iter().map(|resource| resource.verdict());
    let has_settled = |it| {
        matches!(it, Verdict::Ready(_) | Verdict::Disabled | Verdict::Idle | Verdict::Outdated(_))
    };
    if snapshot.stopping {
        "stopping"
    } else if verdicts().any(Verdict::is_failure) {
        "failing"
    } else if verdicts().all(has_settled) {
        "ready"
    } else {
        "updating"
    }
}

async fn take_down_by_name(name: &str) -> Result<()> {
    let all = Record::all();
    let record = all.iter().find(|record| record.name == name).with_context(|| {
        let nearest = suggestion(name, all.iter().map(|record| &*record.name));
        format!("no isolated checkout is named {name:?}{nearest}")
    })?;
    // Its teardowns and delete_cmds are meant for the cluster that it ran in.
    let mut contexts = record.clusters.iter().map(|cluster| &cluster.context);
    let flags = ProjectFlags {
        context: contexts.find(|it| Kubeconfig::load(Some(it), None).is_ok()).cloned(),
        file: Some(record.tiltfile.clone()),
        isolate: Some(Isolate::As(record.name.clone())),
        ..ProjectFlags::default()
    };
    take_down(&flags, DownOptions::default()).await
}
