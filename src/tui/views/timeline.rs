//! Where the time went at start-up, and the chain of waits that decided how long it took.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::Line;
use crate::{
    model::{Health, Name, ResourceStatus, ResourceType, Snapshot, Update, brief, elapsed},
    tui::{
        app::Clickable,
        config::Role,
        draw::Strip,
        list::List,
        status::{Status, label},
    },
};

/// A run that starts this soon after a dependency is ready was waiting for it.
const AT_ONCE: Duration = Duration::from_millis(50);
/// Resources that were enabled within this time of each other started up together.
const TOGETHER: Duration = Duration::from_secs(1);
const TOTAL: usize = 7;

/// Held, updating and getting ready: the symbols, the role and the name of each.
const PHASES: [(&str, &str, Role, &str); 3] = [
    ("·", ".", Role::Muted, "held"),
    ("▆", "#", Role::Running, "updating"),
    ("▂", "=", Role::Ok, "getting ready"),
];

#[derive(Clone, Copy)]
struct Bar<'a> {
    resource: &'a ResourceStatus,
    /// When each phase ended, since its start-up began. One that goes on ends now.
    ends: [Duration; 3],
    live: bool,
}

impl<'a> Bar<'a> {
    fn new(resource: &'a ResourceStatus, origin: Timestamp, now: Timestamp) -> Option<Self> {
        let due = resource.first_started.is_some() || matches!(resource.update, Update::Held(_));
        (due && (resource.auto_init || resource.name.is_tiltfile())).then_some(())?;
        let first_run =
            resource.runs.iter().find(|run| Some(run.started) == resource.first_started);
        let updated = match first_run {
            Some(run) => run.end.as_ref().map(|end| end.at),
            None => resource.first_ready.or(resource.first_started),
        };
        let settled = resource.first_ready.or(match resource.workload.health {
            Health::Pending | Health::Starting => None,
            health if health.is_failure() => updated.max(Some(resource.health_since.wall)),
            _ => updated,
        });
        let mut latest = Duration::ZERO;
        let ends = [resource.first_started, updated, settled].map(|end| {
            latest = latest.max(elapsed(origin, end.unwrap_or(now)));
            latest
        });
        Some(Self { resource, ends, live: settled.is_none() })
    }
}

/// Resources that were enabled together: by the first load, a later one, or the user.
struct StartUp<'a> {
    began: Timestamp,
    resources: Vec<&'a ResourceStatus>,
}

/// The earliest first. One that came back after a branch switch is timed from then.
fn start_ups(snapshot: &Snapshot) -> Vec<StartUp<'_>> {
    let origin = snapshot.instance.started.wall;
    let enabled =
        |it: &ResourceStatus| it.enabled.filter(|_| !it.name.is_tiltfile()).unwrap_or(origin);
    let (mut all, mut latest) = (vec![StartUp { began: origin, resources: Vec::new() }], origin);
    for resource in snapshot.resources.iter().sorted_by_key(|it| enabled(it)) {
        let began = enabled(resource);
        if elapsed(latest, began) > TOGETHER {
            all.push(StartUp { began, resources: Vec::new() });
        }
        all.last_mut().into_iter().for_each(|it| it.resources.push(resource));
        // What a Tiltfile declares is enabled when its load ends.
        let load = resource.runs.iter().find(|run| Some(run.started) == resource.first_started);
        let loaded =
            load.filter(|_| resource.kind == ResourceType::Tiltfile).and_then(|it| it.end.as_ref());
        latest = latest.max(loaded.map_or(began, |end| end.at));
    }
    all
}

pub fn lines(list: &List, now: Timestamp) -> Vec<Line<'_>> {
    let (snapshot, start_ups) = (&*list.snapshot, start_ups(&list.snapshot));
    let wanted: HashSet<&Name> = list.resources().iter().map(|resource| &resource.name).collect();
    let count = |it: &StartUp| {
        let due = it.resources.iter().filter(|it| it.auto_init && it.update != Update::Disabled);
        due.filter(|it| wanted.contains(&it.name) && !it.name.is_tiltfile()).count()
    };
    let start_up = start_ups.iter().find(|it| count(it) > 0).unwrap_or(&start_ups[0]);
    let elsewhere = start_ups.iter().map(count).sum::<usize>() - count(start_up);
    let all = start_up.resources.iter().filter_map(|it| Bar::new(it, start_up.began, now));
    let bars: HashMap<&Name, Bar> = all.clone().map(|bar| (&bar.resource.name, bar)).collect();
    let chosen = list.resources().iter().filter_map(|resource| bars.get(&resource.name));
    let Some(last) = chosen
        .clone()
        .max_by_key(|bar| (bar.ends[2], bar.ends[0], bar.resource.resource_deps.len()))
    else {
        return Vec::new();
    };
    let path = critical_path(last, &bars);

    let (mut shown, mut pending) = (path.clone(), chosen.map(|bar| bar.resource).collect_vec());
    let mut visited = HashSet::new();
    while let Some(resource) = pending.pop() {
        if visited.insert(&resource.name) {
            pending.extend(
                resource.resource_deps.iter().filter_map(|name| Some(bars.get(name)?.resource)),
            );
        }
    }
    shown.extend(visited);
    let shown = all
        .filter(|bar| shown.contains(&bar.resource.name))
        .sorted_by_key(|bar| bar.ends[0])
        .collect_vec();
    let span =
        shown.iter().map(|bar| bar.ends[2]).max().unwrap_or_default().max(Duration::from_millis(1));
    let names =
        shown.iter().map(|bar| label(&bar.resource.name).width()).max().unwrap_or(0).min(24);

    let axis = Line::new(Clickable::Nothing, move |strip| draw_axis(strip, names, span));
    let bars = shown.into_iter().map(|bar| {
        let critical = path.contains(&bar.resource.name);
        Line::new(Clickable::Resource(bar.resource.name.clone()), move |strip| {
            draw_bar(strip, bar, critical, names, span, snapshot)
        })
    });
    let legend = [Line::words("", Role::Text), Line::new(Clickable::Nothing, draw_legend)];
    let late =
        (start_up.began != snapshot.instance.started.wall).then_some(start_up.began).map(|began| {
            Line::new(Clickable::Nothing, move |strip| {
                let time = strip.canvas.zone.to_datetime(began).strftime("%H:%M:%S");
                strip.put(&format!("Timed from {time}, when it was enabled"), Role::Muted);
            })
        });
    let elsewhere = (elsewhere > 0).then(|| {
        let words = format!("{elsewhere} more started later: select one to see its timeline");
        Line::new(Clickable::Nothing, move |strip| _ = strip.put(&words, Role::Muted))
    });
    [axis].into_iter().chain(bars).chain(legend).chain(late).chain(elsewhere).collect()
}

