//! Writes expressions, and the targets of assignments.

use starlark::codemap::Span;
use starlark_syntax::{
    lexer::TokenInt,
    syntax::ast::{
        Argument, AssignTarget, AstArgument, AstAssignTarget, AstExpr, AstLiteral, AstParameter,
        BinOp, Clause, Expr, ForClause, Parameter,
    },
};

use super::{SyntaxError, Writer, too_long_for_tilt};
use crate::{
    formats::text::first_stray_byte,
    tiltfile::language::{
        growing, methods,
        names::{self, SHADOWED},
    },
};

impl Writer<'_> {
    /// Writes an expression in a form that can stand wherever a name can, so that no precedence
    /// applies.
    pub(super) fn expression(&mut self, expression: &AstExpr) -> &mut Self {
        self.mark(expression.span);
        match &expression.node {
            Expr::Identifier(name) => self.variable(&name.ident),
            Expr::Literal(literal) => self.literal(literal, expression.span),
            Expr::Tuple(items) => self.put("(").items(items).put(")"),
            Expr::List(items) => self.put("[").items(items).put("]"),
            Expr::Dict(entries) => {
                self.put("{").each(entries, |this, entry| this.entry(entry));
                self.put("}")
            }
            Expr::ListComprehension(item, first, clauses) => {
                self.put("[").scoped(|this| _ = this.expression(item));
                self.clauses(first, clauses).put("]")
            }
            Expr::DictComprehension(entry, first, clauses) => {
                self.put("{").scoped(|this| this.entry(entry));
                self.clauses(first, clauses).put("}")
            }
            Expr::Dot(owner, name) if methods::is_any(name) || name.contains(names::PREFIX) => {
                let name = names::unescape(name);
                self.open("attribute").expression(owner).put(",'").put(&name).put("')")
            }
            Expr::Dot(owner, name) => self.expression(owner).put(".").put(name),
            Expr::Call(function, arguments) => self.call(function, &arguments.args),
            Expr::Index(both) => self.open("index").items([&both.0, &both.1]).put(")"),
            Expr::Slice(owner, start, end, step) => {
                self.open("slice").items([&**owner]);
                self.each([start, end, step], |this, bound| match bound {
                    Some(bound) => _ = this.expression(bound),
                    None => _ = this.put("kilter__none"),
                });
                self.put(")")
            }
            Expr::Not(operand) => self.put("(not ").condition(operand).put(")"),
            Expr::Minus(operand) => self.put("(-").expression(operand).put(")"),
            Expr::Plus(operand) => self.put("(+").expression(operand).put(")"),
            Expr::BitNot(operand) => self.put("(~").expression(operand).put(")"),
            Expr::Op(left, op, right) => self.binary(left, *op, right),
            Expr::If(parts) => {
                self.put("(").expression(&parts.1).put(" if ").condition(&parts.0);
                self.put(" else ").expression(&parts.2).put(")")
            }
            Expr::Lambda(lambda) => {
                self.put("(lambda ").parameters(&lambda.params).put(":");
                self.scoped(|this| match keywords_parameter(&lambda.params) {
                    Some(name) => {
                        this.put("(lambda ").put(name).put(":").expression(&lambda.body).put(")(");
                        this.open("received").put(name).put("))");
                    }
                    None => _ = this.expression(&lambda.body),
                });
                self.put(")")
            }
            Expr::Index2(_) | Expr::FString(_) => {
                self.refuse(expression.span, "this is not valid in a Tiltfile");
                self
            }
        }
    }

    fn literal(&mut self, literal: &AstLiteral, span: Span) -> &mut Self {
        let spelling = self.spelling(span);
        match (literal, first_stray_byte(spelling)) {
            (AstLiteral::String(_), None) => return self.put(spelling),
            (AstLiteral::String(_), Some(_)) => return self.open("word").put(spelling).put(")"),
            (_, Some(_)) => self.refuse(span, "this is not UTF-8: write its bytes with \\x"),
            (AstLiteral::Float(number), _) if number.is_infinite() => {
                self.refuse(span, "this number is too large for a float");
            }
            _ => {}
        }
        self.put("(").put(spelling).put(")")
    }

    fn items<'e>(&mut self, items: impl IntoIterator<Item = &'e AstExpr>) -> &mut Self {
        self.each(items, |this, item| _ = this.expression(item));
        self
    }

    fn entry(&mut self, (key, value): &(AstExpr, AstExpr)) {
        self.key(key).put(":").expression(value);
    }

    pub(super) fn key(&mut self, key: &AstExpr) -> &mut Self {
        match small_int(key) || string(key).is_some() {
            true => self.expression(key),
            false => self.mark(key.span).open("key").expression(key).put(")"),
        }
    }

    pub(super) fn target(&mut self, target: &AstAssignTarget) -> &mut Self {
        self.mark(target.span);
        match &target.node {
            AssignTarget::Identifier(name) => self.put(&name.ident),
            AssignTarget::Dot(owner, name) => self.expression(owner).put(".").put(name),
            AssignTarget::Index(both) => self.expression(&both.0).put("[").key(&both.1).put("]"),
            AssignTarget::Tuple(targets) => {
                self.put("(").each(targets, |this, target| _ = this.target(target));
                self.put(")")
            }
        }
    }

    pub(super) fn iterated(&mut self, items: &AstExpr) -> &mut Self {
        self.mark(items.span).open("iterated").expression(items).put(")")
    }

    fn scoped(&mut self, write: impl FnOnce(&mut Self)) {
        self.scopes += 1;
        write(self);
        self.scopes -= 1;
    }

    fn clauses(&mut self, first: &ForClause, clauses: &[Clause]) -> &mut Self {
        self.put(" for ").scoped(|this| _ = this.target(&first.var));
        self.put(" in ").iterated(&first.over);
        self.scoped(|this| {
            for clause in clauses {
                match clause {
                    Clause::If(condition) => this.put(" if ").condition(condition),
                    Clause::For(each) => {
                        this.put(" for ").target(&each.var).put(" in ").iterated(&each.over)
                    }
                };
            }
        });
        self
    }

    pub(super) fn parameters(&mut self, parameters: &[AstParameter]) -> &mut Self {
        self.each(parameters, |this, parameter| {
            match &parameter.node {
                Parameter::Normal(name, _, None) => this.put(&name.ident),
                Parameter::Normal(name, _, Some(default)) => {
                    this.put(&name.ident).put("=").expression(default)
                }
                Parameter::Args(name, _) => this.put("*").put(&name.ident),
                Parameter::KwArgs(name, _) => this.put("**").put(&name.ident),
                Parameter::NoArgs => this.put("*"),
                Parameter::Slash => this.put("/"),
            };
        });
        self
    }

    fn call(&mut self, function: &AstExpr, arguments: &[AstArgument]) -> &mut Self {
        if let Some(message) = too_long_for_tilt(arguments) {
            let offset = function.span.begin().get() as usize;
            self.warnings.push(SyntaxError { offset, message });
        }
        match (&function.node, arguments) {
            (Expr::Dot(owner, name), _) if methods::is_same_in_crate(name) => {
                self.expression(owner).put(".").put(name)
            }
            (Expr::Identifier(name), [only])
                if name.ident == "len"
                    && let Argument::Positional(text) = &only.node
                    && self.may_be_growing(text).is_some() =>
            {
                self.expression(function).put("(").open("measured").items([function]);
                return self.unread(text).put("))");
            }
            _ => self.expression(function),
        };
        self.put("(").each(arguments, |this, argument| {
            match &argument.node {
                Argument::Positional(value) => this.expression(value),
                Argument::Named(name, value) => this.put(name).put("=").expression(value),
                Argument::Args(values) => this.put("*").expression(values),
                Argument::KwArgs(values) => {
                    this.put("**").mark(values.span).open("passed").expression(values).put(")")
                }
            };
        });
        self.put(")")
    }

    fn binary(&mut self, left: &AstExpr, op: BinOp, right: &AstExpr) -> &mut Self {
        let is_short = string(right).is_some_and(|text| text.len() < growing::MIN_BYTES);
        let operator = match op {
            BinOp::Equal | BinOp::NotEqual if is_short => {
                return self.put("(").unread(left).put(&op.to_string()).expression(right).put(")");
            }
            BinOp::In | BinOp::NotIn => {
                self.put(if op == BinOp::In { "(" } else { "(not " });
                return self.open("is_in").items([left]).unread(right).put("))");
            }
            _ if is_exact(op, right) || op != BinOp::Percent && is_exact(op, left) => None,
            BinOp::Or | BinOp::And | BinOp::BitAnd | BinOp::BitOr | BinOp::BitXor => None,
            BinOp::Equal => Some("equal"),
            BinOp::NotEqual => Some("not_equal"),
            BinOp::Less => Some("less"),
            BinOp::Greater => Some("greater"),
            BinOp::LessOrEqual => Some("at_most"),
            BinOp::GreaterOrEqual => Some("at_least"),
            // Tilt adds no bytes, but it joins literals before it runs.
            BinOp::Add if are_bytes_literals(left, right) => None,
            BinOp::Add => Some("add"),
            BinOp::Subtract => Some("subtract"),
            BinOp::Multiply => Some("multiply"),
            BinOp::Percent => Some("percent"),
            BinOp::Divide => Some("divide"),
            BinOp::FloorDivide => Some("floor_divide"),
            BinOp::LeftShift => Some("shift_left"),
            BinOp::RightShift => Some("shift_right"),
        };
        match operator {
            Some(operator) => self.open(operator).items([left, right]).put(")"),
            None => self.put("(").expression(left).put(&op.to_string()).expression(right).put(")"),
        }
    }

    /// An expression of which only the truth matters.
    pub(super) fn condition(&mut self, condition: &AstExpr) -> &mut Self {
        match &condition.node {
            Expr::Op(left, op @ (BinOp::And | BinOp::Or), right) => {
                self.put("(").condition(left).put(&op.to_string()).condition(right).put(")")
            }
            _ => self.unread(condition),
        }
    }

    /// Writes an expression without turning growing text into a string, for an operation that takes
    /// both.
    fn unread(&mut self, expression: &AstExpr) -> &mut Self {
        match self.may_be_growing(expression) {
            Some(name) => self.mark(expression.span).name(name),
            None => self.expression(expression),
        }
    }

    fn may_be_growing<'e>(&self, expression: &'e AstExpr) -> Option<&'e str> {
        match &expression.node {
            Expr::Identifier(name) if self.growing.contains(&*name.ident) => Some(&name.ident),
            _ => None,
        }
    }

    fn variable(&mut self, name: &str) -> &mut Self {
        match self.growing.contains(name) {
            true => self.open("read").name(name).put(")"),
            false => self.name(name),
        }
    }

    /// At the top level, a name is a builtin's until a statement above has assigned it.
    pub(super) fn name(&mut self, name: &str) -> &mut Self {
        let is_shadowed = self.scopes == 0 && self.unassigned.contains(name);
        self.put(if is_shadowed { SHADOWED } else { "" }).put(name)
    }
}

