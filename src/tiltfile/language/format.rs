//! Values as text, as Tilt writes them.

use std::{cell::Cell, fmt::Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use starlark::values::{
    Heap, Value, ValueLike, dict::DictRef, float::StarlarkFloat, list::ListRef, tuple::TupleRef,
};

use super::Record;

/// Past this, a nested value prints as `...`, and cannot be encoded.
pub const MAX_DEPTH: usize = 200;

/// What is left to write of one value. Items can be shared, so a small value can be a vast text.
pub struct Allowance(Cell<usize>);

impl Allowance {
    pub const LIMIT: &str = "16,000,000 values or 1 GiB";

    pub fn new() -> Self {
        Self(Cell::new(1 << 30))
    }

    /// False once it is used up.
    pub fn covers(&self, value: Value) -> bool {
        let cost = value.unpack_str().map_or(0, str::len).max(64);
        self.0.update(|left| left.saturating_sub(cost));
        self.0.get() > 0
    }
}

pub fn to_str(value: Value) -> String {
    value.unpack_str().map_or_else(|| repr(value), Into::into)
}

/// The crate's own escapes all that is not ASCII, and rounds large floats.
pub fn repr(value: Value) -> String {
    nested(value, &[], &Allowance::new())
}

fn nested<'v>(value: Value<'v>, outer: &[Value<'v>], allowance: &Allowance) -> String {
    if !allowance.covers(value)
        || outer.len() > MAX_DEPTH
        || outer.iter().any(|outer| outer.ptr_eq(value))
    {
        return "...".into();
    }
    let path = [outer, &[value]].concat();
    let inner = |value| nested(value, &path, allowance);
    if let Some(text) = value.unpack_str() {
        quoted(text)
    } else if let Some(&StarlarkFloat(number)) = value.downcast_ref() {
        float(number).unwrap_or_else(|| value.to_repr())
    } else if let Some(list) = ListRef::from_value(value) {
        format!("[{}]", list.iter().map(inner).join(", "))
    } else if let Some(tuple) = TupleRef::from_value(value) {
        format!(
            "({}{})",
            tuple.iter().map(inner).join(", "),
            if tuple.len() == 1 { "," } else { "" }
        )
    } else if let Some(dict) = DictRef::from_value(value) {
        format!(
            "{{{}}}",
            dict.iter().map(|(key, item)| inner(key) + ": " + &inner(item)).join(", ")
        )
    } else if let Some(record) = Record::from_value(value) {
        record.describe(inner)
    } else {
        value.to_repr()
    }
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        _ = match "\x07\x08\x0c\n\r\t\x0b\"\\".find(c) {
            Some(at) => write!(out, "\\{}", &"abfnrtv\"\\"[at..=at]),
            None if c.is_ascii_control() => write!(out, "\\x{:02x}", c as u32),
            None if c.is_control() || c.is_whitespace() && c != ' ' => {
                write!(out, "\\u{:04x}", c as u32)
            }
            None => out.write_char(c),
        };
    }
    out + "\""
}

/// `None` if it is not finite.
fn float(number: f64) -> Option<String> {
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e')?;
    Some(match exponent.parse::<i32>().ok()? {
        -4..6 => format!("{number:?}"),
        exponent => format!("{digits}e{exponent:+03}"),
    })
}

/// `template.format(...)`.
pub fn format<'v>(
    template: &str,
    args: &[Value<'v>],
    named: &[(&str, Value<'v>)],
) -> Result<String> {
    let (mut out, mut rest, mut automatic) = (String::new(), template, args.iter());
    while let Some(at) = rest.find(['{', '}']) {
        out.push_str(&rest[..at]);
        let (brace, after) = rest[at..].split_at(1);
        if let Some(after) = after.strip_prefix(brace) {
            out.push_str(brace);
            rest = after;
            continue;
        }
        let field;
        (field, rest) = after
            .split_once('}')
            .filter(|_| brace == "{")
            .with_context(|| format!("unmatched '{brace}'"))?;
        let (field, spec) = field.split_once(':').unwrap_or((field, ""));
        ensure!(spec.is_empty(), "format specs such as {spec:?} are not supported");
        let (name, conversion) = field.split_once('!').unwrap_or((field, "s"));
        let value = match name.parse::<usize>() {
            _ if name.is_empty() => automatic.next(),
            Ok(index) => args.get(index),
            Err(_) => named.iter().find(|(key, _)| *key == name).map(|(_, value)| value),
        };
        let value = *value.with_context(|| format!("no argument for {{{name}}}"))?;
        out += &match conversion {
            "s" => to_str(value),
            "r" => repr(value),
            _ => bail!("unknown conversion !{conversion}"),
        };
    }
    Ok(out + rest)
}

/// `left % right`, which in Tilt also knows `%(name)s`, `%i` and `%c`.
pub fn percent<'v>(left: Value<'v>, right: Value<'v>, heap: Heap<'v>) -> Result<Value<'v>> {
    let Some(mut rest) = left.unpack_str() else { return plain(left.percent(right, heap)) };
    let single = [right];
    let mut items = TupleRef::from_value(right).map_or(&single[..], TupleRef::content).iter();
    let mut out = String::new();
    while let Some((before, spec)) = rest.split_once('%') {
        out.push_str(before);
        if let Some(after) = spec.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let (item, spec) = match spec.strip_prefix('(') {
            Some(named) => {
                let (key, spec) = named.split_once(')').context("incomplete format key")?;
                (plain(right.at(heap.alloc(key), heap))?, spec)
            }
            None => (*items.next().context("not enough arguments for format string")?, spec),
        };
        let conversion = spec.chars().next().context("incomplete format")?;
        out.push_str(&convert(conversion, item, heap)?);
        rest = &spec[conversion.len_utf8()..];
    }
    let used_up = items.len() == 0 || DictRef::from_value(right).is_some();
    ensure!(used_up, "too many arguments for format string");
    Ok(heap.alloc(out + rest))
}

fn convert<'v>(conversion: char, item: Value<'v>, heap: Heap<'v>) -> Result<String> {
    Ok(match conversion {
        's' => to_str(item),
        'r' => repr(item),
        'c' => match item.unpack_str() {
            Some(text) if text.chars().count() == 1 => text.into(),
            _ => (item.unpack_i32().and_then(|code| char::from_u32(code as u32)))
                .context("%c format requires an int or a single character")?
                .into(),
        },
        'd' | 'i' | 'o' | 'x' | 'X' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' => {
            let is_number = matches!(item.get_type(), "int" | "float");
            ensure!(is_number, "%{conversion} format requires a number, not {}", item.get_type());
            let spec = heap.alloc(format!("%{}", if conversion == 'i' { 'd' } else { conversion }));
            plain(spec.percent(item, heap))?.to_str()
        }
        _ => bail!("unknown conversion %{conversion}"),
    })
}

/// The crate's error as one of ours.
pub fn plain<T>(result: starlark::Result<T>) -> Result<T> {
    result.map_err(|error| match error.into_kind() {
        starlark::ErrorKind::Other(error) => error,
        kind => anyhow!("{kind}"),
    })
}
