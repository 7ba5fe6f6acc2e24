//! The methods of strings. Their positions count bytes.

use anyhow::{Context, Result};
use icu_properties::props::GeneralCategoryGroup as Group;
use itertools::Itertools;
use memchr::memmem;
use starlark::values::{
    Value,
    list::AllocList,
    tuple::{AllocTuple, TupleRef},
};

use super::{
    Builtin, Param,
    builtin::Positional,
    builtins,
    call::Operands,
    collections::collect,
    elements::{ElementKind, Elements},
    format::format,
    numbers::int,
    params,
    positions::between,
    text::{self, ByteString, characters, string, string_bytes},
    unicode::{self, is_cased, is_digit, is_letter, lower, title, upper},
    values::items,
};

const SEARCH: &[Param] = params! {(
    "part": ANY => "What to look for.",
    "start": INT | NONE = None => "Where to begin.",
    "end": INT | NONE = None => "Where to stop.",
)};
const SPLIT: &[Param] = params! {(
    "separator": STRING | NONE = None => "What lies between the parts. By default, any run of white space.",
    "most": INT = _ => "The greatest number of cuts to make.",
)};
const STRIP: &[Param] =
    params!(("characters": STRING = _ => "The characters to remove. By default, white space."));
const PART: &[Param] = params!(("part": STRING => "What to look for."));

/// The common ones come first, since a call searches the list.
pub static STRING_METHODS: &[Builtin] = builtins! {
    /// Fills each `{}`, `{0}` or `{name}` with an argument.
    function "format" (
        "*values": ANY => "The values for `{}` and `{0}`.",
        "**named": ANY => "The values for `{name}`.",
    ) -> "string" = format;
    /// Joins strings, with this one between them.
    positional "join" ("items": ANY => "The strings to join.") -> "string" = join;
    /// Cuts the string into parts, from the left.
    positional "split" SPLIT -> "list" = |o| on_any_bytes(o, split);
    /// Removes characters from both ends.
    positional "strip" STRIP -> "string" = |o| on_any_bytes(o, strip);
    /// Replaces one part with another, wherever it occurs.
    positional "replace" (
        "old": STRING => "What to look for.",
        "new": STRING => "What to put in its place.",
        "most": INT = _ => "The greatest number of replacements to make.",
    ) -> "string" = |o| on_any_bytes(o, replace);
    /// Says whether the string starts with a part, or with one of a tuple of parts.
    positional "startswith" SEARCH -> "bool" = |o| has_affix(o, <[u8]>::starts_with);
    /// Says whether the string ends with a part, or with one of a tuple of parts.
    positional "endswith" SEARCH -> "bool" = |o| has_affix(o, <[u8]>::ends_with);
    /// Gives the position of the first match, or -1.
    positional "find" SEARCH -> "int" = find;
    /// Puts every letter in lower case.
    positional "lower" () -> "string" = |o| recase(o, |_, c| lower(c));
    /// Puts every letter in upper case.
    positional "upper" () -> "string" = |o| recase(o, |_, c| upper(c));
    /// Makes the first character a capital, and puts the rest in lower case.
    positional "capitalize" () -> "string" = |o| {
        recase(o, |last, c| if last.is_none() { title(c) } else { lower(c) })
    };
    /// Gives the code of each character, for a loop.
    positional "codepoint_ords" () -> "iterable" = |o| elements(o, ElementKind::CharacterNumbers);
    /// Gives each character, for a loop.
    positional "codepoints" () -> "iterable" = |o| elements(o, ElementKind::Characters);
    /// Counts the matches that do not overlap.
    positional "count" SEARCH -> "int" = |o| match (searched(o)?.1, string_bytes(o[0])?) {
        (within, []) => o.give(characters(within).count() + 1),
        (within, part) => o.give(memmem::find_iter(within, part).count()),
    };
    /// Gives each byte as a number, for a loop.
    positional "elem_ords" () -> "iterable" = |o| elements(o, ElementKind::ByteNumbers);
    /// Gives each byte as a string, for a loop.
    positional "elems" () -> "iterable" = |o| elements(o, ElementKind::Bytes);
    /// Gives the position of the first match, and fails if there is none.
    positional "index" SEARCH -> "int" = find;
    /// Says whether the string holds only letters and digits, and at least one.
    positional "isalnum" () -> "bool" = |o| is_all(o, |c| is_letter(c) || is_digit(c));
    /// Says whether the string holds only letters, and at least one.
    positional "isalpha" () -> "bool" = |o| is_all(o, is_letter);
    /// Says whether the string holds only digits, and at least one.
    positional "isdigit" () -> "bool" = |o| is_all(o, is_digit);
    /// Says whether the string has letters, and all are in lower case.
    positional "islower" () -> "bool" = |o| has_case(o, lower);
    /// Says whether the string holds only white space, and is not empty.
    positional "isspace" () -> "bool" = |o| is_all(o, char::is_whitespace);
    /// Says whether each word has a capital first and nowhere else.
    positional "istitle" () -> "bool" = |o| o.give(is_title(string_bytes(o.this)?));
    /// Says whether the string has letters, and all are in upper case.
    positional "isupper" () -> "bool" = |o| has_case(o, upper);
    /// Removes characters from the start.
    positional "lstrip" STRIP -> "string" = |o| on_any_bytes(o, strip);
    /// Gives what lies before the first match, the match, and what lies after it.
    positional "partition" PART -> "tuple" = |o| on_any_bytes(o, partition);
    /// Removes a part from the start, if it is there.
    positional "removeprefix" PART -> "string" = |o| remove(o, <[u8]>::strip_prefix);
    /// Removes a part from the end, if it is there.
    positional "removesuffix" PART -> "string" = |o| remove(o, <[u8]>::strip_suffix);
    /// Gives the position of the last match, or -1.
    positional "rfind" SEARCH -> "int" = find;
    /// Gives the position of the last match, and fails if there is none.
    positional "rindex" SEARCH -> "int" = find;
    /// Gives what lies before the last match, the match, and what lies after it.
    positional "rpartition" PART -> "tuple" = |o| on_any_bytes(o, partition);
    /// Cuts the string into parts, from the right.
    positional "rsplit" SPLIT -> "list" = |o| on_any_bytes(o, split);
    /// Removes characters from the end.
    positional "rstrip" STRIP -> "string" = |o| on_any_bytes(o, strip);
    /// Cuts the string into lines.
    positional "splitlines" (
        "keep_ends": BOOL = False => "Whether each line keeps its line break.",
    ) -> "list" = |o| on_any_bytes(o, splitlines);
    /// Gives each word a capital first, and puts the rest in lower case.
    positional "title" () -> "string" = |o| {
        recase(o, |last, c| if last.is_some_and(is_cased) { lower(c) } else { title(c) })
    };
};

