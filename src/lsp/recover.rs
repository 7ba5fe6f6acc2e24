//! Parses a file that may be half typed. Each broken statement is reported, and then blanked out
//! with its offsets kept, so that the rest of the file still has a syntax tree.

use std::{collections::HashSet, ops::Range};

use super::tokens::{Kind, Statement, Tokens};
use crate::tiltfile::dialect::{Parsed, SyntaxError};

/// Each error that only the parser finds costs one more parse.
const MAX_PARSES: usize = 12;

#[derive(Clone)]
pub struct Problem {
    pub range: Range<usize>,
    /// A warning is for what may load in kilter all the same.
    pub is_error: bool,
    pub message: String,
}

impl Problem {
    pub fn error(range: &Range<usize>, message: impl Into<String>) -> Self {
        Self { range: range.clone(), is_error: true, message: message.into() }
    }

    pub fn warning(range: &Range<usize>, message: String) -> Self {
        Self { is_error: false, ..Self::error(range, message) }
    }
}

pub struct Recovered {
    /// `None` if the file has too many errors.
    pub parsed: Option<Parsed>,
    pub problems: Vec<Problem>,
    /// The words of the blanked statements, any of which may be a name that they define.
    pub lost_words: HashSet<String>,
}

pub fn parse(text: &str, tokens: &Tokens) -> Recovered {
    let is_blank = vec![false; tokens.statements.len()];
    let mut repair = Repair { text, tokens, repaired: text.into(), is_blank, problems: Vec::new() };
    for index in 0..tokens.statements.len() {
        if let Some(problem) = repair.plain_mistake(index).filter(|_| !repair.is_blank[index]) {
            repair.replace(index, problem);
        }
    }
    let mut parse = |_| Parsed::new("", &repair.repaired).map_err(|error| repair.mend(error)).ok();
    let parsed = (0..MAX_PARSES).find_map(&mut parse);
    let blank = tokens.statements.iter().zip(&repair.is_blank).filter(|(_, is_blank)| **is_blank);
    let lost = blank.flat_map(|(statement, _)| &tokens.all[statement.tokens.clone()]);
    let words = lost.filter(|token| token.kind == Kind::Word);
    let lost_words = words.map(|word| text[word.range.clone()].into()).collect();
    Recovered { parsed, problems: repair.problems, lost_words }
}

struct Repair<'a> {
    text: &'a str,
    tokens: &'a Tokens,
    repaired: String,
    /// For each statement.
    is_blank: Vec<bool>,
    problems: Vec<Problem>,
}

impl Repair<'_> {
    fn spelling(&self, token: usize) -> &str {
        &self.text[self.tokens.all[token].range.clone()]
    }

    /// The mistakes that the parser would blame on some later line.
    fn plain_mistake(&self, index: usize) -> Option<Problem> {
        let Statement { tokens, indent, unclosed } = &self.tokens.statements[index];
        let (all, last) = (&self.tokens.all, tokens.end - 1);
        let next = self.tokens.statements.get(index + 1);
        let string = tokens.clone().find(|token| all[*token].kind == Kind::UnclosedString);
        let (token, message) = match (string, *unclosed) {
            (Some(string), _) => (string, "this string is never closed"),
            (_, Some(bracket)) => (bracket, "this bracket is never closed"),
            _ if self.spelling(last) == ":" && next.is_none_or(|next| next.indent <= *indent) => {
                (last, "an indented block must follow this")
            }
            _ => return None,
        };
        Some(Problem::error(&all[token].range, message))
    }

    fn mend(&mut self, SyntaxError { offset, message }: SyntaxError) {
        let (tokens, count) = (self.tokens, self.tokens.statements.len());
        let mut index = tokens.statements_up_to(offset).saturating_sub(1);
        let Some(statement) = tokens.statements.get(index) else {
            self.repaired.clear();
            return self.problems.push(Problem::error(&(offset..offset), message));
        };
        // Wrong indentation is blamed on the blanks in front of a statement.
        let gap = self.text.get(tokens.range(statement).end..offset).unwrap_or_default();
        if gap.contains('\n') && index + 1 < count {
            index += 1;
        }
        let Statement { tokens: own, indent, .. } = &tokens.statements[index];
        if self.is_blank[index] {
            // Not even a stand-in may be there, and so neither may the lines in line with it.
            self.blank(index, |_, next| next.indent >= *indent && *indent > 0);
            return;
        }
        let token = (tokens.before(offset + 1).saturating_sub(1)).clamp(own.start, own.end - 1);
        self.replace(index, Problem::error(&tokens.all[token].range, message));
    }

    /// Puts `0` in place of a statement and its blocks, since the block around it may not be empty.
    fn replace(&mut self, index: usize, problem: Problem) {
        let indent = self.tokens.statements[index].indent;
        let start = self.blank(index, |this, next| {
            let is_branch = matches!(this.spelling(next.tokens.start), "elif" | "else");
            next.indent > indent || next.indent == indent && is_branch
        });
        self.repaired.replace_range(start..=start, "0");
        self.problems.push(problem);
    }

    /// Blanks a statement and those that belong to it. Gives where it starts.
    fn blank(&mut self, index: usize, belongs: impl Fn(&Self, &Statement) -> bool) -> usize {
        let statements = &self.tokens.statements;
        let last =
            index + statements[index + 1..].iter().take_while(|it| belongs(self, it)).count();
        let range =
            self.tokens.range(&statements[index]).start..self.tokens.range(&statements[last]).end;
        let blank = |byte| if byte == b'\n' { '\n' } else { ' ' };
        let blanks: String = self.text[range.clone()].bytes().map(blank).collect();
        self.repaired.replace_range(range.clone(), &blanks);
        self.is_blank[index..=last].fill(true);
        range.start
    }
}
