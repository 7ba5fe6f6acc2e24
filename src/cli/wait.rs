//! Waiting for resources, and saying how that ended. `wait`'s flags are in `objects/wait.rs`.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::{
    Exit,
    ci::{TIMEOUT, remind},
    names::Names,
    print, say,
};
use crate::{
    ci::{self, Conclusion, Waiter},
    handle::Handle,
    logs::{Reader, plain},
    model::{Name, Update, Verdict},
};

pub async fn for_resources(
    handle: &Handle,
    given: &Names,
    timeout: Duration,
    json: bool,
) -> Result<()> {
    let began = tokio::time::Instant::now();
    let mut names = Vec::new();
    // Labels mean nothing until the Tiltfile has loaded. If it does not, that is the answer.
    if !given.labels.is_empty()
        && conclude(handle, Waiter::Wait, vec![Name::tiltfile()], timeout).await.result.is_err()
    {
        names.push(Name::tiltfile());
    } else {
        let snapshot = handle.snapshot();
        let is_off = |name: &Name| {
            snapshot
                .resource(name)
                .is_some_and(|it| matches!(it.update, Update::Disabled | Update::Idle))
        };
        names = given.resolve(&snapshot)?;
        // As with no names, a label does not stand for what will not run by itself.
        if !names.iter().all(is_off) {
            names.retain(|name| !is_off(name) || given.names.iter().any(|it| **it == **name));
        }
    }
    let waiter = if json { Waiter::Agent } else { Waiter::Wait };
    let left =
        if given.labels.is_empty() { timeout } else { timeout.saturating_sub(began.elapsed()) };
    let conclusion = conclude(handle, waiter, names.clone(), left).await;
    if json {
        print(format!("{:#}", ci::answer(&conclusion, &handle.logs)))?;
        return conclusion.result.map_err(|_| Exit(1).into());
    }
    fail_with_lines(&conclusion, &handle.logs)?;
    if !names.is_empty() {
        return names.iter().try_for_each(|name| print(format!("{} is ready", plain(name))));
    }
    for resource in &conclusion.snapshot.resources {
        if let verdict @ Verdict::Outdated(_) = resource.verdict() {
            say(format!("Skipped: {} {verdict}", resource.name));
        }
    }
    print("Everything is ready")
}

/// Fails, with the load's last lines, if the main Tiltfile does not load.
pub async fn until_loaded(handle: &Handle) -> Result<()> {
    let conclusion = conclude(handle, Waiter::Wait, vec![Name::tiltfile()], TIMEOUT).await;
    let tiltfile = conclusion.snapshot.resource(&Name::tiltfile());
    match tiltfile.map(|tiltfile| tiltfile.verdict()) {
        Some(Verdict::Outdated(_)) => Ok(()),
        _ => fail_with_lines(&conclusion, &handle.logs),
    }
}

pub async fn conclude(
    handle: &Handle,
    waiter: Waiter,
    names: Vec<Name>,
    timeout: Duration,
) -> Conclusion {
    let keep_going = waiter == Waiter::Agent;
    ci::judge(handle, ci::Options { waiter, names, timeout: Some(timeout), keep_going }, remind)
        .await
}

pub fn fail_with_lines(conclusion: &Conclusion, logs: &Reader) -> Result<()> {
    let Err(why) = &conclusion.result else { return Ok(()) };
    let mut lines = Vec::new();
    ci::last_lines(conclusion, logs, &mut lines)?;
    Err(anyhow!("{why}\n{}", String::from_utf8_lossy(&lines)))
}
