//! Between Starlark values and JSON values.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Number, Value as Json};
use starlark::values::{
    Heap, Value, ValueLike,
    dict::{AllocDict, DictRef},
    float::StarlarkFloat,
    list::{AllocList, ListRef},
};

use super::{
    format::{MAX_DEPTH, SizeBudget},
    text::as_bytes,
    values::type_name,
};

pub fn from_json<'v>(json: &Json, heap: Heap<'v>) -> Value<'v> {
    match json {
        Json::Null => Value::new_none(),
        Json::Bool(flag) => Value::new_bool(*flag),
        Json::Number(number) => from_number(number, heap),
        Json::String(text) => heap.alloc(text.as_str()),
        Json::Array(items) => heap.alloc(AllocList(items.iter().map(|item| from_json(item, heap)))),
        Json::Object(map) => heap
            .alloc(AllocDict(map.iter().map(|(key, item)| (key.as_str(), from_json(item, heap))))),
    }
}

fn from_number<'v>(number: &Number, heap: Heap<'v>) -> Value<'v> {
    if let Some(small) = number.as_i64() {
        return heap.alloc(small);
    }
    let text = number.to_string();
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let append = |sum: Value<'v>, digit: char| {
        let digit = heap.alloc(sign * digit.to_digit(10)? as i32);
        sum.mul(heap.alloc(10), heap).ok()?.add(digit, heap).ok()
    };
    let float = text.parse().unwrap_or(f64::NAN);
    let digits = Some(text.trim_start_matches('-')).filter(|_| float.is_finite());
    let big = digits.and_then(|digits| digits.chars().try_fold(heap.alloc(0), append));
    big.unwrap_or_else(|| heap.alloc(float))
}

pub fn to_json(value: Value) -> Result<Json> {
    convert(value, 0, &SizeBudget::new())
}

fn convert(value: Value, depth: usize, budget: &SizeBudget) -> Result<Json> {
    ensure!(budget.covers(value), "the value is larger than the limit of {}", SizeBudget::LIMIT);
    ensure!(
        depth <= MAX_DEPTH,
        "the value holds itself, or nests deeper than the limit of {MAX_DEPTH}"
    );
    Ok(if let Some(text) = value.unpack_str() {
        text.into()
    } else if let Some(dict) = DictRef::from_value(value) {
        let entry = |(key, item): (Value, Value)| {
            let name =
                key.unpack_str().with_context(|| format!("the key {key} is not a string"))?;
            Ok((name.to_owned(), convert(item, depth + 1, budget)?))
        };
        Json::Object(dict.iter().map(entry).collect::<Result<_>>()?)
    } else if let Some(list) = ListRef::from_value(value) {
        list.iter().map(|item| convert(item, depth + 1, budget)).collect::<Result<_>>()?
    } else if let Some(&StarlarkFloat(float)) = value.downcast_ref() {
        let plain = float == 0.0 || (1e-6..1e21).contains(&float.abs());
        let text = if plain { float.to_string() } else { format!("{float:e}") };
        Json::Number(text.parse().ok().with_context(|| format!("cannot encode {value}"))?)
    } else {
        match value.get_type() {
            "NoneType" => Json::Null,
            "bool" => value.to_bool().into(),
            "int" => Json::Number(value.to_repr().parse()?),
            _ if as_bytes(value).is_some() => bail!("cannot encode a string that is not UTF-8"),
            _ => bail!("cannot encode a value of type {}", type_name(value)),
        }
    })
}
