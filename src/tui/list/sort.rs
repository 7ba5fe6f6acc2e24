//! The overview's columns, and the order that each gives.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    model::ResourceStatus,
    tui::status::{Status, kind, label, restarts, short_link, state},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Column {
    Name,
    Kind,
    #[default]
    State,
    LastRun,
    Took,
    Restarts,
    Endpoints,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sort {
    pub column: Column,
    pub reversed: bool,
}

impl Column {
    pub const ALL: [Self; 7] = [
        Self::Name,
        Self::Kind,
        Self::State,
        Self::LastRun,
        Self::Took,
        Self::Restarts,
        Self::Endpoints,
    ];

    pub fn heading(self) -> &'static str {
        ["NAME", "KIND", "STATE", "LAST RUN", "TOOK", "RESTARTS", "ENDPOINTS"][self as usize]
    }

    pub fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    /// What needs attention comes first: the worst, the latest, the slowest, the most.
    fn key(self, resource: &ResourceStatus) -> (i64, String) {
        let (run, none) = (resource.runs.last(), (i64::MAX, String::new()));
        let most_first = |number: i64| (-number, String::new());
        match self {
            Self::Name => (0, label(&resource.name).to_lowercase()),
            Self::Kind => (0, kind(resource).into()),
            Self::State => (-(Status::of(resource) as i64), state(resource).into()),
            Self::LastRun => run.map_or(none, |run| most_first(run.started.as_millisecond())),
            Self::Took => {
                run.map_or(none, |run| most_first(run.duration(Timestamp::MAX).as_millis() as i64))
            }
            Self::Restarts => most_first(restarts(resource).into()),
            // The shorter port is the lower one.
            Self::Endpoints => {
                resource.links.first().map(short_link).map_or(none, |it| (it.len() as i64, it))
            }
        }
    }
}

impl Sort {
    /// Choosing the column that it sorts by already reverses it.
    pub fn choose(&mut self, column: Column) {
        *self = Self { column, reversed: self.column == column && !self.reversed };
    }

    pub(super) fn apply(self, mut resources: Vec<Arc<ResourceStatus>>) -> Vec<Arc<ResourceStatus>> {
        resources.sort_by_cached_key(|resource| self.column.key(resource));
        if self.reversed {
            resources.reverse();
        }
        resources
    }
}
