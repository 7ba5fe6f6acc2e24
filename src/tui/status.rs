//! What a resource's state looks like, and how it is put in words.

use std::time::Duration;

use jiff::Timestamp;

use super::config::Role;
use crate::model::{
    Health, Link, Name, Outcome, Reason, ResourceStatus, ResourceType, Run, Update, Verdict, brief,
    changed_files,
};

/// From the least pressing to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Disabled,
    Ready,
    Ok,
    Manual,
    Held,
    Starting,
    Running,
    Warning,
    Crashed,
    Failed,
}

impl Status {
    pub const UPDATE: [Self; 7] = [
        Self::Ok,
        Self::Running,
        Self::Held,
        Self::Manual,
        Self::Warning,
        Self::Failed,
        Self::Disabled,
    ];
    pub const RUNTIME: [Self; 3] = [Self::Ready, Self::Starting, Self::Crashed];

    pub fn of_update(resource: &ResourceStatus) -> Self {
        match resource.update {
            _ if matches!(resource.verdict(), Verdict::Behind(_)) => Self::Held,
            Update::Disabled => Self::Disabled,
            Update::Idle => Self::Manual,
            Update::Held(_) => Self::Held,
            Update::Running => Self::Running,
            Update::Finished(Outcome::Succeeded) if !resource.warnings.is_empty() => Self::Warning,
            Update::Finished(Outcome::Succeeded) if !resource.pending.is_empty() => Self::Manual,
            Update::Finished(outcome) => Self::of_outcome(Some(outcome)),
        }
    }

    pub fn of_outcome(outcome: Option<Outcome>) -> Self {
        match outcome {
            None => Self::Running,
            Some(Outcome::Succeeded) => Self::Ok,
            Some(Outcome::Canceled) => Self::Warning,
            Some(Outcome::Failed | Outcome::TimedOut) => Self::Failed,
        }
    }

    pub fn of_runtime(resource: &ResourceStatus) -> Option<Self> {
        match resource.workload.health {
            _ if resource.update == Update::Disabled => None,
            Health::None => None,
            Health::Pending | Health::Starting => Some(Self::Starting),
            Health::Ready | Health::Completed => Some(Self::Ready),
            Health::PortTaken | Health::Failing | Health::Crashed => Some(Self::Crashed),
        }
    }

    /// The look of its verdict.
    pub fn of(resource: &ResourceStatus) -> Self {
        match resource.verdict() {
            Verdict::Failing(_) | Verdict::Crashed(_) => Self::Crashed,
            Verdict::Starting(_) => Self::Starting,
            Verdict::UpdateFailed(..) if resource.workload.health.is_failure() => Self::Failed,
            _ => Self::of_update(resource),
        }
    }

    pub fn is_broken(self) -> bool {
        self >= Self::Crashed
    }

    /// Its glyph, its ASCII glyph, its role and its name.
    fn look(self) -> (&'static str, &'static str, Role, &'static str) {
        match self {
            Self::Disabled => ("⊘", "-", Role::Disabled, "disabled"),
            Self::Ready => ("●", "*", Role::Ok, "ready"),
            Self::Ok => ("✓", "+", Role::Ok, "ok"),
            Self::Manual => ("◆", "m", Role::Held, "awaits trigger"),
            Self::Held => ("◌", ".", Role::Held, "held"),
            Self::Starting => ("◐", "o", Role::Running, "starting"),
            Self::Running => ("⠋", "~", Role::Running, "running"),
            Self::Warning => ("▲", "!", Role::Warning, "warning"),
            Self::Crashed => ("✗", "x", Role::Error, "crashed"),
            Self::Failed => ("✗", "x", Role::Error, "failed"),
        }
    }

    pub fn glyph(self, ascii: bool) -> &'static str {
        if ascii { self.look().1 } else { self.look().0 }
    }

    pub fn name(self) -> &'static str {
        self.look().3
    }

    pub fn role(self) -> Role {
        self.look().2
    }
}

/// How many of the resources are ready, of those that should be. One that awaits a trigger is not
/// expected to.
pub fn readiness<'a>(resources: impl Iterator<Item = &'a ResourceStatus>) -> (usize, usize) {
    let counted = resources.filter(|it| {
        !matches!(it.verdict(), Verdict::Disabled | Verdict::Idle | Verdict::Outdated(_))
            && !it.name.is_tiltfile()
    });
    counted.fold((0, 0), |(ready, all), resource| {
        (ready + usize::from(resource.verdict().is_ready()), all + 1)
    })
}

/// The first line of what is wrong with a broken resource.
pub fn trouble(resource: &ResourceStatus) -> &str {
    resource.verdict().trouble().and_then(|it| it.lines().next()).unwrap_or_default()
}

