//! Whether a resource is ready, and if it is not, why. A [`ResourceStatus`] goes in and a [`Verdict`]
//! comes out. Every front end asks here, so no two of them can disagree.

use std::{collections::HashMap, fmt};

use indexmap::IndexMap;

use super::{
    Health, Hold, Name, Outcome, Reason, ResourceStatus, ResourceType, Snapshot, Step, Update,
    Workload,
};

/// How a resource stands. It prints as its reason, in words that follow the resource's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict<'a> {
    /// All that it deployed is ready or done, runs the latest edit, and answers on its ports.
    Ready(&'a Workload),
    Disabled,
    /// It has never run, and waits for a trigger.
    Idle,
    /// It is manual and runs well, but without this change.
    Outdated(&'a Reason),
    Held(&'a Hold),
    /// It runs well, but an edit may still reach it through that resource.
    Behind(&'a Name),
    Updating(Option<&'a Step>),
    Starting(&'a Workload),
    /// Its workload has failed, and may recover by itself.
    Failing(&'a Workload),
    Crashed(&'a Workload),
    /// Its last run failed, timed out or was canceled, with this message.
    UpdateFailed(Outcome, &'a str),
}

impl ResourceStatus {
    pub fn verdict(&self) -> Verdict<'_> {
        let (workload, run) = (&self.workload, self.runs.last());
        match &self.update {
            Update::Disabled => return Verdict::Disabled,
            Update::Idle => return Verdict::Idle,
            Update::Running => return Verdict::Updating(run.and_then(|run| run.steps.last())),
            // The failure is why it has no container to sync into.
            Update::Held(Hold::Container) if workload.health.is_failure() => {}
            Update::Held(hold) => return Verdict::Held(hold),
            Update::Finished(Outcome::Succeeded) => {}
            Update::Finished(outcome) => {
                let end = run.and_then(|run| run.end.as_ref());
                return Verdict::UpdateFailed(*outcome, end.map_or("", |end| &end.message));
            }
        }
        let is_job = self.kind == ResourceType::Kubernetes { job: true };
        match (workload.health, self.awaits.first(), self.pending.first()) {
            (Health::Crashed, ..) if self.restarting.is_none() => Verdict::Crashed(workload),
            (Health::Crashed | Health::Failing | Health::PortTaken, ..) => {
                Verdict::Failing(workload)
            }
            (Health::Pending | Health::Starting, ..) => Verdict::Starting(workload),
            (Health::Ready, ..) if is_job => Verdict::Starting(workload),
            (_, Some(other), _) => Verdict::Behind(other),
            (.., Some(change)) => Verdict::Outdated(change),
            (Health::None | Health::Ready | Health::Completed, ..) => Verdict::Ready(workload),
        }
    }
}

impl Workload {
    /// Whether it would be ready but for its other replicas, which is all that `resource_deps` asks.
    pub fn admits_dependents(&self) -> bool {
        self.partly_ready || matches!(self.health, Health::Ready | Health::Completed)
    }
}

impl<'a> Verdict<'a> {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready(_))
    }

    pub fn is_failure(self) -> bool {
        self.trouble().is_some()
    }

    /// What went wrong, if it is a failure.
    pub fn trouble(self) -> Option<&'a str> {
        match self {
            Self::Failing(workload) | Self::Crashed(workload) => Some(&workload.message),
            Self::UpdateFailed(_, message) => Some(message),
            _ => None,
        }
    }

    /// In one word, for scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready(_) => "ready",
            Self::Disabled => "disabled",
            Self::Idle => "idle",
            Self::Outdated(_) => "outdated",
            Self::Held(_) | Self::Behind(_) => "waiting",
            Self::Updating(_) => "updating",
            Self::Starting(_) => "starting",
            Self::Failing(_) => "failing",
            Self::Crashed(_) | Self::UpdateFailed(..) => "failed",
        }
    }

    /// The resource that it waits for, if it waits for one.
    pub fn blocker(self) -> Option<Name> {
        match self {
            Self::Held(hold) => hold.blocker(),
            Self::Behind(other) => Some(other.clone()),
            _ => None,
        }
    }
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (state, detail) = match *self {
            Self::Held(hold) => return write!(f, "{hold}"),
            Self::Behind(other) => return write!(f, "waits for {other}"),
            Self::Outdated(change) => return write!(f, "waits for a trigger: {change}"),
            Self::Updating(Some(step)) => return write!(f, "is updating ({})", step.name),
            Self::Updating(None) => ("is updating", ""),
            Self::Disabled => ("is disabled", ""),
            Self::Idle => ("waits for a trigger", ""),
            Self::Ready(it) if it.health == Health::Ready => ("is ready", &*it.message),
            Self::Ready(it) => ("is done", &*it.message),
            Self::Starting(it) => ("is not ready", &*it.message),
            Self::Failing(it) => ("is failing", &*it.message),
            Self::Crashed(it) => ("has crashed", &*it.message),
            Self::UpdateFailed(Outcome::Canceled, _) => ("was canceled", ""),
            Self::UpdateFailed(_, message) => ("failed", message),
        };
        if detail.is_empty() { f.write_str(state) } else { write!(f, "{state}: {detail}") }
    }
}

/// Resources by name, each with the position of the one that awaits it.
type Awaited<'a> = IndexMap<&'a Name, (&'a ResourceStatus, Option<usize>)>;

impl Snapshot {
    /// These resources and all that they await, however indirectly, the nearest first.
    pub fn with_awaited<'a>(&'a self, start: &[&'a ResourceStatus]) -> Vec<&'a ResourceStatus> {
        self.awaited(start).into_values().map(|(resource, _)| resource).collect()
    }

    fn awaited<'a>(&'a self, start: &[&'a ResourceStatus]) -> Awaited<'a> {
        let by_name: HashMap<_, _> = self.resources.iter().map(|it| (&it.name, &**it)).collect();
        let mut found: Awaited = start.iter().map(|it| (&it.name, (*it, None))).collect();
        let mut visited = 0;
        while let Some((_, &(resource, _))) = found.get_index(visited) {
            for other in resource.awaits.iter().filter_map(|name| by_name.get(name)) {
                found.entry(&other.name).or_insert((other, Some(visited)));
            }
            visited += 1;
        }
        found
    }

    /// The resource, what it waits for, and so on down to the cause. Of several ways, it takes one
    /// that ends in a failure.
    pub fn chain<'a>(&'a self, resource: &'a ResourceStatus) -> Vec<&'a ResourceStatus> {
        let awaited = self.awaited(&[resource]);
        // The failure of one that awaits another may be about to be mended.
        let ends = awaited.values().filter(|(it, _)| it.awaits.is_empty());
        let failed = ends.filter(|(it, _)| it.verdict().is_failure());
        let cause = failed.min_by_key(|(it, _)| matches!(it.verdict(), Verdict::Failing(_)));
        let way_back = std::iter::successors(cause.or(Some(&awaited[0])), |(_, above)| {
            above.map(|above| &awaited[above])
        });
        let mut chain: IndexMap<_, _> = way_back.map(|(it, _)| (&it.name, *it)).collect();
        chain.reverse();
        while let Some((_, last)) = chain.last()
            && let Some(next) = last.verdict().blocker().or(last.awaits.first().cloned())
            && let Some(next) = self.resource(&next)
            && chain.insert(&next.name, next).is_none()
        {}
        chain.into_values().collect()
    }

    /// The [`Self::chain`] in words, each resource indented under the one that waits for it.
    pub fn explain(&self, resource: &ResourceStatus) -> String {
        let (chain, mut lines) = (self.chain(resource), Vec::new());
        for (depth, link) in chain.iter().enumerate() {
            let (indent, verdict) = ("  ".repeat(depth.min(10)), link.verdict());
            let next = chain.get(depth + 1).map(|next| &next.name);
            let unnamed = next.filter(|next| verdict.blocker().as_ref() != Some(*next));
            let also = unnamed.map(|next| format!(", and needs {next}")).unwrap_or_default();
            lines.push(format!("{indent}{} {verdict}{also}", link.name));
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::{End, Run};

    const OK: Update = Update::Finished(Outcome::Succeeded);
    const FAILED: Update = Update::Finished(Outcome::Failed);

    fn resource(update: Update, health: Health) -> ResourceStatus {
        let end = End { at: <_>::default(), outcome: Outcome::Failed, message: "exit 1".into() };
        let message = if health == Health::None { "" } else { "how" }.into();
        ResourceStatus {
            update,
            workload: Workload { health, message, ..Workload::default() },
            runs: Arc::new(vec![Run { end: Some(end), ..Run::default() }]),
            ..ResourceStatus::default()
        }
    }

    #[test]
    fn each_state_has_one_verdict_and_one_reason() {
        use Health::*;
        let job = |it| ResourceStatus { kind: ResourceType::Kubernetes { job: true }, ..it };
        let edited = |it| ResourceStatus { pending: vec![Reason::Config], ..it };
        let behind = |it| ResourceStatus { awaits: vec!["gen".into()], ..it };
        let restarting = |it| ResourceStatus { restarting: Some(1), ..it };
        let (held, ended) = (Update::Held, Update::Finished);
        let table = [
            (resource(OK, None), "ready", "is done"),
            (resource(OK, Ready), "ready", "is ready: how"),
            (job(resource(OK, Completed)), "ready", "is done: how"),
            (job(resource(OK, Ready)), "starting", "is not ready: how"),
            (resource(OK, Pending), "starting", "is not ready: how"),
            (resource(OK, Starting), "starting", "is not ready: how"),
            (resource(OK, PortTaken), "failing", "is failing: how"),
            (resource(OK, Failing), "failing", "is failing: how"),
            (restarting(resource(OK, Crashed)), "failing", "is failing: how"),
            (resource(OK, Crashed), "failed", "has crashed: how"),
            (resource(Update::Disabled, None), "disabled", "is disabled"),
            (behind(resource(Update::Idle, None)), "idle", "waits for a trigger"),
            // A workload from before the latest edit counts for nothing, well or ill.
            (
                resource(held(Hold::FilesChanging), Ready),
                "waiting",
                "waits for its files to settle",
            ),
            (resource(Update::Running, Ready), "updating", "is updating"),
            (resource(Update::Running, Crashed), "updating", "is updating"),
            (resource(FAILED, Ready), "failed", "failed: exit 1"),
            (resource(ended(Outcome::TimedOut), Ready), "failed", "failed: exit 1"),
            (resource(ended(Outcome::Canceled), Ready), "failed", "was canceled"),
            (edited(resource(OK, Ready)), "outdated", "waits for a trigger: config changed"),
            (behind(resource(OK, Ready)), "waiting", "waits for gen"),
            // No wait hides a failure.
            (edited(resource(OK, Crashed)), "failed", "has crashed: how"),
            (behind(resource(OK, Failing)), "failing", "is failing: how"),
            (resource(held(Hold::Container), Failing), "failing", "is failing: how"),
        ];
        for (resource, name, reason) in table {
            let verdict = resource.verdict();
            assert_eq!((verdict.name(), &*verdict.to_string()), (name, reason));
            assert_eq!(verdict.is_failure(), name.starts_with("fail"), "{reason}");
        }
    }

    #[test]
    fn the_chain_leads_to_the_failure_that_will_not_pass() {
        let named = |name: &str, awaits: &[&str], it| {
            let awaits = awaits.iter().map(|&name| name.into()).collect();
            Arc::new(ResourceStatus { name: name.into(), awaits, ..it })
        };
        let held = |on: &str| resource(Update::Held(Hold::Dependency(on.into())), Health::None);
        let resources = vec![
            named("api", &["slow", "looping", "mended", "db"], held("slow")),
            named("slow", &[], resource(Update::Running, Health::None)),
            named("looping", &[], resource(OK, Health::Failing)),
            named("mended", &["slow"], resource(FAILED, Health::None)),
            named("db", &["gen"], held("gen")),
            named("gen", &[], resource(FAILED, Health::None)),
        ];
        let snapshot = Snapshot { resources, ..Snapshot::default() };
        let explain = |name| snapshot.explain(snapshot.resource(name).unwrap());
        assert_eq!(
            explain("api"),
            "api waits for slow, and needs db\n  db waits for gen\n    gen failed: exit 1"
        );
        assert_eq!(explain("mended"), "mended failed: exit 1, and needs slow\n  slow is updating");
    }
}
