//! Equality and order. The crate rounds an int to compare it with a float, and cannot order sets.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use num_bigint::BigInt;
use num_traits::FromPrimitive;
use starlark::values::{Heap, Value, dict::DictRef, tuple::TupleRef};

use super::{
    Record,
    call::Operands,
    failure::from_crate,
    format::MAX_DEPTH,
    numbers::{approximated, as_big, as_float},
    text,
    values::items,
};

pub fn equal<'v>(a: Value<'v>, b: Value<'v>) -> Result<bool> {
    equal_at(a, b, 0)
}

fn deeper(depth: usize) -> Result<usize> {
    ensure!(depth < MAX_DEPTH, "these values nest deeper than the limit of {MAX_DEPTH}");
    Ok(depth + 1)
}

fn equal_at<'v>(a: Value<'v>, b: Value<'v>, depth: usize) -> Result<bool> {
    if a.unpack_str().is_some() || a.unpack_i32().is_some() || a.is_none() {
        return from_crate(a.equals(b));
    } else if a.get_type() != b.get_type() {
        return Ok(int_and_float(a, b) == Some(Ordering::Equal));
    }
    if let (Some(a), Some(b)) = (items(a), items(b)) {
        return Ok(a.len() == b.len() && first_difference(a, b, depth)?.is_none());
    }
    if let (Some(a), Some(b)) = (DictRef::from_value(a), DictRef::from_value(b)) {
        let pairs = a.iter_hashed().map(|(key, item)| Some((item, b.get_hashed(key)?)));
        let pairs: Option<(Vec<_>, Vec<_>)> = pairs.collect();
        let Some((ours, theirs)) = pairs.filter(|_| a.len() == b.len()) else { return Ok(false) };
        return Ok(first_difference(&ours, &theirs, depth)?.is_none());
    }
    match (from_crate(a.equals(b))?, Record::from_value(a), Record::from_value(b)) {
        (true, Some(a), Some(b)) => Ok(first_difference(a.values(), b.values(), depth)?.is_none()),
        (is_equal, ..) => Ok(is_equal),
    }
}

fn first_difference<'v>(
    a: &[Value<'v>],
    b: &[Value<'v>],
    depth: usize,
) -> Result<Option<(Value<'v>, Value<'v>)>> {
    for (&a, &b) in a.iter().zip(b) {
        if !equal_at(a, b, deeper(depth)?)? {
            return Ok(Some((a, b)));
        }
    }
    Ok(None)
}

pub fn find<'v>(items: &[Value<'v>], wanted: Value<'v>) -> Result<Option<usize>> {
    items.iter().map(|item| equal(*item, wanted)).process_results(|mut all| all.position(|is| is))
}

/// `None` unless one is an int and the other a float. As in Tilt, NaN is above every number.
fn int_and_float(a: Value, b: Value) -> Option<Ordering> {
    let order = |int: Value, float: Value| {
        let (float, int) = (as_float(float)?, as_big(int)?);
        Some(match BigInt::from_f64(float.floor()) {
            Some(floor) if floor == int && float.fract() != 0.0 => Ordering::Less,
            Some(floor) => int.cmp(&floor),
            None if float < 0.0 => Ordering::Greater,
            None => Ordering::Less,
        })
    };
    order(a, b).or_else(|| order(b, a).map(Ordering::reverse))
}

/// `None` for two sets of which neither holds the other.
fn order<'v>(a: Value<'v>, b: Value<'v>, heap: Heap<'v>) -> Result<Option<Ordering>> {
    if let (Some(a), Some(b)) = (a.unpack_i32(), b.unpack_i32()) {
        return Ok(Some(a.cmp(&b)));
    } else if let (Some(a), Some(b)) = (text::as_bytes(a), text::as_bytes(b)) {
        return Ok(Some(a.cmp(b)));
    }
    match (a.get_type(), b.get_type()) {
        ("int", "float") | ("float", "int") => Ok(int_and_float(a, b)),
        ("int", "int") | ("float", "float") | ("bool", "bool") | ("bytes", "bytes") => {
            from_crate(a.compare(b)).map(Some)
        }
        ("list", "list") | ("tuple", "tuple") => {
            let (a, b) = (items(a).unwrap_or_default(), items(b).unwrap_or_default());
            let by_length = Ok(Some(a.len().cmp(&b.len())));
            first_difference(a, b, 0)?.map_or(by_length, |(a, b)| order(a, b, heap))
        }
        ("set", "set") => {
            let has_more = |a: Value<'v>, b| from_crate(a.sub(b, heap)).map(Value::to_bool);
            let (ours, theirs) = (has_more(a, b)?, has_more(b, a)?);
            Ok((!ours || !theirs).then(|| ours.cmp(&theirs)))
        }
        (a, b) => bail!("cannot order {a} and {b}"),
    }
}

/// `<` and its kin.
pub fn is_ordered<'v>(operands: &Operands<'v, '_>, is: fn(Ordering) -> bool) -> Result<Value<'v>> {
    operands.give(order(operands[0], operands[1], operands.heap)?.is_some_and(is))
}

pub fn is_less<'v>(a: Value<'v>, b: Value<'v>, heap: Heap<'v>) -> Result<bool> {
    Ok(order(a, b, heap)? == Some(Ordering::Less))
}

/// A stable merge sort. The library's sorts cannot stop at an error, and may panic if they go on.
pub fn sort<'v, T: Copy>(
    pairs: &mut [(Value<'v>, T)],
    is_reversed: bool,
    heap: Heap<'v>,
) -> Result<()> {
    if pairs.len() < 2 {
        return Ok(());
    }
    let (first, second) = pairs.split_at_mut(pairs.len() / 2);
    sort(first, is_reversed, heap)?;
    sort(second, is_reversed, heap)?;
    let mut outcome = Ok(());
    let stays_first = |a: &&(Value<'v>, T), b: &&(Value<'v>, T)| {
        let (low, high) = if is_reversed { (b.0, a.0) } else { (a.0, b.0) };
        let order = order(low, high, heap).and_then(|order| {
            order.context("sorting sets of which neither holds the other is not supported")
        });
        order.map_err(|error| outcome = Err(error)).is_ok_and(Ordering::is_le)
    };
    let merged = first.iter().merge_by(second.iter(), stays_first).copied().collect_vec();
    pairs.copy_from_slice(&merged);
    outcome
}

/// Past 32 bits, the crate's dicts and sets do not find an int under the float that equals it, or
/// find it under one that does not. So such keys are refused.
pub fn key(value: Value<'_>) -> Result<Value<'_>> {
    if value.unpack_str().is_some() || value.unpack_i32().is_some() {
        return Ok(value);
    } else if let Some(tuple) = TupleRef::from_value(value) {
        return tuple.iter().try_for_each(|item| key(item).map(drop)).map(|()| value);
    } else if let Some(record) = Record::from_value(value) {
        return record.values().iter().try_for_each(|item| key(*item).map(drop)).map(|()| value);
    }
    let is_ambiguous = match as_float(value) {
        Some(float) => float.fract() == 0.0 && f64::from(float as i32) != float,
        None => value.get_type() == "int" && approximated(value)?.is_infinite(),
    };
    ensure!(
        !is_ambiguous,
        "a key or set member as large as this {} is not supported",
        value.get_type()
    );
    Ok(value)
}
