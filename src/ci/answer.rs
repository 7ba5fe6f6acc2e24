//! How things stand, as JSON for a program that reads it whole, such as a coding agent. Every list
//! and text in it is bounded, and `more` says what to do next.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    Conclusion, Standing,
    excerpt::{excerpt, locations},
};
use crate::{
    logs::{Reader, plain},
    model::{ResourceStatus, Snapshot, Verdict},
};

const MOST_RESOURCES: usize = 100;
const MOST_FAILURES: usize = 20;
/// The failures share these lines.
const MOST_LINES: usize = 120;
const LINES_OF_ONE: usize = 40;
const MOST_LOCATIONS: usize = 10;
const MOST_ENDPOINTS: usize = 10;
const LONGEST_TEXT: usize = 400;

/// The result of a wait: what it covered, each failure's own lines, and what else is not well.
pub fn answer(conclusion: &Conclusion, logs: &Reader) -> Value {
    let Conclusion { snapshot, judge, at, .. } = conclusion;
    let covered = judge.covered(snapshot).unwrap_or_default();
    let names: HashSet<_> = covered.iter().map(|resource| &resource.name).collect();
    let has_failed = |it: &&ResourceStatus| {
        matches!(judge.standing(snapshot, it, at.uptime), Standing::Failed(_))
    };
    let (failed, mut rest): (Vec<_>, Vec<_>) = covered.iter().copied().partition(has_failed);
    let is_off = |it: &ResourceStatus| matches!(it.verdict(), Verdict::Disabled | Verdict::Idle);
    rest.retain(|resource| !is_off(resource));
    let others = (snapshot.resources.iter().map(|resource| &**resource))
        .filter(|it| !names.contains(&it.name) && !it.verdict().is_ready() && !is_off(it))
        .collect_vec();

    let (result, mut more) = match &conclusion.result {
        Ok(()) => ("ready", Vec::new()),
        Err(_) if conclusion.cut_short && failed.is_empty() => (
            "unfinished",
            vec!["Wait again, or ask `why` about a resource that is not ready.".into()],
        ),
        Err(_) if failed.is_empty() => ("failed", Vec::new()),
        Err(_) => ("failed", vec!["`logs` has the whole output of each failure.".to_owned()]),
    };
    if rest.iter().any(|resource| matches!(resource.verdict(), Verdict::Outdated(_))) {
        more.push("An outdated resource runs your edit only after a `trigger`.".into());
    }
    let lines = (MOST_LINES / failed.len().clamp(1, MOST_FAILURES)).min(LINES_OF_ONE);
    let failures = bounded(&failed, MOST_FAILURES, "failures", &mut more)
        .map(|resource| failure(snapshot, resource, logs, lines))
        .collect_vec();
    json!({
        "result": result,
        "error": conclusion.result.as_ref().err().filter(|_| failures.is_empty()).map(|it| cut(it)),
        "failures": failures,
        "resources": listed(rest, &mut more),
        "others_not_ready": listed(others, &mut more),
        "more": more,
    })
}

/// How these resources stand now.
pub fn overview(snapshot: &Snapshot, resources: Vec<&ResourceStatus>) -> Value {
    let mut more = Vec::new();
    let resources = listed(resources, &mut more);
    json!({"tiltfile": snapshot.instance.tiltfile, "resources": resources, "more": more})
}

/// Those that are not ready come first, so that they are the last to be left out.
fn listed(mut resources: Vec<&ResourceStatus>, more: &mut Vec<String>) -> Vec<Value> {
    resources.sort_by_key(|it| (!it.verdict().is_failure(), it.verdict().is_ready()));
    bounded(&resources, MOST_RESOURCES, "resources", more).map(state).collect()
}

fn bounded<'a>(
    all: &'a [&'a ResourceStatus],
    most: usize,
    what: &str,
    more: &mut Vec<String>,
) -> impl Iterator<Item = &'a ResourceStatus> + use<'a> {
    if all.len() > most {
        more.push(format!("{} more {what} are left out. Ask for them by name.", all.len() - most));
    }
    all.iter().copied().take(most)
}

fn state(resource: &ResourceStatus) -> Value {
    let verdict = resource.verdict();
    let endpoints = resource.links.iter().take(MOST_ENDPOINTS).map(|link| cut(&link.url));
    let mut state = json!({
        "name": cut(&resource.name),
        "verdict": verdict.name(),
        "reason": cut(&verdict.to_string()),
        "endpoints": endpoints.collect_vec(),
    });
    if let Some(warning) = resource.warnings.first() {
        state["warning"] = cut(warning).into();
    }
    state
}

fn failure(snapshot: &Snapshot, resource: &ResourceStatus, logs: &Reader, lines: usize) -> Value {
    let lines = excerpt(logs, resource, lines).iter().map(|line| cut(line)).collect_vec();
    let project = snapshot.instance.project();
    let locations = locations(&lines, resource, project).into_iter().map(|(file, line)| {
        let file: std::path::PathBuf =
            file.strip_prefix(project).unwrap_or(&file).components().collect();
        format!("{}:{line}", file.display())
    });
    let mut failure = state(resource);
    failure["run"] = resource.runs.last().map(|run| run.number).into();
    failure["locations"] = locations.unique().take(MOST_LOCATIONS).collect_vec().into();
    failure["lines"] = lines.into();
    failure
}

/// Text with no escape code, and of a bounded length.
pub fn cut(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_TEXT);
    let kept = text[..end].lines().map(plain).join("\n");
    if end < text.len() { kept + "…" } else { kept }
}
