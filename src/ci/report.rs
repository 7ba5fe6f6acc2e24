//! What `ci` leaves for people: a summary, and a log file per resource.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use tabwriter::TabWriter;

use super::{Standing, Verdict, standing};
use crate::{
    logs::{self, Query, Reader},
    model::{Health, Outcome, Row, Update, brief, elapsed},
};

const LAST_LINES: usize = 15;

impl Verdict {
    pub(super) fn standings(&self) -> impl Iterator<Item = (&Row, Standing)> {
        self.snapshot.rows.iter().map(|row| match self.failures.get(&row.name) {
            Some(failure) => (&**row, Standing::Failed(failure.clone())),
            None => (&**row, standing(row, self.snapshot.ci, self.at.uptime)),
        })
    }

    /// From its first start until it was ready, or until it stopped trying.
    pub(super) fn duration(&self, row: &Row) -> Option<Duration> {
        let ended = row.runs.last().and_then(|run| run.end.as_ref()).map(|end| end.at);
        let ended = ended.filter(|_| row.workload.health == Health::None);
        Some(elapsed(row.first_started?, row.first_ready.or(ended).unwrap_or(self.at.wall)))
    }
}

/// Each resource's result and duration, then the last lines of those that failed.
pub fn summary(verdict: &Verdict, logs: &Reader, out: &mut impl Write) -> io::Result<()> {
    let mut table = TabWriter::new(&mut *out);
    let mut failed = Vec::new();
    writeln!(table, "\nRESOURCE\tRESULT\tTIME")?;
    for (row, standing) in verdict.standings() {
        let (result, note) = match standing {
            Standing::Done => ("ok".into(), String::new()),
            Standing::Skipped => ("skipped".into(), row.activity()),
            Standing::Working { .. } => ("unfinished".into(), row.activity()),
            Standing::Failed(message) => {
                failed.push(row);
                match row.update {
                    Update::Finished(outcome) if outcome != Outcome::Succeeded => {
                        (outcome.to_string(), message)
                    }
                    _ => ("failed".into(), message),
                }
            }
        };
        let time = verdict.duration(row).map_or("-".into(), brief);
        let line = format!(
            "{}\t{result}\t{time}\t{}",
            logs::plain(&row.name),
            logs::plain(note.lines().next().unwrap_or_default())
        );
        writeln!(table, "{}", line.trim_end())?;
    }
    table.flush()?;
    for row in failed.into_iter().filter(|row| !row.runs.is_empty()) {
        writeln!(out, "\nLast lines of {}:", logs::plain(&row.name))?;
        tail(logs, row, LAST_LINES).lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    writeln!(out)
}

fn own_lines(row: &Row) -> Query {
    Query { resources: vec![row.name.clone()], bare: true, ..Query::default() }
}

pub(super) fn tail(logs: &Reader, row: &Row, lines: usize) -> String {
    let mut text = Vec::new();
    let _ = logs::print(logs, &Query { tail: Some(lines), ..own_lines(row) }, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// Writes `<name>.log` for each resource.
pub fn save_logs(verdict: &Verdict, logs: &Reader, dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let mut taken = HashSet::new();
    for row in &verdict.snapshot.rows {
        let safe = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
        let name = if row.name.is_tiltfile() { "Tiltfile" } else { &row.name };
        let stem: String = name.chars().map(safe).take(60).collect();
        // Some file systems ignore case.
        let numbered = (2..).map(|count| format!("{stem}-{count}.log"));
        let free = [format!("{stem}.log")]
            .into_iter()
            .chain(numbered)
            .find(|it| taken.insert(it.to_lowercase()));
        let path = dir.join(free.unwrap_or_default());
        let written = File::create(&path).and_then(|file| logs::print(logs, &own_lines(row), file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
