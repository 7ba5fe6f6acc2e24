//! Methods and indexing, where Tilt's differ from the crate's.
//!
//! Tilt counts text in bytes. So does this, but a character is never split: it belongs to the
//! position of its first byte.

use std::fmt;

use allocative::Allocative;
use anyhow::{Context, Result};
use starlark::{
    starlark_complex_value,
    values::{
        Coerce, Freeze, Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace, Value,
        ValueLifetimeless, ValueLike, list::AllocList, starlark_value,
    },
};

use super::{
    Arg, Builtin, Call,
    format::{format, plain},
    size,
};

static LIST_POP: Builtin = Builtin::function("pop", "| index", pop);

static TEXT_METHODS: &[Builtin] = &[
    Builtin::function("codepoints", "", |c| c.give(AllocList(text(c).chars()))),
    Builtin::function("codepoint_ords", "", |c| c.give(AllocList(text(c).chars().map(u32::from)))),
    Builtin::function("elem_ords", "", |c| c.give(AllocList(text(c).bytes().map(u32::from)))),
    Builtin::function("format", "* **", |c| c.give(format(text(c), &c.rest, &c.named_rest)?)),
    Builtin::function("join", "iterable", join),
    Builtin::function("replace", "old new | count", replace),
    Builtin::function("lstrip", "| chars", strip),
    Builtin::function("rstrip", "| chars", strip),
    Builtin::function("splitlines", "| keepends", splitlines),
    Builtin::function("strip", "| chars", strip),
    Builtin::function("count", SEARCH, |c| {
        c.give(searched(c)?.1.matches(&c.arg("sub").str()?).count())
    }),
    Builtin::function("find", SEARCH, find),
    Builtin::function("rfind", SEARCH, find),
    Builtin::function("index", SEARCH, find),
    Builtin::function("rindex", SEARCH, find),
];
const SEARCH: &str = "sub | start end";

pub fn is_adapted(name: &str) -> bool {
    TEXT_METHODS.iter().chain([&LIST_POP]).any(|method| method.name == name)
}

/// `value.name`.
pub fn method<'v>(value: Value<'v>, name: Value<'v>, heap: Heap<'v>) -> Result<Value<'v>> {
    let name = name.unpack_str().unwrap_or_default();
    let adapted = match value.get_type() {
        "string" => TEXT_METHODS.iter().find(|method| method.name == name),
        "list" => Some(&LIST_POP).filter(|method| method.name == name),
        _ => None,
    };
    match adapted {
        Some(method) => Ok(heap.alloc(method.bound(value))),
        None => plain(value.get_attr_error(name, heap)),
    }
}

fn pop<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let index = call.arg("index").optional(|index| index.int())?.unwrap_or(-1);
    let index = if index < 0 { index + plain(call.this.length())? } else { index };
    let original = plain(call.this.get_attr_error("pop", call.heap))?;
    plain(call.eval.invoke(original, &[call.heap.alloc(index)], &[]))
}

fn text<'v>(call: &Call<'v, '_>) -> &'v str {
    call.this.unpack_str().unwrap_or_default()
}

fn replace<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let count =
        call.arg("count").optional(Arg::int::<i64>)?.and_then(|count| count.try_into().ok());
    let (old, new, count) =
        (call.arg("old").str()?, call.arg("new").str()?, count.unwrap_or(usize::MAX));
    let added = text(call).matches(&old).take(count).count() * new.len();
    size::reserve(call.heap, text(call).len() + added)?;
    call.give(text(call).replacen(&old, &new, count))
}

fn join<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let part = |item: Value<'v>| {
        item.unpack_str().with_context(|| format!("got {}, want string", item.get_type()))
    };
    let items = plain(call.arg("iterable").any().iterate(call.heap))?;
    let parts = items.map(part).collect::<Result<Vec<_>>>()?;
    size::reserve(call.heap, parts.iter().map(|part| part.len() + text(call).len()).sum())?;
    call.give(parts.join(text(call)))
}

