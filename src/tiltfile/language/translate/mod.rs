//! Writes a parsed file out again as a program that the crate runs as Tilt runs the file.
//!
//! Wherever the two could disagree, the program calls a function of [`super::operators`]. It has to
//! be text, because the crate runs no syntax tree but one that it has parsed.

mod expressions;
mod statements;

use std::collections::HashSet;

use indexmap::IndexMap;
use starlark::{
    codemap::Span,
    syntax::{AstModule, Dialect},
};
use starlark_syntax::syntax::ast::{AstNoPayload, AstStmt, LoadArgP, Stmt};

use super::{
    names,
    scan::{WHILE_VARIABLE, scan},
    source::{Source, SourceMap, SyntaxError},
};

pub const DIALECT: Dialect = Dialect {
    enable_top_level_stmt: true,
    enable_keyword_only_arguments: true,
    enable_load_reexport: false,
    ..Dialect::Standard
};

pub struct Program {
    pub text: String,
    /// The file's globals by their escaped names, each with whether `load` binds it.
    pub globals: IndexMap<String, bool>,
}

pub fn translate(source: &Source) -> Result<Program, SyntaxError> {
    let edits = scan(&source.text)?;
    let edited = edits.apply(&source.text);
    let parsed = AstModule::parse(&source.name, edited.clone(), &DIALECT);
    let parsed = parsed.map_err(|error| SyntaxError {
        offset: error.span().map_or(0, |at| at.span.begin().get() as usize),
        message: names::unescape(&error.without_diagnostic().to_string()).into(),
    });
    let (program, source_map) =
        parsed.and_then(|ast| write_program(ast.statement(), &edited)).map_err(|error| {
            let offset = source.text.floor_char_boundary(edits.offset_before(error.offset));
            SyntaxError { offset, ..error }
        })?;
    source.set_translation(edits, source_map);
    Ok(program)
}

fn write_program(file: &AstStmt, text: &str) -> Result<(Program, SourceMap), SyntaxError> {
    let mut writer = Writer { source: text, ..Writer::default() };
    top_level_names(file, &mut writer.globals);
    writer.unassigned = writer.globals.keys().cloned().collect();
    writer.find_growing(file, false);
    writer.statement(file);
    match writer.error {
        Some(error) => Err(error),
        None => Ok((Program { text: writer.out, globals: writer.globals }, writer.source_map)),
    }
}

#[derive(Default)]
struct Writer<'a> {
    source: &'a str,
    out: String,
    source_map: SourceMap,
    error: Option<SyntaxError>,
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
        self.source_map.0.push((self.out.len() as u32, span.begin().get()));
        self
    }

    /// Opens a call of an operator.
    fn open(&mut self, operator: &str) -> &mut Self {
        self.put(names::PREFIX).put(operator).put("(")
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
        self.error.get_or_insert(SyntaxError { offset, message: message.into() });
    }
}

fn top_level_names(statement: &AstStmt, names: &mut IndexMap<String, bool>) {
    let mut assign = |name: &str| {
        if name != WHILE_VARIABLE {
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
