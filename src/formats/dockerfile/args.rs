//! `ARG`s and `ENV`s, and expanding them in the name of an image or a file.

use std::{collections::HashMap, str::Chars};

use anyhow::{Result, ensure};
use itertools::Itertools;
use parse_dockerfile::Instruction;

/// How deep `${A:-${B:-...}}` is followed.
const MAX_NESTING: usize = 32;
/// Far above any reference. It stops `ARG A=$A$A` from doubling without end.
const MAX_VALUE: usize = 4096;

/// Splits at white space outside quotes.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut escaped) = (None, false);
    let is_gap = move |c: char| {
        match quote {
            _ if std::mem::take(&mut escaped) => return false,
            None | Some('"') if c == '\\' => escaped = true,
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && c.is_whitespace()
    };
    line.split(is_gap).filter(|word| !word.is_empty())
}

/// The builder's own variables, as patterns of the paths that they can stand for.
const PLATFORM: [(&str, &str); 4] = [
    ("TARGETOS", "*"),
    ("TARGETARCH", "*"),
    ("TARGETVARIANT", "*"),
    ("TARGETPLATFORM", "linux/**"),
];

#[derive(Clone, Default)]
pub struct Args {
    /// `None` is a value that only the builder can work out.
    values: HashMap<String, Option<String>>,
    /// A base image that could not be read may set any other name.
    is_open: bool,
}

impl Args {
    pub fn given(build_args: &[(String, String)]) -> Self {
        let given = build_args.iter().filter(|(_, value)| !value.is_empty());
        let values = given.map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
        Self { values, is_open: false }
    }

    /// What a stage starts with: its image's `NAME=VALUE`s, if those are known.
    pub fn of_image(env: Option<&[String]>) -> Self {
        let pairs = env.into_iter().flatten().filter_map(|pair| pair.split_once('='));
        let values = pairs.map(|(name, value)| (name.into(), Some(value.into()))).collect();
        Self { values, is_open: env.is_none() }
    }

    /// Reads what follows `ARG` in a stage, where a name alone brings in its `global` value.
    pub fn declare_in_stage(&mut self, line: &str, given: &Self, global: &Self) {
        for name in words(line).filter(|word| !word.contains('=')) {
            let platform = PLATFORM.iter().find(|(known, _)| *known == name);
            let platform = platform.map(|(_, pattern)| Some(pattern.to_string()));
            let value = platform.or_else(|| global.values.get(name).cloned());
            self.values.extend(value.map(|value| (name.to_owned(), value)));
        }
        self.declare(line, given);
    }

    /// Reads what follows `ENV`: `A=1 B=2`, or `A 1`.
    pub fn set_env(&mut self, line: &str) {
        let pairs = match line.split_once(char::is_whitespace) {
            Some((name, value)) if !name.contains('=') => vec![(name, value.trim())],
            _ => words(line).filter_map(|word| word.split_once('=')).collect(),
        };
        let expanded = pairs.into_iter().map(|(name, value)| (name.into(), self.expand(value)));
        self.values.extend(expanded.collect_vec());
    }

    /// Reads what follows `ARG`. The values in `winners` beat its defaults.
    pub fn declare(&mut self, line: &str, winners: &Self) {
        for word in words(line) {
            let (name, default) = word.split_once('=').map_or((word, None), |(n, d)| (n, Some(d)));
            let winner = winners.values.get(name).cloned();
            if let Some(value) = winner.or_else(|| default.map(|default| self.expand(default))) {
                self.values.insert(name.to_owned(), value);
            }
        }
    }

    /// Reads what follows `ARG`, but changes no value that is already there.
    pub fn supplement(&mut self, line: &str) {
        for (name, default) in words(line).filter_map(|word| word.split_once('=')) {
            let value = self.expand(default);
            self.values.entry(name.to_owned()).or_insert(value);
        }
    }

    pub fn expand(&self, word: &str) -> Option<String> {
        self.expand_until(&mut word.chars(), 0)
    }

    /// Expands up to the end or, inside `${...}`, the closing brace.
    fn expand_until(&self, rest: &mut Chars, depth: usize) -> Option<String> {
        let mut text = String::new();
        while let Some(c) = rest.next() {
            match c {
                '}' if depth > 0 => return Some(text),
                '"' => {}
                '\'' => text.extend(rest.take_while(|c| *c != '\'')),
                '\\' => text.extend(rest.next()),
                '$' if depth < MAX_NESTING => text += &self.substitute(rest, depth)?,
                _ => text.push(c),
            }
            if text.len() > MAX_VALUE {
                return None;
            }
        }
        (depth == 0).then_some(text)
    }

    fn substitute(&self, rest: &mut Chars, depth: usize) -> Option<String> {
        let braced = rest.peeking_take_while(|c| *c == '{').count() > 0;
        let name: String = rest.peeking_take_while(|c| c.is_alphanumeric() || *c == '_').collect();
        let value = match self.values.get(&name) {
            Some(value) => Some(value.clone()?),
            None if self.is_open => return None,
            None if name.starts_with("TARGET") || name.starts_with("BUILD") => return None,
            None => None,
        };
        let (operator, value) = match if braced { rest.next()? } else { '}' } {
            '}' => return Some(value.unwrap_or_default()),
            ':' => (rest.next()?, value.filter(|value| !value.is_empty())),
            operator => (operator, value),
        };
        let word = self.expand_until(rest, depth + 1)?;
        match operator {
            '-' => Some(value.unwrap_or(word)),
            '+' => Some(value.map(|_| word).unwrap_or_default()),
            '?' => value,
            _ => None,
        }
    }
}

/// The text with a value written into each declaration of an `ARG`, as if it were a build arg.
///
/// Only the characters that `is_written` picks are there. Each stretch between them is left to a
/// build arg of its own, which is returned.
pub fn with_arg(
    text: &str,
    name: &str,
    value: &str,
    is_written: impl Fn(char) -> bool,
) -> Result<(String, Vec<(String, String)>)> {
    ensure!(!value.contains(['\n', '\r']), "its value has a line break");
    let (mut declaration, mut pieces) = (format!("{name}="), Vec::new());
    for (is_written, stretch) in &value.chars().chunk_by(|c| is_written(*c)) {
        let stretch: String = stretch.collect();
        if is_written {
            declaration += &format!("'{}'", stretch.replace('\'', r#"'"'"'"#));
        } else {
            let piece = format!("KILTER_{}_{}", name.replace(['.', '-'], "_"), pieces.len());
            declaration += &format!("\"${{{piece}}}\"");
            pieces.push((piece, stretch));
        }
    }
    let names = pieces.iter().map(|(piece, _)| piece).join(" ");
    let lead = if pieces.is_empty() { names } else { names + "\nARG " };

    let mut text = text.trim_start_matches('\u{feff}').to_owned();
    let declares = |word: &str| word.split('=').next() == Some(name);
    let mut edits = Vec::new();
    for instruction in parse_dockerfile::parse_iter(&super::parsable(&text))? {
        if let Instruction::Arg(arg) = instruction?
            && words(&arg.arguments.value).any(declares)
        {
            let mut new =
                words(&arg.arguments.value).map(|w| if declares(w) { &declaration } else { w });
            edits.push((arg.arguments.span.clone(), format!("{lead}{}", new.join(" "))));
        }
    }
    ensure!(!edits.is_empty(), "the Dockerfile has no `ARG {name}`");
    edits.into_iter().rev().for_each(|(span, new)| text.replace_range(span, &new));
    Ok((text, pieces))
}
