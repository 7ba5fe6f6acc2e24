//! Which resources the user's edits have reached. The runs may be over before anyone asks, so the
//! answer comes from the reasons that each resource keeps.

use jiff::Timestamp;

use crate::model::{Reason, ResourceStatus, ResourceType, Snapshot};

/// Those whose last or next run is for an edit, and those that have begun a run since. Until the
/// first edit, that is all of them.
pub fn touched(snapshot: &Snapshot) -> Vec<&ResourceStatus> {
    let all = || snapshot.resources.iter().map(|resource| &**resource);
    // A reload may declare new resources, whose first runs do not name it.
    let reloaded = all().filter(|it| it.kind == ResourceType::Tiltfile).filter_map(edited_at).min();
    let Some(since) = reloaded.or_else(|| all().filter_map(edited_at).max()) else {
        return all().collect();
    };
    let is_touched = |resource: &&ResourceStatus| {
        edited_at(resource).is_some()
            || resource.pending.iter().any(|it| matches!(it, Reason::Trigger | Reason::Restart))
            || resource.runs.last().map_or(reloaded.is_some(), |run| run.queued >= since)
    };
    all().filter(is_touched).collect()
}

/// When its last run was asked for, if that was by an edit. An edit that still waits counts as latest.
fn edited_at(resource: &ResourceStatus) -> Option<Timestamp> {
    let has_edit = |reasons: &[Reason]| {
        reasons.iter().any(|it| {
            !matches!(
                it,
                Reason::FirstRun | Reason::Trigger | Reason::Restart | Reason::NewContainer
            )
        })
    };
    let run = resource.runs.last().filter(|run| has_edit(&run.reasons));
    run.map(|run| run.queued).or(has_edit(&resource.pending).then_some(Timestamp::MAX))
}
