//! The top line: the project, its cluster, and how things stand.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::Canvas;
use crate::{
    model::ResourceType,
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

    let (ready, all) = readiness(snapshot.resources.iter().map(|resource| &**resource));
    strip.put_right(
        &format!("{ready}/{all} ready"),
        if ready == all { Role::Ok } else { Role::Header },
    );
    let count = |wanted: &[Status]| {
        snapshot.resources.iter().filter(|resource| wanted.contains(&Status::of(resource))).count()
    };
    let counts = [
        (count(&[Status::Failed, Status::Crashed]), Status::Failed),
        (count(&[Status::Running]), Status::Running),
        (count(&[Status::Starting]), Status::Starting),
        (count(&[Status::Held]), Status::Held),
    ];
    let mut room = strip.room().saturating_sub(project.width().min(16) + 1);
    let words = counts.iter().filter(|(count, _)| *count > 0);
    let words = words.map(|(count, status)| (format!("{count} {}  ", status.name()), status));
    let fitting = words
        .take_while(|(words, _)| room.checked_sub(words.len()).map(|left| room = left).is_some());
    for (words, status) in fitting.collect::<Vec<_>>().into_iter().rev() {
        let target =
            if status.is_broken() { Clickable::Action(Action::Error) } else { Clickable::Nothing };
        strip.split_right(words.len()).leads_to(target).put(&words, status.role());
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
