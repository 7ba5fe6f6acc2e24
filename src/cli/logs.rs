use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;

use super::{
    flags::{Global, LevelFlag, SourceFlag, query},
    names::Names,
    remains::date,
    say,
};
use crate::{
    formats::go::parse_duration,
    logs::{
        self, Query, Reader,
        history::{Fate, Start},
    },
    model::Snapshot,
    support::dirs,
};

/// Print the logs of the running kilter, or else of its last start.
#[derive(Args)]
pub struct Logs {
    #[command(flatten)]
    names: Names,
    /// Go on printing as they grow.
    #[arg(short, long)]
    follow: bool,
    /// Those of the start before, as after a crash or a restart of kilter.
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Only lines younger than this, such as 5m.
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// Only the last N lines; -1 for all.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    tail: Option<i64>,
    /// Only lines of this level or worse, whether kilter says so or the line itself.
    #[arg(long)]
    level: Option<LevelFlag>,
    /// Only the lines of updates, or of what they leave running.
    #[arg(long)]
    source: Option<SourceFlag>,
    /// Start each line with its time.
    #[arg(short, long)]
    timestamps: bool,
    /// One JSON object per line.
    #[arg(long)]
    json: bool,
}

impl Logs {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (logs, snapshot) = self.open(global).await?;
        let resources = self.names.resolve(&snapshot)?;
        // A removed resource still has its log.
        for name in resources.iter().filter(|name| snapshot.resource(name).is_none()) {
            if !logs.has_lines_of(name) && !snapshot.is_loading() {
                snapshot.find(name).map_err(anyhow::Error::msg)?;
            }
        }
        let query = Query {
            bare: resources.len() == 1 && self.names.labels.is_empty(),
            resources,
            since: self
                .since
                .map(|age| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN)),
            tail: self.tail.and_then(|lines| lines.try_into().ok()),
            follow: self.follow,
            json: self.json,
            timestamps: self.timestamps,
            ..query(&[], self.level, self.source)
        };
        let print = move || logs::print(&logs, &query, std::io::stdout());
        Ok(tokio::task::spawn_blocking(print).await??)
    }

    async fn open(&self, global: &Global) -> Result<(Reader, Arc<Snapshot>)> {
        let before = |logs| Start::before(&logs).context("the log of no earlier start is kept");
        let start = match global.instance() {
            Ok(instance) => {
                let handle = global.connect(&instance).await?.follow().await?;
                if !self.previous {
                    return Ok((handle.logs.clone(), handle.snapshot()));
                }
                before(handle.logs)?
            }
            Err(not_running) => match latest_start(global.port).ok_or(not_running)? {
                latest if self.previous => before(latest.logs()?)?,
                latest => latest,
            },
        };
        let fate = match start.fate() {
            Fate::Running => "still runs",
            Fate::Ended => "has ended",
            Fate::CutOff => "did not end cleanly",
        };
        let (tiltfile, at) = (start.owner.tiltfile.display(), date(start.at));
        let name =
            start.owner.isolated.iter().map(|name| format!(", isolated as {name},")).join("");
        say(format!("This is the log of {tiltfile}{name} from its start at {at}, which {fate}."));
        Ok((start.logs()?, Arc::new(start.resources())))
    }
}

/// Of the project around the current folder. `None` also if a command must choose among instances.
fn latest_start(port: Option<u16>) -> Option<Start> {
    let here = std::env::current_dir().ok()?;
    let nearness = |it: &Start| dirs::nearness(&it.owner.tiltfile, &it.owner.started_in, &here);
    let named = Start::all().into_iter().filter(|it| port.is_none_or(|port| port == it.owner.port));
    let nearest = named.filter(|it| nearness(it).is_some()).max_set_by_key(nearness);
    let answers = |it: &Start| it.owner.port != 0 && it.fate() == Fate::Running;
    if nearest.iter().any(answers) { None } else { nearest.into_iter().max_by_key(|it| it.at) }
}
