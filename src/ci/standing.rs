//! Whether one resource has done what `ci` asks of it.

use std::time::Duration;

use crate::model::{
    CiOptions, Health, Hold, Outcome, ResourceStatus, ResourceType, Update, Uptime, brief,
};

const READINESS_TIMEOUT: Duration = Duration::from_mins(5);
/// A server that is set to restart fails once it has exited this often in a row.
const MAX_EXITS: u32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// It is disabled, or waits for a trigger.
    Skipped,
    /// Unless something changes within `patience`, it fails.
    Working {
        patience: Option<Duration>,
    },
    Done,
    Failed(String),
}

pub fn standing(resource: &ResourceStatus, options: CiOptions, now: Uptime) -> Standing {
    let last = resource.runs.last().and_then(|run| run.end.as_ref());
    match &resource.update {
        Update::Disabled | Update::Idle => Standing::Skipped,
        Update::Held(Hold::Unreachable { system, error: Some(error) }) => {
            Standing::Failed(format!("cannot reach {system}: {error}"))
        }
        Update::Held(_) | Update::Running => Standing::Working { patience: None },
        Update::Finished(Outcome::Succeeded) => of_workload(resource, options, now),
        Update::Finished(outcome) => {
            Standing::Failed(last.map_or_else(|| outcome.to_string(), |end| end.message.clone()))
        }
    }
}

fn of_workload(resource: &ResourceStatus, options: CiOptions, now: Uptime) -> Standing {
    let (name, message) = (&resource.name, &resource.workload.message);
    let within =
        |limit: Duration, since, failure: String| match limit.saturating_sub(now.since(since)) {
            Duration::ZERO => Standing::Failed(failure),
            left => Standing::Working { patience: Some(left) },
        };
    let is_job = resource.kind == ResourceType::Kubernetes { job: true };
    let readiness = options.readiness_timeout.unwrap_or(READINESS_TIMEOUT);
    match (resource.workload.health, resource.kind, options.k8s_grace_period) {
        (Health::Crashed, ResourceType::Kubernetes { .. }, Some(grace)) if !grace.is_zero() => {
            within(grace, resource.last_ended, format!("exceeded grace period: {name}: {message}"))
        }
        (Health::Crashed, ..) if resource.restarting.is_none_or(|exits| exits >= MAX_EXITS) => {
            Standing::Failed(format!("{name}: {message}"))
        }
        (Health::None | Health::Completed, ..) => Standing::Done,
        (Health::Ready, ..) if !is_job => Standing::Done,
        (Health::Starting | Health::Failing | Health::PortTaken, ..)
            if !is_job && !readiness.is_zero() =>
        {
            let failure = format!(
                "Readiness timeout after {}: {name} not ready: {message}",
                brief(readiness)
            );
            within(readiness, resource.health_since.uptime, failure)
        }
        _ => Standing::Working { patience: None },
    }
}
