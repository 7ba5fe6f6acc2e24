//! Builtins, and the binding of their arguments.

use std::{
    any::Any,
    borrow::Cow,
    cell::RefCell,
    fmt,
    hash::Hash,
    ops::{Index, RangeInclusive},
};

use allocative::Allocative;
use anyhow::{Context, Result, bail, ensure};
use starlark::{
    collections::StarlarkHasher,
    eval::{Arguments, CallStack, Evaluator},
    starlark_complex_value,
    values::{
        AllocValue, Coerce, Freeze, Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace,
        Value, ValueLifetimeless, ValueLike, starlark_value,
    },
};

use super::{
    Arg, Exit, Record, Site,
    failure::{Failure, from_crate},
    names,
    stack::{CallContext, LoadStack},
    text,
};
use crate::model::suggestion;

#[derive(Debug)]
pub struct Builtin {
    /// Dots put it inside modules.
    pub name: &'static str,
    /// Its parameters in order, between spaces. Those after `|` are optional, and those after `;`
    /// can only be named. `*` takes any further positional arguments, and `**` any further named
    /// ones. A `:suffix` on a name is for the builtin's own use.
    pub params: &'static str,
    body: Body,
}

#[derive(Debug)]
enum Body {
    Action(fn(&Call) -> Result<()>),
    Function(for<'v> fn(&Call<'v, '_>) -> Result<Value<'v>>),
    Positional(RangeInclusive<usize>, Positional),
}

pub(super) type Positional = for<'v> fn(&Operands<'v, '_>) -> Result<Value<'v>>;

impl Builtin {
    /// A builtin that returns `None`.
    pub const fn action(
        name: &'static str,
        params: &'static str,
        body: fn(&Call) -> Result<()>,
    ) -> Self {
        Self { name, params, body: Body::Action(body) }
    }

    pub const fn function(
        name: &'static str,
        params: &'static str,
        body: for<'v> fn(&Call<'v, '_>) -> Result<Value<'v>>,
    ) -> Self {
        Self { name, params, body: Body::Function(body) }
    }

    /// A builtin of the language itself, which names no parameter. Loops are full of these, so
    /// their calls allocate nothing.
    pub(super) const fn positional(
        name: &'static str,
        count: RangeInclusive<usize>,
        body: Positional,
    ) -> Self {
        Self { name, params: "", body: Body::Positional(count, body) }
    }

    /// Makes it a method of `this`. With `None` or a [`Record`] it prints as a plain function.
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
    /// The [`super::Embedder`], which knows its own type.
    pub embedder: &'c dyn Any,
    pub heap: Heap<'v>,
    pub this: Value<'v>,
    /// What `*` took.
    pub rest: Vec<Value<'v>>,
    /// What `**` took.
    pub named_rest: Vec<(&'v str, Value<'v>)>,
    given: Vec<(&'v str, Value<'v>)>,
    stack: &'c LoadStack,
    eval: &'c dyn Caller<'v>,
}

/// The arguments of a [`Builtin::positional`]. Those that were not given index as `None`.
#[derive(Clone, Copy)]
pub(super) struct Operands<'v, 'c> {
    pub name: &'static str,
    pub heap: Heap<'v>,
    pub this: Value<'v>,
    pub eval: &'c dyn Caller<'v>,
    values: [Value<'v>; 4],
    count: usize,
}

impl<'v> Operands<'v, '_> {
    pub fn given(&self) -> &[Value<'v>] {
        &self.values[..self.count]
    }

    pub fn get(&self, index: usize) -> Option<Value<'v>> {
        self.given().get(index).copied()
    }

    pub fn with_first(mut self, value: Value<'v>) -> Self {
        self.values[0] = value;
        self
    }

    pub fn give(&self, value: impl AllocValue<'v>) -> Result<Value<'v>> {
        Ok(self.heap.alloc(value))
    }

    /// Calls the crate's own version of a method.
    pub fn call_crate_method(
        &self,
        on: Value<'v>,
        name: &str,
        args: &[Value<'v>],
    ) -> Result<Value<'v>> {
        from_crate(on.get_attr_error(name, self.heap).and_then(|it| self.eval.invoke(it, args)))
    }

    fn bind(&mut self, args: &Arguments<'v, '_>, wanted: &RangeInclusive<usize>) -> Result<()> {
        from_crate(args.no_named_args())?;
        for value in from_crate(args.positions(self.heap))? {
            ensure!(self.count < *wanted.end(), "want at most {} arguments", wanted.end());
            self.values[self.count] = value;
            self.count += 1;
        }
        ensure!(self.count >= *wanted.start(), "want at least {} arguments", wanted.start());
        Ok(())
    }
}

