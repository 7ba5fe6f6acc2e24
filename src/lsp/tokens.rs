//! Any text in, and its tokens and statements out. Unlike the parser, this refuses nothing, so it
//! can tell where a half-typed statement ends.

use std::ops::Range;

use crate::tiltfile::dialect::is_word;

/// Past this depth, or this many that close nothing, the search for a statement's closing brackets
/// gives up. A load refuses less.
pub const MAX_BRACKETS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A name, a keyword or digits.
    Word,
    String,
    UnclosedString,
    Opener,
    Closer,
    Mark,
}

pub struct Token {
    pub kind: Kind,
    pub range: Range<usize>,
    /// Its column, if it is the first of a line.
    indent: Option<usize>,
}

/// One logical line.
pub struct Statement {
    /// Indexes of tokens. It has at least one.
    pub tokens: Range<usize>,
    pub indent: usize,
    /// The index of a bracket that is never closed.
    pub unclosed: Option<usize>,
}

pub struct Tokens {
    pub all: Vec<Token>,
    pub statements: Vec<Statement>,
}

impl Tokens {
    pub fn new(text: &str) -> Self {
        let (all, mut statements) = (tokenize(text), Vec::<Statement>::new());
        let mut first = 0;
        while first < all.len() {
            let next = statement(text, &all, first);
            first = next.tokens.end;
            statements.push(next);
        }
        Self { all, statements }
    }

    /// Where a statement is in the text.
    pub fn range(&self, statement: &Statement) -> Range<usize> {
        self.all[statement.tokens.start].range.start..self.all[statement.tokens.end - 1].range.end
    }

    /// How many statements start at or before an offset.
    pub fn statements_up_to(&self, offset: usize) -> usize {
        self.statements.partition_point(|statement| self.range(statement).start <= offset)
    }

    /// How many tokens start before an offset.
    pub fn before(&self, offset: usize) -> usize {
        self.all.partition_point(|token| token.range.start < offset)
    }
}

pub fn are_a_pair(opener: &str, closer: &str) -> bool {
    matches!((opener, closer), ("(", ")") | ("[", "]") | ("{", "}"))
}

fn tokenize(text: &str) -> Vec<Token> {
    let (mut tokens, mut at, mut indent) = (Vec::new(), 0, Some(0));
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        let (kind, length) = match c {
            '\n' => {
                indent = Some(0);
                (None, 1)
            }
            ' ' | '\t' => {
                indent = indent.map(|column| column + if c == '\t' { 8 - column % 8 } else { 1 });
                (None, 1)
            }
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '\\' if rest.starts_with("\\\n") => (None, 2),
            '"' | '\'' => string(rest.as_bytes()),
            '(' | '[' | '{' => (Some(Kind::Opener), 1),
            ')' | ']' | '}' => (Some(Kind::Closer), 1),
            '=' if rest.starts_with("==") => (Some(Kind::Mark), 2),
            _ if is_word(c) => (Some(Kind::Word), rest.find(|c| !is_word(c)).unwrap_or(rest.len())),
            _ => (Some(Kind::Mark), c.len_utf8()),
        };
        if let Some(kind) = kind {
            tokens.push(Token { kind, range: at..at + length, indent: indent.take() });
        }
        at += length;
    }
    tokens
}

fn string(text: &[u8]) -> (Option<Kind>, usize) {
    let is_triple = text.starts_with(&[text[0]; 3]);
    let quote = &text[..if is_triple { 3 } else { 1 }];
    let mut at = quote.len();
    while at < text.len() && (is_triple || text[at] != b'\n') {
        if text[at..].starts_with(quote) {
            return (Some(Kind::String), at + quote.len());
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    (Some(Kind::UnclosedString), at.min(text.len()))
}

fn statement(text: &str, tokens: &[Token], first: usize) -> Statement {
    let spelling = |index: usize| &text[tokens[index].range.clone()];
    let indent = tokens[first].indent.unwrap_or_default();
    let (mut open, mut skipped, mut end) = (Vec::new(), None, first);
    let mut strays = 0;
    while end < tokens.len()
        && open.len() <= MAX_BRACKETS
        && (open.is_empty() || strays < MAX_BRACKETS)
    {
        match tokens[end].kind {
            _ if end > first && open.is_empty() && tokens[end].indent.is_some() => break,
            Kind::Opener => open.push(end),
            Kind::Closer => {
                let is_its_own = |opener: &usize| are_a_pair(spelling(*opener), spelling(end));
                if let Some(depth) = open.iter().rposition(is_its_own) {
                    skipped = skipped.or(open.get(depth + 1).copied());
                    open.truncate(depth);
                } else {
                    strays += 1;
                }
            }
            _ => {}
        }
        end += 1;
    }
    let Some(&outermost) = open.first() else {
        return Statement { tokens: first..end, indent, unclosed: skipped };
    };
    // The brackets do not say where it ends, so the indentation must.
    let starts_another = |index: &usize| {
        let token = &tokens[*index];
        token.kind != Kind::Closer && token.indent.is_some_and(|column| column <= indent)
    };
    let end = (outermost + 1..tokens.len()).find(starts_another).unwrap_or(tokens.len());
    // The parser names the limit on depth.
    let innermost = open.iter().rfind(|opener| **opener < end).copied();
    let is_too_deep = open.get(MAX_BRACKETS).is_some_and(|opener| *opener < end);
    Statement { tokens: first..end, indent, unclosed: innermost.filter(|_| !is_too_deep) }
}
