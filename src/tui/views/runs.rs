//! The history of runs, the newest first.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::Line;
use crate::{
    model::{Outcome, ResourceStatus, ResourceType, Run, Snapshot, brief, changed_files, elapsed},
    tui::{
        app::Clickable,
        config::Role,
        draw::Strip,
        list::List,
        status::{Status, label},
    },
};

/// The most runs that are listed, for all selected resources together.
const MOST_RUNS: usize = 500;
const INDENT: usize = 4;

pub fn lines(list: &List) -> Vec<Line<'_>> {
    if let Some(resource) = list.resource() {
        let runs = resource.runs.iter().rev();
        return runs
            .flat_map(|run| {
                [heading(resource, run, 0, &list.snapshot)]
                    .into_iter()
                    .chain(details(resource, run))
            })
            .collect();
    }
    let runs = list
        .resources()
        .iter()
        .flat_map(|resource| resource.runs.iter().map(move |run| (resource, run)));
    let runs = runs.k_largest_by_key(MOST_RUNS, |(_, run)| (run.started, run.id)).collect_vec();
    let names =
        runs.iter().map(|(resource, _)| label(&resource.name).width()).max().unwrap_or(0).min(24);
    runs.into_iter().map(|(resource, run)| heading(resource, run, names, &list.snapshot)).collect()
}

fn heading<'a>(
    resource: &'a ResourceStatus,
    run: &'a Run,
    names: usize,
    all: &'a Snapshot,
) -> Line<'a> {
    Line::new(Clickable::Run(resource.name.clone(), run.number), move |strip| {
        // A Job's run only starts it, so its end decides.
        let job_failed = resource.kind == ResourceType::Kubernetes { job: true }
            && resource.runs.last().is_some_and(|last| last.id == run.id)
            && Status::of(resource).is_broken();
        let outcome = if job_failed { Some(Outcome::Failed) } else { run.outcome() };
        let status = Status::of_outcome(outcome);
        let time = strip.canvas.zone.to_datetime(run.started).strftime("%H:%M:%S").to_string();
        let result = outcome.map_or("running".into(), |outcome| outcome.to_string());
        let duration = strip.canvas.duration(run);
        strip
            .glyph(status)
            .skip(1)
            .name(&resource.name, names, all, Role::Header)
            .skip(names.min(1));
        strip.put(
            &format!("run {:<3} ", run.number),
            if names == 0 { Role::Header } else { Role::Text },
        );
        strip.put(&time, Role::Muted).put(&format!("  {result:9}"), status.role());
        strip.put(&format!(" {duration:>5}  "), Role::Muted);
        strip.put(if run.live_update { "sync: " } else { "" }, Role::Text);
        strip.put(&run.reasons.iter().join(", "), Role::Text);
    })
}

fn details<'a>(resource: &'a ResourceStatus, run: &'a Run) -> Vec<Line<'a>> {
    let target = Clickable::Run(resource.name.clone(), run.number);
    let line = |kind: &'static str, draw: Box<dyn Fn(&mut Strip) + 'a>| {
        Line::new(target.clone(), move |strip| {
            draw(strip.skip(INDENT).put(&format!("{kind:8}"), Role::Muted))
        })
    };
    let changed = changed_files(&run.reasons).filter(|files| files.count > 1);
    let files = changed.into_iter().flat_map(|files| &*files.listed);
    let files =
        files.map(|file| line("changed", Box::new(|strip| _ = strip.put_end(file, Role::Text))));
    let unlisted = changed.map(|files| files.count - files.listed.len()).filter(|more| *more > 0);
    let unlisted = unlisted.map(|more| {
        line("changed", Box::new(move |strip| _ = strip.put(&format!("{more} more"), Role::Muted)))
    });
    let steps = run.steps.iter().enumerate().map(|(index, step)| {
        let next = run.steps.get(index + 1).map(|next| next.started);
        let end = next.or(run.end.as_ref().map(|end| end.at));
        line(
            "step",
            Box::new(move |strip| {
                let took = end.map_or("running".into(), |end| brief(elapsed(step.started, end)));
                strip.put(&step.name, Role::Text).skip(2).put(&took, Role::Muted);
            }),
        )
    });
    let message = run
        .end
        .iter()
        .filter(|_| Status::of_outcome(run.outcome()).is_broken())
        .flat_map(|end| end.message.lines());
    let message =
        message.map(|text| line("error", Box::new(|strip| _ = strip.put(text, Role::Error))));
    files.chain(unlisted).chain(steps).chain(message).collect()
}
