//! The headless front end: watches an instance until it is ready or cannot be. It serves `ci`,
//! `up --detach --wait`, `wait` and the MCP server.
//!
//! Snapshots come in, and a [`Conclusion`] goes out, from which the summary and reports are made.
//! Nothing is printed while it waits.

mod answer;
mod assess;
mod excerpt;
mod github;
mod junit;
mod report;
mod standing;
#[cfg(test)]
mod tests;
mod touched;

use std::{sync::Arc, time::Duration};

pub use answer::{answer, cut, overview};
use assess::{Assessment, Judge};
pub use github::annotations;
use itertools::Itertools;
pub use junit::junit;
pub use report::{last_lines, save_logs, summary};
pub use standing::{Standing, standing};

use crate::{
    handle::Handle,
    model::{Command, Moment, Name, ResourceStatus, Snapshot, Uptime},
};

/// How often it says what it still waits for.
const REMINDER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Options {
    pub waiter: Waiter,
    /// The resources that must be ready. With none, all that run by themselves.
    pub names: Vec<Name>,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// After a failure, let everything that can still run finish.
    pub keep_going: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waiter {
    /// Its time runs from the instance's start, and `ci_settings(timeout=)` overrides it, as in Tilt.
    Ci,
    Wait,
    /// As in Tilt, it sits out a slow start, an outage, and a resource that is yet to be triggered.
    TiltWait,
    /// A program that has just made an edit. With no names, it waits only for what edits have
    /// touched. It hears of a crash loop at once, as it is the one to mend it.
    Agent,
}

/// How it ended, and how things stood at that moment.
pub struct Conclusion {
    pub result: Result<(), String>,
    pub snapshot: Arc<Snapshot>,
    pub at: Moment,
    /// It was not a resource's own failure that ended it, but time, a dead end or a signal.
    pub cut_short: bool,
    judge: Judge,
}

/// Covers every edit made before the call. Now and then, `remind` gets the time so far and the
/// resources that are not ready.
pub async fn judge(
    handle: &Handle,
    options: Options,
    mut remind: impl FnMut(Duration, &[&ResourceStatus]),
) -> Conclusion {
    let mut snapshots = handle.snapshots.clone();
    let began = match options.waiter {
        Waiter::Ci => handle.snapshot().instance.started.uptime,
        Waiter::Wait | Waiter::TiltWait | Waiter::Agent => {
            // If the instance has ended, its snapshots say so.
            let _ = handle.send(Command::Flush).await;
            Uptime::now()
        }
    };
    let (mut judge, mut reminded) = (Judge::new(options, began), began);
    let mut snapshot = snapshots.borrow_and_update().clone();
    let (result, cut_short) = loop {
        if let Some(crash) = &snapshot.crash {
            break (Err(crash.clone()), true);
        }
        let now = Uptime::now();
        let (open, wait) = match judge.assess(&snapshot, now) {
            Assessment::Over(result) => break (result, false),
            Assessment::CutShort(why) => break (Err(why), true),
            Assessment::Open(open, wait) => (open, wait),
        };
        if now.since(reminded) >= REMINDER {
            remind(now.since(began), &open);
            reminded = now;
        }
        let wait = wait.min(REMINDER - now.since(reminded));
        let changed = tokio::time::timeout(wait, snapshots.changed()).await;
        let next = snapshots.borrow_and_update().clone();
        if next.stopping || matches!(changed, Ok(Err(_))) {
            let stopped = || "kilter was stopped before it had finished".into();
            break (Err(next.crash.clone().unwrap_or_else(stopped)), true);
        }
        snapshot = next;
    };
    let first = judge.failures.values().next().filter(|_| cut_short);
    let result = result.map_err(|why| first.into_iter().chain([&why]).join("\n"));
    Conclusion { result, snapshot, at: Moment::now(), cut_short, judge }
}
