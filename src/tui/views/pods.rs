//! The pods, containers and other objects of the selected resources, as a table.

use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

use super::Line;
use crate::{
    model::{Health, Part, ResourceStatus},
    tui::{
        app::Clickable,
        config::Role,
        draw::Strip,
        list::List,
        status::{Status, label},
    },
};

const GAP: usize = 2;
const HEADINGS: [&str; 5] = ["NAME", "STATE", "AGE", "RESTARTS", "LAST EXIT"];

/// What the name, the state and the last exit would like.
type Widths = [usize; 3];

pub fn lines(list: &List) -> Vec<Line<'_>> {
    let resources = || list.resources().iter().filter(|it| !it.workload.parts.is_empty());
    if resources().next().is_none() {
        return vec![Line::words("No pods or containers here", Role::Muted)];
    }
    let widest = |width: fn(&Part) -> usize, heading: usize| {
        let all = resources().flat_map(|it| rows(it)).map(|(_, part)| width(part));
        all.fold(HEADINGS[heading].len(), usize::max)
    };
    let widths = [
        widest(name_width, 0),
        widest(|it| it.state.width(), 1),
        widest(|it| it.last_exit.width(), 4),
    ];
    let mut lines = vec![Line::new(Clickable::Nothing, move |strip| {
        cells(strip.skip(2), widths, HEADINGS.map(|text| (text, Role::Muted)), false);
    })];
    for resource in resources() {
        if list.resource().is_none() {
            let heading = |strip: &mut Strip| _ = strip.put(label(&resource.name), Role::Header);
            lines.push(Line::new(Clickable::Resource(resource.name.clone()), heading));
        }
        lines.extend(rows(resource).map(|(index, part)| {
            Line::new(Clickable::Part(Arc::clone(resource), index), move |strip| {
                draw(strip, part, widths)
            })
        }));
    }
    lines
}

/// A pod's only container would say all that the pod does, so it has no row.
fn rows(resource: &ResourceStatus) -> impl Iterator<Item = (usize, &Part)> {
    let parts = &resource.workload.parts;
    let is_container = |index: usize| parts.get(index).is_some_and(|it| it.id.container.is_some());
    parts.iter().enumerate().filter(move |&(index, _)| {
        !is_container(index) || is_container(index.wrapping_sub(1)) || is_container(index + 1)
    })
}

fn name(Part { id, .. }: &Part) -> String {
    match &id.container {
        Some(container) => format!("  {container}"),
        None if id.has_processes() => id.object.name.clone(),
        None => id.object.to_string(),
    }
}

/// As the width of [`name`], at no cost for the thousands of rows that are off the screen.
fn name_width(Part { id, .. }: &Part) -> usize {
    match &id.container {
        Some(container) => 2 + container.len(),
        None if id.has_processes() => id.object.name.len(),
        None => id.object.kind.len() + 1 + id.object.name.len(),
    }
}

fn draw(strip: &mut Strip, part: &Part, widths: Widths) {
    let status = match part.health {
        Health::None => None,
        Health::Pending | Health::Starting => Some(Status::Starting),
        Health::Ready => Some(Status::Ready),
        Health::Completed => Some(Status::Ok),
        Health::PortTaken | Health::Failing | Health::Crashed => Some(Status::Crashed),
    };
    match status {
        Some(status) => strip.glyph(status).skip(1),
        None => strip.skip(2),
    };
    let age = part.since.map(|since| strip.canvas.ago(since)).unwrap_or_default();
    let restarts = part.restarts.map(|count| count.to_string()).unwrap_or_default();
    let state = if part.health.is_failure() { Role::Error } else { Role::Text };
    let has_restarted = if part.restarts > Some(0) { Role::Warning } else { Role::Muted };
    let texts = [
        (&*name(part), Role::Text),
        (&*part.state, state),
        (age.trim_end_matches(" ago"), Role::Muted),
        (&*restarts, has_restarted),
        (&*part.last_exit, has_restarted),
    ];
    cells(strip, widths, texts, part.id.has_processes());
}

/// In a narrow pane the restarts lose their heading, and then the name is cut. A replica's loses its
/// start, since those of one workload differ only at the end.
fn cells(
    strip: &mut Strip,
    [name, state, exit]: Widths,
    texts: [(&str, Role); 5],
    is_replica: bool,
) {
    const AGE: usize = 4;
    let room = strip.room();
    let is_roomy = room >= name + state + exit + AGE + HEADINGS[3].len() + 4 * GAP;
    let restarts = if is_roomy { HEADINGS[3].len() } else { 3 };
    let state = if is_roomy { state } else { state.min(room / 4) };
    let name = name.min(room.saturating_sub(state + exit + AGE + restarts + 4 * GAP).max(room / 3));
    let [own, status, age, count, last] = texts;
    match is_replica {
        true => _ = strip.split_left(name).put_end(own.0, own.1),
        false => _ = strip.split_left(name).put(own.0, own.1),
    }
    strip.skip(GAP).split_left(state).put(status.0, status.1);
    strip.skip(GAP).split_left(AGE).put_right(age.0, age.1);
    let shown = if count.0 == HEADINGS[3] && !is_roomy { "RST" } else { count.0 };
    strip.skip(GAP).split_left(restarts).put_right(shown, count.1);
    strip.skip(GAP).put(last.0, last.1);
}
