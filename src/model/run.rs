//! The one lifecycle of Tiltfile loads, commands, builds, applies and live updates.

use std::{fmt, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Name, Uptime};

/// Identifies a run, or what it left running. Later runs have greater ids.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RunId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    /// Counts from 1 for each resource.
    pub number: u32,
    /// The most telling first. Never empty.
    pub reasons: Vec<Reason>,
    /// It syncs files into running containers instead of rebuilding.
    pub live_update: bool,
    /// It only builds images, ahead of an update that waits for its dependencies.
    pub ahead: bool,
    /// When it began to wait.
    pub queued: Timestamp,
    pub started: Timestamp,
    pub steps: Vec<Step>,
    /// `None` while it runs. Once set, the run never changes again.
    pub end: Option<End>,
}

impl Run {
    pub fn duration(&self, now: Timestamp) -> Duration {
        elapsed(self.started, self.end.as_ref().map_or(now, |end| end.at))
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.end.as_ref().map(|end| end.outcome)
    }
}

/// A part of a run, such as `build api`. It lasts until the next one starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub started: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub at: Timestamp,
    pub outcome: Outcome,
    /// Why it did not succeed. Empty if it did.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    Failed,
    TimedOut,
    Canceled,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Succeeded => "ok",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Canceled => "canceled",
        })
    }
}

/// Why a run happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    FirstRun,
    Trigger,
    Restart,
    Files(ChangedFiles),
    Config,
    Args,
    Dependency(Name),
    /// The number of the attempt, from 1.
    Retry(u32),
    /// A container lacks changes that were made since its image was built.
    NewContainer,
    /// A live update could not be done.
    Fallback(String),
}

/// The files that a run is for, as its history keeps them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedFiles {
    /// The first [`Self::LISTED`], relative to the project where they lie inside it.
    pub listed: Arc<[String]>,
    pub count: usize,
}

impl ChangedFiles {
    /// An install changes files by the ten thousand, for every resource and in run after run.
    pub const LISTED: usize = 100;

    pub fn new(files: impl ExactSizeIterator<Item = String>) -> Self {
        Self { count: files.len(), listed: files.take(Self::LISTED).collect() }
    }
}

impl fmt::Display for ChangedFiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.listed.first(), self.count) {
            (None, _) => f.write_str("files"),
            (Some(file), ..=1) => f.write_str(file),
            (Some(file), count) => write!(f, "{file} +{}", count - 1),
        }
    }
}

/// The changed files among these reasons.
pub fn changed_files(reasons: &[Reason]) -> Option<&ChangedFiles> {
    reasons.iter().find_map(|reason| match reason {
        Reason::Files(files) => Some(files),
        _ => None,
    })
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::FirstRun => f.write_str("first run"),
            Self::Trigger => f.write_str("manual trigger"),
            Self::Restart => f.write_str("restart"),
            Self::Files(files) => write!(f, "{files} changed"),
            Self::Config => f.write_str("config changed"),
            Self::Args => f.write_str("args changed"),
            Self::Dependency(name) => write!(f, "{name} updated"),
            Self::Retry(attempt) => write!(f, "retry {attempt}"),
            Self::NewContainer => f.write_str("new container"),
            Self::Fallback(why) => write!(f, "rebuild: {why}"),
        }
    }
}

/// Why a resource that is due to run has not started. Each names what it waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    /// A Tiltfile is loading, or about to.
    Tiltfile(Name),
    /// Its own earlier run or removal has not ended.
    EarlierRun,
    /// That resource is being taken down. It may be this one under its old name, and so hold the same
    /// port or objects.
    Removal(Name),
    /// Its files are still being written.
    FilesChanging,
    /// A `resource_deps` entry has never been ready.
    Dependency(Name),
    /// A local dependency's command is running or about to.
    DependencyUpdating(Name),
    /// That command runs without `allow_parallel`.
    Exclusive(Name),
    /// Its own command lacks `allow_parallel`, and that resource is updating.
    NeedsSolitude(Name),
    /// Objects that belong to no workload are applied first.
    Uncategorized,
    /// `max_parallel_updates` are running.
    Slots(usize),
    /// `error` is `None` during the first attempt to connect.
    Unreachable { system: System, error: Option<String> },
    /// Its changes can be synced, but no container runs yet.
    Container,
    /// A retry, or a resource that keeps triggering itself through `file`.
    Backoff { until: Uptime, file: Option<String> },
}

impl Hold {
    /// It may go on for a long time, so nothing else should wait for the resource that has it.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Dependency(_) | Self::Backoff { .. } | Self::Unreachable { .. })
    }

    /// The resource that it waits for, if it waits for one.
    pub fn blocker(&self) -> Option<Name> {
        match self {
            Self::Tiltfile(name)
            | Self::Dependency(name)
            | Self::DependencyUpdating(name)
            | Self::Exclusive(name)
            | Self::NeedsSolitude(name) => Some(name.clone()),
            Self::Uncategorized => Some(Name::UNCATEGORIZED.into()),
            _ => None,
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tiltfile(name) => write!(f, "waits for {name} to load"),
            Self::EarlierRun => f.write_str("waits for its earlier run or removal to end"),
            Self::Removal(name) => write!(f, "waits for {name} to be taken down"),
            Self::FilesChanging => f.write_str("waits for its files to settle"),
            Self::Dependency(name) => write!(f, "waits for {name}"),
            Self::DependencyUpdating(name) => write!(f, "waits for {name} to update"),
            Self::Exclusive(name) => write!(f, "waits for {name}, which runs alone"),
            Self::NeedsSolitude(name) => write!(f, "waits for {name}, to run alone"),
            Self::Uncategorized => write!(f, "waits for {}", Name::UNCATEGORIZED),
            Self::Slots(slots) => write!(f, "waits for one of {slots} update slots"),
            Self::Unreachable { system, error: None } => write!(f, "connects to {system}"),
            Self::Unreachable { system, error: Some(error) } => {
                write!(f, "waits for {system}: {error}")
            }
            Self::Container => f.write_str("waits for its container to start"),
            Self::Backoff { file: None, .. } => f.write_str("waits to retry"),
            Self::Backoff { file: Some(file), .. } => {
                write!(f, "slowed: {file} changes on every run")
            }
        }
    }
}

/// Something outside kilter that can be down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum System {
    Docker,
    Cluster,
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Docker => "Docker",
            Self::Cluster => "the cluster",
        })
    }
}

/// The wait before trying again after `failures` earlier tries: 2^n seconds, at most 5 minutes.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(failures)).min(Duration::from_mins(5))
}

/// The time from `from` to `to`, or zero if the clock went back.
pub fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}

/// A duration as briefly as people say it: `12ms`, `2.1s`, `3m04s`, `2h05m`.
pub fn brief(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
