//! Trees of what a resource needs, and of what needs it.

use std::collections::{HashMap, HashSet};

use super::Line;
use crate::{
    model::{Name, Row, Update},
    tui::{
        app::Target,
        config::Role,
        list::List,
        status::{Status, label, trouble},
    },
};

/// Deeper levels are not indented any further.
const DEEPEST: usize = 16;

type Edges<'a> = HashMap<&'a Name, Vec<&'a Row>>;

pub fn lines(list: &List) -> Vec<Line<'_>> {
    let rows = &list.snapshot.rows;
    let by_name: HashMap<&Name, &Row> = rows.iter().map(|row| (&row.name, &**row)).collect();
    let (mut needs, mut needed_by) = (Edges::new(), Edges::new());
    for row in rows {
        for dependency in row.resource_deps.iter().filter_map(|name| by_name.get(name)) {
            needs.entry(&row.name).or_default().push(dependency);
            needed_by.entry(&dependency.name).or_default().push(row);
        }
    }
    let Some(row) = list.row() else {
        let shown: HashSet<_> = list.rows().iter().map(|row| &row.name).collect();
        let is_root = |row: &&Row| !row.resource_deps.iter().any(|name| shown.contains(name));
        let roots = list.rows().iter().map(|row| &**row).filter(is_root);
        let heading = Line::words("Each resource is under what it needs", Role::Muted);
        return [heading].into_iter().chain(tree(roots.collect(), &needed_by)).collect();
    };
    // What holds it need not be a dependency: a command that runs alone, say.
    if let Some(blocker) = blocker(row).filter(|name| !row.resource_deps.contains(name)) {
        needs.entry(&row.name).or_default().extend(by_name.get(&blocker));
    }
    let mut lines = Vec::new();
    for (edges, some, none) in
        [(needs, "Needs", "Needs nothing"), (needed_by, "Needed by", "Needed by nothing")]
    {
        match edges.contains_key(&row.name) {
            true => lines.extend(
                [Line::words(some, Role::Header)].into_iter().chain(tree(vec![row], &edges)),
            ),
            false => lines.push(Line::words(none, Role::Muted)),
        }
        lines.push(Line::words("", Role::Text));
    }
    lines.pop();
    lines
}

fn blocker(row: &Row) -> Option<Name> {
    if let Update::Held(hold) = &row.update { hold.blocker() } else { None }
}

struct Node<'a> {
    row: &'a Row,
    /// For each level down to it, whether that level's node is the last of its siblings.
    lasts: Vec<bool>,
    blocks: bool,
}

/// A resource that comes up again is not unfolded again.
fn tree<'a>(roots: Vec<&'a Row>, edges: &Edges<'a>) -> Vec<Line<'a>> {
    let roots = roots.into_iter().rev().map(|row| Node { row, lasts: Vec::new(), blocks: false });
    let (mut stack, mut seen, mut lines) = (Vec::from_iter(roots), HashSet::new(), Vec::new());
    while let Some(node) = stack.pop() {
        let children = edges.get(&node.row.name).map_or(&[][..], Vec::as_slice);
        let repeated = !seen.insert(&node.row.name) && !children.is_empty();
        let blocker = blocker(node.row);
        for (index, &row) in children.iter().rev().enumerate().filter(|_| !repeated) {
            let mut lasts = node.lasts[..node.lasts.len().min(DEEPEST)].to_vec();
            lasts.push(index == 0);
            stack.push(Node { row, lasts, blocks: blocker.as_ref() == Some(&row.name) });
        }
        lines.push(line(node, repeated));
    }
    lines
}

fn line(Node { row, lasts, blocks }: Node, repeated: bool) -> Line {
    Line::new(Target::Resource(row.name.clone()), move |strip| {
        let branches =
            strip.canvas.pick(["│  ", "   ", "├─ ", "└─ "], ["|  ", "   ", "|- ", "`- "]);
        for (level, &last) in lasts.iter().enumerate() {
            strip.put(
                branches[2 * usize::from(level + 1 == lasts.len()) + usize::from(last)],
                Role::Border,
            );
        }
        let status = Status::of(row);
        strip.glyph(status).skip(1).put(label(&row.name), Role::Text).skip(2);
        if blocks {
            strip.put(strip.canvas.pick("← blocker  ", "<- blocker  "), Role::Warning);
        }
        match &row.update {
            _ if repeated => strip.put("see above", Role::Muted),
            Update::Held(hold) => strip.put(&hold.to_string(), Role::Held),
            _ if status.is_broken() => strip.put(trouble(row), Role::Error),
            _ if status == Status::Ok => strip,
            _ => strip.put(status.name(), Role::Muted),
        };
    })
}
