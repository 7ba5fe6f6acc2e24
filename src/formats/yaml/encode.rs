//! Writes JSON values as YAML text.

use std::fmt::Write;

use itertools::Itertools;
use serde_json::Value;

use super::scalar;

/// Parsers look only so far ahead for the `:` of a key that has no `?`.
const MAX_SIMPLE_KEY: usize = 128;

/// Sorts the keys, as Kubernetes does.
pub fn encode(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes a value from the end of `out`, and ends its last line. Later lines start at `indent`.
fn node(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, value)) in map.iter().sorted_by_key(|(key, _)| *key).enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                entry(out, key, value, indent);
            }
        }
        Value::String(text) if fits_block(text) => block(out, text, indent.max(2)),
        Value::String(text) => {
            inline(out, text);
            out.push('\n');
        }
        _ => _ = writeln!(out, "{value}"),
    }
}

fn entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    let long = key.len() > MAX_SIMPLE_KEY;
    out.push_str(if long { "? " } else { "" });
    inline(out, key);
    if long {
        out.push('\n');
        pad(out, indent);
    }
    let below = match value {
        Value::Array(items) if !items.is_empty() => Some(indent),
        Value::Object(map) if !map.is_empty() => Some(indent + 2),
        _ => None,
    };
    out.push_str(if below.is_some() { ":\n" } else { ": " });
    pad(out, below.unwrap_or(0));
    node(out, value, below.unwrap_or(indent + 2));
}

fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with(' ')
        && !text.contains(" \n")
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

fn block(out: &mut String, text: &str, indent: usize) {
    out.push_str(match text.strip_suffix('\n') {
        None => "|-\n",
        Some(rest) if rest.ends_with('\n') => "|+\n",
        Some(_) => "|\n",
    });
    for line in text.lines() {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.push_str(line);
        out.push('\n');
    }
}

fn inline(out: &mut String, text: &str) {
    if text.contains(needs_escape) || reads_as_another_type(text) {
        double_quoted(out, text);
    } else if reads_as_syntax(text) {
        _ = write!(out, "'{}'", text.replace('\'', "''"));
    } else {
        out.push_str(text);
    }
}

fn reads_as_another_type(text: &str) -> bool {
    // Some readers also know dates, and base 60 numbers such as `1:30`.
    let date = || matches!(text.as_bytes(), [a, b, c, d, b'-', e, ..] if [a, b, c, d, e].iter().all(|x| x.is_ascii_digit()));
    let base_60 = || text.contains(':') && text.chars().all(|c| "0123456789:._+-".contains(c));
    scalar::resolve(text).is_some()
        || text == "<<"
        || scalar::starts_like_number(text) && (scalar::is_not_finite(text) || date() || base_60())
}

fn reads_as_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn double_quoted(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            c if needs_escape(c) => _ = write!(out, "\\u{:04X}", c as u32),
            c => out.push(c),
        }
    }
    out.push('"');
}
