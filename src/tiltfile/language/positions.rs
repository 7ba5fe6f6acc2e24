//! Turns an index, or the bounds of a slice, into positions in a sequence of a known length.

use anyhow::{Context, Result};
use starlark::values::Value;

use super::numbers;

/// A negative index counts from the end.
fn offset(index: Value, length: usize) -> Result<i64> {
    let index = i64::from(numbers::int::<i32>(index).context("index")?);
    Ok(if index < 0 { index + length as i64 } else { index })
}

pub fn position(index: Value, length: usize) -> Result<usize> {
    let position = usize::try_from(offset(index, length)?).ok().filter(|at| *at < length);
    position.with_context(|| format!("index {index} is out of range for a length of {length}"))
}

pub fn bound(index: Value, length: usize, default: i64) -> Result<i64> {
    if index.is_none() { Ok(default) } else { offset(index, length) }
}

/// What `[start:end]` selects.
pub fn between(start: Value, end: Value, length: usize) -> Result<std::ops::Range<usize>> {
    let last = length as i64;
    let start = bound(start, length, 0)?.clamp(0, last);
    Ok(start as usize..bound(end, length, last)?.clamp(start, last) as usize)
}
