//! The resource list: its groups, filter, marks and selection. A snapshot comes in. Out go the rows,
//! and the resources that the pane shows and the keys act on.

mod cursor;
mod filter;
mod sort;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use cursor::Cursor;
pub use filter::RowFilter;
use serde::{Deserialize, Serialize};
pub use sort::{Column, Sort};

use crate::model::{Name, ResourceStatus, Snapshot};

/// The heading of resources with no label.
pub const UNLABELLED: &str = "unlabelled";

pub enum Item {
    All,
    /// `label` is empty for the resources that have none.
    Group {
        label: String,
        resources: Vec<Arc<ResourceStatus>>,
        folded: bool,
    },
    /// A resource with several labels is in the list once for each.
    Resource {
        resource: Arc<ResourceStatus>,
        group: Option<String>,
    },
}

impl Item {
    fn is_selectable(&self) -> bool {
        !matches!(self, Self::Group { folded: false, .. })
    }

    fn name(&self) -> Option<&Name> {
        if let Self::Resource { resource, .. } = self { Some(&resource.name) } else { None }
    }

    fn group(&self) -> Option<&str> {
        match self {
            Self::All => None,
            Self::Group { label, .. } => Some(label),
            Self::Resource { group, .. } => group.as_deref(),
        }
    }
}

/// How the user has arranged the list.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Arrangement {
    /// A resource that has gone keeps its mark, for when it comes back.
    pub marks: BTreeSet<Name>,
    pub folded: BTreeSet<String>,
    pub filter: String,
    pub sort: Sort,
}

#[derive(Default)]
pub struct List {
    pub snapshot: Arc<Snapshot>,
    /// The list always has an item, since All is never filtered out.
    pub items: Vec<Item>,
    pub cursor: Cursor,
    /// The selected row is looked at by itself, in spite of the marks.
    pub alone: bool,
    arrangement: Arrangement,
    /// The rows are the overview's: sorted, and not grouped.
    is_table: bool,
    passing: Vec<Arc<ResourceStatus>>,
    marked: Vec<Arc<ResourceStatus>>,
}

impl List {
    pub fn new(arrangement: Arrangement) -> Self {
        Self { arrangement, ..Self::default() }
    }

    pub fn update(&mut self, snapshot: Arc<Snapshot>) {
        self.snapshot = snapshot;
        self.rebuild();
    }

    pub fn arrangement(&self) -> &Arrangement {
        &self.arrangement
    }

    pub fn rearrange(&mut self, change: impl FnOnce(&mut Arrangement)) {
        change(&mut self.arrangement);
        self.rebuild();
    }

    pub fn selected(&self) -> &Item {
        &self.items[self.cursor.at]
    }

    /// The resource under the cursor, whatever is marked.
    pub fn selected_resource(&self) -> Option<&Arc<ResourceStatus>> {
        if let Item::Resource { resource, .. } = self.selected() { Some(resource) } else { None }
    }

    fn selected_resources(&self) -> &[Arc<ResourceStatus>] {
        match self.selected() {
            Item::All => &self.passing,
            Item::Group { resources, .. } => resources,
            Item::Resource { resource, .. } => std::slice::from_ref(resource),
        }
    }

    /// What the pane shows and the keys act on: the marked resources, or else those that the selected
    /// row stands for.
    pub fn resources(&self) -> &[Arc<ResourceStatus>] {
        if self.shows_marks() { &self.marked } else { self.selected_resources() }
    }

