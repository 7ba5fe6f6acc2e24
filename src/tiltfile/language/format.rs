//! Values as text, as Tilt writes them.

use std::{borrow::Cow, cell::Cell};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use starlark::values::{Heap, Value, dict::DictRef, list::ListRef, tuple::TupleRef};

use super::{
    Blob, Call, Record,
    failure::from_crate,
    names, numbers,
    text::{self, quoted},
};

/// Past this, a nested value cannot be compared, encoded or made a string.
pub const MAX_DEPTH: usize = 200;

/// How much more of one value may be written. Items can be shared, so a small value can be a vast
/// text.
pub struct SizeBudget(Cell<usize>);

impl SizeBudget {
    pub const LIMIT: &str = "16,000,000 values or 1 GiB";

    pub fn new() -> Self {
        Self(Cell::new(1 << 30))
    }

    /// Charges for one value, and gives false once the budget is used up.
    pub fn covers(&self, value: Value) -> bool {
        let cost = value.unpack_str().map_or(0, str::len).max(64);
        self.0.update(|left| left.saturating_sub(cost));
        self.0.get() > 0
    }
}

/// What `print` shows.
pub fn to_str<'v>(value: Value<'v>, heap: Heap<'v>) -> String {
    let bytes = text::as_bytes(value).or_else(|| text::binary(value));
    bytes.map_or_else(|| repr(value, heap), |bytes| String::from_utf8_lossy(bytes).into())
}

/// For logs and messages, where a value past the limits may end in `...`.
pub fn repr<'v>(value: Value<'v>, heap: Heap<'v>) -> String {
    Printer::new(heap).nested(value, &[])
}

/// What `%r` gives.
pub fn literal<'v>(value: Value<'v>, heap: Heap<'v>) -> Result<Cow<'v, [u8]>> {
    if let Some(blob) = Blob::from_value(value) {
        return Ok(blob.bytes[..].into());
    }
    let printer = Printer::new(heap);
    let text = printer.nested(value, &[]);
    printer.loss.take().map_or(Ok(text.into_bytes().into()), Err)
}

/// What `%s` gives.
pub fn content<'v>(value: Value<'v>, heap: Heap<'v>) -> Result<Cow<'v, [u8]>> {
    text::as_bytes(value).map_or_else(|| literal(value, heap), |bytes| Ok(bytes.into()))
}

struct Printer<'v> {
    heap: Heap<'v>,
    budget: SizeBudget,
    /// Why the text is not the whole value.
    loss: Cell<Option<anyhow::Error>>,
}

impl<'v> Printer<'v> {
    fn new(heap: Heap<'v>) -> Self {
        Self { heap, budget: SizeBudget::new(), loss: Cell::default() }
    }

    fn nested(&self, value: Value<'v>, outer: &[Value<'v>]) -> String {
        if !self.budget.covers(value) || outer.len() > MAX_DEPTH {
            let limit = SizeBudget::LIMIT;
            let loss = || anyhow!("the value is past the limit of {MAX_DEPTH} levels, {limit}");
            self.loss.set(self.loss.take().or_else(|| Some(loss())));
            return "...".into();
        }
        let holds_itself = || outer.iter().any(|outer| outer.ptr_eq(value));
        let inner = |item| self.nested(item, &[outer, &[value]].concat());
        if let Some(bytes) = text::as_bytes(value) {
            quoted(bytes)
        } else if let Some(number) = numbers::as_float(value) {
            float(number, 'g')
        } else if let Some(list) = ListRef::from_value(value) {
            let items = || format!("[{}]", list.iter().map(inner).join(", "));
            if holds_itself() { "[...]".into() } else { items() }
        } else if let Some(tuple) = TupleRef::from_value(value) {
            let comma = if tuple.len() == 1 { "," } else { "" };
            format!("({}{comma})", tuple.iter().map(inner).join(", "))
        } else if let Some(dict) = DictRef::from_value(value) {
            let mut entries = dict.iter().map(|(key, item)| inner(key) + ": " + &inner(item));
            if holds_itself() { "{...}".into() } else { format!("{{{}}}", entries.join(", ")) }
        } else if let Some(record) = Record::from_value(value) {
            record.describe(inner)
        } else if let Some(bytes) = text::binary(value) {
            format!("b{}", quoted(bytes))
        } else if let Some(name) = value.function_name() {
            format!("<function {}>", names::unescape(name))
        } else if value.get_type() == "set" {
            format!(
                "set([{}])",
                value.iterate(self.heap).into_iter().flatten().map(inner).join(", ")
            )
        } else {
            if let Some(blob) =
                Blob::from_value(value).filter(|it| str::from_utf8(&it.bytes).is_err())
            {
                self.loss.set(Some(anyhow!("{} is not UTF-8", blob.source)));
            }
            value.to_repr()
        }
    }
}

