//! Methods and indexing, where Tilt's differ from the crate's.
//!
//! Tilt counts text in bytes. So does this, but a character is never split: it belongs to the
//! position of its first byte.

use std::fmt;

use allocative::Allocative;
use anyhow::{Context, Result};
use starlark::{
    starlark_simple_value,
    values::{
        Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value, list::AllocList,
        starlark_value,
    },
};

use super::{Builtin, Call, format::plain, to_str};

static LIST_POP: Builtin = Builtin::function("pop", "| index", pop);

static TEXT_METHODS: [Builtin; 11] = [
    Builtin::function("codepoints", "", |c| c.give(AllocList(text(c).chars()))),
    Builtin::function("codepoint_ords", "", |c| c.give(AllocList(text(c).chars().map(u32::from)))),
    Builtin::function("elem_ords", "", |c| c.give(AllocList(text(c).bytes().map(u32::from)))),
    Builtin::function("format", "* **", format),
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

/// `value.name`.
pub fn method<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (value, name) = (call.arg("value").any(), call.arg("name").str()?);
    let adapted = match value.get_type() {
        "string" => TEXT_METHODS.iter().find(|method| method.name == name),
        "list" => Some(&LIST_POP).filter(|method| method.name == name),
        _ => None,
    };
    match adapted {
        Some(method) => call.give(method.bound(value)),
        None => plain(value.get_attr_error(&name, call.heap)),
    }
}

/// Calls the crate's own method of the same name.
fn original<'v>(
    call: &Call<'v, '_>,
    args: &[Value<'v>],
    named: &[(&str, Value<'v>)],
) -> Result<Value<'v>> {
    let method = plain(call.this.get_attr_error(call.builtin.name, call.heap))?;
    plain(call.eval.invoke(method, args, named))
}

fn pop<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let index = call.arg("index").optional(|index| index.int())?.unwrap_or(-1);
    let index = if index < 0 { index + plain(call.this.length())? } else { index };
    original(call, &[call.heap.alloc(index)], &[])
}

fn text<'v>(call: &Call<'v, '_>) -> &'v str {
    call.this.unpack_str().unwrap_or_default()
}

fn format<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let spelled = |value: Value<'v>| match value.get_type() {
        "list" | "tuple" | "dict" | "set" | "struct" if !text(call).contains("!r") => {
            call.heap.alloc(to_str(value))
        }
        _ => value,
    };
    let args: Vec<_> = call.rest.iter().copied().map(spelled).collect();
    let named: Vec<_> =
        call.named_rest.iter().map(|&(name, value)| (name, spelled(value))).collect();
    original(call, &args, &named)
}

fn splitlines<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    match call.arg("keepends").bool()? {
        true => call.give(AllocList(text(call).split_inclusive('\n'))),
        false => call.give(AllocList(text(call).split_terminator('\n'))),
    }
}

fn strip<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    call.give(match call.arg("chars").filled_str()? {
        Some(chars) => text(call).trim_matches(|c| chars.contains(c)),
        None => text(call).trim(),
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
pub fn indexed<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let value = call.arg("value").any();
    match value.unpack_str() {
        Some(text) if !text.is_ascii() => call.give(ByteIndexed(text.into())),
        _ => Ok(value),
    }
}

#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
struct ByteIndexed(String);
starlark_simple_value!(ByteIndexed);

impl fmt::Display for ByteIndexed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[starlark_value(type = "string")]
impl<'v> StarlarkValue<'v> for ByteIndexed {
    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        let length = self.0.len() as i32;
        let position = index.unpack_i32().filter(|index| (-length..length).contains(index));
        let position =
            position.with_context(|| format!("invalid index {index}"))?.rem_euclid(length);
        Ok(heap.alloc(between(&self.0, Some(position), Some(position + 1)).1))
    }

    fn slice(
        &self,
        start: Option<Value<'v>>,
        end: Option<Value<'v>>,
        step: Option<Value<'v>>,
        heap: Heap<'v>,
    ) -> starlark::Result<Value<'v>> {
        if step.is_some() {
            return heap.alloc(self.0.as_str()).slice(start, end, step, heap);
        }
        let bound = |bound: Option<Value>| {
            let int =
                |bound: Value| bound.unpack_i32().with_context(|| format!("invalid index {bound}"));
            bound.filter(|bound| !bound.is_none()).map(int).transpose()
        };
        Ok(heap.alloc(between(&self.0, bound(start)?, bound(end)?).1))
    }
}
