//! Structured log lines, as zap, slog, logrus, pino, bunyan and their like write them.

use serde_json::{Map, Value};

use crate::logs::Level;

const LEVEL_KEYS: [&str; 5] = ["level", "severity", "lvl", "levelname", "log.level"];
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
    let start = match line.first()? {
        b'{' => 0,
        b'[' => memchr::memmem::find(line, b"] {")? + 2,
        _ => return None,
    };
    let mut object: Map<String, Value> = serde_json::from_slice(&line[start..]).ok()?;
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
        level: level.map(name_level),
        message: message.map(text).unwrap_or_default(),
        fields: object.into_iter().map(field).collect(),
    })
}

pub fn level(line: &[u8]) -> Option<Level> {
    Some(parse(line)?.level?.1)
}

fn text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

fn name_level(value: Value) -> (String, Level) {
    // pino and bunyan count in tens.
    const NUMBERED: [&str; 7] = ["TRACE", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
    let numbered = value.as_u64().and_then(|number| NUMBERED.get(number as usize / 10));
    let name = numbered.map_or_else(|| text(value).to_uppercase(), |name| name.to_string());
    let level = match &*name {
        "WARN" | "WARNING" => Level::Warn,
        "ERR" | "ERROR" | "FATAL" | "PANIC" | "DPANIC" | "CRITICAL" | "ALERT" | "EMERGENCY" => {
            Level::Error
        }
        _ => Level::Info,
    };
    (name, level)
}