fn splitlines<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    match call.arg("keepends").bool()? {
        true => call.give(AllocList(text(call).split_inclusive('\n'))),
        false => call.give(AllocList(text(call).split_terminator('\n'))),
    }
}

fn strip<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let chars = call.arg("chars").filled_str()?;
    let goes = |c: char| chars.as_ref().map_or(c.is_whitespace(), |chars| chars.contains(c));
    call.give(match call.builtin.name {
        "lstrip" => text(call).trim_start_matches(goes),
        "rstrip" => text(call).trim_end_matches(goes),
        _ => text(call).trim_matches(goes),
    })
}

/// The part of the text that `start` and `end` select, and where it begins.
fn searched<'v>(call: &Call<'v, '_>) -> Result<(usize, &'v str)> {
    let bound = |name| call.arg(name).or_none().optional(|bound| bound.int());
    Ok(between(text(call), bound("start")?, bound("end")?))
}

fn between(text: &str, start: Option<i32>, end: Option<i32>) -> (usize, &str) {
    let position = |index: i32| {
        let size = index.unsigned_abs() as usize;
        text.ceil_char_boundary(if index < 0 { text.len().saturating_sub(size) } else { size })
    };
    let start = start.map_or(0, position);
    (start, text.get(start..end.map_or(text.len(), position)).unwrap_or_default())
}

fn find<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let ((start, within), sub) = (searched(call)?, call.arg("sub").str()?);
    let found =
        if call.builtin.name.starts_with('r') { within.rfind(&sub) } else { within.find(&sub) };
    match found {
        None if call.builtin.name.ends_with("find") => call.give(-1),
        _ => call.give(start + found.context("substring not found")?),
    }
}

/// What to index or slice in place of the value.
pub fn indexed<'v>(value: Value<'v>, _: Value<'v>, heap: Heap<'v>) -> Result<Value<'v>> {
    Ok(if value.unpack_str().is_some() { heap.alloc(ByteIndexedGen(value)) } else { value })
}

#[derive(Debug, Trace, Freeze, Coerce, ProvidesStaticType, NoSerialize, Allocative)]
#[repr(C)]
struct ByteIndexedGen<V: ValueLifetimeless>(V);
starlark_complex_value!(ByteIndexed);

impl<'v, V: ValueLike<'v>> ByteIndexedGen<V> {
    fn text(&self) -> &'v str {
        self.0.to_value().unpack_str().unwrap_or_default()
    }
}

impl<'v, V: ValueLike<'v>> fmt::Display for ByteIndexedGen<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.text())
    }
}

#[starlark_value(type = "string")]
impl<'v, V: ValueLike<'v>> StarlarkValue<'v> for ByteIndexedGen<V>
where
    Self: ProvidesStaticType<'v>,
{
    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        let length = self.text().len() as i32;
        let position = index.unpack_i32().filter(|index| (-length..length).contains(index));
        let position =
            position.with_context(|| format!("index {index} is out of range"))?.rem_euclid(length);
        Ok(heap.alloc(between(self.text(), Some(position), Some(position + 1)).1))
    }

    fn slice(
        &self,
        start: Option<Value<'v>>,
        end: Option<Value<'v>>,
        step: Option<Value<'v>>,
        heap: Heap<'v>,
    ) -> starlark::Result<Value<'v>> {
        let [start, end, step] =
            [start, end, step].map(|bound| bound.filter(|bound| !bound.is_none()));
        if step.is_some() {
            return self.0.to_value().slice(start, end, step, heap);
        }
        let bound = |bound: Option<Value>| {
            let int =
                |bound: Value| bound.unpack_i32().with_context(|| format!("invalid index {bound}"));
            bound.map(int).transpose()
        };
        Ok(heap.alloc(between(self.text(), bound(start)?, bound(end)?).1))
    }
}
