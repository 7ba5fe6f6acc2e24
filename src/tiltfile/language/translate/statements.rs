//! Writes statements, one to a line.

use starlark_syntax::syntax::ast::{
    AssignOp, AssignTarget, AstAssignTarget, AstExpr, AstStmt, BinOp, Expr, Stmt,
};

use super::{
    WHILE_VARIABLE, Writer,
    expressions::{is_exact, keywords_parameter, small_int},
    loaded_name, names,
};

impl<'a> Writer<'a> {
    pub(super) fn find_growing(&mut self, statement: &'a AstStmt, in_loop: bool) {
        if in_loop && let Some((name, _)) = additions(statement) {
            self.growing.insert(name);
        }
        let in_loop = in_loop || matches!(statement.node, Stmt::For(_));
        statement.visit_stmt(|inner| self.find_growing(inner, in_loop));
    }

    fn line(&mut self) -> &mut Self {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n(' ', self.indent));
        self
    }

    /// `first` may write a line ahead of the body.
    fn block(&mut self, body: &AstStmt, first: impl FnOnce(&mut Self)) {
        self.put(":").indent += 1;
        first(self);
        self.statement(body);
        self.indent -= 1;
    }

    pub(super) fn statement(&mut self, statement: &AstStmt) {
        if let Stmt::Statements(statements) = &statement.node {
            return statements.iter().for_each(|statement| self.statement(statement));
        }
        self.line().mark(statement.span);
        if let Some((name, parts)) = additions(statement)
            && self.growing.contains(name)
        {
            return self.grow(statement, name, &parts);
        }
        match &statement.node {
            Stmt::Statements(_) | Stmt::Pass => _ = self.put("pass"),
            Stmt::Break => _ = self.put("break"),
            Stmt::Continue => _ = self.put("continue"),
            Stmt::Return(None) => _ = self.put("return"),
            Stmt::Return(Some(value)) => _ = self.put("return ").expression(value),
            Stmt::Expression(value) => _ = self.expression(value),
            Stmt::Assign(assignment) => {
                self.target(&assignment.lhs).put("=").expression(&assignment.rhs);
                self.assigned(&assignment.lhs);
            }
            Stmt::AssignModify(target, op, value) => self.modify(target, *op, value),
            Stmt::If(..) | Stmt::IfElse(..) => self.branches(statement),
            Stmt::For(each) if variable(&each.var) == Some(WHILE_VARIABLE) => {
                self.put("for ").put(WHILE_VARIABLE).put(" in kilter__forever").block(
                    &each.body,
                    |this| {
                        this.line().put("if not ").condition(&each.over).put(": break");
                    },
                );
            }
            Stmt::For(each) => {
                self.put("for ").target(&each.var).put(" in ").iterated(&each.over);
                self.assigned(&each.var);
                self.block(&each.body, |_| {});
            }
            Stmt::Def(def) => {
                self.assigned_name(&def.name.ident);
                self.put("def ").put(&def.name.ident).put("(").parameters(&def.params).put(")");
                self.scopes += 1;
                self.block(&def.body, |this| {
                    if let Some(name) = keywords_parameter(&def.params) {
                        this.line().put(name).put("=").open("received").put(name).put(")");
                    }
                });
                self.scopes -= 1;
            }
            Stmt::Load(load) => {
                let target = self.spelling(load.module.span);
                self.put("load(").mark(load.module.span).put(target).put(",");
                self.each(&load.args, |this, arg| {
                    let (local, their) = (loaded_name(arg), names::escape(&arg.their));
                    if !local.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                        this.refuse(arg.span(), "this is not a name");
                    }
                    this.mark(arg.span()).put(&format!("{local}={their:?}")).assigned_name(&local);
                });
                self.put(")");
            }
        }
    }

    fn branches(&mut self, statement: &AstStmt) {
        let (condition, then, otherwise) = match &statement.node {
            Stmt::If(condition, then) => (condition, &**then, None),
            Stmt::IfElse(condition, both) => (condition, &both.0, Some(&both.1)),
            _ => return self.put("se").block(statement, |_| {}),
        };
        self.put("if ").condition(condition).block(then, |_| {});
        if let Some(otherwise) = otherwise {
            // The next branch completes these letters to `elif` or `else`.
            self.line().put("el").branches(otherwise);
        }
    }

    fn assigned(&mut self, target: &AstAssignTarget) {
        target.visit_lvalue(|name| self.assigned_name(&name.ident));
    }

    fn assigned_name(&mut self, name: &str) {
        if self.scopes == 0 {
            self.unassigned.remove(name);
        }
    }

    fn modify(&mut self, target: &AstAssignTarget, op: AssignOp, value: &AstExpr) {
        let (binary, operator) = match op {
            AssignOp::Add => (BinOp::Add, "add_to"),
            AssignOp::Subtract => (BinOp::Subtract, "subtract"),
            AssignOp::Multiply => (BinOp::Multiply, "multiply"),
            AssignOp::Divide => (BinOp::Divide, "divide"),
            AssignOp::FloorDivide => (BinOp::FloorDivide, "floor_divide"),
            AssignOp::Percent => (BinOp::Percent, "percent"),
            AssignOp::LeftShift => (BinOp::LeftShift, "shift_left"),
            AssignOp::RightShift => (BinOp::RightShift, "shift_right"),
            AssignOp::BitAnd | AssignOp::BitOr | AssignOp::BitXor => (BinOp::BitOr, ""),
        };
        let (place, current) = match &target.node {
            AssignTarget::Identifier(name) if self.growing.contains(&*name.ident) => {
                self.put(&name.ident).put("=").open("read").put(&name.ident).put(")").line();
                (&*name.ident, &*name.ident)
            }
            AssignTarget::Identifier(name) => (&*name.ident, &*name.ident),
            // The owner and the key are evaluated only once.
            AssignTarget::Index(both) => {
                self.put("kilter__owner=").expression(&both.0).line();
                self.put("kilter__place=").key(&both.1).line();
                ("kilter__owner[kilter__place]", "kilter__index(kilter__owner,kilter__place)")
            }
            _ => {
                self.target(target).put(&op.to_string()).expression(value);
                return;
            }
        };
        self.mark(target.span).put(place);
        if is_exact(binary, value) {
            self.put(&op.to_string()).expression(value);
        } else {
            self.put("=").open(operator).put(current).put(",").expression(value).put(")");
        }
        self.assigned(target);
    }

    fn grow(&mut self, statement: &AstStmt, name: &str, parts: &[&AstExpr]) {
        let operator = if matches!(statement.node, Stmt::Assign(_)) { "grow" } else { "grow_in" };
        // `x += y` reads the global, even if it is the first statement to assign it.
        if operator == "grow_in" {
            self.assigned_name(name);
        }
        self.put(name).put("=");
        parts.iter().for_each(|_| _ = self.open(operator));
        self.name(name);
        parts.iter().for_each(|part| _ = self.put(",").expression(part).put(")"));
        self.assigned_name(name);
    }
}

fn variable(target: &AstAssignTarget) -> Option<&str> {
    match &target.node {
        AssignTarget::Identifier(name) => Some(&name.ident),
        _ => None,
    }
}

/// The variable and the parts of `x += a` or `x = x + a + b`, unless they are plainly not text.
fn additions(statement: &AstStmt) -> Option<(&str, Vec<&AstExpr>)> {
    let (name, parts) = match &statement.node {
        Stmt::AssignModify(target, AssignOp::Add, part) => (variable(target)?, vec![&**part]),
        Stmt::Assign(assignment) => {
            let (name, mut first) = (variable(&assignment.lhs)?, &assignment.rhs);
            let mut parts = Vec::new();
            while let Expr::Op(left, BinOp::Add, right) = &first.node {
                parts.push(&**right);
                first = left;
            }
            parts.reverse();
            matches!(&first.node, Expr::Identifier(first) if first.ident == name)
                .then_some((name, parts))?
        }
        _ => return None,
    };
    let first = parts.first()?;
    (!small_int(first) && !matches!(first.node, Expr::List(_))).then_some((name, parts))
}
