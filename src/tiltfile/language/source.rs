//! Rewrites a file in Tilt's dialect into one that the `starlark` crate runs the same way, and
//! maps positions back.

use std::ops::Range;

use super::methods;

/// Gives what `while` loops over.
pub const FOREVER: &str = "__forever";
/// The variable of such a loop.
pub const TURN: &str = "__turn";
/// Wraps what is indexed or sliced, since Tilt counts text in bytes.
pub const INDEXED: &str = "__indexed";
/// Turns `os.environ` into a dict where one is needed, since the crate knows no other mapping.
pub const AS_DICT: &str = "__as_dict";
/// Looks up a method that differs in Tilt.
pub const METHOD: &str = "__method";
/// The crate reserves `assert`, which in Tilt is a name like any other.
const ASSERT: &str = "assert__";

const KEYWORDS: [&str; 16] = [
    "and", "break", "continue", "def", "elif", "else", "for", "if", "in", "lambda", "load", "not",
    "or", "pass", "return", "while",
];

/// The parser and compiler recurse, so these keep them inside the stack.
const MAX_BRACKETS: usize = 200;
const MAX_CHAIN: usize = 5_000;

pub struct Source {
    /// How messages name the file.
    pub name: String,
    /// False for an extension's file, which the user did not write.
    pub is_users: bool,
    pub text: String,
    /// In order, and not overlapping.
    edits: Vec<(Range<usize>, String)>,
    /// What Tilt refuses but the crate would not, and where.
    pub refusal: Option<(usize, String)>,
}

impl Source {
    pub fn new(name: String, is_users: bool, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut scanner = Scanner { text: &text, ..Scanner::default() };
        let refusal = scanner.scan().err().map(|message| (scanner.at, message));
        let mut edits = scanner.edits;
        // Of two wrappers that start at one place, the later is the outer.
        edits.reverse();
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        Self { name, is_users, text, edits, refusal }
    }

    pub fn rewritten(&self) -> String {
        let (mut out, mut copied) = (String::with_capacity(self.text.len() * 2), 0);
        for (range, replacement) in &self.edits {
            out.extend([&self.text[copied..range.start], replacement]);
            copied = range.end;
        }
        out + &self.text[copied..]
    }

    /// The offset in `text` that an offset in the rewritten text came from.
    pub fn original_offset(&self, rewritten: usize) -> usize {
        let (mut left, mut copied) = (rewritten, 0);
        for (range, replacement) in &self.edits {
            let Some(past) = left.checked_sub(range.start - copied) else { break };
            let Some(past) = past.checked_sub(replacement.len()) else { return range.start };
            (left, copied) = (past, range.end);
        }
        self.text.floor_char_boundary(copied + left)
    }
}

/// The state of one pair of brackets, or of a statement outside any.
#[derive(Default)]
struct Level {
    /// Where the operand that has just ended began, suffixes such as `.a(b)[c]` included.
    operand: Option<usize>,
    /// Tokens since the last comma.
    chain: usize,
}

