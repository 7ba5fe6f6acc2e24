//! Which lines count: for the pane, for a search, and for a jump.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

use super::json;
use crate::{
    logs::{Chunk, Direction, Kind, Level, Position, Reader, Select, Source},
    model::Name,
    tui::jobs::Reporter,
};

/// What the user typed, ready to match. It ignores case unless it has a capital.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub typed: String,
    pub is_regex: bool,
    pub regex: Regex,
    negated: bool,
}

impl Pattern {
    pub fn search(typed: &str, is_regex: bool) -> Result<Self, String> {
        let source = if is_regex { typed.into() } else { regex::escape(typed) };
        let mut builder = RegexBuilder::new(&source);
        builder.case_insensitive(!typed.contains(char::is_uppercase)).multi_line(true);
        let last_line = |error: regex::Error| error.to_string().lines().last().map(String::from);
        let regex = builder.build().map_err(|error| last_line(error).unwrap_or_default())?;
        Ok(Self { typed: typed.into(), is_regex, regex, negated: false })
    }

    /// A pattern for filtering, in which a leading `!` keeps the lines that do not match.
    pub fn filter(typed: &str, is_regex: bool) -> Result<Self, String> {
        let rest = typed.strip_prefix('!').filter(|rest| !rest.is_empty());
        let pattern = Self::search(rest.unwrap_or(typed), is_regex)?;
        Ok(Self { typed: typed.into(), negated: rest.is_some(), ..pattern })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    #[default]
    Any,
    Build,
    Runtime,
    /// One of a pod's several containers, whose lines start with its name in brackets.
    Container(String),
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty for all.
    pub resources: Vec<Name>,
    pub level: Level,
    pub origin: Origin,
    pub patterns: Vec<Pattern>,
    pub(super) only: Option<Only>,
}

/// What a jump looks for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Only {
    RunStarts,
    StartOfRun(u32),
    Errors,
}

/// Matches text that is surely an error: that of a compiler, a test runner or a dying program.
static SURE_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"\s*\S+\.\w+:\d+:\d+: |(?i:error|fatal|panic)(\[\w+\])?: |(--- )?FAIL\b";
    Regex::new(&format!("(?-u)^({starts})")).expect("it is tested")
});
/// Matches text that may be an error, for use in a run that is known to have failed.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i:\berror\b|\bfatal\b|\bpanic(ked)?\b|\bexception\b|^traceback\b)";
    let shapes = r"\bFAIL(ED)?\b|\w(Error|Exception)\b|^\s*\S+\.\w+:\d+: ";
    Regex::new(&format!("(?-u){words}|{shapes}|{}", SURE_ERROR.as_str())).expect("it is tested")
});
static NO_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^Running cmd: |: (warning|note): |\b0 error").expect("it is tested")
});

pub fn is_surely_error(line: &str) -> bool {
    let start = &line.as_bytes()[..line.len().min(256)];
    SURE_ERROR.is_match(start) && !NO_ERROR.is_match(start)
}

impl Filter {
    /// Lines of the same resources, whatever the user has filtered out.
    pub(super) fn only(&self, only: Only) -> Self {
        Self { resources: self.resources.clone(), only: Some(only), ..Self::default() }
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
        let chunks = reader.chunks(&select, range, direction).take_while(|_| job.is_wanted());
        chunks.filter(|chunk| {
            let mut wanted = self.patterns.iter().filter(|pattern| !pattern.negated);
            wanted.all(|pattern| pattern.regex.is_match(&chunk.unstyled(&chunk.text)))
        })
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
        let stated = || json::level(line);
        let level = || chunk.record.level.max(stated().unwrap_or_default());
        let from_container = |name: &str| {
            let rest = line.strip_prefix(b"[").and_then(|rest| rest.strip_prefix(name.as_bytes()));
            rest.is_some_and(|rest| rest.starts_with(b"]"))
        };
        self.patterns.iter().all(|pattern| pattern.regex.is_match(line) != pattern.negated)
            && (self.level == Level::Info || level() >= self.level)
            && !matches!(&self.origin, Origin::Container(name) if !from_container(name))
            && match self.only {
                None | Some(Only::RunStarts) => true,
                Some(Only::StartOfRun(number)) => chunk.record.run == number,
                Some(Only::Errors) => {
                    level() == Level::Error
                        || stated().is_none() && ERROR.is_match(line) && !NO_ERROR.is_match(line)
                }
            }
    }
}
