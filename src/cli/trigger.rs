//! `trigger`, and the wait for the runs that it asks for.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::{
    flags::{Global, query},
    names::Names,
    print, printed,
};
use crate::{
    ci::{self, Standing},
    handle::Handle,
    logs::{self, Query},
    model::{
        Command, Hold, Moment, Name, Outcome, ResourceStatus, ResourceType, RunId, Snapshot,
        Update, Uptime, Verdict,
    },
};

/// Update resources now.
#[derive(clap::Args)]
#[command(mut_arg("names", Names::required))]
pub struct Trigger {
    #[command(flatten)]
    names: Names,
    /// Print the log of the runs, and exit 1 if one of them fails.
    #[arg(long)]
    wait: bool,
}

impl Trigger {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut client = global.client().await?;
        // One name needs no look at the others, which is slow among thousands.
        let names = match (&self.names.names[..], &self.names.labels[..]) {
            ([name], []) => vec![name.as_str().into()],
            _ => self.names.to_act_on(&client.snapshot().await?, is_enabled)?,
        };
        if self.wait {
            return trigger_and_wait(client.follow().await?, &names).await;
        }
        for name in names {
            if let Err(refusal) = client.command(Command::Trigger(name.clone())).await {
                self.names.resolve(&client.snapshot().await?)?;
                return Err(refusal);
            }
            print(format!("Successfully triggered update for resource: {:?}", &*name))?;
        }
        Ok(())
    }
}

fn is_enabled(resource: &ResourceStatus) -> bool {
    resource.update != Update::Disabled
}

async fn trigger_and_wait(mut handle: Handle, names: &[Name]) -> Result<()> {
    handle.send(Command::Flush).await?;
    let asked = Moment::now();
    let snapshot = handle.snapshot();
    let last_run = |name: &Name| Some(snapshot.resource(name)?.runs.last()?.id);
    let mut awaited = names.iter().map(|name| (name, last_run(name))).collect_vec();
    for name in names {
        handle.send(Command::Trigger(name.clone())).await?;
    }

    // The printer gets a signal of its own, which ends with the runs.
    let (growth, grown) = tokio::sync::watch::channel(());
    let reader = handle.logs.with_signal(grown);
    let query = Query {
        since: Some(asked.wall),
        follow: true,
        bare: names.len() == 1,
        resources: names.to_vec(),
        ..query(&[], None, None)
    };
    let printer =
        tokio::task::spawn_blocking(move || logs::print(&reader, &query, std::io::stdout()));
    let mut grown = handle.logs.grown();
    let relay = async move {
        while grown.changed().await.is_ok() {
            growth.send_replace(());
        }
        std::future::pending().await
    };
    let mut failures = Vec::new();
    let is_over = |snapshot: &Arc<Snapshot>| {
        awaited.retain(|(name, earlier)| {
            let Some(result) = result_of(snapshot, name, *earlier, asked.uptime) else {
                return true;
            };
            failures.extend(result.err());
            false
        });
        awaited.is_empty()
    };
    tokio::select! {
        _ = handle.snapshots.wait_for(is_over) => {}
        () = relay => {}
    }
    failures.extend((!awaited.is_empty()).then(|| anyhow!("kilter has stopped")));
    let printed = printed(printer.await?);
    if failures.is_empty() { printed } else { Err(anyhow!(failures.iter().join("\n"))) }
}

/// `None` until the run that the trigger asked for is over, with any retries, and a local server that
/// it started is ready. `earlier` is the last run before the trigger.
fn result_of(
    snapshot: &Snapshot,
    name: &Name,
    earlier: Option<RunId>,
    asked: Uptime,
) -> Option<Result<()>> {
    let Some(resource) = snapshot.resource(name).filter(|resource| is_enabled(resource)) else {
        return Some(Err(anyhow!("{name} was disabled or removed")));
    };
    if let Update::Held(Hold::Dependency(_)) = &resource.update {
        let cause = snapshot.chain(resource).pop()?;
        let verdict = cause.verdict();
        let lasts = matches!(
            verdict,
            Verdict::Disabled | Verdict::Idle | Verdict::Crashed(_) | Verdict::UpdateFailed(..)
        );
        return lasts.then(|| Err(anyhow!("{name} waits for {}, which {verdict}", cause.name)));
    }
    let mut runs = resource.runs.iter().filter(|run| Some(run.id) > earlier && !run.ahead);
    let succeeded = runs.any(|run| run.outcome() == Some(Outcome::Succeeded));
    let is_server = matches!(resource.kind, ResourceType::Local { server: true, .. });
    // A later edit is no concern of this run's.
    let is_up =
        matches!(resource.verdict(), Verdict::Ready(_) | Verdict::Behind(_) | Verdict::Outdated(_));
    match ci::standing(resource, snapshot.ci, asked, Uptime::now()) {
        _ if is_up || succeeded && !is_server => Some(Ok(())),
        Standing::Failed(why) => Some(Err(anyhow!(why))),
        _ => None,
    }
}
