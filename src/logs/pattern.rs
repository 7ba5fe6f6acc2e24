//! A search of the log.

use regex::bytes::{Regex, RegexBuilder};

/// What the user typed, ready to match. It ignores case unless it has a capital.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub typed: String,
    pub is_regex: bool,
    pub regex: Regex,
    pub negated: bool,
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
