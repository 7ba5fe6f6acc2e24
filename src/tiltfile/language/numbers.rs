//! Arithmetic and conversions, where Tilt's differ from the crate's.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};
use starlark::values::{Heap, UnpackValue, Value, ValueLike, float::StarlarkFloat};

use super::{Call, call::Operands, failure::from_crate, text};

const MAX_LEFT_SHIFT: u32 = 511;

pub fn as_float(value: Value) -> Option<f64> {
    value.downcast_ref::<StarlarkFloat>().map(|float| float.0)
}

pub fn as_big(value: Value) -> Option<BigInt> {
    BigInt::unpack_value(value).ok()?
}

pub fn int<T: TryFrom<i64>>(value: Value) -> Result<T> {
    let number = value.unpack_i32().map(i64::from).or_else(|| i64::unpack_value(value).ok()?);
    number.and_then(|number| number.try_into().ok()).with_context(|| match value.get_type() {
        "int" => format!("{value} is out of range"),
        other => format!("got {other}, want int"),
    })
}

/// An int, or a float without its fraction.
pub fn truncated(value: Value) -> Result<BigInt> {
    match as_float(value) {
        Some(float) => BigInt::from_f64(float).with_context(|| format!("{value} is not finite")),
        None => as_big(value).with_context(|| format!("got {}, want a number", value.get_type())),
    }
}

/// The nearest float, which is infinite for a vast int.
pub fn approximated(value: Value) -> Result<f64> {
    let float = as_float(value).or_else(|| as_big(value)?.to_f64());
    float.with_context(|| format!("got {}, want a number", value.get_type()))
}

fn converted(value: Value) -> Result<f64> {
    let float = approximated(value)?;
    ensure!(float.is_finite() || as_float(value).is_some(), "this int is too large for a float");
    Ok(float)
}

/// The crate's operator, once an int that meets a float is known to fit in one.
pub fn arithmetic<'v>(
    operands: &Operands<'v, '_>,
    operator: fn(Value<'v>, Value<'v>, Heap<'v>) -> starlark::Result<Value<'v>>,
) -> Result<Value<'v>> {
    let (a, b) = (operands[0], operands[1]);
    for (int, other) in [(a, b), (b, a)] {
        if int.unpack_i32().is_none() && int.get_type() == "int" && as_float(other).is_some() {
            converted(int)?;
        }
    }
    from_crate(operator(a, b, operands.heap))
}

pub fn divide<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (a, b) = (converted(operands[0]).context("/")?, converted(operands[1]).context("/")?);
    ensure!(b != 0.0, "division by zero");
    operands.give(a / b)
}

pub fn remainder<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    if as_float(operands[0]).or(as_float(operands[1])).is_none() {
        return from_crate(operands[0].percent(operands[1], operands.heap));
    }
    let (a, b) = (converted(operands[0]).context("%")?, converted(operands[1]).context("%")?);
    ensure!(b != 0.0, "modulo by zero");
    // A remainder of zero keeps the sign of `a`.
    let rest = a % b;
    operands.give(if rest != 0.0 && (a < 0.0) != (b < 0.0) { rest + b } else { rest })
}

fn shift_operands(operands: &Operands) -> Result<(BigInt, u32)> {
    let kind = operands[0].get_type();
    let number = as_big(operands[0]).with_context(|| format!("cannot shift a {kind}"))?;
    let count = int::<i32>(operands[1]).context("shift count")?;
    Ok((number, count.try_into().ok().context("the shift count is negative")?))
}

pub fn shift_left<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (number, count) = shift_operands(operands)?;
    ensure!(count <= MAX_LEFT_SHIFT, "the shift count is above the limit of {MAX_LEFT_SHIFT}");
    operands.give(number << count)
}

pub fn shift_right<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let (number, count) = shift_operands(operands)?;
    operands.give(number >> count)
}

pub fn abs<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    match as_float(operands[0]) {
        Some(float) => operands.give(float.abs()),
        None => operands.give(BigInt::from(truncated(operands[0])?.into_parts().1)),
    }
}

/// `float(x)`.
pub fn to_float<'v>(operands: &Operands<'v, '_>) -> Result<Value<'v>> {
    let Some(value) = operands.get(0) else { return operands.give(0.0) };
    if let Some(flag) = value.unpack_bool() {
        return operands.give(f64::from(flag));
    }
    let Some(text) = value.unpack_str() else { return operands.give(converted(value)?) };
    ensure!(!text.contains(['x', 'X']), "hexadecimal floats such as {text:?} are not supported");
    let is_digit = |c: char| c.is_ascii_digit();
    let mut groups = text.split('_').tuple_windows();
    let is_grouped = groups.all(|(a, b)| a.ends_with(is_digit) && b.starts_with(is_digit));
    let float: f64 = text
        .replace('_', "")
        .parse()
        .ok()
        .filter(|_| is_grouped)
        .with_context(|| format!("{text:?} is not a number"))?;
    ensure!(float.is_finite() || !text.contains(is_digit), "{text} is too large for a float");
    operands.give(float)
}

/// `int(x, base)`.
pub fn to_int<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (value, base) = (call.arg("x").any(), call.arg("base").optional(|base| base.int())?);
    match (text::as_bytes(value), value.unpack_bool()) {
        (Some(_), _) => call.give(parse(text::string(value)?, base.unwrap_or(10))?),
        _ if base.is_some() => bail!("only a string can have a base"),
        (_, Some(flag)) => call.give(i32::from(flag)),
        _ => call.give(truncated(value)?),
    }
}

/// With a base of 0, the text's prefix gives the base.
fn parse(text: &str, base: u32) -> Result<BigInt> {
    ensure!(matches!(base, 0 | 2..=36), "the base must be 0, or from 2 to 36");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let prefixed = match unsigned.as_bytes() {
        [b'0', b'b' | b'B', _, ..] => Some(2),
        [b'0', b'o' | b'O', _, ..] => Some(8),
        [b'0', b'x' | b'X', _, ..] => Some(16),
        _ => None,
    };
    let (digits, radix) = match prefixed {
        Some(radix) if base == 0 || base == radix => (&unsigned[2..], radix),
        _ => (unsigned, if base == 0 { 10 } else { base }),
    };
    let looks_octal = base == 0 && prefixed.is_none() && digits.starts_with('0');
    let is_valid = digits.chars().all(|c| if looks_octal { c == '0' } else { c.is_digit(radix) });
    let number = BigInt::parse_bytes(digits.as_bytes(), radix).filter(|_| is_valid);
    let number = number.with_context(|| format!("{text:?} is not an int in base {base}"))?;
    Ok(if text.starts_with('-') { -number } else { number })
}
