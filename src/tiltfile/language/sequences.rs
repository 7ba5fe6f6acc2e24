//! Indexes, slices and ranges.

use std::fmt;

use allocative::Allocative;
use anyhow::{Context, Result, bail, ensure};
use starlark::{
    starlark_simple_value,
    values::{
        Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value,
        list::{AllocList, ListRef},
        starlark_value,
        tuple::{AllocTuple, TupleRef},
    },
};

use super::{
    call::Operands,
    compare::key,
    elements::Elements,
    failure::from_crate,
    numbers,
    positions::{between, bound, position},
    text,
    values::items,
};

pub fn length(value: Value) -> Result<usize> {
    match (text::as_bytes(value), Range::from_value(value)) {
        (Some(bytes), _) => Ok(bytes.len()),
        (_, Some(range)) => Ok(range.len()),
        _ if let Some(elements) = Elements::from_value(value) => elements.count(),
        _ => Ok(from_crate(value.length())? as usize),
    }
}

pub fn index<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (owner, index, heap) = (operands[0], operands[1], operands.heap);
    Ok(if let Some(items) = items(owner) {
        items[position(index, items.len())?]
    } else if let Some(bytes) = text::as_bytes(owner) {
        text::from_bytes(&[bytes[position(index, bytes.len())?]], heap)
    } else if let Some(bytes) = text::binary(owner) {
        heap.alloc(vec![bytes[position(index, bytes.len())?]])
    } else {
        // The crate would take `list[int]` for a type.
        ensure!(owner.get_type() != "function", "a function has no index");
        from_crate(owner.at(key(index)?, heap))?
    })
}

pub fn slice<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (owner, heap) = (operands[0], operands.heap);
    let selected = |length| Range::selected(operands[1], operands[2], operands[3], length);
    Ok(if let Some(bytes) = text::as_bytes(owner) {
        text::from_bytes(&selected(bytes.len())?.pick(bytes), heap)
    } else if let Some(bytes) = text::binary(owner) {
        heap.alloc(selected(bytes.len())?.pick(bytes))
    } else if let Some(list) = ListRef::from_value(owner) {
        heap.alloc(AllocList(selected(list.len())?.pick(list.content())))
    } else if let Some(tuple) = TupleRef::from_value(owner) {
        heap.alloc(AllocTuple(selected(tuple.len())?.pick(tuple.content())))
    } else if let Some(range) = Range::from_value(owner) {
        let part = selected(range.len())?;
        let step = i128::from(range.step) * i128::from(part.step);
        heap.alloc(Range::new(range.item(part.start), range.item(part.stop), step)?)
    } else {
        bail!("{} cannot be sliced", owner.get_type())
    })
}

/// What `range()` gives. The crate's own range has only 32 bits.
#[derive(Debug, ProvidesStaticType, NoSerialize, Allocative)]
pub struct Range {
    start: i64,
    stop: i64,
    step: i64,
}
starlark_simple_value!(Range);

impl Range {
    pub fn new(start: i128, stop: i128, step: i128) -> Result<Self> {
        ensure!(step != 0, "the step must not be zero");
        let fit = |number: i128| i64::try_from(number).ok().filter(|number| *number != i64::MIN);
        let range = || Some(Self { start: fit(start)?, stop: fit(stop)?, step: fit(step)? });
        fit(stop - start).and_then(|_| range()).context("this range does not fit in 64 bits")
    }

    /// The positions that `[start:end:step]` selects.
    fn selected(start: Value, end: Value, step: Value, length: usize) -> Result<Self> {
        let step = if step.is_none() { 1 } else { numbers::int::<i32>(step).context("step")? };
        if step >= 0 {
            let part = between(start, end, length)?;
            return Self::new(part.start as i128, part.end as i128, step.into());
        }
        let last = length as i64 - 1;
        let end = bound(end, length, -1)?.max(-1);
        Self::new(bound(start, length, last)?.min(last).max(end).into(), end.into(), step.into())
    }

    fn pick<T: Copy>(&self, items: &[T]) -> Vec<T> {
        match self.step {
            1 => items[self.start as usize..self.stop as usize].into(),
            _ => (0..self.len()).map(|at| items[self.item(at as i64) as usize]).collect(),
        }
    }

    fn item(&self, index: i64) -> i128 {
        i128::from(self.start) + i128::from(index) * i128::from(self.step)
    }

    fn len(&self) -> usize {
        let distance = (self.stop - self.start) * self.step.signum();
        (distance.max(0) as u64).div_ceil(self.step.unsigned_abs()) as usize
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self { start: 0, stop, step: 1 } => write!(f, "range({stop})"),
            Self { start, stop, step: 1 } => write!(f, "range({start}, {stop})"),
            Self { start, stop, step } => write!(f, "range({start}, {stop}, {step})"),
        }
    }
}

// The iteration methods are unsafe to call, not to write: these hold no state to misuse.
#[starlark_value(type = "range")]
impl<'v> StarlarkValue<'v> for Range {
    fn to_bool(&self) -> bool {
        self.len() > 0
    }

    /// The crate asks for this to unpack it.
    fn length(&self) -> starlark::Result<i32> {
        Ok(self.len().try_into().context("this range is too long")?)
    }

    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(heap.alloc(self.item(position(index, self.len())? as i64) as i64))
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        let essence = |range: &Self| {
            let length = range.len();
            (length, (length > 0).then_some(range.start), (length > 1).then_some(range.step))
        };
        Ok(Self::from_value(other).map(essence) == Some(essence(self)))
    }

    /// Tilt drops a float's fraction here, and finds no number past 32 bits.
    fn is_in(&self, number: Value<'v>) -> starlark::Result<bool> {
        let Ok(number) = i32::try_from(numbers::truncated(number)?) else { return Ok(false) };
        let (distance, step) = (i128::from(number) - i128::from(self.start), i128::from(self.step));
        Ok(distance % step == 0 && (0..self.len() as i128).contains(&(distance / step)))
    }

    unsafe fn iterate(&self, me: Value<'v>, _heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(me)
    }

    unsafe fn iter_size_hint(&self, index: usize) -> (usize, Option<usize>) {
        let left = self.len().saturating_sub(index);
        (left, Some(left))
    }

    unsafe fn iter_next(&self, index: usize, heap: Heap<'v>) -> Option<Value<'v>> {
        let item = self.start.checked_add(self.step.checked_mul(index as i64)?)?;
        let is_inside = if self.step > 0 { item < self.stop } else { item > self.stop };
        is_inside.then(|| heap.alloc(item))
    }

    unsafe fn iter_stop(&self) {}
}
