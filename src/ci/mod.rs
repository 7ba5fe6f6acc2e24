//! The headless front end: watches an instance until it is healthy or cannot be, and reports.

mod junit;
mod report;
mod standing;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use indexmap::IndexMap;
use itertools::Itertools;
pub use junit::junit;
pub use report::{save_logs, summary};
pub use standing::{Standing, standing};

use crate::{
    handle::Handle,
    model::{Hold, Moment, Name, Row, RowKind, Snapshot, Update, Uptime, brief},
};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Zero for none. `ci_settings(timeout=)` overrides it, as in Tilt.
    pub timeout: Duration,
    /// After a failure, let everything that can still run finish.
    pub keep_going: bool,
}

/// Each row's first failure. One that recovers while others keep going has still failed.
type Failures = IndexMap<Name, String>;

/// How it ended, and how things stood at that moment.
pub struct Verdict {
    pub result: Result<(), String>,
    pub snapshot: Arc<Snapshot>,
    pub at: Moment,
    failures: Failures,
    /// It was not a row's own failure that ended it, but time, a dead end or a signal.
    cut_short: bool,
}

pub async fn judge(handle: &Handle, options: Options) -> Verdict {
    let (mut snapshots, mut failures) = (handle.snapshots.clone(), Failures::new());
    let mut snapshot = snapshots.borrow_and_update().clone();
    let (result, cut_short) = loop {
        let wait = match assess(&snapshot, options, Uptime::now(), &mut failures) {
            Assessment::Over(result) => break (result, false),
            Assessment::CutShort(why) => break (Err(why), true),
            Assessment::Open(wait) => wait,
        };
        let changed = tokio::time::timeout(wait, snapshots.changed()).await;
        let next = snapshots.borrow_and_update().clone();
        if next.stopping || matches!(changed, Ok(Err(_))) {
            break (Err("kilter was stopped before it had finished".into()), true);
        }
        snapshot = next;
    };
    let first = failures.values().next().filter(|_| cut_short);
    let result = result.map_err(|why| first.into_iter().chain([&why]).join("\n"));
    Verdict { result, snapshot, at: Moment::now(), failures, cut_short }
}

#[derive(Debug, PartialEq)]
enum Assessment {
    Over(Result<(), String>),
    CutShort(String),
    /// If nothing changes, look again after this long.
    Open(Duration),
}

fn assess(
    snapshot: &Snapshot,
    options: Options,
    now: Uptime,
    failures: &mut Failures,
) -> Assessment {
    let (mut open, mut wait) = (Vec::new(), Duration::MAX);
    for row in &snapshot.rows {
        match standing(row, snapshot.ci, now) {
            Standing::Failed(message) => _ = failures.entry(row.name.clone()).or_insert(message),
            Standing::Working { patience } if !failures.contains_key(&row.name) => {
                wait = wait.min(patience.unwrap_or(Duration::MAX));
                open.push(&**row);
            }
            _ => {}
        }
    }
    if let Some((_, failure)) = failures.first()
        && (!options.keep_going || open.iter().all(|row| is_blocked(row)))
    {
        return Assessment::Over(Err(failure.clone()));
    }
    if open.is_empty() {
        return Assessment::Over(Ok(()));
    }
    if let Some(why) = dead_end(snapshot, &open, options) {
        return Assessment::CutShort(why);
    }
    let timeout = snapshot.ci.timeout.unwrap_or(options.timeout);
    match timeout.checked_sub(now.since(snapshot.instance.started.uptime)) {
        _ if timeout.is_zero() => Assessment::Open(wait),
        Some(left) if !left.is_zero() => Assessment::Open(wait.min(left)),
        _ => {
            let rows = open.iter().map(|row| format!("{} {}", row.name, row.activity())).join("; ");
            Assessment::CutShort(format!("Timeout after {}: {rows}", brief(timeout)))
        }
    }
}

fn is_blocked(row: &Row) -> bool {
    matches!(row.update, Update::Held(Hold::Dependency(_)))
}

/// A row waits for one that will not run by itself. While a command or a load is still to finish,
/// that could yet trigger or enable it.
fn dead_end(snapshot: &Snapshot, open: &[&Row], options: Options) -> Option<String> {
    let could_help = |row: &&Row| {
        let commands = matches!(row.kind, RowKind::Tiltfile | RowKind::Local { cmd: true, .. });
        let unfinished = commands && !matches!(row.update, Update::Finished(_));
        !is_blocked(row) && (unfinished || options.keep_going)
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
    open.iter().filter(|row| is_blocked(row)).find_map(|row| {
        let (dep, why) = row.resource_deps.iter().find_map(|dep| dormant.get_key_value(dep))?;
        Some(format!("ci can never finish: {} waits for {dep}, which {why}", row.name))
    })
}