/// How it stands, in one word.
pub fn state(resource: &ResourceStatus) -> &'static str {
    match resource.verdict() {
        Verdict::Ready(workload) if workload.health != Health::Ready => "done",
        Verdict::Idle => "manual",
        verdict => verdict.name(),
    }
}

pub fn kind(resource: &ResourceStatus) -> &'static str {
    match resource.kind {
        ResourceType::Tiltfile => "tiltfile",
        ResourceType::Local { server: true, .. } => "server",
        ResourceType::Local { .. } => "command",
        ResourceType::Kubernetes { job: true } => "job",
        ResourceType::Kubernetes { .. } => "k8s",
        ResourceType::Compose => "compose",
    }
}

/// Of its containers or its server.
pub fn restarts(resource: &ResourceStatus) -> u32 {
    let containers = resource.workload.containers.iter().map(|container| container.restarts);
    containers.fold(resource.server_restarts, u32::saturating_add)
}

/// `:8080` for a port of this machine, or else the host.
pub fn short_link(link: &Link) -> String {
    let address = link.url.split_once("://").map_or(&*link.url, |(_, rest)| rest);
    let host = address.split('/').next().unwrap_or_default();
    let port =
        ["localhost", "127.0.0.1", "0.0.0.0"].iter().find_map(|local| host.strip_prefix(local));
    port.filter(|port| port.starts_with(':')).unwrap_or(host).into()
}

pub fn label(name: &str) -> &str {
    if name == &*Name::tiltfile() { "Tiltfile" } else { name }
}

/// A few words on a resource. A `path` is cut from the left when there is no room.
#[derive(Default)]
pub struct Note {
    pub words: String,
    pub path: String,
}

impl Note {
    pub fn words(words: impl ToString) -> Self {
        Self { words: words.to_string(), path: String::new() }
    }

    /// What is wrong with it or what it waits for, or else why it last ran. `trigger` names that key.
    pub fn of(resource: &ResourceStatus, trigger: &str) -> (Self, Role) {
        let (status, pending) = (Status::of(resource), Self::of_reasons(&resource.pending, false));
        let note = match (resource.verdict(), resource.warnings.first()) {
            (Verdict::Disabled, _) => Self::words("disabled"),
            (verdict @ (Verdict::Held(_) | Verdict::Behind(_)), _) => Self::words(verdict),
            _ if status.is_broken() => Self::words(cause(resource)),
            (Verdict::UpdateFailed(outcome, _), _) => Self::words(outcome),
            (Verdict::Starting(it), _) if !it.message.is_empty() => Self::words(&it.message),
            (_, Some(warning)) if status == Status::Warning => Self::words(warning),
            _ if status == Status::Manual && pending.path.is_empty() => {
                Self::words(format!("press {trigger}"))
            }
            _ if status == Status::Manual => {
                Self { words: format!("press {trigger}: "), ..pending }
            }
            _ => {
                let note =
                    resource.runs.last().map(|run| Self::of_reasons(&run.reasons, run.live_update));
                return (note.unwrap_or_default(), Role::Muted);
            }
        };
        (note, status.role())
    }

    /// Why a run happens: changed files if there are any.
    pub fn of_reasons(reasons: &[Reason], live_update: bool) -> Self {
        let words = if live_update { "sync " } else { "" }.into();
        match changed_files(reasons) {
            Some(files) => Self { words, path: files.to_string() },
            None => reasons.first().map(Self::words).unwrap_or_default(),
        }
    }
}

/// Its trouble for a row, which has no room for the command that failed or for a place in the Tiltfile.
pub fn cause(resource: &ResourceStatus) -> &str {
    let trouble = trouble(resource);
    let is_place = |it: &str| it.rsplit_once(':').is_some_and(|(_, it)| it.parse::<u32>().is_ok());
    let parts = match resource.kind {
        ResourceType::Tiltfile => trouble.split_once(": ").filter(|(start, _)| is_place(start)),
        _ => trouble.strip_prefix("Command \"").and_then(|it| it.rsplit_once("\" failed: ")),
    };
    parts.map_or(trouble, |(_, how)| how)
}

/// A run's duration: in whole seconds while it lasts, so that its clock moves once a second.
pub fn duration(run: &Run, now: Timestamp) -> String {
    match run.duration(now) {
        so_far if run.end.is_none() && so_far.as_secs() < 60 => format!("{}s", so_far.as_secs()),
        duration => brief(duration),
    }
}

/// An age in its largest unit, and how long that stays true.
pub fn age(age: Duration) -> (String, Duration) {
    let (unit, suffix) = match age.as_secs() {
        0..60 => (1, "s"),
        60..3600 => (60, "m"),
        _ => (3600, "h"),
    };
    let count = age.as_secs() / unit;
    (format!("{count}{suffix} ago"), Duration::from_secs((count + 1) * unit) - age)
}
