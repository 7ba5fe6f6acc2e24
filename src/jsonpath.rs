//! kubectl's JSONPath templates.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

/// How deep ranges and filters may nest.
const MAX_DEPTH: usize = 32;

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
        let parts = Parser { rest: text, depth: 0 }.parts();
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
        // `..` twice over would otherwise multiply its matches.
        let found = found.iter().flat_map(|from| step.apply(from));
        match step {
            Step::Descendants => found.unique_by(|found| found.0.clone()).collect(),
            _ => found.collect(),
        }
    })
}

/// The JSON pointer to `key` inside what `parent` points at.
pub fn pointer_to(parent: &str, key: &str) -> String {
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

const COMPARISONS: [(&str, &[Ordering]); 6] = {
    use Ordering::*;
    [
        ("==", &[Equal]),
        ("!=", &[Less, Greater]),
        ("<=", &[Less, Equal]),
        (">=", &[Greater, Equal]),
        ("<", &[Less]),
        (">", &[Greater]),
    ]
};

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        ensure!(self.eat(token), "expected `{token}` at {:?}", self.rest);
        Ok(())
    }

    fn take_until(&mut self, stop: impl FnMut(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(stop).unwrap_or(self.rest.len()));
        taken
    }

    /// Up to a `stop` character that has no backslash before it.
    fn take_escaped(&mut self, stop: impl Fn(char) -> bool) -> &'a str {
        let mut escaped = false;
        self.take_until(|c| {
            let stops = !escaped && stop(c);
            escaped = !escaped && c == '\\';
            stops
        })
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        ensure!(self.depth < MAX_DEPTH, "nested deeper than the limit of {MAX_DEPTH} levels");
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    fn parts(&mut self) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        loop {
            parts.push(Part::Text(self.take_until(|c| c == '{').into()));
            if !self.eat("{") {
                return Ok(parts);
            }
            if self.eat("end") {
                ensure!(self.depth > 0, "`end` without `range`");
                return self.expect("}").map(|()| parts);
            }
            let is_range = self.eat("range");
            let operand = self.operand()?;
            self.expect("}")?;
            parts.push(match is_range {
                true => Part::Range(operand, self.nested(Self::parts)?),
                false => Part::Show(operand),
            });
        }
    }

    fn quoted(&mut self) -> Result<Option<String>> {
        let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(None);
        };
        let text = self.take_escaped(|c| quote.starts_with(c));
        self.expect(quote)?;
        Ok(Some(unescape(text, true)))
    }

    fn operand(&mut self) -> Result<Operand> {
        if let Some(text) = self.quoted()? {
            return Ok(Operand::Literal(text.into()));
        }
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(|c: char| c.is_alphanumeric() || c == '-') {
            let word = self.take_until(|c| " )}=!<>".contains(c));
            let Ok(literal) = word.parse() else {
                bail!("unknown word {word:?}: a field starts with `.`")
            };
            return Ok(Operand::Literal(literal));
        }
        _ = self.eat("$") || self.eat("@");
        let mut path = Vec::new();
        loop {
            if self.eat("[") {
                path.push(self.nested(Self::bracket)?);
                continue;
            } else if self.eat("..") {
                path.push(Step::Descendants);
            } else if !self.eat(".") {
                return Ok(Operand::Path(path));
            }
            match self.take_escaped(|c| c.is_whitespace() || ".,[]$@{}()=!<>".contains(c)) {
                "" => {}
                "*" => path.push(Step::Children),
                name => path.push(Step::Field(unescape(name, false))),
            }
        }
    }

    fn bracket(&mut self) -> Result<Step> {
        let step = if self.eat("?(") {
            let left = self.operand()?;
            let test = match COMPARISONS.into_iter().find(|(sign, _)| self.eat(sign)) {
                Some((_, accepted)) => Some((accepted, self.operand()?)),
                None => None,
            };
            self.expect(")")?;
            Step::Filter(left, test)
        } else {
            let mut steps = vec![self.subscript()?];
            while self.eat(",") {
                steps.push(self.subscript()?);
            }
            Step::Union(steps)
        };
        self.expect("]").map(|()| step)
    }

    fn subscript(&mut self) -> Result<Step> {
        if let Some(name) = self.quoted()? {
            return Ok(Step::Field(name));
        }
        let text = self.take_until(|c| c == ',' || c == ']').trim();
        if text == "*" {
            return Ok(Step::Children);
        }
        let number = |text: &str| (!text.is_empty()).then(|| text.parse::<i64>()).transpose();
        Ok(match text.split(':').map(number).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[index]) => Step::Index(index.unwrap_or(0)),
            Ok(&[start, end] | &[start, end, None]) => Step::Slice { start, end, step: 1 },
            Ok(&[start, end, Some(step @ 1..)]) => Step::Slice { start, end, step: step as usize },
            _ => bail!("invalid index {text:?}"),
        })
    }
}

fn unescape(text: &str, in_quotes: bool) -> String {
    let mut chars = text.chars();
    let next = || match chars.next()? {
        '\\' => Some(match chars.next()? {
            'n' if in_quotes => '\n',
            'r' if in_quotes => '\r',
            't' if in_quotes => '\t',
            c => c,
        }),
        c => Some(c),
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn sample() -> Value {
        json!({"a-b": {"x.y/z": 1}, "items": [
            {"name": "p", "port": 80, "tags": ["t"]},
            {"name": "q", "port": 443},
            {"name": "r", "port": 8080, "ready": true},
        ]})
    }

    #[test]
    fn renders_as_kubectl_does() {
        for (template, expected) in [
            (r"n={.a-b.x\.y/z}{.missing}", "n=1"),
            (r"{.a-b['x\.y/z']}", "1"),
            ("{.items[*].name}", "p q r"),
            ("{$.items[-1].port} {.items[0:2].name} {.items[0,2].name}", "8080 p q p r"),
            ("{..port}", "80 443 8080"),
            ("{.items[0].tags}", r#"["t"]"#),
            (r#"{.items[?(@.name=="q")].port} {.items[?(@.port > 100)].name}"#, "443 q r"),
            ("{.items[?(@.ready)].name}", "r"),
            (r#"{range .items[*]}{.name}{"\n"}{end}."#, "p\nq\nr\n."),
        ] {
            assert_eq!(
                Template::parse(template).unwrap().render(&sample()),
                expected,
                "{template}"
            );
        }
    }

    #[test]
    fn points_at_its_matches() {
        let template = Template::parse("{.a-b.*}{.items[1:].name}").unwrap();
        assert_eq!(template.pointers(&sample()), ["/a-b/x.y~1z", "/items/1/name", "/items/2/name"]);
    }

    #[test]
    fn refuses_malformed_templates() {
        for template in ["{.a", "{a}", "{.a[x]}", "{end}", "{.a[::0]}", &"{range .a}".repeat(99)] {
            assert!(Template::parse(template).is_err(), "{template}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_pointer_resolves(path in r"(\.items|\.name|\.\.|\.\*|\[-?[0-4]?:?[0-4]?\]|[\[\]?(@é'\\]){0,5}") {
            if let Ok(template) = Template::parse(&format!("{{{path}}}")) {
                for pointer in template.pointers(&sample()) {
                    prop_assert!(sample().pointer(&pointer).is_some());
                }
            }
        }
    }
}
