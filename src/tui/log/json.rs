//! Structured log lines, as zap, slog, logrus, pino, bunyan and their like write them.

use serde_json::Value;

use crate::logs::{LEVEL_KEYS, Level, json_level, json_object};

const MESSAGE_KEYS: [&str; 3] = ["msg", "message", "event"];
/// The pane has timestamps of its own.
const TIME_KEYS: [&str; 4] = ["time", "ts", "timestamp", "@timestamp"];

pub struct JsonLine<'a> {
    /// A container's name in brackets, if the line starts with one.
    pub prefix: &'a str,
    pub level: Option<(String, Level)>,
    pub message: String,
    pub fields: Vec<(String, String)>,
}

pub fn parse(line: &[u8]) -> Option<JsonLine<'_>> {
    let (start, mut object) = json_object(line)?;
    let mut take = |keys: &[&str]| keys.iter().find_map(|key| object.shift_remove(*key));
    let (level, message) = (take(&LEVEL_KEYS), take(&MESSAGE_KEYS));
    if level.is_some() || message.is_some() {
        take(&TIME_KEYS);
    }
    let field = |(key, value): (String, Value)| match value {
        Value::String(word) if !word.is_empty() && !word.contains(' ') => (key, word),
        other => (key, other.to_string()),
    };
    Some(JsonLine {
        prefix: str::from_utf8(&line[..start]).ok()?,
        level: level.as_ref().map(json_level),
        message: message.map(text).unwrap_or_default(),
        fields: object.into_iter().map(field).collect(),
    })
}

fn text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}
