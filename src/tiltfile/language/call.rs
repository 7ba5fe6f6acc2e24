//! Builtins, and the binding of their arguments.

use std::{cell::RefCell, fmt};

use allocative::Allocative;
use anyhow::{Context, Result, bail, ensure};
use starlark::{
    eval::{Arguments, CallStack, Evaluator},
    starlark_complex_value,
    values::{
        AllocValue, Coerce, Freeze, Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace,
        Value, ValueLifetimeless, ValueLike, starlark_value,
    },
};

use super::{Arg, Exit, Site, failure::Failure, format::plain};
use crate::{model::suggestion, tiltfile::session::Session};

#[derive(Debug)]
pub struct Builtin {
    /// Dots put it inside modules.
    pub name: &'static str,
    /// Its parameters in order, between spaces. Those after `|` are optional, and those after `;`
    /// can only be named. `*` takes any further positional arguments, and `**` any further named
    /// ones. A `:suffix` on a name is for the builtin's own use.
    pub params: &'static str,
    run: Run,
}

#[derive(Debug)]
enum Run {
    Action(fn(&Call) -> Result<()>),
    Function(for<'v> fn(&Call<'v, '_>) -> Result<Value<'v>>),
    Operator(Operator),
}

/// Its second operand is `None` if it has only one.
type Operator = for<'v> fn(Value<'v>, Value<'v>, Heap<'v>) -> Result<Value<'v>>;

impl Builtin {
    /// One that returns `None`.
    pub const fn action(
        name: &'static str,
        params: &'static str,
        run: fn(&Call) -> Result<()>,
    ) -> Self {
        Self { name, params, run: Run::Action(run) }
    }

    pub const fn function(
        name: &'static str,
        params: &'static str,
        run: for<'v> fn(&Call<'v, '_>) -> Result<Value<'v>>,
    ) -> Self {
        Self { name, params, run: Run::Function(run) }
    }

    /// One that only rewritten code calls. Loops are full of them, so their operands are not checked.
    pub const fn operator(name: &'static str, run: Operator) -> Self {
        Self { name, params: "", run: Run::Operator(run) }
    }

    /// As a method of `this`.
    pub fn bound<V: ValueLifetimeless>(&'static self, this: V) -> FunctionGen<V> {
        FunctionGen { builtin: self, this }
    }

    pub fn param_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let names = self.params.split(' ').filter(|word| word.starts_with(char::is_alphabetic));
        names.map(|name| name.split_once(':').map_or(name, |(name, _)| name))
    }

    fn params_before(&self, mark: char) -> usize {
        let before = self.params.split(mark).next().unwrap_or_default();
        before.split(' ').filter(|word| word.starts_with(char::is_alphabetic)).count()
    }

    fn takes(&self, mark: &str) -> bool {
        self.params.split(' ').any(|word| word == mark)
    }
}

pub struct Call<'v, 'c> {
    pub builtin: &'static Builtin,
    pub session: &'c Session,
    pub heap: Heap<'v>,
    pub this: Value<'v>,
    /// What `*` took.
    pub rest: Vec<Value<'v>>,
    /// What `**` took.
    pub named_rest: Vec<(&'v str, Value<'v>)>,
    given: Vec<(&'v str, Value<'v>)>,
    pub(super) eval: &'c dyn Caller<'v>,
}

