//! The top line: the project, its cluster, and how things stand.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::Canvas;
use crate::{
    model::{ResourceType, Verdict},
    tui::{
        app::{App, Clickable},
        config::{Action, Role},
        status::{Status, readiness},
    },
};

pub fn draw(canvas: &mut Canvas, app: &App, area: Rect) {
    let (snapshot, mut strip) = (&app.list.snapshot, canvas.strip(area, 0));
    let project = snapshot.instance.project().file_name().unwrap_or_default().to_string_lossy();
    strip.skip(1).put("kilter", Role::Focus).skip(2).split_right(1);
    if let Some(taken) = app.taken {
        let taken = strip.canvas.zone.to_datetime(taken).strftime("%Y-%m-%d %H:%M");
        strip.put(&format!("snapshot of {taken}"), Role::Warning).skip(2);
    }

    let (ready, all) = readiness(snapshot.resources.iter().map(|resource| &**resource));
    let count = |wanted: fn(Status, Verdict) -> bool| {
        snapshot.resources.iter().filter(|it| wanted(Status::of(it), it.verdict())).count()
    };
    let failed = count(|status, _| status.is_broken());
    let role = if ready == all && failed == 0 { Role::Ok } else { Role::Header };
    strip.put_right(&format!("{ready}/{all} ready"), role);
    let counts = [
        (failed, "failed", Role::Error),
        (count(|status, _| status == Status::Running), "running", Role::Running),
        (count(|status, _| status == Status::Starting), "starting", Role::Running),
        (count(|status, _| status == Status::Held), "held", Role::Held),
        (count(|_, verdict| matches!(verdict, Verdict::Outdated(_))), "outdated", Role::Held),
        (count(|_, verdict| verdict == Verdict::Idle), "manual", Role::Muted),
    ];
    let mut room = strip.room().saturating_sub(project.width().min(16) + 1);
    let words = counts.iter().filter(|(count, ..)| *count > 0);
    let words = words.map(|(count, name, role)| (format!("{count} {name}  "), *role));
    let fitting = words
        .take_while(|(words, _)| room.checked_sub(words.len()).map(|left| room = left).is_some());
    for (words, role) in fitting.collect::<Vec<_>>().into_iter().rev() {
        let target =
            if role == Role::Error { Clickable::Action(Action::Error) } else { Clickable::Nothing };
        strip.split_right(words.len()).leads_to(target).put(&words, role);
    }

    strip.split_right(1);
    strip.put(&project, Role::Header).skip(2);
    let uses_cluster = || {
        snapshot
            .resources
            .iter()
            .any(|resource| matches!(resource.kind, ResourceType::Kubernetes { .. }))
    };
    if let Some(context) = snapshot.instance.context.as_ref().filter(|_| uses_cluster()) {
        let namespace = context.default_namespace();
        strip.put(&format!("{}/{namespace}", context.name), Role::Muted);
    }
}
