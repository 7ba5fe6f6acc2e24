//! Logs side by side. The app's own pane leads: it has the keys, and the others take its filters and
//! keep to the same moment.

use super::{Pane, pane::Top};
use crate::{logs::Position, model::Name};

/// The least width of a column, with the rule beside it.
const NARROWEST: usize = 32;

#[derive(Default)]
pub struct Columns {
    pub wanted: bool,
    /// The width that they share.
    pub room: usize,
    /// One for each column, or none while the logs are merged.
    pub panes: Vec<Pane>,
    /// The version of the leading pane's filter that they have.
    version: u64,
    /// Where they end. `None` follows.
    end: Option<Position>,
}

impl Columns {
    pub fn new(wanted: bool) -> Self {
        Self { wanted, ..Self::default() }
    }

    pub fn fit(&self, count: usize) -> bool {
        self.wanted && count > 1 && count * NARROWEST <= self.room
    }

    /// The resource of the column this many steps from the leading one.
    pub fn beside(&self, lead: &Pane, steps: isize) -> Option<Name> {
        let at =
            self.panes.iter().position(|pane| pane.filter.resources == lead.filter.resources)?;
        self.panes.get(at.checked_add_signed(steps)?)?.filter.resources.first().cloned()
    }

    pub fn settle(&mut self, names: &[Name], lead: &Pane) {
        let shown = self.panes.iter().flat_map(|pane| &pane.filter.resources);
        if self.version != lead.version || !shown.eq(names) {
            let column = |(index, name): (usize, &Name)| {
                let mut pane =
                    Pane::new(lead.reader.clone(), lead.jobs.clone(), lead.layout.clone());
                (pane.column, pane.filter) = (Some(index), lead.filter.clone());
                pane.filter.resources = vec![name.clone()];
                pane
            };
            self.panes = names.iter().enumerate().map(column).collect();
            (self.version, self.end) = (lead.version, None);
        }
        if self.panes.is_empty() {
            return;
        }
        let last = lead.window.lines.range(lead.shown()).next_back().map(|line| line.at.after());
        let end = last.or(self.end).filter(|_| !lead.is_following());
        let has_moved = std::mem::replace(&mut self.end, end) != end;
        for pane in &mut self.panes {
            pane.layout = lead.layout.clone();
            let pending_rows = -(pane.layout.height as isize);
            match end {
                _ if !has_moved => {}
                Some(at) => pane.place(Top { at, pending_rows, ..Top::default() }),
                None => pane.follow(),
            }
            pane.settle();
        }
    }
}
