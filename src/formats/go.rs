//! Values as Go, and so Tilt, writes them.

use std::time::Duration;

/// A duration as Go, and so Tilt, writes it: `300ms`, `1.5s`, `1h30m`, `0`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let wrong = || format!("{text:?} is not a duration, such as 300ms, 10s or 1h30m");
    match text {
        "" => return Err(wrong()),
        "0" => return Ok(Duration::ZERO),
        _ => {}
    }
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut total) = (text, Duration::ZERO);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_digit(c)).ok_or_else(wrong)?);
        let (unit, tail) = tail.split_at(tail.find(is_digit).unwrap_or(tail.len()));
        let seconds = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return Err(wrong()),
        };
        let part =
            number.parse().ok().and_then(|n: f64| Duration::try_from_secs_f64(n * seconds).ok());
        // Go's limit, about 292 years, which also keeps every deadline representable.
        let sum = part.and_then(|part| total.checked_add(part));
        total = sum.filter(|sum| sum.as_nanos() <= i64::MAX as u128).ok_or_else(wrong)?;
        rest = tail;
    }
    Ok(total)
}

/// As Go reads a boolean.
pub fn is_true(text: &str) -> bool {
    matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE")
}
