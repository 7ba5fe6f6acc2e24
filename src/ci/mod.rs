//! The headless front end: watches an instance until it is healthy or cannot be, and reports.

mod junit;
mod report;
mod standing;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
pub use junit::junit;
pub use report::{save_logs, summary};
pub use standing::{Standing, standing};

use crate::{
    handle::Handle,
    model::{Hold, Row, RowKind, Snapshot, Update, brief, elapsed},
};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Zero for none. `ci_settings(timeout=)` overrides it, as in Tilt.
    pub timeout: Duration,
    /// After a failure, let everything that can still run finish.
    pub keep_going: bool,
}

/// How it ended, and how things stood at that moment.
pub struct Verdict {
    pub result: Result<(), String>,
    pub snapshot: Arc<Snapshot>,
    pub at: Timestamp,
}

pub async fn judge(handle: &Handle, options: Options) -> Verdict {
    let mut snapshots = handle.snapshots.clone();
    let mut latest = snapshots.borrow_and_update().clone();
    loop {
        let at = Timestamp::now();
        let wait = match assess(&latest, options, at) {
            Assessment::Over(result) => return Verdict { result, snapshot: latest, at },
            Assessment::Open(wait) => wait,
        };
        let changed = tokio::time::timeout(wait, snapshots.changed()).await;
        let next = snapshots.borrow_and_update().clone();
        if next.stopping || matches!(changed, Ok(Err(_))) {
            let result = Err("kilter was stopped before it had finished".into());
            return Verdict { result, snapshot: latest, at: Timestamp::now() };
        }
        latest = next;
    }
}

#[derive(Debug, PartialEq)]
enum Assessment {
    Over(Result<(), String>),
    /// If nothing changes, look again after this long.
    Open(Duration),
}

fn assess(snapshot: &Snapshot, options: Options, now: Timestamp) -> Assessment {
    let (mut failure, mut open, mut wait) = (None, Vec::new(), Duration::MAX);
    for row in &snapshot.rows {
        match standing(row, snapshot.ci, now) {
            Standing::Failed(message) => failure = failure.or(Some(message)),
            Standing::Working { patience } => {
                wait = wait.min(patience.unwrap_or(Duration::MAX));
                open.push(&**row);
            }
            Standing::Skipped | Standing::Done => {}
        }
    }
    let blocked = |row: &&Row| matches!(row.update, Update::Held(Hold::Dependency(_)));
    if let Some(failure) =
        failure.clone().filter(|_| !options.keep_going || open.iter().all(blocked))
    {
        return Assessment::Over(Err(failure));
    }
    if open.is_empty() {
        return Assessment::Over(Ok(()));
    }
    if let Some(why) = dead_end(snapshot, &open, options) {
        return Assessment::Over(Err(failure.unwrap_or(why)));
    }
    let timeout = snapshot.ci.timeout.unwrap_or(options.timeout);
    match timeout.checked_sub(elapsed(snapshot.instance.started, now)) {
        _ if timeout.is_zero() => Assessment::Open(wait),
        Some(left) if !left.is_zero() => Assessment::Open(wait.min(left)),
        _ => {
            let rows: Vec<_> =
                open.iter().map(|row| format!("{} {}", row.name, row.activity())).collect();
            Assessment::Over(Err(format!("Timeout after {}: {}", brief(timeout), rows.join("; "))))
        }
    }
}

/// A row waits for one that will not run by itself. While a command or a load is still to finish,
/// that could yet trigger or enable it.
fn dead_end(snapshot: &Snapshot, open: &[&Row], options: Options) -> Option<String> {
    let awaited = |row: &Row| match &row.update {
        Update::Held(Hold::Dependency(name)) => Some(name.clone()),
        _ => None,
    };
    let could_help = |row: &&Row| {
        let commands = matches!(row.kind, RowKind::Tiltfile | RowKind::Local { cmd: true, .. });
        let unfinished = commands && !matches!(row.update, Update::Finished(_));
        awaited(row).is_none() && (unfinished || options.keep_going)
    };
    if open.iter().any(could_help) {
        return None;
    }
    let dormant = snapshot.rows.iter().filter_map(|row| match row.update {
        Update::Disabled => Some((&row.name, "is disabled")),
        Update::Idle => Some((&row.name, "has auto_init=False and is never triggered")),
        _ => None,
    });
    let dormant: HashMap<_, _> = dormant.collect();
    open.iter().filter(|row| awaited(row).is_some()).find_map(|row| {
        let (dep, why) = row.resource_deps.iter().find_map(|dep| dormant.get_key_value(dep))?;
        Some(format!("ci can never finish: {} waits for {dep}, which {why}", row.name))
    })
}
