//! Edits the few spellings that Tilt's parser takes and the crate's does not, and refuses those that
//! only the crate's takes.

use std::{borrow::Cow, ops::Range};

use super::{
    names,
    source::{Edits, SyntaxError},
    unicode::is_letter,
};

/// `while x:` is parsed as a `for` loop over `x` with this variable.
pub const WHILE_VARIABLE: &str = "kilter__turn";

pub const KEYWORDS: [&str; 16] = [
    "and", "break", "continue", "def", "elif", "else", "for", "if", "in", "lambda", "load", "not",
    "or", "pass", "return", "while",
];

/// The parser and compiler recurse, so these keep them inside the stack.
const MAX_BRACKETS: usize = 200;
const MAX_CHAIN: usize = 5_000;

pub fn scan(text: &str) -> Result<Edits, SyntaxError> {
    let mut scanner = Scanner { text, ..Scanner::default() };
    scanner.scan().map_err(|message| SyntaxError { offset: scanner.at, message })?;
    scanner.edits.sort_by_key(|(range, _)| (range.start, range.end));
    Ok(Edits::new(scanner.edits))
}

/// The state of one pair of brackets, or of a statement outside any.
#[derive(Default)]
struct Level {
    /// Tokens since the last comma.
    chain: usize,
    /// Lambdas whose parameters have not ended.
    lambdas: usize,
    tuple: Tuple,
}

/// A tuple with no brackets, which Tilt also takes as an index, as a statement, and after `for`.
#[derive(Default, Clone, Copy)]
enum Tuple {
    #[default]
    NotHere,
    MayStart,
    MayHaveStarted(usize),
    Started(usize),
}