/// `conversion` is a letter that can follow `%`.
fn float(number: f64, conversion: char) -> String {
    let style = conversion.to_ascii_lowercase();
    let scientific = if style == 'e' { format!("{number:.6e}") } else { format!("{number:e}") };
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return format!("{number:+}").to_lowercase();
    };
    match (style, exponent.parse().unwrap_or(0)) {
        // Go knows no such format, and says so in the result.
        _ if conversion == 'F' => "%F".into(),
        ('f', _) => format!("{number:.6}"),
        ('g', -4..6) => format!("{number:?}"),
        (_, exponent) => {
            format!("{digits}{}{exponent:+03}", if conversion == style { 'e' } else { 'E' })
        }
    }
}

/// `template.format(...)`.
pub fn format<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (mut out, mut rest) = (Vec::new(), text::string(call.this)?);
    let (mut automatic, mut is_numbered) = (0, false);
    while let Some(at) = rest.find(['{', '}']) {
        out.extend(&rest.as_bytes()[..at]);
        let (brace, after) = rest[at..].split_at(1);
        if let Some(after) = after.strip_prefix(brace) {
            out.extend(brace.as_bytes());
            rest = after;
            continue;
        }
        let field;
        (field, rest) = after
            .split_once('}')
            .filter(|_| brace == "{")
            .with_context(|| format!("unmatched '{brace}'"))?;
        let field = field.strip_suffix(':').unwrap_or(field);
        let (name, conversion) = field.split_once('!').unwrap_or((field, "s"));
        ensure!(!field.contains(':'), "format specs, as in {{{field}}}, are not supported");
        let value = if name.is_empty() {
            automatic += 1;
            call.rest.get(automatic - 1)
        } else if name.bytes().all(|byte| byte.is_ascii_digit()) {
            is_numbered = true;
            name.parse().ok().and_then(|index: usize| call.rest.get(index))
        } else {
            call.named_rest.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
        };
        ensure!(automatic == 0 || !is_numbered, "cannot mix {{}} with numbered fields");
        let value = *value.with_context(|| format!("no argument for {{{name}}}"))?;
        out.extend(&*match conversion {
            "s" => content(value, call.heap)?,
            "r" => literal(value, call.heap)?,
            _ => bail!("unknown conversion !{conversion}"),
        });
    }
    out.extend(rest.as_bytes());
    Ok(text::from_bytes(&out, call.heap))
}

/// `template % right`.
pub fn percent<'v>(template: &str, right: Value<'v>, heap: Heap<'v>) -> Result<Value<'v>> {
    let (single, is_mapping) = ([right], matches!(right.get_type(), "dict" | "environ"));
    let mut items = TupleRef::from_value(right).map_or(&single[..], TupleRef::content).iter();
    let (mut out, mut rest) = (Vec::new(), template);
    while let Some((before, spec)) = rest.split_once('%') {
        out.extend(before.as_bytes());
        if let Some(after) = spec.strip_prefix('%') {
            out.push(b'%');
            rest = after;
            continue;
        }
        let (item, spec) = match (spec.strip_prefix('('), items.next()) {
            (Some(named), _) => {
                let (key, spec) = named.split_once(')').context("incomplete format key")?;
                ensure!(is_mapping, "%({key}) needs a mapping, not {}", right.get_type());
                (from_crate(right.at(heap.alloc(key), heap))?, spec)
            }
            (None, item) => (*item.context("not enough arguments for format string")?, spec),
        };
        let conversion = spec.chars().next().context("incomplete format")?;
        out.extend(&*convert(conversion, item, heap).with_context(|| format!("%{conversion}"))?);
        rest = &spec[conversion.len_utf8()..];
    }
    ensure!(items.len() == 0 || is_mapping, "too many arguments for format string");
    out.extend(rest.as_bytes());
    Ok(text::from_bytes(&out, heap))
}

fn convert<'v>(conversion: char, item: Value<'v>, heap: Heap<'v>) -> Result<Cow<'v, [u8]>> {
    let text = match conversion {
        's' => return content(item, heap),
        'r' => return literal(item, heap),
        'c' if item.get_type() == "int" => character(item)?.into(),
        'c' => only_character(item)?.into(),
        'd' | 'i' => numbers::truncated(item)?.to_string(),
        'o' => format!("{:o}", numbers::truncated(item)?),
        'x' => format!("{:x}", numbers::truncated(item)?),
        'X' => format!("{:X}", numbers::truncated(item)?),
        'e' | 'E' | 'f' | 'F' | 'g' | 'G' => float(numbers::approximated(item)?, conversion),
        '%' => "%".into(),
        _ => bail!("unknown conversion"),
    };
    Ok(text.into_bytes().into())
}

/// As in Tilt, a surrogate gives U+FFFD.
pub fn character(code: Value) -> Result<char> {
    let code = numbers::int(code)?;
    ensure!(code <= char::MAX as u32, "{code} is out of range");
    Ok(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

pub fn only_character(string: Value) -> Result<char> {
    text::characters(text::string_bytes(string)?).exactly_one().ok().context("want one character")
}
