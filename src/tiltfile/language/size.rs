//! Refuses a value that is too large before it is made: running out of memory would end kilter.

use anyhow::{Result, ensure};
use starlark::{
    codemap::FileSpanRef,
    eval::{BeforeStmtFuncDyn, Evaluator},
    values::{Heap, Value},
};

use super::{Call, format::plain, universe::standard};

/// Of all that one file makes. Nothing is freed until it ends.
const MAX_BYTES: usize = 2 << 30;
/// What the crate checks by itself, every 1,000 steps. Its error has no line and replaces any other,
/// so this is more than one doubling past the limit.
pub const MAX_BYTES_IN_STATEMENT: usize = MAX_BYTES * 3;
/// What a list's item costs, with the copies that are made on the way.
const ITEM_BYTES: usize = 32;

/// Fails unless there is room for this many more bytes.
pub fn reserve(heap: Heap, bytes: usize) -> Result<()> {
    let fits = heap.allocated_bytes().saturating_add(bytes) <= MAX_BYTES;
    ensure!(
        fits,
        "this file's values would take more than the limit of 2 GiB. Discarded ones count, so in a \
         long loop, collect text in a list and join it"
    );
    Ok(())
}

/// The crate looks at memory too seldom to stop a loop that doubles a value.
pub struct BeforeEachStatement;

impl<'e> BeforeStmtFuncDyn<'e> for BeforeEachStatement {
    fn call(
        &mut self,
        _: FileSpanRef,
        _: bool,
        eval: &mut Evaluator<'_, '_, 'e>,
    ) -> starlark::Result<()> {
        Ok(reserve(eval.heap(), 0)?)
    }
}

/// `a * b`.
pub fn times<'v>(a: Value<'v>, b: Value<'v>, heap: Heap<'v>) -> Result<Value<'v>> {
    if let (repeated, None, _, Some(count @ 1..)) | (_, Some(count @ 1..), repeated, None) =
        (a, a.unpack_i32(), b, b.unpack_i32())
    {
        reserve(heap, bytes_of(repeated).saturating_mul(count as usize))?;
    }
    plain(a.mul(b, heap))
}

/// `list` and its like, which make a value of each item of a `range`.
pub fn collect<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let shortest = call.rest.iter().map(|it| bytes_of(*it)).min();
    reserve(call.heap, shortest.unwrap_or(0))?;
    standard(call, &call.rest, &call.named_rest)
}

/// Of a copy, which shares the items.
pub fn bytes_of(value: Value) -> usize {
    let length = || value.length().map_or(0, |length| length as usize);
    match value.unpack_str() {
        Some(text) => text.len(),
        None if value.get_type() == "bytes" => length(),
        None => length() * ITEM_BYTES,
    }
}