impl<'v> Index<usize> for Operands<'v, '_> {
    type Output = Value<'v>;

    fn index(&self, index: usize) -> &Value<'v> {
        &self.values[index]
    }
}

/// What a call needs of the evaluator, without that type's other lifetimes.
pub(super) trait Caller<'v> {
    fn stack(&self) -> CallStack;
    fn keep(&self, value: Value<'v>);
    fn invoke(&self, function: Value<'v>, args: &[Value<'v>]) -> starlark::Result<Value<'v>>;
}

impl<'v> Caller<'v> for RefCell<&mut Evaluator<'v, '_, '_>> {
    fn stack(&self) -> CallStack {
        self.borrow().call_stack()
    }

    fn keep(&self, value: Value<'v>) {
        self.borrow().module().set_extra_value(value);
    }

    fn invoke(&self, function: Value<'v>, args: &[Value<'v>]) -> starlark::Result<Value<'v>> {
        self.borrow_mut().eval_function(function, args, &[])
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
        Arg { name, value, heap: self.heap, embedder: self.embedder }
    }

    pub fn site(&self) -> Site {
        self.stack.site(&self.eval.stack(), None)
    }

    /// Keeps a function alive after its file has ended, for [`super::Interpreter::call_callback`].
    pub fn save_callback(&self, function: Value<'v>) {
        self.eval.keep(function);
        self.stack.callback_depth.set(Some(self.stack.depth()));
    }

    /// Calls one of the Tiltfile's functions.
    pub(super) fn apply(&self, function: Value<'v>, argument: Value<'v>) -> Result<Value<'v>> {
        let result = self.eval.invoke(function, &[argument]);
        result.map_err(|error| self.stack.blame(error))
    }

    /// Shorthand for a builtin's last line.
    pub fn give(&self, value: impl AllocValue<'v>) -> Result<Value<'v>> {
        Ok(self.heap.alloc(value))
    }

    fn bind(&mut self, args: &Arguments<'v, '_>) -> Result<()> {
        let builtin = self.builtin;
        let mut positional = from_crate(args.positions(self.heap))?;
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
        for (name, value) in from_crate(args.names_map())? {
            let name = match names::unescape(name.as_str()) {
                Cow::Borrowed(name) => name,
                Cow::Owned(name) => self.heap.alloc_str(&name).as_str(),
            };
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

impl Function<'_> {
    pub(super) fn name(&self) -> &'static str {
        self.builtin.name
    }
}

impl<'v, V: ValueLike<'v>> fmt::Display for FunctionGen<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, this) = (self.builtin.name, self.this.to_value());
        if this.is_none() || Record::from_value(this).is_some() {
            return write!(f, "<built-in function {name}>");
        }
        let type_name = text::as_bytes(this).map_or(this.get_type(), |_| "string");
        write!(f, "<built-in method {name} of {type_name} value>")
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
        let (builtin, this, heap) = (self.builtin, self.this.to_value(), eval.heap());
        let (name, extra, eval) = (builtin.name, eval.extra, &RefCell::new(eval));
        let call = || {
            let &CallContext { stack, embedder } = extra
                .and_then(|it| it.downcast_ref::<CallContext>())
                .context("no Tiltfile is running")?;
            let (rest, named_rest, given) = Default::default();
            let mut call =
                Call { builtin, embedder, stack, heap, this, rest, named_rest, given, eval };
            call.bind(args).map(|()| call)
        };
        let result = match &builtin.body {
            Body::Action(body) => call().and_then(|call| body(&call)).map(|()| Value::new_none()),
            Body::Function(body) => call().and_then(|call| body(&call)),
            Body::Positional(count, body) => {
                let values = [Value::new_none(); 4];
                let mut operands = Operands { name, heap, this, eval, values, count: 0 };
                operands.bind(args, count).and_then(|()| body(&operands))
            }
        };
        Ok(result.map_err(|error| {
            match error.is::<Failure>()
                || error.is::<Exit>()
                || name.starts_with(names::PREFIX)
                || error.to_string() == name
            {
                true => error,
                false => error.context(name),
            }
        })?)
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.builtin.name.hash(hasher);
        Ok(())
    }
}
