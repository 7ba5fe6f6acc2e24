//! The lines that the user draws across the log, and clearing it up to one. The store knows nothing
//! of either.

use std::ops::Range;

use jiff::Timestamp;

use super::{Filter, Line, Pane};
use crate::{
    logs::{IndexRecord, Kind, Position},
    model::Name,
};

#[derive(Clone, Copy, Debug)]
pub struct Divider {
    pub at: Position,
    pub time: Timestamp,
}

impl Pane {
    /// Draws a line under all that has been logged. If it `clears`, only what follows shows.
    pub fn divide(&mut self, time: Timestamp, clears: bool) {
        let divider = Divider { at: self.reader.end().gap_before(), time };
        self.follow();
        self.refilter(|filter| {
            filter.dividers.retain(|earlier| earlier.at != divider.at);
            filter.dividers.push(divider);
            filter.cleared = clears.then_some(divider).or(filter.cleared);
        });
    }
}

impl Filter {
    /// Where the log starts, for as long as it is cleared.
    pub(super) fn start(&self) -> Position {
        self.cleared.map_or(Position::START, |divider| divider.at)
    }

    /// The dividers that show in this range, the oldest first.
    pub(super) fn dividers_in(
        &self,
        range: Range<Position>,
    ) -> impl DoubleEndedIterator<Item = Line> {
        let shown = range.start.max(self.start())..range.end;
        let numbered = self.dividers.iter().enumerate();
        numbered.filter(move |(_, it)| shown.contains(&it.at)).map(|(index, divider)| {
            // The pane reads no headings from the store, so their kind is free to mean a divider.
            let mut record = IndexRecord::default();
            (record.kind, record.time) = (Kind::Heading, divider.time);
            let text = format!("mark {}", index + 1);
            Line { at: divider.at, record, name: Name::default(), text, is_error: false }
        })
    }
}
