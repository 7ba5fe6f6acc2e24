//! A syntax tree in, its outline out.

use std::ops::Range;

use itertools::Itertools;
use starlark::codemap::Span;
use starlark_syntax::syntax::ast::{
    self, AstArgument, AstAssignTarget, AstExpr, AstLiteral, AstParameter, AstStmt, Clause, Expr,
    ForClause, Parameter, Stmt,
};

use super::*;
use crate::tiltfile::dialect::{Parsed, WHILE_VARIABLE, too_long_for_tilt, unescape};

pub fn outline(parsed: &Parsed, text: &str) -> Outline {
    let mut walk = Walk { parsed, text, outline: Outline::default(), scope: TOP_LEVEL };
    walk.statement(parsed.ast.statement());
    walk.outline
}

struct Walk<'a> {
    parsed: &'a Parsed,
    text: &'a str,
    outline: Outline,
    scope: usize,
}

impl Walk<'_> {
    fn word(&self, text: &str, span: Span) -> Word {
        Word { text: unescape(text).into(), range: self.parsed.range(span) }
    }

    fn define(&mut self, name: Word, whole: Span, holds_from: usize, kind: DefinitionKind) {
        let Outline { scopes, definitions, .. } = &mut self.outline;
        scopes[self.scope].names.entry(name.text.clone()).or_default().push(definitions.len());
        definitions.push(Definition { name, range: self.parsed.range(whole), holds_from, kind });
    }

    /// `value` is the expression that is assigned, which still sees the names as they were.
    fn assign(&mut self, target: &AstAssignTarget, value: &AstExpr, known: Value) {
        target.visit_expr(|inner| _ = self.expression(inner));
        let is_whole = matches!(target.node, ast::AssignTarget::Identifier(_));
        let (whole, end) = (target.span.merge(value.span), self.parsed.range(value.span).end);
        target.visit_lvalue(|name| {
            if name.ident != WHILE_VARIABLE {
                let known = if is_whole { known.clone() } else { Value::Unknown };
                let name = self.word(&name.ident, name.span);
                self.define(name, whole, end, DefinitionKind::Variable(known));
            }
        });
    }

    fn scoped(&mut self, range: Range<usize>, walk: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.scope, self.outline.scopes.len());
        self.outline.scopes.push(Scope { range, parent: Some(outer), names: HashMap::new() });
        walk(self);
        self.scope = outer;
    }

    fn statement(&mut self, statement: &AstStmt) {
        match &statement.node {
            Stmt::Expression(value) | Stmt::Return(Some(value)) => _ = self.expression(value),
            Stmt::Assign(assignment) => {
                let known = self.expression(&assignment.rhs);
                self.assign(&assignment.lhs, &assignment.rhs, known);
            }
            Stmt::AssignModify(target, _, value) => {
                self.expression(value);
                self.assign(target, value, Value::Unknown);
            }
            Stmt::If(condition, _) | Stmt::IfElse(condition, _) => _ = self.expression(condition),
            Stmt::For(each) => {
                self.expression(&each.over);
                self.assign(&each.var, &each.over, Value::Unknown);
            }
            Stmt::Def(def) => return self.def(def, statement.span),
            Stmt::Load(load) => self.load(load, statement.span),
            _ => {}
        }
        statement.visit_stmt(|inner| self.statement(inner));
    }

    fn load(&mut self, load: &ast::Load, whole: Span) {
        let target = self.word(&load.module, load.module.span);
        let mut names = Vec::new();
        for arg in &load.args {
            let original = self.word(&arg.their, arg.their.span);
            let kind = DefinitionKind::Loaded {
                target: target.text.clone(),
                original: original.text.clone(),
            };
            let name = self.word(&arg.local.ident, arg.local.span);
            self.define(name, whole, target.range.start, kind);
            names.push(original);
        }
        self.outline.loads.push(Load { target, names });
    }

    fn def(&mut self, def: &ast::DefP<ast::AstNoPayload>, whole: Span) {
        let name = self.word(&def.name.ident, def.name.span);
        let params = def.params.iter().map(|param| self.spell(param)).collect();
        let (start, about) = (name.range.start, docstring(&def.body).unwrap_or_default());
        self.define(name, whole, start, DefinitionKind::Function { params, about });
        // The blank lines after a function are where its next statement is typed.
        let end = self.parsed.range(whole).end.min(self.text.len());
        let after = self.text.get(end..).unwrap_or_default();
        let blanks = &after[..after.len() - after.trim_start().len()];
        let is_last = blanks.len() == after.len();
        let end = end + if is_last { blanks.len() } else { blanks.rfind('\n').unwrap_or(0) };
        let starts_line = self.text.get(..end).is_some_and(|text| text.ends_with('\n'));
        let range = start + 1..end - usize::from(starts_line);
        self.function(&def.params, range, |this| this.statement(&def.body));
    }

    fn spell(&self, param: &AstParameter) -> (String, String) {
        let (stars, default) = match &param.node {
            Parameter::Normal(_, _, default) => ("", default.as_deref()),
            Parameter::KwArgs(..) => ("**", None),
            _ => ("*", None),
        };
        let name = param.ident().map(|name| unescape(&name.ident)).unwrap_or_default();
        let text = |value: &AstExpr| self.text.get(self.parsed.range(value.span)).unwrap_or("_");
        let one_line = |value| text(value).lines().map(str::trim).join(" ");
        (format!("{stars}{name}"), default.map(one_line).unwrap_or_default())
    }

    fn function(
        &mut self,
        params: &[AstParameter],
        range: Range<usize>,
        body: impl FnOnce(&mut Self),
    ) {
        params.iter().for_each(|param| param.visit_expr(|default| _ = self.expression(default)));
        self.scoped(range, |this| {
            for name in params.iter().filter_map(|param| param.ident()) {
                let word = this.word(&name.ident, name.span);
                this.define(word, name.span, 0, DefinitionKind::Parameter);
            }
            body(this);
        });
    }

    fn expression(&mut self, expression: &AstExpr) -> Value {
        if let Some(path) = self.path(expression) {
            let known = match (&*path[0].text, path.len()) {
                ("None", 1) => Value::Typed("NoneType"),
                ("True" | "False", 1) => Value::Typed("bool"),
                _ => Value::Unknown,
            };
            self.outline.uses.push(Use { path, scope: self.scope });
            return known;
        }
        let span = expression.span;
        match &expression.node {
            Expr::Call(function, arguments) => return self.call(function, &arguments.args, span),
            Expr::Lambda(lambda) => {
                let range = self.parsed.range(span);
                self.function(&lambda.params, range, |this| _ = this.expression(&lambda.body));
            }
            Expr::ListComprehension(item, first, more) => self.loops(&[&**item], first, more, span),
            Expr::DictComprehension(entry, first, more) => {
                self.loops(&[&entry.0, &entry.1], first, more, span);
            }
            other => other.visit_expr(|inner| _ = self.expression(inner)),
        }
        match &expression.node {
            Expr::Literal(AstLiteral::String(text)) => Value::String(text.node.clone()),
            Expr::Literal(AstLiteral::Int(_)) => Value::Typed("int"),
            Expr::Literal(AstLiteral::Float(_)) => Value::Typed("float"),
            Expr::List(_) | Expr::ListComprehension(..) => Value::Typed("list"),
            Expr::Dict(_) | Expr::DictComprehension(..) => Value::Typed("dict"),
            Expr::Tuple(_) => Value::Typed("tuple"),
            _ => Value::Unknown,
        }
    }

    fn path(&self, expression: &AstExpr) -> Option<Vec<Word>> {
        match &expression.node {
            Expr::Identifier(name) => Some(vec![self.word(&name.ident, name.span)]),
            Expr::Dot(owner, name) => {
                let mut path = self.path(owner)?;
                path.push(self.word(name, name.span));
                Some(path)
            }
            _ => None,
        }
    }

    fn loops(&mut self, results: &[&AstExpr], first: &ForClause, more: &[Clause], whole: Span) {
        self.expression(&first.over);
        self.scoped(self.parsed.range(whole), |this| {
            this.assign(&first.var, &first.over, Value::Unknown);
            for clause in more {
                match clause {
                    Clause::If(condition) => _ = this.expression(condition),
                    Clause::For(each) => {
                        this.expression(&each.over);
                        this.assign(&each.var, &each.over, Value::Unknown);
                    }
                }
            }
            results.iter().for_each(|result| _ = this.expression(result));
        });
    }

    fn call(&mut self, function: &AstExpr, written: &[AstArgument], whole: Span) -> Value {
        let named = self.path(function).map(|path| {
            self.outline.uses.push(Use { path, scope: self.scope });
            self.outline.uses.len() - 1
        });
        if named.is_none() {
            self.expression(function);
        }
        let mut arguments = Vec::new();
        for argument in written {
            let (value, range) = (self.expression(argument.expr()), argument.expr().span);
            let name = match &argument.node {
                ast::Argument::Positional(_) => None,
                ast::Argument::Named(name, _) => Some(self.word(name, name.span)),
                ast::Argument::Args(_) | ast::Argument::KwArgs(_) => continue,
            };
            arguments.push(Argument { name, range: self.parsed.range(range), value });
        }
        let Some(function) = named else { return Value::Unknown };
        self.outline.calls.push(Call {
            function,
            range: self.parsed.range(whole),
            is_spread: arguments.len() < written.len(),
            arguments,
            too_long_for_tilt: too_long_for_tilt(written),
        });
        Value::Result(function)
    }
}

/// The string that starts a function's body, without its indentation.
fn docstring(body: &AstStmt) -> Option<String> {
    let text = match &body.node {
        Stmt::Statements(statements) => return docstring(statements.first()?),
        Stmt::Expression(value) => match &value.node {
            Expr::Literal(AstLiteral::String(text)) => text,
            _ => return None,
        },
        _ => return None,
    };
    let indent = |line: &str| line.len() - line.trim_ascii_start().len();
    let filled = text.lines().skip(1).filter(|line| !line.trim_ascii().is_empty());
    let shared = filled.map(indent).min().unwrap_or_default();
    Some(text.lines().map(|line| &line[indent(line).min(shared)..]).join("\n").trim().into())
}
