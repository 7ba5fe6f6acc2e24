//! Answers the commands about one pod, container or object. They take no part in any run, so the
//! engine hears of their effects only as it would of anyone else's.

mod exec;
mod hide;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::tz::TimeZone;
use tokio::time::timeout;

use super::shared::Shared;
use crate::{
    formats::yaml,
    logs::Source,
    model::{Command, Details, Part, PartAction, PartEvent, PartId, ResourceStatus},
};

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const LOG_LINES: usize = 10_000;

pub fn answers(command: &Command) -> bool {
    matches!(command, Command::Inspect { .. } | Command::PrepareExec { .. })
}

pub async fn answer(
    shared: Arc<Shared>,
    details: Arc<Details>,
    command: Command,
) -> Result<String, String> {
    let scrub = |text: String| shared.workspace.store.scrub(&text);
    let answer = match command {
        Command::Inspect { resource, part, action } => {
            let answer = inspect(&shared, details.snapshot.find(&resource)?, &part, action);
            timeout(ANSWER_WITHIN, answer).await.context("no answer").flatten().map(scrub)
        }
        Command::PrepareExec { resource, part, argv, tty } => {
            exec::prepare(&shared.workspace, &details, &resource, part, argv, tty)
        }
        _ => Ok(String::new()),
    };
    answer.map_err(|error| scrub(format!("{error:#}")))
}

async fn inspect(
    shared: &Shared,
    resource: &ResourceStatus,
    part: &PartId,
    action: PartAction,
) -> Result<String> {
    let parts = &resource.workload.parts;
    ensure!(parts.iter().any(|it| it.id == *part), "{} no longer has {part}", resource.name);
    let (systems, store) = (&shared.systems, &shared.workspace.store);
    let log = store.log(&resource.name, Source::Runtime);
    Ok(match (action, part.is_of_compose()) {
        (PartAction::PreviousLog, is_of_compose) => {
            let text = if is_of_compose {
                systems.compose().await?.previous_log(part, LOG_LINES).await?
            } else {
                let container = most_restarted(parts, part)?;
                systems.cluster().await?.previous_log(container, LOG_LINES).await?
            };
            ensure!(!text.is_empty(), "{part} logged nothing before its last start");
            String::from_utf8_lossy(&text).into()
        }
        (PartAction::Events, is_of_compose) => {
            let events = match is_of_compose {
                true => systems.compose().await?.events(part).await?,
                false => systems.cluster().await?.events(part).await?,
            };
            ensure!(!events.is_empty(), "{} has no recent events", part.object);
            listed(events)
        }
        (PartAction::Yaml, is_of_compose) => {
            let mut live = match is_of_compose {
                true => systems.compose().await?.live(part).await?,
                false => systems.cluster().await?.live(part).await?,
            };
            hide::secrets(&mut live, &|text| store.scrub(text));
            yaml::encode(&live)
        }
        (PartAction::MayDelete, true) => String::new(),
        (PartAction::MayDelete, false) => {
            systems.cluster().await?.may_delete(part).await?;
            String::new()
        }
        (PartAction::Delete, true) => {
            systems.compose().await?.delete_part(part, &log).await?;
            format!("Took down container {part}. A trigger brings it back")
        }
        (PartAction::Delete, false) => {
            systems.cluster().await?.delete_part(part).await?;
            let deleted = format!("Deleted {}", part.object);
            log.info(&deleted);
            deleted
        }
        (PartAction::RunNow, _) if part.is_cron_job() => {
            format!("Created {}", systems.cluster().await?.run_now(&part.object, &log).await?.id)
        }
        (PartAction::RunNow, _) => bail!("{part} is no CronJob"),
    })
}

/// A pod's previous run is that of the container which has restarted the most.
fn most_restarted<'a>(parts: &'a [Part], asked: &PartId) -> Result<&'a PartId> {
    let containers = parts.iter().filter(|it| match asked.container {
        Some(_) => it.id == *asked,
        None => it.id.uid == asked.uid && it.id.container.is_some(),
    });
    let found = containers.filter(|it| it.restarts > Some(0)).max_by_key(|it| it.restarts);
    Ok(&found.with_context(|| format!("{asked} has not restarted, so it has no previous run"))?.id)
}

fn listed(events: Vec<PartEvent>) -> String {
    let zone = TimeZone::system();
    let line = |PartEvent { at, is_warning, text }| {
        let level = if is_warning { "WARNING " } else { "" };
        format!("{}  {level}{text}\n", zone.to_datetime(at).strftime("%b %d %H:%M:%S"))
    };
    events.into_iter().sorted_by_key(|event| event.at).map(line).collect()
}
