//! A builtin as the table holds it: its parameters, its description and its code.

use std::ops::RangeInclusive;

use anyhow::Result;
use starlark::values::Value;

use super::{Call, Form, Param, call::Operands};

/// One row of the table of builtins, which [`super::builtins`] writes.
#[derive(Debug)]
pub struct Builtin {
    /// Dots put it inside modules.
    pub name: &'static str,
    pub params: &'static [Param<'static>],
    /// The type of its result, or of a constant itself. Empty for `None`.
    pub returns: &'static str,
    /// Markdown, with the space that starts each line of a doc comment.
    about: &'static str,
    pub(super) body: Body,
}

#[derive(Debug)]
pub(super) enum Body {
    Action(fn(&Call) -> Result<()>),
    Function(for<'v> fn(&Call<'v, '_>) -> Result<Value<'v>>),
    Positional(RangeInclusive<usize>, Positional),
    Constant,
}

pub(super) type Positional = for<'v> fn(&Operands<'v, '_>) -> Result<Value<'v>>;

type Params = &'static [Param<'static>];

impl Builtin {
    const fn new(name: &'static str, params: Params, body: Body) -> Self {
        Self { name, params, returns: "", about: "", body }
    }

    /// A builtin that returns `None`.
    pub const fn action(name: &'static str, params: Params, body: fn(&Call) -> Result<()>) -> Self {
        Self::new(name, params, Body::Action(body))
    }

    pub const fn function(
        name: &'static str,
        params: Params,
        body: for<'v> fn(&Call<'v, '_>) -> Result<Value<'v>>,
    ) -> Self {
        Self::new(name, params, Body::Function(body))
    }

    /// A builtin of the language itself, whose arguments cannot be named. Loops are full of these,
    /// so their calls allocate nothing.
    pub(super) const fn positional(name: &'static str, params: Params, body: Positional) -> Self {
        let mut required = 0;
        while required < params.len() && params[required].is_required() {
            required += 1;
        }
        Self::new(name, params, Body::Positional(required..=params.len(), body))
    }

    /// A function that only a translated program calls.
    pub(super) const fn operator(name: &'static str, body: Positional) -> Self {
        Self::new(name, &[], Body::Positional(1..=4, body))
    }

    /// Only describes a value, which each load gives to [`super::Predeclared`].
    pub const fn constant(name: &'static str, params: Params) -> Self {
        Self::new(name, params, Body::Constant)
    }

    pub const fn described(self, about: &'static str, returns: &'static str) -> Self {
        Self { about, returns, ..self }
    }

    /// What it does, in Markdown.
    pub fn about(&self) -> String {
        self.about.replace("\n ", "\n").trim().into()
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.body, Body::Constant)
    }

    pub fn takes_named_arguments(&self) -> bool {
        !matches!(self.body, Body::Positional(..))
    }

    pub fn param_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.params.iter().filter(|param| param.form == Form::Plain).map(|param| param.name)
    }
}
