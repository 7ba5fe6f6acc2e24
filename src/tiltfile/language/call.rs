//! One call of a builtin, with its arguments bound and checked against the table.

use std::{
    borrow::Cow,
    cell::RefCell,
    fmt,
    hash::Hash,
    ops::{Index, RangeInclusive},
};

use allocative::Allocative;
use anyhow::{Context, Result, bail, ensure};
use starlark::{
    codemap::FileSpan,
    collections::StarlarkHasher,
    errors::Frame,
    eval::{Arguments, CallStack, Evaluator},
    starlark_complex_value,
    values::{
        AllocValue, Coerce, Freeze, Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace,
        Value, ValueLifetimeless, ValueLike, starlark_value,
    },
};

use super::{
    Arg, Builtin, Embedder, Exit, Record, Site,
    builtin::Body,
    failure::{Failure, from_crate},
    methods::type_of,
    names,
    signature::{Binder, Fit, Form, Param, only_in_kilter},
    stack::{CallContext, LoadStack},
    text,
    types::Shape,
};

pub struct Call<'v, 'c> {
    pub builtin: &'static Builtin,
    pub embedder: &'c dyn Embedder,
    pub heap: Heap<'v>,
    pub this: Value<'v>,
    /// What `*` took.
    pub rest: Vec<Value<'v>>,
    /// What `**` took.
    pub named_rest: Vec<(&'v str, Value<'v>)>,
    given: Vec<(&'v str, Value<'v>)>,
    /// What Tilt would refuse in this call.
    refusals: RefCell<Vec<String>>,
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

    /// False if the call is a statement of its own, or is returned to a call that is.
    pub fn is_result_used(&self) -> bool {
        let stack = self.eval.stack();
        let is_used = |frame: &Frame| {
            let Some(FileSpan { file, span }) = &frame.location else { return Some(true) };
            // A translated program has one statement to a line.
            let program = file.source();
            let before = program[..span.begin().get() as usize].rsplit('\n').next()?.trim();
            let is_last = program[span.end().get() as usize..].starts_with('\n')
                || span.end().get() as usize == program.len();
            (!is_last || before != "return").then_some(!is_last || !before.is_empty())
        };
        stack.frames.iter().rev().find_map(is_used).unwrap_or(true)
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

    /// Notes something that kilter takes and Tilt does not. If the call succeeds, it warns.
    pub fn refused_by_tilt(&self, what: String) {
        self.refusals.borrow_mut().push(what);
    }

    fn warn_of_refusals(&self) {
        let refusals = self.refusals.borrow();
        if !refusals.is_empty() {
            let warning = only_in_kilter(self.builtin.name, &refusals);
            self.stack.warn_once(self.embedder, &self.site(), &warning);
        }
    }

    fn bind(&mut self, args: &Arguments<'v, '_>) -> Result<()> {
        let mut binder = Binder::new(self.builtin.params);
        let mut positional = from_crate(args.positions(self.heap))?;
        while let Some(value) = positional.next() {
            match binder.positional() {
                Some(param) if param.form == Form::Plain => self.take(param, value)?,
                Some(_) => self.rest.push(value),
                None => bail!(binder.too_many(self.given.len() + 1 + positional.count())),
            }
        }
        for (name, value) in from_crate(args.names_map())? {
            let name = match names::unescape(name.as_str()) {
                Cow::Borrowed(name) => name,
                Cow::Owned(name) => self.heap.alloc_str(&name).as_str(),
            };
            match binder.named(name).map_err(anyhow::Error::msg)? {
                param if param.form == Form::Plain => self.take(param, value)?,
                _ => self.named_rest.push((name, value)),
            }
        }
        self.refusals.get_mut().extend(binder.refusal());
        binder.finish().map_err(anyhow::Error::msg)
    }

    fn take(&mut self, param: &Param<'static>, value: Value<'v>) -> Result<()> {
        match param.fit(Shape::of(value)) {
            Fit::Both => {}
            Fit::OnlyKilter => self.refused_by_tilt(param.refusal(type_of(value))),
            Fit::Neither => bail!(param.mismatch(type_of(value))),
        }
        self.given.push((param.name, value));
        Ok(())
    }
}

/// A builtin as a Starlark value.
#[derive(Clone, Debug, Trace, Freeze, Coerce, ProvidesStaticType, NoSerialize, Allocative)]
#[repr(C)]
pub struct FunctionGen<V: ValueLifetimeless> {
    #[trace(unsafe_ignore)]
    #[freeze(identity)]
    #[allocative(skip)]
    builtin: &'static Builtin,
    this: V,
}
starlark_complex_value!(pub Function);

impl Builtin {
    /// Makes it a method of `this`. With `None` or a [`Record`] it prints as a plain function.
    pub fn bound<V: ValueLifetimeless>(&'static self, this: V) -> FunctionGen<V> {
        FunctionGen { builtin: self, this }
    }
}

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
            let (rest, named_rest, given, refusals) = Default::default();
            let mut call = Call {
                builtin,
                embedder,
                stack,
                heap,
                this,
                rest,
                named_rest,
                given,
                refusals,
                eval,
            };
            call.bind(args).map(|()| call)
        };
        let result = match &builtin.body {
            Body::Action(body) => call()
                .and_then(|call| body(&call).inspect(|()| call.warn_of_refusals()))
                .map(|()| Value::new_none()),
            Body::Function(body) => {
                call().and_then(|call| body(&call).inspect(|_| call.warn_of_refusals()))
            }
            Body::Constant => unreachable!("a constant is never made a function"),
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

    /// The main file has copies of the functions that other files share.
    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        let is_plain = |other: &&Function| self.this.to_value().is_none() && other.this.is_none();
        let other = Function::from_value(other).filter(is_plain);
        Ok(other.is_some_and(|other| std::ptr::eq(self.builtin, other.builtin)))
    }

    fn write_hash(&self, hasher: &mut StarlarkHasher) -> starlark::Result<()> {
        self.builtin.name.hash(hasher);
        Ok(())
    }
}
