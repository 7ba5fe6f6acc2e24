//! A secret that is learned late is erased from the stored log before its run ends. The pane then
//! reads that run's lines again, however it is filtered or scrolled.

use std::collections::HashSet;

use itertools::Itertools;

use super::Pane;
use crate::logs::{Direction, Kind, Position, Reader, Select};

impl Pane {
    /// Call it only while no lines are being loaded, or they would be missed.
    pub(super) fn follow_erasures(&mut self) {
        if self.renewing.is_some() {
            return;
        }
        let (reader, column) = (self.reader.clone(), self.column);
        let new = self.renewed_to..reader.end();
        self.renewed_to = new.end;
        if new.is_empty() || self.window.lines.is_empty() {
            return;
        }
        let resources = self.filter.resources.clone();
        let select = Select { resources, kinds: &[Kind::RunEnded], ..Select::default() };
        let held = self
            .window
            .lines
            .iter()
            .map(|it| (it.at, (it.name.clone(), it.record.run)))
            .collect_vec();
        self.renewing = Some(self.jobs.spawn(move |job| {
            let ends = reader.chunks(&select, new, Direction::Forward);
            let ended: HashSet<_> = ends.map(|it| (it.name().into(), it.record.run)).collect();
            let outdated = held.iter().filter(|(_, run)| ended.contains(run));
            let texts = outdated.filter_map(|(at, _)| Some((*at, line_at(&reader, *at)?)));
            let texts = texts.collect_vec();
            job.send(move |app| {
                let pane = Self::of(app, column);
                pane.renewing = None;
                texts.into_iter().for_each(|(at, text)| pane.window.renew(at, text));
            });
        }));
    }
}

fn line_at(reader: &Reader, at: Position) -> Option<String> {
    let chunk = reader.chunks(&Select::default(), at..at.after(), Direction::Forward).next()?;
    Some(String::from_utf8_lossy(chunk.lines().next()?.1).into_owned())
}
