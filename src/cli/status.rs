//! `status` and `why`: what the running instance is doing.

use std::{
    collections::HashSet,
    io::{IsTerminal, Write},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::{flags::Global, names::Names, print};
use crate::{
    logs::plain,
    model::{
        Health, Outcome, Reason, ResourceStatus, ResourceType, Run, Snapshot, Update, Verdict,
        brief, changed_files,
    },
};

/// The least time between two looks of `--watch`.
const PAUSE: Duration = Duration::from_millis(100);
const HEADINGS: &str = "RESOURCE\tUPDATE\tRUNTIME\tTIME\tNOTE\tENDPOINTS";

/// List each resource with its state, and why it last ran or what holds it.
#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    names: Names,
    /// Go on until kilter ends. A terminal is redrawn, and a pipe gets each row that changes.
    #[arg(short, long)]
    watch: bool,
    /// Print JSON, for scripts. With --watch, each change is one line of it.
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, global: &Global) -> Result<()> {
        if self.watch {
            return self.watch(global).await;
        }
        let snapshot = global.client().await?.snapshot().await?;
        let resources = self.chosen(&snapshot)?;
        match self.json {
            true => print(format!("{:#}", to_json(&snapshot, &resources))),
            false => {
                print_table([HEADINGS.into()].into_iter().chain(resources.into_iter().map(row)))
            }
        }
    }

    fn chosen<'a>(&self, snapshot: &'a Snapshot) -> Result<Vec<&'a ResourceStatus>> {
        match self.names.is_empty() {
            true => Ok(snapshot.resources.iter().map(|resource| &**resource).collect()),
            false => self.names.find(snapshot),
        }
    }

    async fn watch(&self, global: &Global) -> Result<()> {
        let mut snapshots = global.handle().await?.snapshots;
        let (redraws, mut printed) = (std::io::stdout().is_terminal(), HashSet::new());
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            let resources = match self.chosen(&snapshot) {
                // A load may yet declare it, and a later one may bring it back.
                Err(_) if snapshot.is_loading() || !printed.is_empty() => Vec::new(),
                chosen => chosen?,
            };
            let rows = resources.iter().copied().map(row);
            let rows = [HEADINGS.into()].into_iter().chain(rows).collect_vec();
            let mut changed = rows.iter().filter(|row| !printed.contains(*row)).cloned().peekable();
            if !resources.is_empty() && (changed.peek().is_some() || rows.len() != printed.len()) {
                match (self.json, redraws) {
                    (true, _) => print(to_json(&snapshot, &resources))?,
                    (false, true) => {
                        std::io::stdout().write_all(b"\x1b[H\x1b[J")?;
                        print_table(rows.iter().cloned())?;
                    }
                    (false, false) => print_table(changed)?,
                }
                printed = rows.into_iter().collect();
            }
            tokio::time::sleep(PAUSE).await;
            if snapshots.changed().await.is_err() {
                return Ok(());
            }
        }
    }
}

fn print_table(mut rows: impl Iterator<Item = String>) -> Result<()> {
    let mut table = TabWriter::new(super::output::inert(std::io::stdout()));
    rows.try_for_each(|row| writeln!(table, "{row}"))?;
    Ok(table.flush()?)
}

fn row(resource: &ResourceStatus) -> String {
    let last = resource.runs.last();
    let time = last.map_or("-".into(), |run| brief(run.duration(Timestamp::now())));
    let note = match (resource.verdict(), resource.warnings.first()) {
        (Verdict::Ready(_) | Verdict::Updating(_) | Verdict::Starting(_), Some(warning)) => {
            warning.clone()
        }
        (Verdict::Ready(_) | Verdict::Updating(_) | Verdict::Disabled, _) => {
            last.map(|run| run.reasons.iter().join(", ")).unwrap_or_default()
        }
        (verdict, _) => verdict.to_string(),
    };
    let links = resource.links.iter().map(|link| link.address()).join(" ");
    let cells = [
        &resource.name,
        update(resource),
        runtime(resource).unwrap_or("-"),
        &time,
        note.lines().next().unwrap_or_default(),
        &links,
    ];
    cells.map(plain).join("\t")
}

fn to_json(snapshot: &Snapshot, resources: &[&ResourceStatus]) -> Value {
    let (instance, now) = (&snapshot.instance, Timestamp::now());
    let resources = resources.iter().map(|resource| describe(resource, now)).collect_vec();
    json!({"tiltfile": instance.tiltfile, "pid": instance.pid, "resources": resources})
}

fn update(resource: &ResourceStatus) -> &'static str {
    match resource.update {
        Update::Disabled => "disabled",
        Update::Idle => "idle",
        Update::Held(_) => "waiting",
        Update::Running => "running",
        Update::Finished(outcome) => result(outcome),
    }
}

fn result(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::TimedOut => "timed_out",
        Outcome::Canceled => "canceled",
    }
}

fn runtime(resource: &ResourceStatus) -> Option<&'static str> {
    match resource.workload.health {
        Health::None => None,
        Health::Pending => Some("pending"),
        Health::Starting => Some("starting"),
        Health::Ready => Some("ready"),
        Health::Completed => Some("completed"),
        Health::PortTaken | Health::Failing => Some("failing"),
        Health::Crashed => Some("crashed"),
    }
}

fn describe(resource: &ResourceStatus, now: Timestamp) -> Value {
    let words = |reasons: &[Reason]| reasons.iter().map(Reason::to_string).collect_vec();
    let run = |run: &Run| {
        let files = changed_files(&run.reasons).cloned().unwrap_or_default();
        json!({
            "number": run.number,
            "reasons": words(&run.reasons),
            "changed_files": files.listed,
            "changed_file_count": files.count,
            "live_update": run.live_update,
            "started": run.started,
            "seconds": run.duration(now).as_secs_f64(),
            "result": run.outcome().map(result),
            "message": run.end.as_ref().map(|end| &end.message),
        })
    };
    json!({
        "name": resource.name,
        "kind": match resource.kind {
            ResourceType::Tiltfile => "tiltfile",
            ResourceType::Local { .. } => "local",
            ResourceType::Kubernetes { .. } => "kubernetes",
            ResourceType::Compose => "compose",
        },
        "labels": resource.labels,
        "verdict": resource.verdict().name(),
        "reason": resource.verdict().to_string(),
        "update": update(resource),
        "runtime": runtime(resource),
        "message": resource.workload.message,
        "pid": resource.workload.pid,
        "hold": if let Update::Held(hold) = &resource.update { Some(hold.to_string()) } else { None },
        "pending": words(&resource.pending),
        "warnings": resource.warnings,
        "endpoints": resource.links.iter().map(|link| &link.url).collect_vec(),
        "runs": resource.runs.iter().map(run).collect_vec(),
    })
}

/// Say why resources last ran, or what holds them, down the chain.
#[derive(Args)]
#[command(mut_arg("names", Names::required))]
pub struct Why {
    #[command(flatten)]
    names: Names,
}

impl Why {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (snapshot, now) = (global.client().await?.snapshot().await?, Timestamp::now());
        let why = |resource| snapshot.why(resource, now).iter().map(|line| plain(line)).join("\n");
        print(self.names.find(&snapshot)?.into_iter().map(why).join("\n\n"))
    }
}
