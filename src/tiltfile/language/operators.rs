//! What a translated program calls in place of the crate's operators.

use std::{borrow::Cow, cmp::Ordering, fmt};

use allocative::Allocative;
use anyhow::{Context, Result, bail, ensure};
use starlark::{
    starlark_simple_value,
    values::{
        Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value,
        dict::{AllocDict, DictRef},
        list::ListRef,
        starlark_value,
    },
};

use super::{
    Builtin,
    call::{Function, Operands},
    collections::entries,
    compare::{equal, find, is_ordered, key},
    failure::from_crate,
    format::percent,
    growing, methods, names,
    numbers::{self, arithmetic},
    sequences,
    text::{self, ByteString},
    values,
};

pub static OPERATORS: &[Builtin] = &[
    Builtin::operator("kilter__add", add),
    Builtin::operator("kilter__add_to", add_to),
    Builtin::operator("kilter__subtract", |o| arithmetic(o, Value::sub)),
    Builtin::operator("kilter__multiply", multiply),
    Builtin::operator("kilter__divide", numbers::divide),
    Builtin::operator("kilter__floor_divide", |o| arithmetic(o, Value::floor_div)),
    Builtin::operator("kilter__percent", |o| match o[0].unpack_str() {
        Some(template) => percent(template, o[1], o.heap),
        None if text::as_bytes(o[0]).is_some() => bail!("the template is not UTF-8"),
        None => numbers::remainder(o),
    }),
    Builtin::operator("kilter__shift_left", numbers::shift_left),
    Builtin::operator("kilter__shift_right", numbers::shift_right),
    Builtin::operator("kilter__equal", |o| o.give(equal(o[0], o[1])?)),
    Builtin::operator("kilter__not_equal", |o| o.give(!equal(o[0], o[1])?)),
    Builtin::operator("kilter__less", |o| is_ordered(o, Ordering::is_lt)),
    Builtin::operator("kilter__greater", |o| is_ordered(o, Ordering::is_gt)),
    Builtin::operator("kilter__at_most", |o| is_ordered(o, Ordering::is_le)),
    Builtin::operator("kilter__at_least", |o| is_ordered(o, Ordering::is_ge)),
    Builtin::operator("kilter__is_in", |o| o.give(is_in(o[0], o[1])?)),
    Builtin::operator("kilter__index", sequences::index),
    Builtin::operator("kilter__slice", sequences::slice),
    Builtin::operator("kilter__word", |o| o.give(ByteString(text::string(o[0])?.into()))),
    Builtin::operator("kilter__key", |o| key(o[0])),
    Builtin::operator("kilter__attribute", |o| {
        methods::required(o[0], text::string(o[1])?, o.heap)
    }),
    // The crate skips a loop over a constant '', where Tilt fails.
    Builtin::operator("kilter__iterated", |o| {
        ensure!(o[0].unpack_str().is_none(), "a string cannot be looped over: use its elems()");
        Ok(o[0])
    }),
    // What follows `**` in a call, and in a function's parameters.
    Builtin::operator("kilter__passed", |o| renamed(o, names::escape)),
    Builtin::operator("kilter__received", |o| renamed(o, names::unescape)),
    Builtin::operator("kilter__grow", |o| growing::grow(o, add)),
    Builtin::operator("kilter__grow_in", |o| growing::grow(o, add_to)),
    Builtin::operator("kilter__read", |o| Ok(growing::read(o[0], o.heap))),
    // The argument of whatever is named `len`. The builtin needs no copy of growing text.
    Builtin::operator("kilter__measured", |o| match Function::from_value(o[0]) {
        Some(function) if function.name() == "len" => Ok(o[1]),
        _ => Ok(growing::read(o[1], o.heap)),
    }),
];

fn add<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    ensure!(text::binary(operands[0]).is_none(), "bytes cannot be added to");
    arithmetic(operands, Value::add)
}

/// `+=`, which extends a list in place.
fn add_to<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    match ListRef::from_value(operands[0]) {
        Some(_) => {
            operands.call_crate_method(operands[0], "extend", &[operands[1]]).map(|_| operands[0])
        }
        None => add(operands),
    }
}

fn multiply<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    // The crate takes no count past 32 bits, even of nothing.
    for (repeated, count) in [(operands[0], operands[1]), (operands[1], operands[0])] {
        let is_sequence = || matches!(repeated.get_type(), "string" | "bytes" | "list" | "tuple");
        if !repeated.to_bool() && is_sequence() && count.get_type() == "int" {
            return from_crate(repeated.mul(operands.heap.alloc(0), operands.heap));
        }
    }
    arithmetic(operands, Value::mul)
}

fn is_in<'v>(item: Value<'v>, all: Value<'v>) -> Result<bool> {
    if let Some(items) = values::items(all) {
        Ok(find(items, item)?.is_some())
    } else if let Some(bytes) = text::as_bytes(all) {
        text::contains(bytes, item)
    } else if let Some(dict) = DictRef::from_value(all) {
        // What cannot be a key is not in a dict, though for a set it is an error.
        Ok(dict.get(key(item)?).is_ok_and(|found| found.is_some()))
    } else {
        from_crate(all.is_in(if all.get_type() == "set" { key(item)? } else { item }))
    }
}

/// A mapping as a dict, with other names for its keys.
fn renamed<'v>(operands: &Operands<'v, '_>, rename: fn(&str) -> Cow<str>) -> Result<Value<'v>> {
    let problem = || format!("got {} after **, want a mapping", operands[0].get_type());
    let entries = entries(operands[0], operands.heap)?.with_context(problem)?;
    let entry = |(name, value): (Value<'v>, _)| match name.unpack_str().map(rename) {
        Some(Cow::Owned(name)) => (operands.heap.alloc(name), value),
        _ => (name, value),
    };
    operands.give(AllocDict(entries.into_iter().map(entry)))
}

/// What `while` loops over.
#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Forever;
starlark_simple_value!(Forever);

impl fmt::Display for Forever {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("forever")
    }
}

// The iteration methods are unsafe to call, not to write: these hold no state to misuse.
#[starlark_value(type = "forever")]
impl<'v> StarlarkValue<'v> for Forever {
    unsafe fn iterate(&self, me: Value<'v>, _heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(me)
    }

    unsafe fn iter_next(&self, _index: usize, _heap: Heap<'v>) -> Option<Value<'v>> {
        Some(Value::new_none())
    }

    unsafe fn iter_stop(&self) {}
}
