//! The finding on an object of a custom kind, from what its status reports.

use jiff::Timestamp;
use serde_json::Value;

use super::Finding;
use crate::{
    k8s::{
        follow::{first_status::FirstStatus, objects::Tracked},
        manifest::{condition, find_condition, text},
    },
    model::{Criterion, Health},
};

const NOT_OBSERVED: &str = "its controller has not seen the latest edit (observedGeneration)";

/// `None` if it reports nothing, and is not asked to.
pub fn judge(object: &Tracked, asked: Option<&Criterion>, now: Timestamp) -> Option<Finding> {
    let (id, live) = (&object.id, &*object.live);
    if let Some(due) = object.status_due_at().filter(|_| asked.is_none()) {
        if now < due {
            let message = format!("waiting for the operator of {id} to write its status");
            return Some(Finding::new(Health::Starting, message));
        }
        let message =
            format!("{id} has no status, and is not waited for. Is its operator running?");
        let is_missed = object.first_status == FirstStatus::Promised;
        return is_missed.then(|| Finding::trouble(Health::Ready, message));
    }
    let unready = |health, cause| Finding::trouble(health, format!("{id} is not ready: {cause}"));
    if is_behind(&live["status"], live) {
        return Some(unready(Health::Starting, NOT_OBSERVED.to_owned()));
    }
    let unmet = match asked {
        Some(criterion) => unmet(criterion, live),
        None => condition(live, "Reconciling").map(describe).or_else(|| {
            find_condition(live, "Ready")?;
            unmet(&Criterion::Condition { name: "Ready".into(), status: "True".into() }, live)
        }),
    };
    let is_vouched_for = asked.is_some() && unmet.is_none();
    let stalled = condition(live, "Stalled").filter(|it| !is_vouched_for && !is_behind(it, live));
    match (stalled, unmet) {
        (Some(stalled), _) => Some(unready(Health::Failing, describe(stalled))),
        (None, Some(cause)) => Some(unready(Health::Starting, cause)),
        (None, None) if asked.is_none() && !object.reports_ready() => None,
        (None, None) if object.answer_due_at() > Some(now) => Some(Finding::new(
            Health::Starting,
            format!("waiting for the operator of {id} to see the edit"),
        )),
        (None, None) => Some(Finding::new(Health::Ready, format!("{id} is ready"))),
    }
}

/// How the object falls short, in words.
fn unmet(criterion: &Criterion, live: &Value) -> Option<String> {
    match criterion {
        Criterion::Condition { name, status } => match find_condition(live, name) {
            None => Some(format!("it has no {name} condition yet")),
            Some(found) if is_behind(found, live) => Some(NOT_OBSERVED.into()),
            Some(found) if text(found, "/status").eq_ignore_ascii_case(status) => None,
            Some(found) => Some(describe(found)),
        },
        Criterion::Path { written, path, value } => match (path.render(live), value) {
            (found, Some(value)) => {
                (found != *value).then(|| format!("{written} is {found:?}, not {value:?}"))
            }
            (found, None) => {
                matches!(&*found, "" | "null" | "false").then(|| format!("{written} is {found:?}"))
            }
        },
    }
}

/// Whether a status, or one of its conditions, is about an earlier version of the object.
fn is_behind(report: &Value, live: &Value) -> bool {
    let seen = report["observedGeneration"].as_i64();
    seen.zip(live["metadata"]["generation"].as_i64()).is_some_and(|(seen, latest)| seen < latest)
}

/// `no such bucket (Ready=False, NotFound)`
fn describe(condition: &Value) -> String {
    let [kind, status, reason, message] =
        ["/type", "/status", "/reason", "/message"].map(|field| text(condition, field));
    let state = match reason {
        "" => format!("{kind}={status}"),
        reason => format!("{kind}={status}, {reason}"),
    };
    if message.is_empty() { state } else { format!("{message} ({state})") }
}