#[derive(Default)]
struct Scanner<'a> {
    text: &'a str,
    at: usize,
    edits: Vec<(Range<usize>, String)>,
    level: Level,
    outer: Vec<Level>,
    /// Where the last token ended, if it ended an operand.
    operand_end: Option<usize>,
    /// Whether this is a `for` statement that has not reached its `in`.
    in_loop_variables: bool,
    branches: usize,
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
        self.start_line();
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
                        self.end_tuple();
                        self.start_line();
                    }
                }
                _ => self.token(c)?,
            }
        }
        self.end_tuple();
        Ok(())
    }

    fn start_line(&mut self) {
        let start = self.at;
        let blanks = self.take_while(|c| c == ' ' || c == '\t');
        if blanks.contains('\t') {
            let width = |(column, c)| if c == '\t' { 8 - column % 8 } else { 1 };
            self.replace_since(start, " ".repeat(blanks.chars().enumerate().map(width).sum()));
        }
        self.level = Level { tuple: Tuple::MayStart, ..Level::default() };
        self.operand_end = None;
    }

    fn end_tuple(&mut self) {
        if let (Tuple::Started(start), Some(end)) =
            (std::mem::take(&mut self.level.tuple), self.operand_end)
        {
            self.insert(start, "(");
            self.insert(end, ")");
        }
    }

    fn token(&mut self, c: char) -> Result<(), String> {
        self.level.chain += 1;
        if self.level.chain + self.outer.iter().map(|level| level.chain).sum::<usize>() > MAX_CHAIN
        {
            return Err(format!("this expression is longer than the limit of {MAX_CHAIN} parts"));
        }
        if let Tuple::MayStart = self.level.tuple {
            self.level.tuple = Tuple::MayHaveStarted(self.at);
        }
        let ends_operand = match c {
            '"' | '\'' => self.string(self.at, "").map(|()| true)?,
            _ if is_word(c) => self.word()?,
            _ => self.punctuation(c).map(|()| ")]}.".contains(c))?,
        };
        self.operand_end = ends_operand.then_some(self.at);
        Ok(())
    }

    fn punctuation(&mut self, c: char) -> Result<(), String> {
        self.at += c.len_utf8();
        match c {
            '(' | '[' | '{' => {
                self.outer.push(std::mem::take(&mut self.level));
                if self.outer.len() > MAX_BRACKETS {
                    return Err(format!("brackets nest deeper than the limit of {MAX_BRACKETS}"));
                }
                if c == '[' && self.operand_end.is_some() {
                    self.level.tuple = Tuple::MayStart;
                }
            }
            ')' | ']' | '}' => {
                self.end_tuple();
                self.level = self.outer.pop().unwrap_or_default();
            }
            ':' if self.level.lambdas > 0 => self.level.lambdas -= 1,
            _ if self.level.lambdas > 0 => {}
            ':' | ';' if self.outer.is_empty() => {
                self.end_tuple();
                self.level = Level { tuple: Tuple::MayStart, ..Level::default() };
            }
            ',' => {
                self.level.chain = 0;
                if let Tuple::MayHaveStarted(start) = self.level.tuple {
                    self.level.tuple = Tuple::Started(start);
                }
            }
            '=' | '!' | '<' | '>' if self.rest().starts_with('=') => self.at += 1,
            '=' | ':' => self.level.tuple = Tuple::NotHere,
            _ => {}
        }
        Ok(())
    }

    /// Returns whether it is an operand.
    fn word(&mut self) -> Result<bool, String> {
        let start = self.at;
        let word = self.take_while(is_word);
        if self.rest().starts_with(['"', '\'']) {
            match word {
                "r" | "b" | "rb" => return self.string(start, word).map(|()| true),
                "br" => return Err("write rb, not br".into()),
                _ => {}
            }
        }
        let starts_statement = self.outer.is_empty() && self.level.chain == 1;
        match word {
            "while" if starts_statement => {
                self.level.tuple = Tuple::NotHere;
                self.replace_since(start, format!("for {WHILE_VARIABLE} in "));
            }
            "for" if starts_statement => self.in_loop_variables = true,
            "in" if self.in_loop_variables && self.outer.is_empty() => {
                (self.in_loop_variables, self.level.tuple) = (false, Tuple::MayStart);
            }
            "return" => self.level.tuple = Tuple::NotHere,
            "lambda" => self.level.lambdas += 1,
            "elif" => self.branches += 1,
            _ if word.len() > 1 && word.bytes().all(|digit| digit == b'0') => {
                self.replace_since(start, "0");
            }
            _ => {
                if let Cow::Owned(escaped) = names::escape(word) {
                    self.replace_since(start, escaped);
                }
            }
        }
        match self.branches > MAX_CHAIN {
            true => Err(format!("this file has more than the limit of {MAX_CHAIN} `elif`s")),
            false => Ok(!KEYWORDS.contains(&word)),
        }
    }

    fn string(&mut self, start: usize, prefix: &str) -> Result<(), String> {
        // In Tilt a raw string keeps the backslash before a quote, so it becomes an ordinary one.
        if let Some(rest) = prefix.strip_prefix('r') {
            self.replace_since(start, rest);
        }
        let triple = self.rest().starts_with("\"\"\"") || self.rest().starts_with("'''");
        let quote = &self.rest()[..if triple { 3 } else { 1 }];
        self.at += quote.len();
        loop {
            self.take_while(|c| !matches!(c, '"' | '\'' | '\\' | '\n'));
            let mut ahead = self.rest().chars();
            match (ahead.next(), ahead.next()) {
                _ if self.rest().starts_with(quote) => break,
                (Some('\\'), Some(escaped)) => self.escape(escaped, prefix)?,
                (Some(c), _) if triple || c != '\n' => self.at += 1,
                _ => {
                    self.at = start;
                    return Err("this string is never closed".into());
                }
            }
        }
        self.at += quote.len();
        // The crate's parser does not expect bytes after a tuple's comma.
        if prefix.ends_with('b') && self.operand_end.is_none() {
            self.insert(start, "(");
            self.insert(self.at, ")");
        }
        Ok(())
    }

    fn escape(&mut self, escaped: char, prefix: &str) -> Result<(), String> {
        let (raw, is_bytes) = (prefix.starts_with('r'), prefix.ends_with('b'));
        if !raw && !"abfnrtv\\'\"\n01234567xuU".contains(escaped) {
            return Err(format!("invalid escape sequence \\{escaped}: write \\\\{escaped}"));
        }
        let is_high = matches!(
            self.rest().as_bytes()[1..],
            [b'x', b'8'..=u8::MAX, ..] | [b'2'..=b'7', b'0'..=b'7', b'0'..=b'7', ..]
        );
        if !raw && is_high && !is_bytes {
            return Err(
                "this escape must be ASCII: write the character, or \\u and its code".into()
            );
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

pub fn is_word(c: char) -> bool {
    c.is_ascii_digit() || c == '_' || is_letter(c)
}
