//! What a resource's verdict means to one who waits for it: how long a failure or a start may last.

use std::time::Duration;

use crate::model::{
    CiOptions, Health, Hold, ResourceStatus, ResourceType, Uptime, Verdict, Workload, brief,
};

const READINESS_TIMEOUT: Duration = Duration::from_mins(5);
/// Long enough for a program that is quitting to let go of its port.
const PORT_TIMEOUT: Duration = Duration::from_secs(5);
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

/// No time before the wait `began` counts, since the cause may have been mended just before.
pub fn standing(
    resource: &ResourceStatus,
    options: CiOptions,
    began: Uptime,
    now: Uptime,
) -> Standing {
    let (name, Workload { health, message, .. }) = (&resource.name, &resource.workload);
    let within = |limit: Duration, since: Uptime, failure: String| match limit
        .saturating_sub(now.since(since.max(began).max(resource.last_ended)))
    {
        Duration::ZERO => Standing::Failed(failure),
        left => Standing::Working { patience: Some(left) },
    };
    let since = resource.health_since.uptime;
    let readiness = options.readiness_timeout.unwrap_or(READINESS_TIMEOUT);
    let is_limited =
        !readiness.is_zero() && resource.kind != ResourceType::Kubernetes { job: true };
    let grace = options.k8s_grace_period.filter(|grace| {
        !grace.is_zero() && matches!(resource.kind, ResourceType::Kubernetes { .. })
    });
    match resource.verdict() {
        Verdict::Ready(_) => Standing::Done,
        Verdict::Disabled | Verdict::Idle | Verdict::Outdated(_) => Standing::Skipped,
        Verdict::Held(Hold::Unreachable { system, error: Some(error) }) => {
            Standing::Failed(format!("cannot reach {system}: {error}"))
        }
        Verdict::UpdateFailed(_, message) => Standing::Failed(message.into()),
        Verdict::Crashed(_) => match grace {
            Some(grace) => {
                within(grace, began, format!("exceeded grace period: {name}: {message}"))
            }
            None => Standing::Failed(format!("{name}: {message}")),
        },
        Verdict::Failing(_) if resource.restarting >= Some(MAX_EXITS) => {
            Standing::Failed(format!("{name}: {message}"))
        }
        Verdict::Failing(_) if *health == Health::PortTaken => {
            within(PORT_TIMEOUT, since, format!("{name}: {message}"))
        }
        Verdict::Failing(_) | Verdict::Starting(_) if is_limited && *health != Health::Pending => {
            let limit = brief(readiness);
            let failure = format!("Readiness timeout after {limit}: {name} not ready: {message}");
            within(readiness, since, failure)
        }
        _ => Standing::Working { patience: None },
    }
}
