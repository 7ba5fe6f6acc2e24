//! `status` and `why`: what the running instance is doing.

use std::{collections::HashSet, io::Write};

use anyhow::{Result, anyhow};
use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::{flags::Global, print};
use crate::{
    logs::plain,
    model::{Health, Outcome, Reason, Row, RowKind, Run, Update, brief, changed_files, elapsed},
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
            let resources: Vec<_> = snapshot.rows.iter().map(|row| describe(row, now)).collect();
            let instance = &snapshot.instance;
            let status =
                json!({"tiltfile": instance.tiltfile, "pid": instance.pid, "resources": resources});
            return print(format!("{status:#}"));
        }
        let mut table = TabWriter::new(std::io::stdout());
        writeln!(table, "RESOURCE\tUPDATE\tRUNTIME\tTIME\tNOTE\tENDPOINTS")?;
        for row in &snapshot.rows {
            let last = row.runs.last();
            let time = last.map_or("-".into(), |run| brief(run.duration(now)));
            let note = match (&row.update, row.workload.health, row.warnings.first()) {
                (Update::Held(_) | Update::Idle, ..) => row.activity(),
                (Update::Finished(Outcome::Failed), ..) | (_, Health::Crashed, _) => row.activity(),
                (.., Some(warning)) => warning.clone(),
                _ => last.map(|run| run.reasons.iter().join(", ")).unwrap_or_default(),
            };
            let links = row.links.iter().map(|link| &link.url).join(" ");
            let cells = [
                &row.name,
                update(row),
                runtime(row).unwrap_or("-"),
                &time,
                note.lines().next().unwrap_or_default(),
                &links,
            ];
            writeln!(table, "{}", cells.map(plain).join("\t"))?;
        }
        Ok(table.flush()?)
    }
}

fn update(row: &Row) -> &'static str {
    match row.update {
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

fn runtime(row: &Row) -> Option<&'static str> {
    match row.workload.health {
        Health::None => None,
        Health::Pending => Some("pending"),
        Health::Starting => Some("starting"),
        Health::Ready => Some("ready"),
        Health::Completed => Some("completed"),
        Health::Crashed => Some("crashed"),
    }
}

fn describe(row: &Row, now: Timestamp) -> Value {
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
        "name": row.name,
        "kind": match row.kind {
            RowKind::Tiltfile => "tiltfile",
            RowKind::Local { .. } => "local",
            RowKind::Kubernetes { .. } => "kubernetes",
            RowKind::Compose => "compose",
        },
        "labels": row.labels,
        "update": update(row),
        "runtime": runtime(row),
        "message": row.workload.message,
        "pid": row.workload.pid,
        "hold": if let Update::Held(hold) = &row.update { Some(hold.to_string()) } else { None },
        "pending": words(&row.pending),
        "warnings": row.warnings,
        "endpoints": row.links.iter().map(|link| &link.url).collect_vec(),
        "runs": row.runs.iter().map(run).collect_vec(),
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
        let row = snapshot.find(&self.name).map_err(|why| anyhow!(why))?;
        let blocker = |row: &&Row| match &row.update {
            Update::Held(hold) => snapshot.row(&hold.blocker()?),
            _ => None,
        };
        let (mut seen, mut lines) = (HashSet::new(), Vec::new());
        let chain =
            std::iter::successors(Some(row), blocker).take_while(|row| seen.insert(&row.name));
        for (depth, link) in chain.enumerate() {
            lines.push(format!("{}{} {}", "  ".repeat(depth.min(10)), link.name, link.activity()));
        }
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
        if let Some(run) = row.runs.last() {
            let (age, took) = (brief(elapsed(run.started, now)), brief(run.duration(now)));
            let result =
                run.outcome().map_or("running".into(), |outcome| format!("{outcome} in {took}"));
            explain(format!("Run {} ({result}) began {age} ago", run.number), &run.reasons);
        }
        if !row.pending.is_empty() {
            let due = matches!(row.update, Update::Held(_) | Update::Running);
            explain(
                if due { "It runs next for" } else { "A trigger would run it for" }.into(),
                &row.pending,
            );
        }
        print(lines.iter().map(|line| plain(line)).join("\n"))
    }
}