/// From `last`, back through whatever each bar was waiting for.
fn critical_path<'a>(last: &Bar<'a>, bars: &HashMap<&Name, Bar<'a>>) -> HashSet<&'a Name> {
    let by_end = bars.values().sorted_by_key(|bar| (bar.ends[1], &bar.resource.name)).collect_vec();
    let (mut path, mut next) = (HashSet::new(), Some(last));
    while let Some(bar) = next.filter(|bar| path.insert(&bar.resource.name)) {
        let started = bar.ends[0];
        let dependencies = bar.resource.resource_deps.iter().filter_map(|name| bars.get(name));
        let dependency = dependencies.max_by_key(|it| it.ends[2]);
        // Otherwise it waited for a slot, or for a command that runs alone.
        let earlier = by_end[..by_end.partition_point(|it| it.ends[1] <= started)].iter();
        let earlier = earlier.rev().find(|it| it.resource.name != bar.resource.name).copied();
        next = match &bar.resource.update {
            Update::Held(hold) if bar.resource.first_started.is_none() => {
                hold.blocker().and_then(|name| bars.get(&name))
            }
            _ => dependency.filter(|it| it.ends[2] + AT_ONCE >= started).or(earlier),
        };
    }
    path
}

fn draw_axis(strip: &mut Strip, names: usize, span: Duration) {
    const LABEL: usize = 10;
    strip.skip(names + 5).split_right(TOTAL);
    let (width, millis) = (strip.room(), span.as_millis() as usize);
    let steps = (0..10).flat_map(|power| [1, 2, 5].map(|step| step * 10usize.pow(power)));
    let Some(step) = steps.into_iter().find(|step| step * width / millis >= LABEL) else { return };
    for mark in (0..millis).step_by(step) {
        let words = if mark == 0 { "0s".into() } else { brief(Duration::from_millis(mark as u64)) };
        strip.skip((mark * width / millis).saturating_sub(width - strip.room()));
        if strip.room() >= words.len() {
            strip.put(&words.replace(".0s", "s"), Role::Muted);
        }
    }
}

fn draw_bar(
    strip: &mut Strip,
    bar: Bar,
    critical: bool,
    names: usize,
    span: Duration,
    all: &Snapshot,
) {
    strip
        .put(if critical { "* " } else { "  " }, Role::Warning)
        .glyph(Status::of(bar.resource))
        .skip(1);
    strip.name(&bar.resource.name, names, all, if critical { Role::Header } else { Role::Text });
    let total = if bar.live { format!("{}s", bar.ends[2].as_secs()) } else { brief(bar.ends[2]) };
    strip.skip(1).put_right(&format!("{total:>TOTAL$}"), Role::Muted);
    if bar.live {
        strip.canvas.tick_in(Duration::from_secs(1));
    }
    let width = strip.room();
    for (phase, (unicode, ascii, role, _)) in PHASES.into_iter().enumerate() {
        let column = (bar.ends[phase].div_duration_f64(span) * width as f64).round() as usize;
        // However short an update was, it shows.
        let started = usize::from(bar.resource.first_started.is_some());
        let cells = column.saturating_sub(width - strip.room());
        let cells = [cells.min(width.saturating_sub(started)), cells.max(started), cells][phase];
        let symbol = strip.canvas.pick(unicode, ascii);
        strip.split_left(cells).fill(symbol, role);
    }
}

fn draw_legend(strip: &mut Strip) {
    strip.put("* ", Role::Warning).put("critical path  ", Role::Muted);
    for (unicode, ascii, role, name) in PHASES {
        strip.put(strip.canvas.pick(unicode, ascii), role).skip(1).put(name, Role::Muted).skip(2);
    }
}
