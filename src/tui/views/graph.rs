//! Trees of what a resource needs, and of what needs it.

use std::collections::{HashMap, HashSet};

use super::Line;
use crate::{
    model::{Name, ResourceStatus, Verdict},
    tui::{
        app::Clickable,
        config::Role,
        list::List,
        status::{Status, label, trouble},
    },
};

/// Deeper levels are not indented any further.
const DEEPEST: usize = 16;

type Edges<'a> = HashMap<&'a Name, Vec<&'a ResourceStatus>>;

pub fn lines(list: &List) -> Vec<Line<'_>> {
    let resources = &list.snapshot.resources;
    let by_name: HashMap<&Name, &ResourceStatus> =
        resources.iter().map(|resource| (&resource.name, &**resource)).collect();
    let (mut needs, mut needed_by) = (Edges::new(), Edges::new());
    for resource in resources {
        for dependency in resource.resource_deps.iter().filter_map(|name| by_name.get(name)) {
            needs.entry(&resource.name).or_default().push(dependency);
            needed_by.entry(&dependency.name).or_default().push(resource);
        }
    }
    let Some(resource) = list.resource() else {
        let shown: HashSet<_> = list.resources().iter().map(|resource| &resource.name).collect();
        let is_root = |resource: &&ResourceStatus| {
            !resource.resource_deps.iter().any(|name| shown.contains(name))
        };
        let roots = list.resources().iter().map(|resource| &**resource).filter(is_root);
        let heading = Line::words("Each resource is under what it needs", Role::Muted);
        return [heading].into_iter().chain(tree(roots.collect(), &needed_by)).collect();
    };
    // A resource can also be held by one that is no dependency, such as a command that runs alone.
    if let Some(blocker) =
        resource.verdict().blocker().filter(|name| !resource.resource_deps.contains(name))
    {
        needs.entry(&resource.name).or_default().extend(by_name.get(&blocker));
    }
    let mut lines = Vec::new();
    for (edges, some, none) in
        [(needs, "Needs", "Needs nothing"), (needed_by, "Needed by", "Needed by nothing")]
    {
        match edges.contains_key(&resource.name) {
            true => lines.extend(
                [Line::words(some, Role::Header)].into_iter().chain(tree(vec![resource], &edges)),
            ),
            false => lines.push(Line::words(none, Role::Muted)),
        }
        lines.push(Line::words("", Role::Text));
    }
    lines.pop();
    lines
}

struct Node<'a> {
    resource: &'a ResourceStatus,
    /// For each level down to it, whether that level's node is the last of its siblings.
    lasts: Vec<bool>,
    blocks: bool,
}

/// A resource that comes up again is not unfolded again.
fn tree<'a>(roots: Vec<&'a ResourceStatus>, edges: &Edges<'a>) -> Vec<Line<'a>> {
    let roots =
        roots.into_iter().rev().map(|resource| Node { resource, lasts: Vec::new(), blocks: false });
    let (mut stack, mut seen, mut lines) = (Vec::from_iter(roots), HashSet::new(), Vec::new());
    while let Some(node) = stack.pop() {
        let children = edges.get(&node.resource.name).map_or(&[][..], Vec::as_slice);
        let repeated = !seen.insert(&node.resource.name) && !children.is_empty();
        let blocker = node.resource.verdict().blocker();
        for (index, &resource) in children.iter().rev().enumerate().filter(|_| !repeated) {
            let mut lasts = node.lasts[..node.lasts.len().min(DEEPEST)].to_vec();
            lasts.push(index == 0);
            stack.push(Node { resource, lasts, blocks: blocker.as_ref() == Some(&resource.name) });
        }
        lines.push(line(node, repeated));
    }
    lines
}

fn line(Node { resource, lasts, blocks }: Node, repeated: bool) -> Line {
    Line::new(Clickable::Resource(resource.name.clone()), move |strip| {
        let branches =
            strip.canvas.pick(["│  ", "   ", "├─ ", "└─ "], ["|  ", "   ", "|- ", "`- "]);
        for (level, &last) in lasts.iter().enumerate() {
            strip.put(
                branches[2 * usize::from(level + 1 == lasts.len()) + usize::from(last)],
                Role::Border,
            );
        }
        let status = Status::of(resource);
        strip.glyph(status).skip(1).put(label(&resource.name), Role::Text).skip(2);
        if blocks {
            strip.put(strip.canvas.pick("← blocker  ", "<- blocker  "), Role::Warning);
        }
        match resource.verdict() {
            _ if repeated => strip.put("see above", Role::Muted),
            verdict @ (Verdict::Held(_) | Verdict::Behind(_)) => {
                strip.put(&verdict.to_string(), Role::Held)
            }
            _ if status.is_broken() => strip.put(trouble(resource), Role::Error),
            _ if status == Status::Ok => strip,
            _ => strip.put(status.name(), Role::Muted),
        };
    })
}
