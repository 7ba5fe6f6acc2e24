//! The resource list: its groups, its filter and its selection.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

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

#[derive(Default)]
pub struct List {
    pub snapshot: Arc<Snapshot>,
    /// The list always has an item, since All is never filtered out.
    pub items: Vec<Item>,
    pub cursor: Cursor,
    filter: String,
    folded: HashSet<String>,
}

impl List {
    pub fn update(&mut self, snapshot: Arc<Snapshot>) {
        self.snapshot = snapshot;
        self.rebuild();
    }

    pub fn selected(&self) -> &Item {
        &self.items[self.cursor.at]
    }

    pub fn resource(&self) -> Option<&Arc<ResourceStatus>> {
        if let Item::Resource { resource, .. } = self.selected() { Some(resource) } else { None }
    }

    /// The resources that the selection stands for.
    pub fn resources(&self) -> &[Arc<ResourceStatus>] {
        match self.selected() {
            Item::All => &self.snapshot.resources,
            Item::Group { resources, .. } => resources,
            Item::Resource { resource, .. } => std::slice::from_ref(resource),
        }
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    /// Selects the first resource that matches.
    pub fn set_filter(&mut self, filter: &str) {
        self.filter = filter.into();
        self.rebuild();
        let first = self.items.iter().position(|item| item.name().is_some());
        self.cursor.at = first.filter(|_| !filter.is_empty()).unwrap_or(self.cursor.at);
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
            self.filter.clear();
            if let Some(resource) = self.snapshot.resource(name) {
                self.folded.remove(resource.labels.first().map_or("", |label| label));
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
            if !self.folded.remove(&group) {
                self.folded.insert(group);
            }
            self.rebuild();
        }
    }

    fn rebuild(&mut self) {
        let items = self.arrange();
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

    fn arrange(&self) -> Vec<Item> {
        let filter = self.filter.to_lowercase();
        let matches = |text: &str| filter.is_empty() || text.to_lowercase().contains(&filter);
        let labelled = self.snapshot.resources.iter().any(|resource| !resource.labels.is_empty());
        let mut items = vec![Item::All];
        let mut groups: BTreeMap<(bool, &str), Vec<Arc<ResourceStatus>>> = BTreeMap::new();
        for resource in &self.snapshot.resources {
            if !matches(&resource.name) && !resource.labels.iter().any(|label| matches(label)) {
                continue;
            }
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
            let folded = self.folded.contains(label) && filter.is_empty();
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

/// The selected line and the scroll position of a list that may be longer than the screen.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub at: usize,
    top: usize,
    /// How many lines showed last time.
    pub page: usize,
}

impl Cursor {
    pub fn move_by(&mut self, distance: isize, len: usize) {
        self.at = self.at.saturating_add_signed(distance).min(len.saturating_sub(1));
    }

    /// Which of `len` lines to show: those of last time, if the cursor and its neighbours are
    /// still among them.
    pub fn visible(&mut self, len: usize, height: u16) -> std::ops::Range<usize> {
        self.page = height.into();
        self.move_by(0, len);
        let margin = usize::from(height > 4);
        let lowest = (self.at + 1 + margin).saturating_sub(self.page);
        self.top = self.top.max(lowest).min(self.at.saturating_sub(margin));
        self.top = self.top.min(len.saturating_sub(self.page));
        self.top..len.min(self.top + self.page)
    }
}