pub static BYTES_METHODS: &[Builtin] = builtins! {
    /// Gives each byte as a number, for a loop.
    positional "elems" () -> "iterable" = |o| {
        o.give(Elements::new(text::binary(o.this).unwrap_or_default(), ElementKind::OfBinary))
    };
};

fn elements<'v>(operands: &Operands<'v, '_>, kind: ElementKind) -> Result<Value<'v>> {
    operands.give(Elements::new(string_bytes(operands.this)?, kind))
}

/// Lets a method that works on characters pass over stray bytes, by way of their stand-ins.
fn on_any_bytes<'v>(operands: &Operands<'v, '_>, method: Positional) -> Result<Value<'v>> {
    if operands.this.unpack_str().is_some() {
        return method(operands);
    }
    let (mut operands, heap) = (*operands, operands.heap);
    operands.this = heap.alloc(&*crate::formats::text::from_bytes(string_bytes(operands.this)?));
    let result = method(&operands)?;
    let restore = |part: &Value| ByteString(part.to_str());
    Ok(match items(result) {
        Some(parts) if result.get_type() == "list" => {
            heap.alloc(AllocList(parts.iter().map(restore)))
        }
        Some(parts) => heap.alloc(AllocTuple(parts.iter().map(restore))),
        None => heap.alloc(restore(&result)),
    })
}

fn replace<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (old, new, limit) = (string(operands[0])?, string(operands[1])?, limit(operands.get(2))?);
    operands.give(string(operands.this)?.replacen(old, new, limit.unwrap_or(usize::MAX)))
}

/// A count, where a negative one sets no limit.
fn limit(count: Option<Value>) -> Result<Option<usize>> {
    Ok(count.map(int::<i64>).transpose()?.and_then(|count| count.try_into().ok()))
}

fn is_from_right(operands: &Operands) -> bool {
    operands.name.starts_with('r')
}

fn separator(value: Value<'_>) -> Result<&str> {
    Some(string(value)?).filter(|text| !text.is_empty()).context("the separator is empty")
}

fn join<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let parts: Vec<_> =
        collect(operands[0], operands.heap)?.into_iter().map(string_bytes).try_collect()?;
    Ok(text::from_bytes(&parts.join(string_bytes(operands.this)?), operands.heap))
}

fn split<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (text, limit) = (string(operands.this)?, limit(operands.get(1))?);
    if operands[0].is_none() {
        return operands.give(words(text, limit.unwrap_or(usize::MAX), is_from_right(operands)));
    }
    let separator = separator(operands[0])?;
    match limit {
        // Tilt finds the separators from the left, which matters where they overlap.
        Some(limit) if is_from_right(operands) => {
            let starts = text.match_indices(separator).map(|(at, _)| at).collect_vec();
            let end = starts.get(starts.len().saturating_sub(limit)).copied().unwrap_or(text.len());
            let rest = text[end..].split(separator).skip(1);
            operands.give(AllocList([&text[..end]].into_iter().chain(rest)))
        }
        _ => operands.give(AllocList(text.splitn(limit.map_or(usize::MAX, |n| n + 1), separator))),
    }
}

