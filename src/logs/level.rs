//! The level that a line of a process's output gives itself: in JSON, in logfmt or as a word near
//! its start. Lines are stored without one, and only a reader that filters by level asks here.

use serde_json::{Map, Value};

use super::Level;

pub const LEVEL_KEYS: [&str; 5] = ["level", "severity", "lvl", "levelname", "log.level"];

const NAMES: [(Level, &[&str]); 3] = [
    (
        Level::Info,
        &["trace", "trc", "debug", "debu", "dbg", "dbug", "info", "inf", "notice", "log"],
    ),
    (Level::Warn, &["warn", "warning", "wrn"]),
    (Level::Error, &["error", "erro", "eror", "err", "fail", "severe", "crit", "critical"]),
];
const WORST: [&str; 8] = ["fatal", "fata", "ftl", "panic", "dpanic", "alert", "emerg", "emergency"];

/// How much of a line that is not JSON is looked at.
const HEAD: usize = 1024;
/// A level may follow a month, a host or a logger's name. After more words in a row, it is prose.
const WORDS_BEFORE: usize = 2;

/// `line` has no colours. The first level that it names counts.
pub fn stated_level(line: &[u8]) -> Option<Level> {
    if let Some((_, object)) = json_object(line) {
        return Some(json_level(LEVEL_KEYS.iter().find_map(|key| object.get(*key))?).1);
    }
    let head = line[..line.len().min(HEAD)].utf8_chunks().next()?.valid();
    let mut words = 0;
    for (before, token, after) in tokens(head) {
        if let Some((key, value)) = token.split_once('=').filter(|(key, _)| !key.contains(':')) {
            if LEVEL_KEYS.contains(&key) {
                return named(value.trim_matches(['"', ',']));
            }
            continue;
        }
        // As zap, npm and tsc write it.
        let is_field = before.ends_with('\t') && after.starts_with('\t')
            || before.ends_with("npm ")
            || after.starts_with(" TS");
        let is_thrown = words == 0 && (token.ends_with("Error:") || token.ends_with("Exception:"));
        let level = named(token).filter(|_| is_field).or(is_thrown.then_some(Level::Error));
        if let Some(level) = level.or_else(|| marked(token)).or_else(|| klog(token, after)) {
            return Some(level);
        }
        let is_word = token.starts_with(char::is_alphabetic) && !token.contains(char::is_numeric);
        words = if is_word { words + 1 } else { 0 };
        if words > WORDS_BEFORE {
            break;
        }
    }
    None
}

/// A line that is one JSON object, and where that starts: a name in brackets may come first.
pub fn json_object(line: &[u8]) -> Option<(usize, Map<String, Value>)> {
    let start = match line.first()? {
        b'{' => 0,
        b'[' => memchr::memmem::find(line, b"] {")? + 2,
        _ => return None,
    };
    Some((start, serde_json::from_slice(&line[start..]).ok()?))
}

/// The value of one of the [`LEVEL_KEYS`], as a name in capitals and as a level.
pub fn json_level(value: &Value) -> (String, Level) {
    // pino and bunyan count in tens.
    const NUMBERED: [&str; 7] = ["TRACE", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
    let numbered = value.as_u64().and_then(|number| NUMBERED.get(number as usize / 10));
    let name = numbered.copied().or(value.as_str());
    let name = name.map_or_else(|| value.to_string(), String::from).to_uppercase();
    let level = named(&name).unwrap_or_default();
    (name, level)
}

fn named(word: &str) -> Option<Level> {
    let is_among = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(word));
    let mut all = NAMES.into_iter().chain([(Level::Error, &WORST[..])]);
    all.find(|(_, names)| is_among(names)).map(|(level, _)| level)
}

/// What stands between blanks, with all that comes before and after it. Quotes hold a token together.
fn tokens(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = text.len() - text[end..].trim_ascii_start().len();
        let (mut quoted, mut escaped) = (false, false);
        let ends_token = |byte: u8| {
            quoted ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            !quoted && byte.is_ascii_whitespace()
        };
        end = text[start..].bytes().position(ends_token).map_or(text.len(), |at| start + at);
        (start < end).then(|| (&text[..start], &text[start..end], &text[end..]))
    })
}