    /// The one resource that is marked, or else selected.
    pub fn resource(&self) -> Option<&Arc<ResourceStatus>> {
        match &self.marked[..] {
            _ if !self.shows_marks() => self.selected_resource(),
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn shows_marks(&self) -> bool {
        !self.marked.is_empty() && !self.alone
    }

    /// Whether the pane shows All, narrowed by the filter or not.
    pub fn shows_all(&self) -> bool {
        !self.shows_marks() && matches!(self.selected(), Item::All)
    }

    pub fn marked(&self) -> &[Arc<ResourceStatus>] {
        &self.marked
    }

    pub fn is_marked(&self, name: &Name) -> bool {
        self.arrangement.marks.contains(name)
    }

    /// Marks all that the selected row stands for, or unmarks it if it is marked already.
    pub fn toggle_mark(&mut self) {
        let names: Vec<Name> = self.selected_resources().iter().map(|it| it.name.clone()).collect();
        match names.iter().all(|name| self.is_marked(name)) {
            true => self.rearrange(|it| names.iter().for_each(|name| _ = it.marks.remove(name))),
            false => self.rearrange(|it| it.marks.extend(names)),
        }
    }

    pub fn is_table(&self) -> bool {
        self.is_table
    }

    pub fn show_table(&mut self, shown: bool) {
        if std::mem::replace(&mut self.is_table, shown) != shown {
            let selected = self.selected().name().cloned();
            self.rebuild();
            // Its group may be folded.
            selected.inspect(|name| self.select(name));
        }
    }

    pub fn filter(&self) -> &str {
        &self.arrangement.filter
    }

    /// A plain name selects the first match. Anything else selects All, which stands for the matches.
    pub fn set_filter(&mut self, filter: &str) {
        self.rearrange(|it| it.filter = filter.into());
        if !filter.is_empty() {
            let first = self.items.iter().position(|item| item.name().is_some());
            let is_plain = !filter.contains(['|', ',', '!']) && !filter.contains("is:");
            self.cursor.at = first.filter(|_| is_plain).unwrap_or(0);
        }
    }

    pub fn move_by(&mut self, distance: isize) {
        self.cursor.move_by(distance, self.items.len());
        // All comes before every heading, and a resource after every open one.
        if !self.selected().is_selectable() {
            self.cursor.move_by(if distance < 0 { -1 } else { 1 }, self.items.len());
        }
    }

    /// Selects a resource, and unfolds its group or clears the filter if either hides it.
    pub fn select(&mut self, name: &Name) {
        let find = |items: &[Item]| items.iter().position(|item| item.name() == Some(name));
        if find(&self.items).is_none() {
            if !self.passing.iter().any(|resource| resource.name == *name) {
                self.arrangement.filter.clear();
            }
            if let Some(resource) = self.snapshot.resource(name) {
                self.arrangement.folded.remove(resource.labels.first().map_or("", |label| label));
            }
            self.rebuild();
        }
        if self.selected().name() != Some(name) {
            self.cursor.at = find(&self.items).unwrap_or(self.cursor.at);
        }
    }

    /// Folds or unfolds the group of the `index`th item.
    pub fn fold(&mut self, index: usize) {
        if let Some(group) = self.items.get(index).and_then(Item::group).map(str::to_owned) {
            self.rearrange(|it| {
                if !it.folded.remove(&group) {
                    it.folded.insert(group);
                }
            });
        }
    }

    fn rebuild(&mut self) {
        let (filter, resources) = (RowFilter::new(self.filter()), self.snapshot.resources.iter());
        let passes = |it: &&Arc<ResourceStatus>| filter.passes(it, self.is_marked(&it.name));
        self.passing = resources.clone().filter(passes).cloned().collect();
        self.marked = resources.filter(|it| self.is_marked(&it.name)).cloned().collect();
        let items = if self.is_table { self.sorted() } else { self.grouped() };
        let old = std::mem::replace(&mut self.items, items);
        let Some(old) = old.get(self.cursor.at) else { return };
        // The selection follows the name, and failing that stays with the group.
        let likeness = |item: &Item| {
            (old.name().is_some() && item.name() == old.name(), item.group() == old.group())
        };
        let candidates = self.items.iter().enumerate().filter(|(_, item)| item.is_selectable());
        self.cursor.at =
            candidates.rev().max_by_key(|(_, item)| likeness(item)).map_or(0, |(at, _)| at);
    }

    fn sorted(&self) -> Vec<Item> {
        let sorted = self.arrangement.sort.apply(self.passing.clone());
        let rows = sorted.into_iter().map(|resource| Item::Resource { resource, group: None });
        [Item::All].into_iter().chain(rows).collect()
    }

    fn grouped(&self) -> Vec<Item> {
        let labelled = self.snapshot.resources.iter().any(|resource| !resource.labels.is_empty());
        let mut items = vec![Item::All];
        let mut groups: BTreeMap<(bool, &str), Vec<Arc<ResourceStatus>>> = BTreeMap::new();
        for resource in &self.passing {
            if !labelled || resource.name.is_tiltfile() {
                items.push(Item::Resource { resource: resource.clone(), group: None });
                continue;
            }
            let labels = resource.labels.iter().map(String::as_str);
            for label in labels.chain(resource.labels.is_empty().then_some("")) {
                groups.entry((label.is_empty(), label)).or_default().push(resource.clone());
            }
        }
        for ((_, label), resources) in groups {
            let folded = self.arrangement.folded.contains(label) && self.filter().is_empty();
            let shown = if folded { Vec::new() } else { resources.clone() };
            items.push(Item::Group { label: label.into(), resources, folded });
            items.extend(
                shown
                    .into_iter()
                    .map(|resource| Item::Resource { resource, group: Some(label.into()) }),
            );
        }
        items
    }
}
