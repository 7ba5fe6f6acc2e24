//! What a scalar without quotes means.

use serde_json::{Number, Value};

/// `None` if it is just text.
pub fn resolve(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        _ if !starts_like_number(text) => None,
        _ if text.contains('_') && !text.starts_with('.') => number(&text.replace('_', "")),
        _ => number(text),
    }
}

/// Whether it is infinity or NaN, which JSON has no way to write.
pub fn is_not_finite(text: &str) -> bool {
    matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF")
        || matches!(text, ".nan" | ".NaN" | ".NAN")
}

pub fn starts_like_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.'))
}

fn number(text: &str) -> Option<Value> {
    integer(text).or_else(|| float(text)).map(Value::Number)
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        return None;
    }
    match u64::from_str_radix(digits, radix) {
        Ok(size) if text.starts_with('-') => Number::from_i128(-i128::from(size)),
        Ok(size) => Some(size.into()),
        // Past 64 bits a decimal keeps its digits, which a float would round.
        Err(_) if radix == 10 => text.trim_start_matches('+').parse().ok(),
        Err(_) => None,
    }
}

/// A whole number counts as an integer, however it is written.
fn float(text: &str) -> Option<Number> {
    let value: f64 = text.parse().ok()?;
    match value.fract() == 0.0 && value.abs() < 1e21 {
        true => Number::from_i128(value as i128),
        false => Number::from_f64(value),
    }
}
