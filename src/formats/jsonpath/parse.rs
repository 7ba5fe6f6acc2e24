//! Parses a template's text into its parts.

use std::cmp::Ordering;

use anyhow::{Result, bail, ensure};

use super::{Operand, Part, Step};

/// How deep ranges and filters may nest.
const MAX_DEPTH: usize = 32;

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

pub(super) fn parse(text: &str) -> Result<Vec<Part>> {
    Parser { rest: text, depth: 0 }.parts()
}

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

    /// Takes the text up to a `stop` character that has no backslash before it.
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
