//! Compiles one pattern into a fixed path and a regular expression for the rest.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    str::Chars,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use parking_lot::Mutex;
use regex::bytes::{Regex, RegexBuilder};

use super::{below, clean};

/// As long as the longest path.
const MAX_BYTES: usize = 4096;

#[derive(Debug)]
pub struct Rule {
    /// The pattern began with `!`.
    pub is_exception: bool,
    /// The part before the first name with a wildcard.
    fixed: PathBuf,
    wildcard: Option<Wildcard>,
}

#[derive(Debug)]
struct Wildcard {
    source: String,
    /// Compiled when first needed. Most rules of a long list never are.
    regex: OnceLock<Arc<Regex>>,
    /// The stretches of plain text between its wildcards.
    literals: Vec<String>,
    /// How many names it spans, unless it has `**`.
    depth: Option<usize>,
}

impl Rule {
    pub fn new(base: &Path, pattern: &str) -> Result<Self> {
        ensure!(pattern != "!", "nothing follows the !");
        ensure!(pattern.len() <= MAX_BYTES, "it is longer than the limit of {MAX_BYTES} bytes");
        let (is_exception, pattern) =
            pattern.strip_prefix('!').map_or((false, pattern), |p| (true, p));
        let pattern = clean(Path::new(pattern));
        let is_plain = |name: &Component| {
            !name.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[\\".contains(byte))
        };
        let mut names = pattern.components();
        let fixed = clean(&base.join(names.take_while_ref(is_plain).collect::<PathBuf>()));
        let wildcard = match &*names.as_path().to_string_lossy() {
            "" => None,
            rest => {
                let (source, literals) = translate(rest)?;
                let depth = (!rest.contains("**")).then(|| names.count());
                Some(Wildcard { source, regex: OnceLock::new(), literals, depth })
            }
        };
        Ok(Self { is_exception, fixed, wildcard })
    }

    /// Every path that the rule matches contains each of these.
    pub fn literals(&self) -> impl Iterator<Item = &[u8]> {
        let between = self.wildcard.iter().flat_map(|wildcard| &wildcard.literals);
        between.map(String::as_bytes).chain([self.fixed.as_os_str().as_encoded_bytes()])
    }

    /// Whether the rule matches `path` or a folder above it.
    pub fn matches(&self, path: &Path) -> bool {
        below(&self.fixed, path).is_some_and(|rest| {
            self.wildcard.as_ref().is_none_or(|Wildcard { source, regex, .. }| {
                !rest.is_empty() && regex.get_or_init(|| compile(source)).is_match(rest)
            })
        })
    }

    /// Whether the rule may match something inside a folder that it does not match itself. A yes
    /// can be wrong, but a no cannot.
    pub fn may_match_below(&self, dir: &Path) -> bool {
        let reaches = |(rest, wildcard): (&[u8], &Wildcard)| {
            wildcard.depth.is_none_or(|depth| rest.split(|byte| *byte == b'/').count() < depth)
        };
        below(dir, &self.fixed).is_some()
            || below(&self.fixed, dir).zip(self.wildcard.as_ref()).is_some_and(reaches)
    }
}

/// Every resource repeats its Tiltfile's patterns, so each is compiled once.
fn compile(source: &str) -> Arc<Regex> {
    static COMPILED: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    let compile = || RegexBuilder::new(source).size_limit(usize::MAX).build();
    let regex = || compile().expect("a translated pattern is a valid expression").into();
    COMPILED.lock().entry(source.into()).or_insert_with(regex).clone()
}

/// The regular expression, and the stretches of plain text in it.
fn translate(pattern: &str) -> Result<(String, Vec<String>)> {
    // Byte by byte, since a name need not be text.
    const ANYTHING: &str = "(?s-u:.)*";
    let (mut regex, mut literals, mut literal) = (String::from("^"), Vec::new(), String::new());
    let mut chars = pattern.chars();
    while let Some(char) = chars.next() {
        match char {
            '*' if skip(&mut chars, '*') => {
                let is_folders = skip(&mut chars, '/');
                // Docker reads `**.go` as any path that ends in `.go`.
                let is_suffix =
                    !is_folders && regex == "^" && !chars.as_str().contains(['*', '?', '[']);
                regex += &match is_suffix || chars.as_str().is_empty() {
                    true => ANYTHING.into(),
                    false => format!("(?:{ANYTHING}/)?"),
                };
            }
            '*' => regex += "(?-u:[^/])*",
            '?' => regex += "[^/]",
            '[' => regex += &class(&mut chars)?,
            _ => {
                let char = unescaped(char, &mut chars)?;
                regex += &regex::escape(&char.to_string());
                literal.push(char);
                continue;
            }
        }
        literals.push(std::mem::take(&mut literal));
    }
    literals.push(literal);
    literals.retain(|literal| !literal.is_empty());
    Ok((regex + "(?:/|$)", literals))
}

/// Translates what follows a `[`, up to its `]`.
fn class(chars: &mut Chars) -> Result<String> {
    let mut class = String::from(if skip(chars, '^') { "[^/" } else { "[" });
    let member = |chars: &mut Chars| match chars.next() {
        None => bail!("a [ is never closed"),
        Some(char @ (']' | '-')) => bail!("{char} needs a backslash here"),
        Some(char) => unescaped(char, chars),
    };
    loop {
        let low = member(chars)?;
        let high = if skip(chars, '-') { member(chars)? } else { low };
        ensure!(low <= high, "the range {low}-{high} is backwards");
        class += &format!("{}-{}", low.escape_unicode(), high.escape_unicode());
        if skip(chars, ']') {
            return Ok(class + "]");
        }
    }
}

fn unescaped(char: char, chars: &mut Chars) -> Result<char> {
    if char == '\\' { chars.next().context("it ends in a backslash") } else { Ok(char) }
}

fn skip(chars: &mut Chars, wanted: char) -> bool {
    chars.as_str().starts_with(wanted) && chars.next().is_some()
}
