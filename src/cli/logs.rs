use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::flags::{Global, LevelFlag, SourceFlag, query};
use crate::{
    formats::go::parse_duration,
    logs::{self, Query},
};

/// Print the logs of the running kilter.
#[derive(Args)]
pub struct Logs {
    /// Only those of these resources.
    #[arg(value_name = "RESOURCE")]
    names: Vec<String>,
    /// Go on printing as they grow.
    #[arg(short, long)]
    follow: bool,
    /// Only lines younger than this, such as 5m.
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// Only the last N lines; -1 for all.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    tail: Option<i64>,
    /// Only lines of this level or worse.
    #[arg(long)]
    level: Option<LevelFlag>,
    /// Only the lines of updates, or of what they leave running.
    #[arg(long)]
    source: Option<SourceFlag>,
    /// One JSON object per line.
    #[arg(long)]
    json: bool,
}

impl Logs {
    pub async fn run(self, global: &Global) -> Result<()> {
        let handle = global.handle().await?;
        // A removed resource still has its log.
        let snapshot = handle.snapshot();
        for name in self.names.iter().filter(|name| snapshot.resource(name).is_none()) {
            if !handle.logs.has_lines_of(name) && !snapshot.is_loading() {
                snapshot.find(name).map_err(anyhow::Error::msg)?;
            }
        }
        let query = Query {
            since: self
                .since
                .map(|age| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN)),
            tail: self.tail.and_then(|lines| lines.try_into().ok()),
            follow: self.follow,
            json: self.json,
            bare: self.names.len() == 1,
            ..query(&self.names, self.level, self.source)
        };
        let print = move || logs::print(&handle.logs, &query, std::io::stdout());
        Ok(tokio::task::spawn_blocking(print).await??)
    }
}
