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
    Builtin,
    call::{Operands, Positional},
    collections::collect,
    elements::{ElementKind, Elements},
    format::format,
    numbers::int,
    positions::between,
    text::{self, ByteString, characters, string, string_bytes},
    unicode::{self, is_cased, is_digit, is_letter, lower, title, upper},
    values::items,
};

/// The common ones come first, since a call searches the list.
pub static STRING_METHODS: &[Builtin] = &[
    Builtin::function("format", "* **", format),
    Builtin::positional("join", 1..=1, join),
    Builtin::positional("split", 0..=2, |o| on_any_bytes(o, split)),
    Builtin::positional("strip", 0..=1, |o| on_any_bytes(o, strip)),
    Builtin::positional("replace", 2..=3, |o| on_any_bytes(o, replace)),
    Builtin::positional("startswith", 1..=3, |o| has_affix(o, <[u8]>::starts_with)),
    Builtin::positional("endswith", 1..=3, |o| has_affix(o, <[u8]>::ends_with)),
    Builtin::positional("find", 1..=3, find),
    Builtin::positional("lower", 0..=0, |o| recase(o, |_, c| lower(c))),
    Builtin::positional("upper", 0..=0, |o| recase(o, |_, c| upper(c))),
    Builtin::positional("capitalize", 0..=0, |o| {
        recase(o, |last, c| if last.is_none() { title(c) } else { lower(c) })
    }),
    Builtin::positional("codepoint_ords", 0..=0, |o| elements(o, ElementKind::CharacterNumbers)),
    Builtin::positional("codepoints", 0..=0, |o| elements(o, ElementKind::Characters)),
    Builtin::positional("count", 1..=3, |o| match (searched(o)?.1, string_bytes(o[0])?) {
        (within, []) => o.give(characters(within).count() + 1),
        (within, part) => o.give(memmem::find_iter(within, part).count()),
    }),
    Builtin::positional("elem_ords", 0..=0, |o| elements(o, ElementKind::ByteNumbers)),
    Builtin::positional("elems", 0..=0, |o| elements(o, ElementKind::Bytes)),
    Builtin::positional("index", 1..=3, find),
    Builtin::positional("isalnum", 0..=0, |o| is_all(o, |c| is_letter(c) || is_digit(c))),
    Builtin::positional("isalpha", 0..=0, |o| is_all(o, is_letter)),
    Builtin::positional("isdigit", 0..=0, |o| is_all(o, is_digit)),
    Builtin::positional("islower", 0..=0, |o| has_case(o, lower)),
    Builtin::positional("isspace", 0..=0, |o| is_all(o, char::is_whitespace)),
    Builtin::positional("istitle", 0..=0, |o| o.give(is_title(string_bytes(o.this)?))),
    Builtin::positional("isupper", 0..=0, |o| has_case(o, upper)),
    Builtin::positional("lstrip", 0..=1, |o| on_any_bytes(o, strip)),
    Builtin::positional("partition", 1..=1, |o| on_any_bytes(o, partition)),
    Builtin::positional("removeprefix", 1..=1, |o| remove(o, <[u8]>::strip_prefix)),
    Builtin::positional("removesuffix", 1..=1, |o| remove(o, <[u8]>::strip_suffix)),
    Builtin::positional("rfind", 1..=3, find),
    Builtin::positional("rindex", 1..=3, find),
    Builtin::positional("rpartition", 1..=1, |o| on_any_bytes(o, partition)),
    Builtin::positional("rsplit", 0..=2, |o| on_any_bytes(o, split)),
    Builtin::positional("rstrip", 0..=1, |o| on_any_bytes(o, strip)),
    Builtin::positional("splitlines", 0..=1, |o| on_any_bytes(o, splitlines)),
    Builtin::positional("title", 0..=0, |o| {
        recase(o, |last, c| if last.is_some_and(is_cased) { lower(c) } else { title(c) })
    }),
];

pub static BYTES_METHODS: &[Builtin] = &[Builtin::positional("elems", 0..=0, |o| {
    o.give(Elements::new(text::binary(o.this).unwrap_or_default(), ElementKind::OfBinary))
})];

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
