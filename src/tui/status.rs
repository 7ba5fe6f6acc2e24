//! What a resource's state looks like, and how it is put in words.

use std::time::Duration;

use jiff::Timestamp;

use super::config::Role;
use crate::model::{
    Health, Name, Outcome, Reason, ResourceStatus, Run, Update, Verdict, brief, changed_files,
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

/// How many of the enabled resources are ready, and how many there are.
pub fn readiness<'a>(resources: impl Iterator<Item = &'a ResourceStatus>) -> (usize, usize) {
    let counted = resources
        .filter(|resource| resource.update != Update::Disabled && !resource.name.is_tiltfile());
    counted.fold((0, 0), |(ready, all), resource| {
        (ready + usize::from(resource.verdict().is_ready()), all + 1)
    })
}

/// The first line of what is wrong with a broken resource.
pub fn trouble(resource: &ResourceStatus) -> &str {
    resource.verdict().trouble().and_then(|it| it.lines().next()).unwrap_or_default()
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

    /// Why a run happens: changed files if there are any.
    pub fn of_reasons(reasons: &[Reason], live_update: bool) -> Self {
        let words = if live_update { "sync " } else { "" }.into();
        match changed_files(reasons) {
            Some(files) => Self { words, path: files.to_string() },
            None => reasons.first().map(Self::words).unwrap_or_default(),
        }
    }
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
