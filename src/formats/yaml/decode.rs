//! Reads YAML text into JSON values, one for each document, in order.

use std::{borrow::Cow, collections::HashMap, ops::Range, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};
use serde_json::{Map, Value};

use super::scalar;

/// How deep a document may nest, aliases included.
const MAX_DEPTH: usize = 200;
/// How many values anchors and aliases may copy, on top of one for each byte of input.
const MAX_COPIED: usize = 1_000_000;
/// How many spellings of YAML 1.1 are repaired in one document. Each repair parses the document
/// again.
const MAX_REPAIRS: usize = 100;
/// A stream of more bytes than this is read on several threads.
const PARALLEL_FROM: usize = 256 << 10;
const MAX_THREADS: usize = 8;
/// This many bytes of text count as one more value.
const BYTES_PER_VALUE: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

pub struct Document {
    pub value: Value,
    /// Where its content starts.
    pub line: usize,
}

/// Every document that is not empty or null. An error names the line and column.
pub fn decode_stream(text: &str) -> anyhow::Result<Vec<Value>> {
    Ok(documents(text)?.into_iter().map(|document| document.value).collect())
}

/// As [`decode_stream`], with where each document came from.
pub fn documents(text: &str) -> Result<Vec<Document>, Error> {
    let (parts, budget): (Vec<_>, _) = (parts(text).collect(), MAX_COPIED + text.len());
    let is_large = text.len() > PARALLEL_FROM && parts.len() > 1;
    // After a failure it is read again in order, which finds the first error and the true total.
    match is_large.then(|| read_in_parallel(&parts, budget)).flatten() {
        Some(found) => Ok(found),
        None => read_parts(&parts, 0, budget),
    }
}

/// Each core gets a share of the parts and of the budget. `None` if any share fails.
fn read_in_parallel(parts: &[&str], budget: usize) -> Option<Vec<Document>> {
    let cores = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        let (mut readers, mut lines_before) = (Vec::new(), 0);
        for share in parts.chunks(parts.len().div_ceil(cores)) {
            let read = move || read_parts(share, lines_before, budget / cores);
            readers.push(thread::Builder::new().spawn_scoped(scope, read).ok()?);
            lines_before += share.iter().map(|part| count_lines(part)).sum::<usize>();
        }
        readers.into_iter().map(|reader| reader.join().ok()?.ok()).collect::<Option<Vec<_>>>()
    })
    .map(|shares| shares.into_iter().flatten().collect())
}

fn read_parts(
    parts: &[&str],
    mut lines_before: usize,
    mut budget: usize,
) -> Result<Vec<Document>, Error> {
    let mut found = Vec::new();
    for part in parts {
        let text = part.trim_start_matches('\u{feff}');
        let values = match json_stream(text) {
            Some(values) => values,
            None => read_leniently(text, &mut budget)
                .map_err(|error| Error { line: lines_before + error.line, ..error })?,
        };
        let values = values.into_iter().filter(|(_, value)| !value.is_null());
        found.extend(values.map(|(line, value)| Document { value, line: lines_before + line }));
        lines_before += count_lines(part);
    }
    Ok(found)
}

/// Kubernetes accepts `[-f, -]` and `"a"#note`, which the parser, being of version 1.2, does not.
fn read_leniently(text: &str, budget: &mut usize) -> Result<Vec<(usize, Value)>, Error> {
    let (mut text, mut repaired) = (Cow::from(text), 0);
    loop {
        let mut builder = ValueBuilder::new(budget);
        match (builder.read(&text), builder.repair) {
            (Err(_), Some((range, fix)))
                if repaired < MAX_REPAIRS && text.get(range.clone()).is_some() =>
            {
                text.to_mut().replace_range(range, fix)
            }
            (result, _) => return result,
        }
        repaired += 1;
    }
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// Kubernetes cuts a stream at each `---` line before it parses anything.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |&at: &usize| {
        let rest = text[at + 3..].lines().next().unwrap_or_default().trim();
        rest.is_empty() || rest.starts_with('#')
    };
    let starts = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1);
    let mut from = 0;
    starts.filter(is_separator).chain([text.len()]).map(move |to| {
        let part = &text[std::mem::replace(&mut from, to)..to];
        // The line break stays, so that lines keep their numbers.
        match part.strip_prefix("---#") {
            Some(comment) => &comment[comment.find('\n').unwrap_or(comment.len())..],
            None => part,
        }
    })
}

/// JSON objects may follow each other with no separator, which YAML does not allow.
fn json_stream(text: &str) -> Option<Vec<(usize, Value)>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut values, mut counted, mut line) = (Vec::new(), 0, 1);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += count_lines(&text[std::mem::replace(&mut counted, start)..start]);
        match stream.next() {
            Some(value) => values.push((line, with_whole_numbers(value.ok()?))),
            None => return Some(values),
        }
    }
}

/// Numbers in JSON follow YAML's rules too, so that `1.0` is 1.
fn with_whole_numbers(mut value: Value) -> Value {
    let mut pending = vec![&mut value];
    while let Some(value) = pending.pop() {
        match value {
            Value::Number(number) => {
                let text = number.to_string();
                *value = scalar::resolve(&text).unwrap_or(text.into());
            }
            Value::Array(items) => pending.extend(items),
            Value::Object(map) => pending.extend(map.values_mut()),
            _ => {}
        }
    }
    value
}

#[derive(Clone)]
struct Node {
    value: Value,
    /// How many values it holds, itself included.
    weight: usize,
    depth: usize,
}

/// A sequence or mapping whose end has not been read yet.
struct OpenCollection {
    node: Node,
    anchor: usize,
    key: Option<Key>,
}

enum Key {
    Name(String),
    Merge,
}

