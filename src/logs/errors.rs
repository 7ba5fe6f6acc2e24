//! Which lines of a program's output read like an error.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Matches text that is surely an error: that of a compiler, a test runner or a dying program.
static SURE_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"\s*\S+\.\w+:\d+:\d+: |(?i:error|fatal|panic)(\[\w+\])?: |(--- )?FAIL\b";
    Regex::new(&format!("(?-u)^({starts})")).expect("it is tested")
});
/// Matches text that may be an error, for use in a run that is known to have failed.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i:\berror\b|\bfatal\b|\bpanic(ked)?\b|\bexception\b|^traceback\b)";
    let shapes = r"\bFAIL(ED)?\b|\w(Error|Exception)\b|^\s*\S+\.\w+:\d+: ";
    Regex::new(&format!("(?-u){words}|{shapes}|{}", SURE_ERROR.as_str())).expect("it is tested")
});
static NO_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^Running cmd: |: (warning|note): |\b0 error").expect("it is tested")
});

pub fn is_surely_error(line: &str) -> bool {
    let start = &line.as_bytes()[..line.len().min(256)];
    SURE_ERROR.is_match(start) && !NO_ERROR.is_match(start)
}

pub fn may_be_error(line: &[u8]) -> bool {
    ERROR.is_match(line) && !NO_ERROR.is_match(line)
}
