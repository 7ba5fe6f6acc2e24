//! Writes a parsed file out again as a program that the crate runs as Tilt runs the file.
//!
//! Wherever the two could disagree, the program calls a function of [`super::operators`]. It has to
//! be text, because the crate runs no syntax tree but one that it has parsed.

mod expressions;
mod statements;

use std::{collections::HashSet, ops::Range};

use indexmap::IndexMap;
use starlark::{
    codemap::{Pos, Span},
    syntax::{AstModule, Dialect},
};
use starlark_syntax::syntax::ast::{Argument, AstArgument, AstNoPayload, AstStmt, LoadArgP, Stmt};

use super::{
    names,
    scan::{WHILE_VARIABLE, scan},
    signature::only_in_kilter,
    source::{Edits, Source, SourceMap, SyntaxError},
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
    /// What only Tilt would refuse.
    pub warnings: Vec<SyntaxError>,
}

/// A file's syntax tree. Its offsets and names are those of the text that the scanner has edited.
pub struct Parsed {
    pub ast: AstModule,
    edits: Edits,
    edited: String,
}

impl Parsed {
    pub fn new(name: &str, text: &str) -> Result<Self, SyntaxError> {
        let edits = scan(text)?;
        let edited = edits.apply(text);
        match AstModule::parse(name, edited.clone(), &DIALECT) {
            Ok(ast) => Ok(Self { ast, edits, edited }),
            Err(error) => {
                let offset = error.span().map_or(0, |at| at.span.begin().get() as usize);
                let message = match error.without_diagnostic().to_string() {
                    // The parser's own advice is for those who embed it.
                    said if said.contains("enable f-strings") => {
                        "Starlark has no f-strings. Write 'a {}'.format(b) or 'a %s' % b".into()
                    }
                    said => names::unescape(&said).into(),
                };
                let offset = text.floor_char_boundary(edits.offset_before(offset));
                Err(SyntaxError { offset, message })
            }
        }
    }

    /// Where a part of the tree is in the text that was given.
    pub fn range(&self, span: Span) -> Range<usize> {
        let offset = |position: Pos| self.edits.offset_before(position.get() as usize);
        offset(span.begin())..offset(span.end())
    }
}

pub fn translate(source: &Source) -> Result<Program, SyntaxError> {
    let Parsed { ast, edits, edited } = Parsed::new(&source.name, &source.text)?;
    let original = |offset| source.text.floor_char_boundary(edits.offset_before(offset));
    let (mut program, source_map) = write_program(ast.statement(), &edited)
        .map_err(|error| SyntaxError { offset: original(error.offset), ..error })?;
    program.warnings.iter_mut().for_each(|warning| warning.offset = original(warning.offset));
    source.set_translation(edits, source_map);
    Ok(program)
}

/// The warning for a file that starts with one.
pub fn byte_order_mark(file: &[u8]) -> Option<String> {
    let is_marked = file.starts_with("\u{feff}".as_bytes());
    is_marked.then(|| only_in_kilter("parser", &["a byte-order mark".into()]))
}

/// The warning for a call with more arguments than Tilt's compiler has room for.
pub fn too_long_for_tilt(arguments: &[AstArgument]) -> Option<String> {
    const MAX_OF_ONE_KIND: usize = 255;
    let named = arguments.iter().filter(|it| matches!(it.node, Argument::Named(..))).count();
    let positional = arguments.iter().filter(|it| matches!(it.node, Argument::Positional(_)));
    let refusal = || format!("more than {MAX_OF_ONE_KIND} arguments of one kind");
    (positional.count().max(named) > MAX_OF_ONE_KIND)
        .then(|| only_in_kilter("parser", &[refusal()]))
}

fn write_program(file: &AstStmt, text: &str) -> Result<(Program, SourceMap), SyntaxError> {
    let mut writer = Writer { source: text, ..Writer::default() };
    top_level_names(file, &mut writer.globals);
    writer.unassigned = writer.globals.keys().cloned().collect();
    writer.find_growing(file, false);
    writer.statement(file);
    match writer.error {
        Some(error) => Err(error),
        None => {
            let Writer { out, globals, warnings, source_map, .. } = writer;
            Ok((Program { text: out, globals, warnings }, source_map))
        }
    }
}

#[derive(Default)]
struct Writer<'a> {
    source: &'a str,
    out: String,
    source_map: SourceMap,
    error: Option<SyntaxError>,
    warnings: Vec<SyntaxError>,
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
