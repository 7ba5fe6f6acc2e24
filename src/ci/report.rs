//! What `ci` leaves for people: a summary, and a log file per resource.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tabwriter::TabWriter;

use super::{Conclusion, Standing};
use crate::{
    logs::{self, Query, Reader},
    model::{Health, Outcome, ResourceStatus, Update, Verdict, brief, elapsed},
};

const LAST_LINES: usize = 15;

impl Conclusion {
    pub(super) fn standings(&self) -> impl Iterator<Item = (&ResourceStatus, Standing)> {
        let standing = |resource| self.judge.standing(&self.snapshot, resource, self.at.uptime);
        self.snapshot.resources.iter().map(move |resource| (&**resource, standing(&**resource)))
    }

    /// From its first start until it was ready, or until it stopped trying.
    pub(super) fn duration(&self, resource: &ResourceStatus) -> Option<Duration> {
        let ended = resource.runs.last().and_then(|run| run.end.as_ref()).map(|end| end.at);
        let ended = ended.filter(|_| resource.workload.health == Health::None);
        Some(elapsed(
            resource.first_started?,
            resource.first_ready.or(ended).unwrap_or(self.at.wall),
        ))
    }
}

/// Each resource's result and duration, then the last lines of those that failed.
pub fn summary(conclusion: &Conclusion, logs: &Reader, out: &mut impl Write) -> io::Result<()> {
    let mut table = TabWriter::new(&mut *out);
    writeln!(table, "\nRESOURCE\tRESULT\tTIME")?;
    for (resource, standing) in conclusion.standings() {
        let (result, note) = match standing {
            Standing::Done => ("ok".into(), String::new()),
            Standing::Skipped => ("skipped".into(), resource.verdict().to_string()),
            Standing::Working { .. } => ("unfinished".into(), resource.verdict().to_string()),
            Standing::Failed(message) => match resource.update {
                Update::Finished(outcome) if outcome != Outcome::Succeeded => {
                    (outcome.to_string(), message)
                }
                _ => ("failed".into(), message),
            },
        };
        let time = conclusion.duration(resource).map_or("-".into(), brief);
        let line = format!(
            "{}\t{result}\t{time}\t{}",
            logs::plain(&resource.name),
            logs::plain(note.lines().next().unwrap_or_default())
        );
        writeln!(table, "{}", line.trim_end())?;
    }
    table.flush()?;
    last_lines(conclusion, logs, out)?;
    writeln!(out)
}

/// The end of the log of each resource that failed.
pub fn last_lines(conclusion: &Conclusion, logs: &Reader, out: &mut impl Write) -> io::Result<()> {
    let failed = conclusion.judge.failures.keys();
    for resource in failed.filter_map(|name| conclusion.snapshot.resource(name)) {
        let since = match (resource.verdict(), resource.runs.last()) {
            (Verdict::Disabled | Verdict::Outdated(_), _) | (_, None) => continue,
            // An earlier run's errors would only mislead.
            (Verdict::UpdateFailed(..), Some(run)) => Some(run.started),
            _ => None,
        };
        writeln!(out, "\nLast lines of {}:", logs::plain(&resource.name))?;
        let lines = tail(logs, resource, LAST_LINES, since);
        lines.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    Ok(())
}

fn own_lines(resource: &ResourceStatus) -> Query {
    Query { resources: vec![resource.name.clone()], bare: true, ..Query::default() }
}

pub(super) fn tail(
    logs: &Reader,
    resource: &ResourceStatus,
    lines: usize,
    since: Option<Timestamp>,
) -> String {
    let mut text = Vec::new();
    let _ =
        logs::print(logs, &Query { tail: Some(lines), since, ..own_lines(resource) }, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// Writes `<name>.log` for each resource.
pub fn save_logs(conclusion: &Conclusion, logs: &Reader, dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let mut taken = HashSet::new();
    for resource in &conclusion.snapshot.resources {
        let safe = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
        let name = if resource.name.is_tiltfile() { "Tiltfile" } else { &resource.name };
        let stem: String = name.chars().map(safe).take(60).collect();
        // Some file systems ignore case.
        let numbered = (2..).map(|count| format!("{stem}-{count}.log"));
        let free = [format!("{stem}.log")]
            .into_iter()
            .chain(numbered)
            .find(|it| taken.insert(it.to_lowercase()));
        let path = dir.join(free.unwrap_or_default());
        let written =
            File::create(&path).and_then(|file| logs::print(logs, &own_lines(resource), file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
