//! kubectl's JSONPath templates. A template and a JSON value come in, and out comes the text that
//! kubectl would print, or pointers to the matches.

mod parse;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Show(Operand),
    Range(Operand, Vec<Part>),
}

#[derive(Clone, Debug, PartialEq)]
enum Operand {
    Literal(Value),
    Path(Vec<Step>),
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Field(String),
    Children,
    /// The value itself and all below it.
    Descendants,
    Index(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        step: usize,
    },
    Union(Vec<Step>),
    /// Items for which the first operand exists, or compares to the second in one of these ways.
    Filter(Operand, Option<(&'static [Ordering], Operand)>),
}

/// A value and the JSON pointer to it.
type Match<'a> = (String, &'a Value);

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        let parts = parse::parse(text);
        Ok(Self(parts.with_context(|| format!("invalid JSON path {text:?}"))?))
    }

    /// What `kubectl get -o jsonpath=...` prints, `range` and all. Missing keys give nothing.
    pub fn render(&self, value: &Value) -> String {
        render(&self.0, value)
    }

    /// JSON pointers to what it matches.
    pub fn pointers(&self, value: &Value) -> Vec<String> {
        pointers(&self.0, &(String::new(), value))
    }
}

fn render(parts: &[Part], value: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let part = |part: &Part| match part {
        Part::Text(text) => text.clone(),
        Part::Show(operand) => operand.values(value).into_iter().map(plain).join(" "),
        Part::Range(over, body) => {
            over.values(value).iter().map(|item| render(body, item)).join("")
        }
    };
    parts.iter().map(part).collect()
}

fn pointers(parts: &[Part], from: &Match) -> Vec<String> {
    let part = |part: &Part| match part {
        Part::Show(Operand::Path(path)) => follow(path, from).into_iter().map(|m| m.0).collect(),
        Part::Range(Operand::Path(path), body) => {
            follow(path, from).iter().flat_map(|item| pointers(body, item)).collect()
        }
        _ => Vec::new(),
    };
    parts.iter().flat_map(part).collect()
}

impl Operand {
    fn values<'a>(&'a self, value: &'a Value) -> Vec<&'a Value> {
        match self {
            Self::Literal(literal) => vec![literal],
            Self::Path(path) => {
                follow(path, &(String::new(), value)).into_iter().map(|m| m.1).collect()
            }
        }
    }
}

fn follow<'a>(path: &[Step], from: &Match<'a>) -> Vec<Match<'a>> {
    path.iter().fold(vec![from.clone()], |found, step| {
        // A path with two `..` steps would otherwise match the same value many times.
        let found = found.iter().flat_map(|from| step.apply(from));
        match step {
            Step::Descendants => found.unique_by(|found| found.0.clone()).collect(),
            _ => found.collect(),
        }
    })
}

/// The JSON pointer to `key` inside what `parent` points at.
fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

impl Step {
    fn apply<'a>(&self, from: &Match<'a>) -> Vec<Match<'a>> {
        let (pointer, value) = from;
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        let item = |index: usize| Some((format!("{pointer}/{index}"), items.get(index)?));
        let field = |key: &str| Some((pointer_to(pointer, key), value.get(key)?));
        let position = |index: i64| if index < 0 { index + items.len() as i64 } else { index };
        match self {
            Self::Field(key) => field(key).into_iter().collect(),
            Self::Children => match value {
                Value::Object(map) => map.keys().filter_map(|key| field(key)).collect(),
                _ => (0..items.len()).filter_map(item).collect(),
            },
            Self::Descendants => {
                let below =
                    Self::Children.apply(from).into_iter().flat_map(|child| self.apply(&child));
                [from.clone()].into_iter().chain(below).collect()
            }
            Self::Index(index) => {
                position(*index).try_into().ok().and_then(item).into_iter().collect()
            }
            Self::Slice { start, end, step } => {
                let bound = |index| position(index).clamp(0, items.len() as i64) as usize;
                let range = start.map_or(0, bound)..end.map_or(items.len(), bound);
                range.step_by(*step).filter_map(item).collect()
            }
            Self::Union(steps) => steps.iter().flat_map(|step| step.apply(from)).collect(),
            Self::Filter(left, test) => {
                let passes = |(_, item): &Match| match (left.values(item).first(), test) {
                    (Some(left), Some((accepted, right))) => (right.values(item).first())
                        .and_then(|right| compare(left, right))
                        .is_some_and(|order| accepted.contains(&order)),
                    (left, _) => left.is_some(),
                };
                (0..items.len()).filter_map(item).filter(passes).collect()
            }
        }
    }
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}
