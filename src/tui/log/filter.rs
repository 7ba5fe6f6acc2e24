//! Which lines count: for the pane, for a search, and for a jump.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::dividers::Divider;
use crate::{
    logs::{
        Chunk, Direction, Kind, Level, Pattern, Position, Reader, Select, Source, may_be_error,
        stated_level,
    },
    model::Name,
    tui::jobs::Reporter,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    Any,
    Build,
    Runtime,
    /// One of a pod's several containers, in every replica.
    Container(String),
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty for all.
    pub resources: Vec<Name>,
    /// Only the lines of this pod or container.
    pub replica: Option<String>,
    pub level: Level,
    pub origin: Origin,
    pub patterns: Vec<Pattern>,
    pub dividers: Vec<Divider>,
    /// The divider before which nothing shows.
    pub cleared: Option<Divider>,
    pub(super) only: Option<Only>,
}

/// What a jump looks for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Only {
    RunStarts,
    StartOfRun(u32),
    Errors,
}

impl Filter {
    /// Lines of the same resources, whatever the user has filtered out.
    pub(super) fn only(&self, only: Only) -> Self {
        Self {
            resources: self.resources.clone(),
            replica: self.replica.clone(),
            only: Some(only),
            ..Self::default()
        }
    }

    pub(super) fn and(&self, pattern: &Pattern) -> Self {
        let mut narrower = self.clone();
        narrower.patterns.push(pattern.clone());
        narrower
    }

    pub fn is_active(&self) -> bool {
        self.level > Level::Info || self.origin != Origin::Any || !self.patterns.is_empty()
    }

    /// The chunks that may have lines which pass the filter, for as long as the job is wanted.
    pub(super) fn chunks(
        &self,
        reader: &Reader,
        range: Range<Position>,
        direction: Direction,
        job: &Reporter,
    ) -> impl Iterator<Item = Chunk> {
        let source = match self.origin {
            Origin::Any => None,
            Origin::Build => Some(Source::Build),
            Origin::Runtime | Origin::Container(_) => Some(Source::Runtime),
        };
        let kinds: &[Kind] = match self.only {
            Some(Only::RunStarts | Only::StartOfRun(_)) => &[Kind::RunStarted],
            Some(Only::Errors) => &[Kind::Text, Kind::Piece],
            // A draft would stay on the screen if the line that replaces it did not pass.
            None if self.is_active() => {
                &[Kind::Text, Kind::Piece, Kind::RunStarted, Kind::RunEnded]
            }
            None => &[Kind::Text, Kind::Piece, Kind::Draft, Kind::RunStarted, Kind::RunEnded],
        };
        let select =
            Select { resources: self.resources.clone(), source, kinds, ..Select::default() };
        let range = range.start.max(self.start())..range.end;
        let chunks = reader.chunks(&select, range, direction).take_while(|_| job.is_wanted());
        chunks.filter(|chunk| {
            let mut wanted = self.patterns.iter().filter(|pattern| !pattern.negated);
            self.wants_writer_of(chunk)
                && wanted.all(|pattern| pattern.regex.is_match(&chunk.unstyled(&chunk.text)))
        })
    }

    fn wants_writer_of(&self, chunk: &Chunk) -> bool {
        let parts = || chunk.replica().split('/');
        let is_replica = |name: &str| chunk.replica() == name || parts().next() == Some(name);
        self.replica.as_deref().is_none_or(is_replica)
            && !matches!(&self.origin, Origin::Container(name) if parts().next_back() != Some(name.as_str()))
    }

    pub(super) fn lines<'a>(
        &self,
        chunk: &'a Chunk,
    ) -> impl DoubleEndedIterator<Item = (Position, &'a [u8])> {
        chunk.lines().filter(|(_, line)| self.keeps(chunk, line))
    }

    pub(super) fn count(&self, chunk: &Chunk) -> usize {
        match self.is_active() {
            true => self.lines(chunk).count(),
            false => memchr::memchr_iter(b'\n', &chunk.text).count(),
        }
    }

    /// The first line that passes the filter, going this way.
    pub(super) fn find(
        &self,
        reader: &Reader,
        range: Range<Position>,
        direction: Direction,
        job: &Reporter,
    ) -> Option<Position> {
        let mut chunks = self.chunks(reader, range, direction, job);
        chunks.find_map(|chunk| Some(direction.next(&mut self.lines(&chunk))?.0))
    }

    fn keeps(&self, chunk: &Chunk, line: &[u8]) -> bool {
        let line = &*chunk.unstyled(line);
        let stated = || stated_level(line);
        let level = || chunk.record.level.max(stated().unwrap_or_default());
        self.patterns.iter().all(|pattern| pattern.regex.is_match(line) != pattern.negated)
            && (self.level == Level::Info || level() >= self.level)
            && match self.only {
                None | Some(Only::RunStarts) => true,
                Some(Only::StartOfRun(number)) => chunk.record.run == number,
                Some(Only::Errors) => {
                    level() == Level::Error || stated().is_none() && may_be_error(line)
                }
            }
    }
}
