//! `status` and `why`: what the running instance is doing.

use std::io::Write;

use anyhow::{Result, anyhow};
use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::{flags::Global, print};
use crate::{
    logs::plain,
    model::{
        Health, Outcome, Reason, ResourceStatus, ResourceType, Run, Update, Verdict, brief,
        changed_files, elapsed,
    },
};

/// List each resource with its state, and why it last ran or what holds it.
#[derive(Args)]
pub struct Status {
    /// Print JSON, for scripts.
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (snapshot, now) = (global.client().await?.snapshot().await?, Timestamp::now());
        if self.json {
            let resources: Vec<_> =
                snapshot.resources.iter().map(|resource| describe(resource, now)).collect();
            let instance = &snapshot.instance;
            let status =
                json!({"tiltfile": instance.tiltfile, "pid": instance.pid, "resources": resources});
            return print(format!("{status:#}"));
        }
        let mut table = TabWriter::new(std::io::stdout());
        writeln!(table, "RESOURCE\tUPDATE\tRUNTIME\tTIME\tNOTE\tENDPOINTS")?;
        for resource in &snapshot.resources {
            let last = resource.runs.last();
            let time = last.map_or("-".into(), |run| brief(run.duration(now)));
            let note = match (resource.verdict(), resource.warnings.first()) {
                (
                    Verdict::Ready(_) | Verdict::Updating(_) | Verdict::Starting(_),
                    Some(warning),
                ) => warning.clone(),
                (Verdict::Ready(_) | Verdict::Updating(_) | Verdict::Disabled, _) => {
                    last.map(|run| run.reasons.iter().join(", ")).unwrap_or_default()
                }
                (verdict, _) => verdict.to_string(),
            };
            let links = resource.links.iter().map(|link| &link.url).join(" ");
            let cells = [
                &resource.name,
                update(resource),
                runtime(resource).unwrap_or("-"),
                &time,
                note.lines().next().unwrap_or_default(),
                &links,
            ];
            writeln!(table, "{}", cells.map(plain).join("\t"))?;
        }
        Ok(table.flush()?)
    }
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

/// Say why a resource last ran, or what holds it, down the chain.
#[derive(Args)]
pub struct Why {
    #[arg(value_name = "RESOURCE")]
    name: String,
}

impl Why {
    const FILES: usize = 20;

    pub async fn run(self, global: &Global) -> Result<()> {
        let (snapshot, now) = (global.client().await?.snapshot().await?, Timestamp::now());
        let resource = snapshot.find(&self.name).map_err(|why| anyhow!(why))?;
        let mut lines = snapshot.explain(resource).lines().map(String::from).collect_vec();
        // An unready resource's reason is often among its warnings too.
        let reason = resource.verdict().to_string();
        let warnings = resource.warnings.iter().filter(|it| !reason.contains(it.as_str()));
        lines.extend(warnings.map(|warning| format!("Warning: {warning}")));
        let mut explain = |heading: String, reasons: &[Reason]| {
            lines.push(format!("{heading}: {}", reasons.iter().join(", ")));
            if let Some(files) = changed_files(reasons).filter(|files| files.count > 1) {
                lines.extend(files.listed.iter().take(Self::FILES).map(|file| format!("  {file}")));
                lines.extend(
                    (files.count > Self::FILES)
                        .then(|| format!("  and {} more", files.count - Self::FILES)),
                );
            }
        };
        if let Some(run) = resource.runs.last() {
            let (age, took) = (brief(elapsed(run.started, now)), brief(run.duration(now)));
            let result =
                run.outcome().map_or("running".into(), |outcome| format!("{outcome} in {took}"));
            explain(format!("Run {} ({result}) began {age} ago", run.number), &run.reasons);
        }
        if !resource.pending.is_empty() {
            let due = matches!(resource.update, Update::Held(_) | Update::Running);
            explain(
                if due { "It runs next for" } else { "A trigger would run it for" }.into(),
                &resource.pending,
            );
        }
        print(lines.iter().map(|line| plain(line)).join("\n"))
    }
}
