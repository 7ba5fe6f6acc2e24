//! Values as text, as Tilt writes them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use starlark::values::{Heap, Value, dict::DictRef, tuple::TupleRef};

use super::Blob;

pub fn to_str(value: Value) -> String {
    value.unpack_str().map_or_else(|| repr(value), Into::into)
}

/// The crate escapes all that is not ASCII, and Tilt only what cannot be printed.
pub fn repr(value: Value) -> String {
    let escaped = value.to_repr();
    if Blob::from_value(value).is_some() {
        return escaped;
    }
    let (mut out, mut rest) = (String::with_capacity(escaped.len()), escaped.as_str());
    while let Some((before, escape)) = rest.split_once('\\') {
        out.push_str(before);
        let length = match escape.bytes().next() {
            Some(b'x') => 3,
            Some(b'u') => 5,
            Some(b'U') => 9,
            _ => 0,
        };
        let code = escape.get(1..length).and_then(|hex| u32::from_str_radix(hex, 16).ok());
        match code.and_then(char::from_u32).filter(|c| !c.is_control() && !c.is_whitespace()) {
            Some(c) => {
                out.push(c);
                rest = &escape[length..];
            }
            None => {
                let pair;
                (pair, rest) = escape.split_at(usize::from(escape.starts_with('\\')));
                out.extend(["\\", pair]);
            }
        }
    }
    out + rest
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
    result.map_err(|error| anyhow!("{}", error.without_diagnostic()))
}