/// Whether the crate's own operator, which is quicker, gives Tilt's result with this operand.
pub fn is_exact(op: BinOp, operand: &AstExpr) -> bool {
    use BinOp::*;
    match op {
        Or | And | BitAnd | BitOr | BitXor => true,
        Equal | NotEqual | Add => small_int(operand) || string(operand).is_some(),
        Less | Greater | LessOrEqual | GreaterOrEqual => small_int(operand),
        Subtract | Multiply | FloorDivide => small_int(operand),
        In | NotIn | Percent | Divide | LeftShift | RightShift => false,
    }
}

pub fn small_int(expression: &AstExpr) -> bool {
    matches!(&expression.node, Expr::Literal(AstLiteral::Int(int)) if matches!(int.node, TokenInt::I32(_)))
}

fn are_bytes_literals(left: &AstExpr, right: &AstExpr) -> bool {
    let is_literal = |operand: &Expr| matches!(operand, Expr::Literal(AstLiteral::Bytes(_)));
    is_literal(right)
        && match &left.node {
            Expr::Op(first, BinOp::Add, second) => are_bytes_literals(first, second),
            other => is_literal(other),
        }
}

fn string(expression: &AstExpr) -> Option<&str> {
    match &expression.node {
        Expr::Literal(AstLiteral::String(text)) => Some(text),
        _ => None,
    }
}

/// The name after `**`.
pub fn keywords_parameter(parameters: &[AstParameter]) -> Option<&str> {
    match &parameters.last()?.node {
        Parameter::KwArgs(name, _) => Some(&name.ident),
        _ => None,
    }
}