/// Past the limit, the rest is one word.
fn words(mut text: &str, limit: usize, is_from_right: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        text = if is_from_right { text.trim_end() } else { text.trim_start() };
        let cut = match is_from_right {
            _ if words.len() == limit => None,
            true => text.rsplit_once(char::is_whitespace).map(|(rest, word)| (word, rest)),
            false => text.split_once(char::is_whitespace),
        };
        let Some((word, rest)) = cut else { break };
        words.push(word);
        text = rest;
    }
    words.extend(Some(text).filter(|text| !text.is_empty()));
    if is_from_right {
        words.reverse();
    }
    words
}

fn splitlines<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let text = string(operands.this)?;
    match operands.get(0).map_or(Some(false), Value::unpack_bool).context("want a bool")? {
        true => operands.give(AllocList(text.split_inclusive('\n'))),
        false => operands.give(AllocList(text.split_terminator('\n'))),
    }
}

fn partition<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (text, separator) = (string(operands.this)?, separator(operands[0])?);
    let (found, otherwise) = match is_from_right(operands) {
        true => (text.rsplit_once(separator), ("", "", text)),
        false => (text.split_once(separator), (text, "", "")),
    };
    operands.give(found.map_or(otherwise, |(before, after)| (before, separator, after)))
}

fn strip<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (text, set) = (string(operands.this)?, operands.get(0).map_or(Ok(""), string)?);
    let goes = |c: char| if set.is_empty() { c.is_whitespace() } else { set.contains(c) };
    operands.give(match operands.name {
        "lstrip" => text.trim_start_matches(goes),
        "rstrip" => text.trim_end_matches(goes),
        _ => text.trim_matches(goes),
    })
}

fn remove<'v>(
    operands: &Operands<'v, '_>,
    strip: for<'a> fn(&'a [u8], &[u8]) -> Option<&'a [u8]>,
) -> Result<Value<'v>> {
    let rest = strip(string_bytes(operands.this)?, string_bytes(operands[0])?);
    Ok(rest.map_or(operands.this, |rest| text::from_bytes(rest, operands.heap)))
}

/// The part of the text that the second and third operands select, and where it begins.
fn searched<'v>(operands: &Operands<'v, '_>) -> Result<(usize, &'v [u8])> {
    let text = string_bytes(operands.this)?;
    between(operands[1], operands[2], text.len()).map(|part| (part.start, &text[part]))
}

fn find<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let ((start, within), part) = (searched(operands)?, string_bytes(operands[0])?);
    let search = if is_from_right(operands) { memmem::rfind } else { memmem::find };
    match search(within, part) {
        None if operands.name.ends_with("find") => operands.give(-1),
        found => operands.give(start + found.context("substring not found")?),
    }
}

fn has_affix<'v>(operands: &Operands<'v, '_>, has: fn(&[u8], &[u8]) -> bool) -> Result<Value<'v>> {
    let (within, single) = (searched(operands)?.1, [operands[0]]);
    let affixes = TupleRef::from_value(operands[0]).map_or(&single[..], TupleRef::content);
    let affixes = affixes.iter().map(|affix| string_bytes(*affix));
    operands.give(affixes.process_results(|mut all| all.any(|affix| has(within, affix)))?)
}

/// `convert` also gets the character that it gave last.
fn recase<'v>(
    operands: &Operands<'v, '_>,
    convert: fn(Option<char>, char) -> char,
) -> Result<Value<'v>> {
    let converted = characters(string_bytes(operands.this)?).scan(None, |last, c| {
        *last = Some(convert(*last, c));
        *last
    });
    operands.give(converted.collect::<String>())
}

fn is_all<'v>(operands: &Operands<'v, '_>, is: fn(char) -> bool) -> Result<Value<'v>> {
    operands.give(operands.this.to_bool() && characters(string_bytes(operands.this)?).all(is))
}

fn has_case<'v>(operands: &Operands<'v, '_>, convert: fn(char) -> char) -> Result<Value<'v>> {
    let text = operands.this.unpack_str().unwrap_or_default();
    operands.give(text.chars().any(is_cased) && text.chars().all(|c| convert(c) == c))
}

/// In Tilt, no capital outside ASCII can start a word.
fn is_title(text: &[u8]) -> bool {
    let (mut has_word, mut in_word) = (false, false);
    for c in characters(text) {
        let starts = c.is_ascii_uppercase() || unicode::is_in(Group::TitlecaseLetter, c);
        let continues = unicode::is_in(Group::LowercaseLetter, c);
        let is_misplaced = if starts { in_word } else { continues && !in_word };
        if is_misplaced || !starts && unicode::is_in(Group::UppercaseLetter, c) {
            return false;
        }
        in_word = starts || continues;
        has_word |= in_word;
    }
    has_word
}