#[derive(Default)]
struct Scanner<'a> {
    text: &'a str,
    at: usize,
    edits: Vec<(Range<usize>, String)>,
    level: Level,
    outer: Vec<Level>,
    indent: usize,
    /// The first word of the statement, until a `while` has met its colon.
    keyword: &'a str,
    /// If the last token was a dot: where its operand began, and where it is.
    dot: Option<(usize, usize)>,
    branches: usize,
    /// Where the last token ended, while a bracket that a rewrite has opened awaits the statement's end.
    unclosed: Option<usize>,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !accept(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn replace_since(&mut self, start: usize, replacement: impl Into<String>) {
        self.edits.push((start..self.at, replacement.into()));
    }

    fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.edits.push((at..at, text.into()));
    }

    fn scan(&mut self) -> Result<(), String> {
        self.indentation();
        while let Some(c) = self.rest().chars().next() {
            match c {
                ' ' => self.at += 1,
                '\t' => {
                    self.at += 1;
                    self.replace_since(self.at - 1, " ");
                }
                '#' => _ = self.take_while(|c| c != '\n'),
                '\\' if self.rest().starts_with("\\\n") => self.at += 2,
                '\n' => {
                    self.at += 1;
                    if self.outer.is_empty() {
                        self.end_statement();
                        self.indentation();
                    }
                }
                _ => {
                    if c == ';' {
                        self.end_statement();
                    }
                    self.token(c)?;
                    self.unclosed = self.unclosed.and(Some(self.at));
                }
            }
        }
        self.end_statement();
        Ok(())
    }

    fn end_statement(&mut self) {
        if let Some(end) = self.unclosed.take() {
            self.insert(end, ")");
        }
    }

    /// Doubles it, which leaves room for the level that a rewritten `while` adds.
    fn indentation(&mut self) {
        let start = self.at;
        let blanks = self.take_while(|c| c == ' ' || c == '\t');
        let width = |(column, c)| if c == '\t' { 8 - column % 8 } else { 1 };
        self.indent = 2 * blanks.chars().enumerate().map(width).sum::<usize>();
        if self.indent > 0 {
            self.replace_since(start, " ".repeat(self.indent));
        }
        (self.level, self.keyword) = (Level::default(), "");
    }

    fn token(&mut self, c: char) -> Result<(), String> {
        self.level.chain += 1;
        if self.level.chain + self.outer.iter().map(|level| level.chain).sum::<usize>() > MAX_CHAIN
        {
            return Err(format!("this expression is longer than the limit of {MAX_CHAIN} parts"));
        }
        let (start, dot) = (self.at, self.dot.take());
        if c == '"' || c == '\'' {
            return self.string(start, "");
        } else if is_word(c) {
            return self.word(dot);
        }
        self.at += c.len_utf8();
        match (c, self.level.operand.take()) {
            ('(' | '[' | '{', operand) => {
                if let ('[', Some(operand)) = (c, operand) {
                    self.insert(operand, format!("{INDEXED}("));
                    self.replace_since(start, ")[");
                }
                self.level.operand = operand.or(Some(start));
                self.outer.push(std::mem::take(&mut self.level));
                if self.outer.len() > MAX_BRACKETS {
                    return Err(format!("brackets nest deeper than the limit of {MAX_BRACKETS}"));
                }
            }
            (')' | ']' | '}', _) => self.level = self.outer.pop().unwrap_or_default(),
            (',' | ';', _) => self.level.chain = 0,
            // Only the plain operators can be replaced, so `a *= b` becomes `a = a * (b)`.
            ('*' | '%', Some(operand))
                if self.rest().starts_with('=')
                    && self.text[operand..start].trim_end().chars().all(is_word) =>
            {
                self.at += 1;
                let name = self.text[operand..start].trim_end();
                let name = if name == "assert" { ASSERT } else { name };
                self.replace_since(start, format!("= {name} {c} ("));
                self.unclosed = Some(self.at);
            }
            ('.', Some(operand)) => self.dot = Some((operand, start)),
            (':', _) if self.keyword == "while" && self.outer.is_empty() => {
                self.keyword = "";
                let pad = " ".repeat(self.indent + 1);
                self.replace_since(start, format!("): break\n{pad}else:"));
            }
            _ => {}
        }
        Ok(())
    }

    fn word(&mut self, dot: Option<(usize, usize)>) -> Result<(), String> {
        let start = self.at;
        let word = self.take_while(is_word);
        if matches!(word, "r" | "b" | "rb") && self.rest().starts_with(['"', '\'']) {
            return self.string(start, word);
        }
        if self.outer.is_empty() && self.level.chain == 1 {
            self.keyword = word;
        }
        self.level.operand = (!KEYWORDS.contains(&word)).then_some(start);
        // A keyword can follow the dot of a float.
        if let Some((operand, dot)) = dot.filter(|_| self.level.operand.is_some()) {
            self.level.operand = Some(operand);
            let before = self.text[..operand].trim_end();
            if word == "environ"
                && ["**", "dict(", "update("].iter().any(|needs_dict| before.ends_with(needs_dict))
                && self.rest().trim_start().starts_with([')', ','])
            {
                self.insert(operand, format!("{AS_DICT}("));
                self.insert(self.at, ")");
            } else if methods::is_adapted(word) {
                self.insert(operand, format!("{METHOD}("));
                self.edits.push((dot..dot + 1, ",".into()));
                self.replace_since(start, format!("\"{word}\")"));
            }
        }
        match word {
            "while" if self.level.chain == 1 => {
                let pad = " ".repeat(self.indent + 1);
                self.replace_since(start, format!("for {TURN} in {FOREVER}:\n{pad}if not ("));
            }
            "assert" => self.replace_since(start, ASSERT),
            "elif" => self.branches += 1,
            _ => {}
        }
        match self.branches > MAX_CHAIN {
            true => Err(format!("this file has more than the limit of {MAX_CHAIN} `elif`s")),
            false => Ok(()),
        }
    }

    fn string(&mut self, start: usize, prefix: &str) -> Result<(), String> {
        self.level.operand = Some(start);
        // In Tilt a raw string keeps the backslash before a quote, so it becomes an ordinary one.
        if let Some(rest) = prefix.strip_prefix('r') {
            self.replace_since(start, rest);
        }
        let triple = self.rest().starts_with("\"\"\"") || self.rest().starts_with("'''");
        let quote = &self.rest()[..if triple { 3 } else { 1 }];
        self.at += quote.len();
        if self.keyword == "load"
            && self.rest().strip_prefix("assert").is_some_and(|rest| rest.starts_with(quote))
        {
            self.insert(self.at + "assert".len(), &ASSERT["assert".len()..]);
        }
        loop {
            self.take_while(|c| !matches!(c, '"' | '\'' | '\\' | '\n'));
            let mut ahead = self.rest().chars();
            match (ahead.next(), ahead.next()) {
                _ if self.rest().starts_with(quote) => {
                    self.at += quote.len();
                    return Ok(());
                }
                (Some('\\'), Some(escaped)) => self.escape(escaped, prefix)?,
                (Some(c), _) if triple || c != '\n' => self.at += 1,
                _ => {
                    self.at = start;
                    return Err("this string is never closed".into());
                }
            }
        }
    }

    fn escape(&mut self, escaped: char, prefix: &str) -> Result<(), String> {
        let (raw, is_bytes) = (prefix.starts_with('r'), prefix.ends_with('b'));
        if !raw && !"abfnrtv\\'\"\n01234567xuU".contains(escaped) {
            return Err(format!("invalid escape sequence \\{escaped}: write \\\\{escaped}"));
        }
        let high_byte = self.rest().as_bytes().get(2).is_some_and(|digit| *digit > b'7');
        if !raw && escaped == 'x' && high_byte && !is_bytes {
            return Err("a \\x escape must be ASCII: write \\u00 and the same digits".into());
        }
        let start = self.at;
        self.at += 1 + escaped.len_utf8();
        match escaped {
            _ if !raw => {}
            '\n' => self.replace_since(start, r"\\\n"),
            '"' | '\'' | '\\' => self.insert(start, r"\\"),
            _ => self.insert(start, r"\"),
        }
        Ok(())
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
