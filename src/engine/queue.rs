//! The due resources that are worth a look, in the order in which they may start.
//!
//! A resource with a hold of its own is left out until something near it changes, and a hold that a whole
//! lane shares is found at the lane's head. So an event costs the same however large the plan is.

use std::collections::BTreeSet;

use crate::model::Name;

/// What a run competes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// A load, a live update or an API object: it waits for no other run.
    Immediate,
    /// It takes no slot: a bare server, a Compose service that builds nothing, a cluster build.
    Light,
    /// It takes one of `max_parallel_updates`.
    Slot,
    /// A command without `allow_parallel`.
    Exclusive,
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Immediate, Self::Light, Self::Slot, Self::Exclusive];
}

/// Tilt's order: first runs by kind and position, then triggers, then changes, each oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Load(usize),
    FirstLocal(usize),
    FirstUncategorized,
    FirstWithoutImages(usize),
    First(usize),
    Triggered(u64),
    Changed(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub rank: Rank,
    pub lane: Lane,
    pub name: Name,
}

#[derive(Default)]
pub struct Queue([BTreeSet<Ticket>; Lane::ALL.len()]);

impl Queue {
    pub fn insert(&mut self, ticket: Ticket) {
        self.0[ticket.lane as usize].insert(ticket);
    }

    pub fn remove(&mut self, ticket: &Ticket) {
        self.0[ticket.lane as usize].remove(ticket);
    }

    /// The best ticket in any of these lanes.
    pub fn first(&self, lanes: impl Iterator<Item = Lane>) -> Option<&Ticket> {
        lanes.filter_map(|lane| self.0[lane as usize].first()).min()
    }
}