/// A level in capitals, as in `ERROR`, `[WARN]` and `app.ERROR:`. In small letters it needs
/// brackets or a colon, as in `[core:error]`, `warning:` and `error[E0308]:`.
fn marked(token: &str) -> Option<Level> {
    let mut start = 0;
    let unquoted = token.split('"').next()?;
    unquoted.split(|it: char| it.is_ascii() && !it.is_ascii_alphabetic()).find_map(|word| {
        let at = start;
        start += word.len() + 1;
        let level = Some(word).filter(|word| word.len() >= 3).and_then(named)?;
        let (before, after) = (&token[..at], &token[at + word.len()..]);
        let is_marked = if word.bytes().all(|byte| byte.is_ascii_uppercase()) {
            (before.is_empty() || before.ends_with(['[', '(', '<', '|', '.', ':']))
                && (after.is_empty() || after.starts_with([']', ')', '>', '|', ':', '!', '[', ',']))
        } else if before.is_empty() {
            after == ":" || after.starts_with('[') && after.ends_with("]:")
        } else {
            before.starts_with('[') && before.ends_with(['[', ':']) && after.starts_with(']')
        };
        is_marked.then_some(level)
    })
}

/// A letter, the month and day, and then the time: `E0102 15:04:05.000000`.
fn klog(token: &str, after: &str) -> Option<Level> {
    let (letter, date) = token.split_at_checked(1)?;
    let is_date = date.len() == 4 && date.bytes().all(|byte| byte.is_ascii_digit());
    match letter {
        _ if !is_date || after.as_bytes().get(3) != Some(&b':') => None,
        "I" => Some(Level::Info),
        "W" => Some(Level::Warn),
        "E" | "F" => Some(Level::Error),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[track_caller]
    fn all_are(level: Option<Level>, lines: &[&str]) {
        for line in lines {
            assert_eq!(stated_level(line.as_bytes()), level, "{line}");
            assert_eq!(stated_level(format!("[sidecar] {line}").as_bytes()), level, "{line}");
        }
    }

    #[test]
    fn errors_are_known_as_common_loggers_and_tools_write_them() {
        let lines = [
            "ERROR no database",
            "2027-01-02 15:04:05,123 - shop.db - CRITICAL - no database",
            "2027-01-02T15:04:05.1Z  ERROR 7 --- [main] o.s.Application : no database",
            "ERROR:root:retries=3",
            "2027/01/02 15:04:05 [error] 7#7: no upstream",
            "[Sat Jan 02 15:04:05 2027] [core:error] no file",
            "2027-01-02 15:04:05.123 UTC [1] FATAL:  no role",
            "[2027-01-02 15:04:05] local.ERROR: no database",
            "2027-01-02T15:04:05Z\terror\tdb.go:7\tno database",
            "E0102 15:04:05.000000       1 db.go:7] no database",
            "ERRO[0000] no database",
            "npm ERR! code 1",
            "TypeError: a is not a function",
            "java.io.IOException: no file",
            "error[E0308]: mismatched types",
            "src/a.ts(1,2): error TS2322: not a number",
            r#"ts=1 msg="said \"level=info\" or INFO" level=error"#,
            r#"{"msg":"WARN","level":50}"#,
        ];
        all_are(Some(Level::Error), &lines);
    }

    #[test]
    fn so_are_warnings() {
        let lines = [
            "[2027-01-02T15:04:05Z WARN  shop] saw an ERROR",
            "3:04PM WRN slow",
            "2027-01-02T15:04:05Z 0 [Warning] [MY-010068] slow",
            "main.c:3:1: warning: unused",
            "npm warn deprecated",
            r#"time="2027-01-02 15:04:05" level="warning" msg=slow"#,
            r#"{"severity":"warn"}"#,
        ];
        all_are(Some(Level::Warn), &lines);
    }

    #[test]
    fn a_level_that_is_only_mentioned_does_not_count() {
        all_are(Some(Level::Info), &["INFO ERROR rate is 0", "level=info msg=ERROR err=none"]);
        let lines = [
            "",
            "Running cmd: echo ERROR",
            "no error here",
            "error handling is on",
            "0 errors, 0 warnings",
            "LOG_LEVEL=ERROR",
            "GET /ERROR 200",
            r#"1.2.3.4 "GET /a.ERROR, ERROR b" 200"#,
            "ERRORS TERROR ERROR_CODE",
            "error::Kind in error.log",
            "E0308 is explained",
            r#"{"msg":"ERROR"}"#,
        ];
        all_are(None, &lines);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn nothing_after_a_level_changes_it(rest in r#"(ERROR|error|level|é|界|E0102|[ \t="\\:\[\].1]){0,12}"#) {
            stated_level(rest.as_bytes());
            prop_assert_eq!(stated_level(format!("WARN {rest}").as_bytes()), Some(Level::Warn));
        }
    }
}