struct ValueBuilder<'a> {
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Node>,
    budget: &'a mut usize,
    /// After an error, the replacement that would let the parser get past it.
    repair: Option<(Range<usize>, &'static str)>,
}

impl<'a> ValueBuilder<'a> {
    fn new(budget: &'a mut usize) -> Self {
        Self { open: Vec::new(), anchors: HashMap::new(), budget, repair: None }
    }

    fn read(&mut self, text: &str) -> Result<Vec<(usize, Value)>, Error> {
        let options = granit_parser::options! { emit_comments: false };
        let (mut values, mut first_line) = (Vec::new(), 1);
        for event in Parser::new_from_str_with_options(text, options) {
            let event = event.inspect_err(|error| self.repair = repair(error));
            let (event, span) = event.map_err(|error| Error {
                line: error.marker().line(),
                column: error.marker().col() + 1,
                message: error.info().to_string(),
            })?;
            let (line, column) = (span.start.line(), span.start.col() + 1);
            if self.open.is_empty() {
                first_line = line;
            }
            let finished = self.accept(event).map_err(|message| Error { line, column, message })?;
            values.extend(finished.map(|value| (first_line, value)));
        }
        Ok(values)
    }

    /// Gives a document's value once it is complete.
    fn accept(&mut self, event: Event) -> Result<Option<Value>, String> {
        let (node, anchor) = match event {
            Event::SequenceStart { anchor_id, .. } => {
                return self.begin(Value::Array(Vec::new()), anchor_id);
            }
            Event::MappingStart { anchor_id, .. } => {
                return self.begin(Map::new().into(), anchor_id);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => match self.open.pop() {
                Some(open) => (open.node, open.anchor),
                None => return Ok(None),
            },
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                if let Some(OpenCollection { node, key: key @ None, .. }) = self.open.last_mut()
                    && node.value.is_object()
                    && matches!((&*value, style), ("<<", ScalarStyle::Plain { .. }))
                {
                    *key = Some(Key::Merge);
                    return Ok(None);
                }
                let weight = 1 + value.len() / BYTES_PER_VALUE;
                let value = scalar_value(value.into_owned(), style, tag.as_deref())?;
                (Node { value, weight, depth: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).ok_or("an anchor cannot contain itself")?;
                (copy(node, self.budget)?, 0)
            }
            _ => return Ok(None),
        };
        self.check_depth(node.depth)?;
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&node, self.budget)?);
        }
        match self.open.last_mut() {
            Some(parent) => parent.add(node).map(|()| None),
            None => Ok(Some(node.value)),
        }
    }

    fn begin(&mut self, value: Value, anchor: usize) -> Result<Option<Value>, String> {
        self.check_depth(1)?;
        self.open.push(OpenCollection {
            node: Node { value, weight: 1, depth: 1 },
            anchor,
            key: None,
        });
        Ok(None)
    }

    fn check_depth(&self, below: usize) -> Result<(), String> {
        match self.open.len() + below > MAX_DEPTH {
            true => Err(format!("nested deeper than the limit of {MAX_DEPTH} levels")),
            false => Ok(()),
        }
    }
}

fn repair(error: &ScanError) -> Option<(Range<usize>, &'static str)> {
    let at = error.marker().byte_offset()?;
    match error.kind() {
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some((at..at + 1, "'-'")),
        ErrorKind::CommentNotSeparated => Some((at..at, " ")),
        _ => None,
    }
}

fn copy(node: &Node, budget: &mut usize) -> Result<Node, String> {
    let too_many = || format!("aliases expand past the limit of {MAX_COPIED} values");
    *budget = budget.checked_sub(node.weight).ok_or_else(too_many)?;
    Ok(node.clone())
}

impl OpenCollection {
    fn add(&mut self, child: Node) -> Result<(), String> {
        self.node.weight += child.weight;
        self.node.depth = self.node.depth.max(child.depth + 1);
        match (&mut self.node.value, self.key.take()) {
            (Value::Array(items), _) => items.push(child.value),
            (Value::Object(map), Some(Key::Name(key))) => drop(map.insert(key, child.value)),
            (Value::Object(map), Some(Key::Merge)) => merge(map, child.value)?,
            _ => self.key = Some(Key::Name(key_text(child.value)?)),
        }
        Ok(())
    }
}

fn key_text(key: Value) -> Result<String, String> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        _ => Err("a key must be text, a number or a boolean".into()),
    }
}

/// As in Kubernetes, a merge overrides the keys above it, and a list's first mapping wins.
fn merge(map: &mut Map<String, Value>, merged: Value) -> Result<(), String> {
    let sources = match merged {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err("`<<` takes a mapping or a list of mappings".into());
        };
        map.extend(source);
    }
    Ok(())
}

fn scalar_value(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let Some(tag) = tag else {
        return match style {
            ScalarStyle::Plain { .. } if scalar::is_not_finite(&text) => {
                Err(format!("{text} is not a finite number: quote it if it is text"))
            }
            ScalarStyle::Plain { .. } => Ok(scalar::resolve(&text).unwrap_or(Value::String(text))),
            _ => Ok(Value::String(text)),
        };
    };
    let kind = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
    let value = match &*kind {
        "null" => scalar::resolve(&text).filter(Value::is_null),
        "bool" => scalar::resolve(&text).filter(Value::is_boolean),
        "int" | "float" => scalar::resolve(&text).filter(Value::is_number),
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
            let problem = |_| "this !!binary value is not UTF-8, so no string can hold it";
            bytes.map(String::from_utf8).transpose().map_err(problem)?.map(Value::String)
        }
        _ => return Ok(Value::String(text)),
    };
    value.ok_or_else(|| format!("{text:?} is not a valid !!{kind}"))
}
