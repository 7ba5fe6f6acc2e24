//! The types and attributes of values. The basic types have Tilt's methods, and none of the crate's others.

use anyhow::{Context, Result};
use starlark::values::{Heap, Value};

use super::{
    Builtin,
    collections::{DICT_METHODS, LIST_METHODS, SET_METHODS},
    elements::Elements,
    failure::from_crate,
    strings::{BYTES_METHODS, STRING_METHODS},
    text,
    values::type_name,
};
use crate::model::suggestion;

/// The types whose methods a Tiltfile is likely to call.
pub static METHODS: [(&str, &[Builtin]); 4] = [
    ("string", STRING_METHODS),
    ("list", LIST_METHODS),
    ("dict", DICT_METHODS),
    ("set", SET_METHODS),
];

fn of(value: Value) -> Option<&'static [Builtin]> {
    match value.get_type() {
        "list" => Some(LIST_METHODS),
        "dict" => Some(DICT_METHODS),
        "set" => Some(SET_METHODS),
        "bytes" => Some(BYTES_METHODS),
        _ => text::as_bytes(value).map(|_| STRING_METHODS),
    }
}

/// Whether some basic type has a method of this name.
pub fn is_any(name: &str) -> bool {
    METHODS.iter().flat_map(|(_, methods)| *methods).any(|method| method.name == name)
}

/// Whether a call can go straight to the crate's method, which is quicker.
pub fn is_same_in_crate(name: &str) -> bool {
    matches!(name, "append" | "extend" | "items" | "keys" | "popitem" | "values")
}

pub fn attribute<'v>(value: Value<'v>, name: &str, heap: Heap<'v>) -> Result<Option<Value<'v>>> {
    let Some(methods) = of(value) else { return from_crate(value.get_attr(name, heap)) };
    Ok(methods.iter().find(|method| method.name == name).map(|it| heap.alloc(it.bound(value))))
}

pub fn required<'v>(value: Value<'v>, name: &str, heap: Heap<'v>) -> Result<Value<'v>> {
    attribute(value, name, heap)?.with_context(|| {
        let hint = suggestion(name, names(value).iter().map(String::as_str));
        format!("{} has no field or method {name:?}{hint}", type_of(value))
    })
}

pub fn names(value: Value) -> Vec<String> {
    let listed = |methods: &[Builtin]| methods.iter().map(|method| method.name.into()).collect();
    let mut names: Vec<String> = of(value).map_or_else(|| value.dir_attr(), listed);
    names.sort();
    names
}

/// What `type(value)` says.
pub fn type_of(value: Value) -> &'static str {
    match Elements::from_value(value) {
        Some(elements) => elements.type_name(),
        None if text::as_bytes(value).is_some() => "string",
        None => type_name(value),
    }
}
