//! Errors that point at the user's own line and column.

use std::{fmt, sync::Arc};

use super::source::Source;

/// A traceback longer than twice this loses its middle.
const FRAMES_AT_EACH_END: usize = 8;
const MAX_QUOTED_CHARS: usize = 120;

#[derive(Clone)]
pub struct Location {
    pub source: Arc<Source>,
    pub offset: Offset,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Offset {
    Original(usize),
    Rewritten(usize),
}

impl Location {
    /// All of the file before this place, and all after it.
    fn halves(&self) -> (&str, &str) {
        self.source.text.split_at(match self.offset {
            Offset::Original(offset) => offset,
            Offset::Rewritten(offset) => self.source.original_offset(offset),
        })
    }

    fn line_text(&self) -> String {
        let start = self.halves().0.rfind('\n').map_or(0, |at| at + 1);
        let line = self.source.text[start..].lines().next().unwrap_or_default();
        line.trim().chars().take(MAX_QUOTED_CHARS).collect()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let before = self.halves().0;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        write!(
            f,
            "{}:{}:{column}",
            self.source.name,
            memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1
        )
    }
}

/// The calls and loads that led somewhere, outermost first.
#[derive(Clone, Default)]
pub struct Site(pub(super) Arc<[Location]>);

#[derive(PartialEq, Eq, Hash)]
pub struct SiteKey(Option<(usize, Offset)>);

impl Site {
    /// Equal for two calls that are written in the same place.
    pub fn key(&self) -> SiteKey {
        SiteKey(
            self.0.last().map(|location| (Arc::as_ptr(&location.source).addr(), location.offset)),
        )
    }

    pub fn error(&self, message: impl fmt::Display) -> anyhow::Error {
        Failure { site: self.clone(), message: format!("{message:#}") }.into()
    }
}

/// Shows the innermost location that the user wrote.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.iter().rfind(|location| location.source.is_users).or(self.0.last()) {
            Some(location) => location.fmt(f),
            None => f.write_str("Tiltfile"),
        }
    }
}

#[derive(thiserror::Error)]
pub struct Failure {
    site: Site,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.site, self.message.trim_end())?;
        let locations = &self.site.0;
        if locations.len() > 1 {
            write!(f, "\nTraceback (most recent call last):")?;
        }
        let skipped = FRAMES_AT_EACH_END..locations.len().saturating_sub(FRAMES_AT_EACH_END);
        for (index, location) in locations.iter().enumerate() {
            if !skipped.contains(&index) {
                write!(f, "\n  {location}: {}", location.line_text())?;
            } else if index == skipped.start {
                write!(f, "\n  ... {} more", skipped.len())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub trait At<T> {
    /// Blames an error on a call, unless it has a place already.
    fn at(self, site: &Site) -> anyhow::Result<T>;
}

impl<T> At<T> for anyhow::Result<T> {
    fn at(self, site: &Site) -> Self {
        self.map_err(|error| if error.is::<Failure>() { error } else { site.error(error) })
    }
}

/// The error that unwinds an `exit()`.
#[derive(Debug, thiserror::Error)]
#[error("exit")]
pub struct Exit;

/// Turns the crate's error into an `anyhow` error, without its location.
pub fn from_crate<T>(result: starlark::Result<T>) -> anyhow::Result<T> {
    result.map_err(|error| match error.into_kind() {
        starlark::ErrorKind::Other(error) => error,
        kind => anyhow::anyhow!("{kind}"),
    })
}
