//! Reading and writing the strings of an object. A number counts as the string that spells it.

use base64::prelude::*;
use itertools::Itertools;
use serde_json::{Number, Value};

use crate::model::{FieldPath, GeneratedField, Piece};

/// `-----BEGIN`, as a `caBundle` starts.
const PEM_IN_BASE64: &str = "LS0tLS1CRUdJTi";

/// A list of strings, such as `args`, counts as one text, with this between its items. So a value is
/// found by the items around it, and not by a position that an edit may have shifted.
const BETWEEN_ITEMS: &str = "\n\u{1f}\n";

/// A string that two renders of a chart disagree on.
#[derive(Clone)]
pub struct Difference {
    pub(super) kind: Value,
    pub(super) at: FieldPath,
    pub(super) first: String,
    pub(super) second: String,
    /// Its text in the render with pinned generators.
    pub(super) pinned: Option<String>,
}

/// Between two renders of one object. `pinned` is its render with pinned generators, or null.
pub fn differences(first: &Value, second: &Value, pinned: &Value) -> Vec<Difference> {
    let mut pairs = if first == second { Vec::new() } else { text_pairs(first, second) };
    pairs.retain(|pair| pair.first != pair.second);
    for pair in pairs.iter_mut().filter(|_| pinned["kind"] == first["kind"]) {
        pair.pinned = pair.at.read(pinned);
    }
    pairs
}

/// Every string that both renders have, whether or not it differs.
pub(super) fn text_pairs(first: &Value, second: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    visit(first, second, &mut Vec::new(), &mut |steps, a, b| {
        let mut steps = steps.to_vec();
        let is_secret = first["kind"] == "Secret";
        let top = steps.first().map_or("", String::as_str);
        let is_plain_secret = is_secret && top == "stringData";
        let is_encoded =
            is_secret && top == "data" || top == "binaryData" || a.starts_with(PEM_IN_BASE64);
        // Bytes that are not text stay in base64, where they are one value all the same.
        let decoded = decode(a).zip(decode(b)).filter(|_| is_encoded && !is_plain_secret);
        if is_plain_secret {
            steps[0] = "data".into();
        }
        let at = FieldPath { steps, base64: is_plain_secret || decoded.is_some() };
        let (a, b) = decoded.unwrap_or_else(|| (a.into(), b.into()));
        let kind = first["kind"].clone();
        found.push(Difference { kind, at, first: a, second: b, pinned: None });
    });
    found
}

fn visit(
    a: &Value,
    b: &Value,
    steps: &mut Vec<String>,
    found: &mut impl FnMut(&[String], &str, &str),
) {
    if let Some((a, b)) = text_of(a).zip(text_of(b)) {
        return found(steps, &a, &b);
    }
    let children: Vec<_> = match (a, b) {
        (Value::Object(a), _) => a.iter().map(|(name, a)| (name.clone(), a, &b[name])).collect(),
        (Value::Array(all), Value::Array(others)) => (all.iter().zip(others).enumerate())
            .map(|(index, (a, b))| {
                let identifies = |name: &&str| b["name"] == *name && item(all, name) == Some(index);
                (a["name"].as_str().filter(identifies).map_or(index.to_string(), Into::into), a, b)
            })
            .collect(),
        _ => return,
    };
    for (step, a, b) in children {
        steps.push(step);
        visit(a, b, steps, found);
        steps.pop();
    }
}

fn text_of(value: &Value) -> Option<String> {
    match value.as_array() {
        Some(items) if !items.is_empty() && items.iter().all(Value::is_string) => {
            Some(items.iter().filter_map(Value::as_str).join(BETWEEN_ITEMS))
        }
        _ => value.as_str().map(String::from).or(value.as_number().map(Number::to_string)),
    }
}

fn item(list: &[Value], step: &str) -> Option<usize> {
    list.iter().position(|item| item["name"] == step).or_else(|| step.parse().ok())
}

pub(super) fn decode(base64: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64.replace(['\r', '\n'], "")).ok()?).ok()
}

impl FieldPath {
    pub(super) fn read(&self, object: &Value) -> Option<String> {
        let (pointer, base64) = self.locate(object)?;
        let text = text_of(object.pointer(&pointer)?)?;
        if base64 { decode(&text) } else { Some(text) }
    }

    /// Does nothing if the object lacks the field.
    pub(super) fn write(&self, object: &mut Value, text: &str) {
        if let Some((pointer, base64)) = self.locate(object)
            && let Some(field) = object.pointer_mut(&pointer)
        {
            let text = if base64 { BASE64_STANDARD.encode(text) } else { text.into() };
            *field = match field {
                Value::Array(_) => text.split(BETWEEN_ITEMS).collect(),
                Value::Number(_) if let Ok(number) = text.parse() => Value::Number(number),
                _ => text.into(),
            };
        }
    }

    /// A JSON pointer, and whether what is there is in base64.
    fn locate(&self, object: &Value) -> Option<(String, bool)> {
        let escape = |step: &str| format!("/{}", step.replace('~', "~0").replace('/', "~1"));
        if let [top, key] = &self.steps[..]
            && top == "data"
            && object["stringData"][key].is_string()
        {
            return Some((format!("/stringData{}", escape(key)), false));
        }
        let mut pointer = String::new();
        for step in &self.steps {
            pointer += &match object.pointer(&pointer)? {
                Value::Array(list) => format!("/{}", item(list, step)?),
                _ => escape(step),
            };
        }
        Some((pointer, self.base64))
    }
}

impl GeneratedField {
    pub(super) fn values(&self) -> impl Iterator<Item = usize> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Fixed(_) => None,
            Piece::Value(index) => Some(*index),
        })
    }

    pub(super) fn text<'a>(&'a self, value: impl Fn(usize) -> &'a str) -> String {
        joined(&self.pieces, value)
    }

    /// For telling whether it was edited. `value` gives nothing for those that are made anew each time.
    pub(super) fn steady_text<'a>(&'a self, value: impl Fn(usize) -> &'a str) -> String {
        self.text(value) + &self.hashed
    }
}

pub(super) fn joined<'a>(pieces: &'a [Piece], value: impl Fn(usize) -> &'a str) -> String {
    let text = |piece: &'a Piece| match piece {
        Piece::Fixed(text) => text,
        Piece::Value(index) => value(*index),
    };
    pieces.iter().map(text).collect()
}
