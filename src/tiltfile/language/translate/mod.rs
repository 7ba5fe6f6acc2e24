//! Writes a parsed file out again as a program that the crate runs as Tilt runs the file.
//!
//! Wherever the two could disagree, the program calls a function of [`super::operators`]. It has to
//! be text, because the crate runs no syntax tree but one that it has parsed.

mod expressions;
mod statements;

use std::collections::HashSet;

use indexmap::IndexMap;
use starlark::codemap::Span;
use starlark_syntax::syntax::ast::{AstNoPayload, AstStmt, LoadArgP, Stmt};

use super::{names, scan::TURN, source::Refusal};

/// Starts the name under which a builtin is read while a global of its name is not yet assigned.
pub const SHADOWED: &str = "kilter__shadowed_";

pub struct Program {
    pub text: String,
    /// By their escaped names, each with whether `load` binds it.
    pub globals: IndexMap<String, bool>,
}

/// Offsets in the program, rising, each with the offset that the text from there on came from.
#[derive(Default)]
pub struct Marks(Vec<(u32, u32)>);

impl Marks {
    pub fn origin(&self, offset: usize) -> usize {
        let before = &self.0[..self.0.partition_point(|(start, _)| *start as usize <= offset)];
        before.last().map_or(0, |(_, origin)| *origin as usize)
    }
}

pub fn translate(file: &AstStmt, text: &str) -> Result<(Program, Marks), Refusal> {
    let mut writer = Writer { source: text, ..Writer::default() };
    top_level_names(file, &mut writer.globals);
    writer.unassigned = writer.globals.keys().cloned().collect();
    writer.find_growing(file, false);
    writer.statement(file);
    match writer.refusal {
        Some(refusal) => Err(refusal),
        None => Ok((Program { text: writer.out, globals: writer.globals }, writer.marks)),
    }
}

#[derive(Default)]
struct Writer<'a> {
    source: &'a str,
    out: String,
    marks: Marks,
    refusal: Option<Refusal>,
    indent: usize,
    /// How many functions and comprehensions are around this point.
    scopes: usize,
    globals: IndexMap<String, bool>,
    /// The globals that no statement above this point assigns.
    unassigned: HashSet<String>,
    /// The variables that a loop adds to, which may hold [`super::growing`] text.
    growing: HashSet<&'a str>,
}

impl<'a> Writer<'a> {
    fn put(&mut self, text: &str) -> &mut Self {
        self.out.push_str(text);
        self
    }

    fn mark(&mut self, span: Span) -> &mut Self {
        self.marks.0.push((self.out.len() as u32, span.begin().get()));
        self
    }

    /// Opens a call of an operator.
    fn open(&mut self, operator: &str) -> &mut Self {
        self.put(names::MARK).put(operator).put("(")
    }

    fn spelling(&self, span: Span) -> &'a str {
        &self.source[span.begin().get() as usize..span.end().get() as usize]
    }

    /// Puts a comma after each item.
    fn each<T>(&mut self, items: impl IntoIterator<Item = T>, write: impl Fn(&mut Self, T)) {
        for item in items {
            write(self, item);
            self.put(",");
        }
    }

    fn refuse(&mut self, span: Span, message: &str) {
        let offset = span.begin().get() as usize;
        self.refusal.get_or_insert(Refusal { offset, message: message.into() });
    }
}

fn top_level_names(statement: &AstStmt, names: &mut IndexMap<String, bool>) {
    let mut assign = |name: &str| {
        if name != TURN {
            names.entry(name.into()).or_default();
        }
    };
    match &statement.node {
        Stmt::Def(def) => return assign(&def.name.ident),
        Stmt::Assign(assignment) => assignment.lhs.visit_lvalue(|name| assign(&name.ident)),
        Stmt::For(each) => each.var.visit_lvalue(|name| assign(&name.ident)),
        Stmt::Load(load) => names.extend(load.args.iter().map(|arg| (loaded_name(arg), true))),
        _ => {}
    }
    statement.visit_stmt(|inner| top_level_names(inner, names));
}

/// The scanner has escaped it only if it is written as a name, and not as a string.
fn loaded_name(arg: &LoadArgP<AstNoPayload>) -> String {
    match arg.local.span == arg.their.span {
        true => names::escape(&arg.their).into(),
        false => arg.local.ident.clone(),
    }
}
