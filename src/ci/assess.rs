//! One look at a snapshot: whether the wait is over, and if not, when to look again.

use std::{collections::HashMap, time::Duration};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Options, Standing, Waiter, standing, touched::touched};
use crate::model::{
    Health, Name, ResourceStatus, ResourceType, Snapshot, Update, Uptime, Verdict, brief,
};

/// Docker or the cluster may have come back just before `wait` began, and not been tried since.
const RECONNECT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Assessment<'a> {
    Over(Result<(), String>),
    CutShort(String),
    /// These are not ready. If nothing changes, look again after this long.
    Open(Vec<&'a ResourceStatus>, Duration),
}

pub struct Judge {
    options: Options,
    began: Uptime,
    /// Each resource's first failure. One that recovers while others keep going has still failed.
    pub failures: IndexMap<Name, String>,
}

impl Judge {
    pub fn new(options: Options, began: Uptime) -> Self {
        Self { options, began, failures: IndexMap::new() }
    }

    pub fn assess<'a>(&mut self, snapshot: &'a Snapshot, now: Uptime) -> Assessment<'a> {
        let covered = match self.covered(snapshot) {
            Ok(covered) => covered,
            Err(unknown) => return Assessment::Over(Err(unknown)),
        };
        if self.options.waiter == Waiter::Agent {
            // It is told how things stand in the end, and not what went wrong on the way.
            self.failures.clear();
        }
        let (mut open, mut wait) = (Vec::new(), Duration::MAX);
        for resource in covered {
            match self.standing(snapshot, resource, now) {
                Standing::Failed(message) => {
                    _ = self.failures.entry(resource.name.clone()).or_insert(message)
                }
                Standing::Working { patience } => {
                    wait = wait.min(patience.unwrap_or(Duration::MAX));
                    open.push(resource);
                }
                Standing::Done | Standing::Skipped => {}
            }
        }
        if let Some((name, failure)) = self.failures.first()
            && (!self.options.keep_going || open.iter().all(|it| !it.awaits.is_empty()))
        {
            let explained = self.explain(snapshot, name, failure);
            return Assessment::Over(Err(explained.unwrap_or_else(|| failure.clone())));
        }
        if open.is_empty() {
            return Assessment::Over(Ok(()));
        }
        if let Some(why) = self.dead_end(snapshot, &open) {
            return Assessment::CutShort(why);
        }
        let timeout = match snapshot.ci.timeout.filter(|_| self.options.waiter == Waiter::Ci) {
            Some(declared) => Some(declared).filter(|it| !it.is_zero()),
            None => self.options.timeout,
        };
        let Some(timeout) = timeout else { return Assessment::Open(open, wait) };
        match timeout.saturating_sub(now.since(self.began)) {
            Duration::ZERO => {
                let open = open.iter().map(|it| format!("{} {}", it.name, it.verdict())).join("; ");
                Assessment::CutShort(format!("Timeout after {}: {open}", brief(timeout)))
            }
            left => Assessment::Open(open, wait.min(left)),
        }
    }

    /// The named resources and all that they await. An unknown name awaits the Tiltfiles that have
    /// not loaded, since one of them may declare it.
    pub fn covered<'a>(&self, snapshot: &'a Snapshot) -> Result<Vec<&'a ResourceStatus>, String> {
        let all = snapshot.resources.iter().map(|resource| &**resource);
        if self.options.names.is_empty() {
            return Ok(match self.options.waiter {
                Waiter::Agent => snapshot.with_awaited(&touched(snapshot)),
                _ => all.collect(),
            });
        }
        let by_name: HashMap<_, _> = all.clone().map(|it| (&it.name, it)).collect();
        let unloaded = all.filter(|it| {
            let loaded = matches!(it.verdict(), Verdict::Ready(_) | Verdict::Outdated(_));
            it.kind == ResourceType::Tiltfile && !loaded && it.update != Update::Disabled
        });
        let (unloaded, mut named) = (unloaded.collect_vec(), Vec::new());
        for name in &self.options.names {
            match by_name.get(name) {
                Some(resource) => named.push(*resource),
                None if unloaded.is_empty() => named.push(snapshot.find(name)?),
                None => named.extend(&unloaded),
            }
        }
        Ok(snapshot.with_awaited(&named))
    }

    pub fn standing(
        &self,
        snapshot: &Snapshot,
        resource: &ResourceStatus,
        now: Uptime,
    ) -> Standing {
        if let Some(failure) = self.failures.get(&resource.name) {
            return Standing::Failed(failure.clone());
        }
        let (mut limits, verdict) = (snapshot.ci, resource.verdict());
        if self.options.waiter == Waiter::TiltWait {
            limits.readiness_timeout = Some(Duration::ZERO);
        }
        let is_named = || self.options.names.contains(&resource.name);
        // What it awaits may be about to mend it.
        let awaits = !resource.awaits.is_empty();
        match standing(resource, limits, self.began, now) {
            Standing::Failed(_) if awaits && verdict.is_failure() => {
                Standing::Working { patience: None }
            }
            Standing::Failed(outage) if matches!(verdict, Verdict::Held(_)) => {
                let left = RECONNECT.saturating_sub(now.since(self.began));
                match self.options.waiter {
                    Waiter::TiltWait => Standing::Working { patience: None },
                    Waiter::Wait | Waiter::Agent if !left.is_zero() => {
                        Standing::Working { patience: Some(left) }
                    }
                    _ => Standing::Failed(outage),
                }
            }
            Standing::Working { .. }
                if self.options.waiter == Waiter::Agent
                    && !awaits
                    && verdict.is_failure()
                    && resource.workload.health != Health::PortTaken =>
            {
                Standing::Failed(verdict.to_string())
            }
            Standing::Skipped if is_named() => {
                let is_outdated = matches!(verdict, Verdict::Outdated(_));
                match awaits || self.options.waiter == Waiter::TiltWait && !is_outdated {
                    true => Standing::Working { patience: None },
                    false => Standing::Failed(verdict.to_string()),
                }
            }
            standing => standing,
        }
    }

    /// `wait` says what `why` would. `ci` has a summary for that.
    fn explain(&self, snapshot: &Snapshot, failed: &Name, failure: &str) -> Option<String> {
        let failed = snapshot.resource(failed).filter(|_| self.options.waiter != Waiter::Ci)?;
        let mut named = self.options.names.iter().filter_map(|name| snapshot.resource(name));
        let led_there = named.find(|it| snapshot.chain(it).iter().any(|it| it.name == failed.name));
        let why = snapshot.explain(led_there.unwrap_or(failed));
        Some(match failed.verdict() {
            Verdict::Starting(_) => format!("{why}\n{failure}"),
            _ => why,
        })
    }

    /// Finds a resource that waits for one that will never run by itself. There is no dead end while a
    /// command or a load is still to finish, since that could yet trigger or enable the other.
    fn dead_end(&self, snapshot: &Snapshot, open: &[&ResourceStatus]) -> Option<String> {
        let runs_commands = |resource: &ResourceStatus| {
            matches!(resource.kind, ResourceType::Tiltfile | ResourceType::Local { cmd: true, .. })
                && matches!(resource.update, Update::Running | Update::Held(_))
        };
        let is_free = |resource: &ResourceStatus| resource.awaits.is_empty();
        if self.options.waiter == Waiter::TiltWait
            || snapshot.resources.iter().any(|it| is_free(it) && runs_commands(it))
            || self.options.keep_going && open.iter().any(|it| is_free(it))
        {
            return None;
        }
        let dormant = snapshot.resources.iter().filter_map(|resource| match resource.update {
            Update::Disabled => Some((&resource.name, "is disabled")),
            Update::Idle => Some((&resource.name, "has auto_init=False and is never triggered")),
            _ => None,
        });
        let dormant: HashMap<_, _> = dormant.collect();
        let who = if self.options.waiter == Waiter::Ci { "ci" } else { "wait" };
        open.iter().find_map(|resource| {
            let (dep, why) = resource.awaits.iter().find_map(|dep| dormant.get_key_value(dep))?;
            Some(format!("{who} can never finish: {} waits for {dep}, which {why}", resource.name))
        })
    }
}
