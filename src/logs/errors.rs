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

/// The line of a failed command's output that best says why: its first sure error, or else a last line
/// that reads like one, as a traceback's does. It comes without a leading `Error: `.
pub fn error_line<'a>(lines: impl DoubleEndedIterator<Item = &'a str> + Clone) -> Option<&'a str> {
    const LONGEST: usize = 400;
    const COMPLAINTS: [&str; 7] =
        ["not found", "no such ", "denied", "refused", "cannot ", "unable to ", "already in use"];
    let last = lines.clone().rfind(|line| !line.trim().is_empty());
    let mut sure = lines.filter(|line| is_surely_error(line));
    let complains = |line: &&str| {
        may_be_error(line.as_bytes())
            || COMPLAINTS.iter().any(|it| line.to_lowercase().contains(it))
    };
    let line = sure.next().or(last.filter(complains))?.trim();
    let has_label = line.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("error: "));
    let line = if has_label { &line[7..] } else { line };
    Some(&line[..line.floor_char_boundary(LONGEST)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_telling_line_is_the_first_error_or_a_tracebacks_last() {
        let table = [
            (
                "# api\ndb.go:4:9: undefined: pool\ndb.go:5:1: more",
                Some("db.go:4:9: undefined: pool"),
            ),
            ("Error: parse error at (x.yaml:3)\n\nUse --debug", Some("parse error at (x.yaml:3)")),
            (
                "Traceback (most recent call last):\n  File\nKeyError: 'a'\n\n",
                Some("KeyError: 'a'"),
            ),
            ("sh: 1: gofmt: not found\n", Some("sh: 1: gofmt: not found")),
            ("an error was handled\nbye", None),
            ("", None),
        ];
        for (output, line) in table {
            assert_eq!(error_line(output.lines()), line);
        }
    }
}
