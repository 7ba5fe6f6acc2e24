//! The headless front end: watches an instance until it is healthy or cannot be, and reports.
//!
//! Snapshots come in, and a [`Conclusion`] goes out, from which the summary and reports are made.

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
    model::{Hold, Moment, Name, ResourceStatus, ResourceType, Snapshot, Update, Uptime, brief},
};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Zero for none. `ci_settings(timeout=)` overrides it, as in Tilt.
    pub timeout: Duration,
    /// After a failure, let everything that can still run finish.
    pub keep_going: bool,
}

/// Each resource's first failure. One that recovers while others keep going has still failed.
type Failures = IndexMap<Name, String>;

/// How it ended, and how things stood at that moment.
pub struct Conclusion {
    pub result: Result<(), String>,
    pub snapshot: Arc<Snapshot>,
    pub at: Moment,
    failures: Failures,
    /// It was not a resource's own failure that ended it, but time, a dead end or a signal.
    cut_short: bool,
}

pub async fn judge(handle: &Handle, options: Options) -> Conclusion {
    let (mut snapshots, mut failures) = (handle.snapshots.clone(), Failures::new());
    let mut snapshot = snapshots.borrow_and_update().clone();
    let (result, cut_short) = loop {
        if let Some(crash) = &snapshot.crash {
            break (Err(crash.clone()), true);
        }
        let wait = match assess(&snapshot, options, Uptime::now(), &mut failures) {
            Assessment::Over(result) => break (result, false),
            Assessment::CutShort(why) => break (Err(why), true),
            Assessment::Open(wait) => wait,
        };
        let changed = tokio::time::timeout(wait, snapshots.changed()).await;
        let next = snapshots.borrow_and_update().clone();
        if next.stopping || matches!(changed, Ok(Err(_))) {
            let stopped = || "kilter was stopped before it had finished".into();
            break (Err(next.crash.clone().unwrap_or_else(stopped)), true);
        }
        snapshot = next;
    };
    let first = failures.values().next().filter(|_| cut_short);
    let result = result.map_err(|why| first.into_iter().chain([&why]).join("\n"));
    Conclusion { result, snapshot, at: Moment::now(), failures, cut_short }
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
    for resource in &snapshot.resources {
        match standing(resource, snapshot.ci, now) {
            Standing::Failed(message) => {
                _ = failures.entry(resource.name.clone()).or_insert(message)
            }
            Standing::Working { patience } if !failures.contains_key(&resource.name) => {
                wait = wait.min(patience.unwrap_or(Duration::MAX));
                open.push(&**resource);
            }
            _ => {}
        }
    }
    if let Some((_, failure)) = failures.first()
        && (!options.keep_going || open.iter().all(|resource| is_blocked(resource)))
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
            let resources = open
                .iter()
                .map(|resource| format!("{} {}", resource.name, resource.activity()))
                .join("; ");
            Assessment::CutShort(format!("Timeout after {}: {resources}", brief(timeout)))
        }
    }
}

fn is_blocked(resource: &ResourceStatus) -> bool {
    matches!(resource.update, Update::Held(Hold::Dependency(_)))
}

/// Finds a resource that waits for one that will never run by itself. There is no dead end while a
/// command or a load is still to finish, since that could yet trigger or enable the other.
fn dead_end(snapshot: &Snapshot, open: &[&ResourceStatus], options: Options) -> Option<String> {
    let could_help = |resource: &&ResourceStatus| {
        let commands =
            matches!(resource.kind, ResourceType::Tiltfile | ResourceType::Local { cmd: true, .. });
        let unfinished = commands && !matches!(resource.update, Update::Finished(_));
        !is_blocked(resource) && (unfinished || options.keep_going)
    };
    if open.iter().any(could_help) {
        return None;
    }
    let dormant = snapshot.resources.iter().filter_map(|resource| match resource.update {
        Update::Disabled => Some((&resource.name, "is disabled")),
        Update::Idle => Some((&resource.name, "has auto_init=False and is never triggered")),
        _ => None,
    });
    let dormant: HashMap<_, _> = dormant.collect();
    open.iter().filter(|resource| is_blocked(resource)).find_map(|resource| {
        let (dep, why) =
            resource.resource_deps.iter().find_map(|dep| dormant.get_key_value(dep))?;
        Some(format!("ci can never finish: {} waits for {dep}, which {why}", resource.name))
    })
}