/// What a call needs of the evaluator, without that type's other lifetimes.
pub(super) trait Caller<'v> {
    fn stack(&self) -> CallStack;
    fn keep(&self, value: Value<'v>);
    fn invoke(
        &self,
        function: Value<'v>,
        args: &[Value<'v>],
        named: &[(&str, Value<'v>)],
    ) -> starlark::Result<Value<'v>>;
}

impl<'v> Caller<'v> for RefCell<&mut Evaluator<'v, '_, '_>> {
    fn stack(&self) -> CallStack {
        self.borrow().call_stack()
    }

    fn keep(&self, value: Value<'v>) {
        self.borrow().module().set_extra_value(value);
    }

    fn invoke(
        &self,
        function: Value<'v>,
        args: &[Value<'v>],
        named: &[(&str, Value<'v>)],
    ) -> starlark::Result<Value<'v>> {
        self.borrow_mut().eval_function(function, args, named)
    }
}

impl<'v, 'c> Call<'v, 'c> {
    pub fn arg(&self, name: &'static str) -> Arg<'v, 'c> {
        debug_assert!(self.builtin.param_names().any(|param| param == name), "{name}");
        self.wrap(
            name,
            self.given.iter().find(|(given, _)| *given == name).map(|(_, value)| *value),
        )
    }

    pub fn wrap(&self, name: &'static str, value: Option<Value<'v>>) -> Arg<'v, 'c> {
        Arg { name, value, heap: self.heap, session: self.session }
    }

    pub fn site(&self) -> Site {
        self.session.interpreter.site(&self.eval.stack(), None)
    }

    /// Keeps a function alive past its file, for [`super::Interpreter::call_kept`].
    pub fn keep(&self, function: Value<'v>) {
        self.eval.keep(function);
        self.session.interpreter.expect_kept();
    }

    /// Shorthand for a builtin's last line.
    pub fn give(&self, value: impl AllocValue<'v>) -> Result<Value<'v>> {
        Ok(self.heap.alloc(value))
    }

    fn bind(&mut self, args: &Arguments<'v, '_>) -> Result<()> {
        let builtin = self.builtin;
        let mut positional = plain(args.positions(self.heap))?;
        for (name, value) in
            builtin.param_names().take(builtin.params_before(';')).zip(&mut positional)
        {
            self.given.push((name, value));
        }
        self.rest.extend(positional);
        let (taken, extra) = (self.given.len(), self.rest.len());
        ensure!(
            extra == 0 || builtin.takes("*"),
            "got {} arguments, want at most {taken}",
            taken + extra
        );
        for (name, value) in plain(args.names_map())? {
            let name = name.as_str();
            if self.has(name) {
                bail!("got multiple values for keyword argument {name:?}");
            } else if builtin.param_names().any(|param| param == name) {
                self.given.push((name, value));
            } else if builtin.takes("**") {
                self.named_rest.push((name, value));
            } else {
                let hint = suggestion(name, builtin.param_names());
                bail!("unexpected keyword argument {name:?}{hint}");
            }
        }
        match builtin.param_names().take(builtin.params_before('|')).find(|name| !self.has(name)) {
            Some(name) => bail!("missing argument for {name}"),
            None => Ok(()),
        }
    }

    fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| *given == name)
    }
}

/// A builtin as a Starlark value.
#[derive(Debug, Trace, Freeze, Coerce, ProvidesStaticType, NoSerialize, Allocative)]
#[repr(C)]
pub struct FunctionGen<V: ValueLifetimeless> {
    #[trace(unsafe_ignore)]
    #[freeze(identity)]
    #[allocative(skip)]
    builtin: &'static Builtin,
    this: V,
}
starlark_complex_value!(pub Function);

impl<V: ValueLifetimeless> fmt::Display for FunctionGen<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<built-in function {}>", self.builtin.name)
    }
}

#[starlark_value(type = "builtin_function_or_method")]
impl<'v, V: ValueLike<'v>> StarlarkValue<'v> for FunctionGen<V>
where
    Self: ProvidesStaticType<'v>,
{
    fn invoke(
        &self,
        _me: Value<'v>,
        args: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        if let Run::Operator(run) = self.builtin.run {
            let mut operands = args.positions(eval.heap())?;
            let mut next = || operands.next().unwrap_or_else(Value::new_none);
            return Ok(run(next(), next(), eval.heap())?);
        }
        let session =
            eval.extra.and_then(|extra| extra.downcast_ref()).context("no Tiltfile is running")?;
        let mut call = Call {
            builtin: self.builtin,
            session,
            heap: eval.heap(),
            this: self.this.to_value(),
            rest: Vec::new(),
            named_rest: Vec::new(),
            given: Vec::new(),
            eval: &RefCell::new(eval),
        };
        let result = call.bind(args).and_then(|()| match self.builtin.run {
            Run::Action(run) => run(&call).map(|()| Value::new_none()),
            Run::Function(run) => run(&call),
            Run::Operator(_) => unreachable!("it has returned above"),
        });
        let name = self.builtin.name;
        Ok(result.map_err(|error| {
            match error.is::<Failure>()
                || error.is::<Exit>()
                || name.starts_with("__")
                || error.to_string() == name
            {
                true => error,
                false => error.context(name),
            }
        })?)
    }
}
