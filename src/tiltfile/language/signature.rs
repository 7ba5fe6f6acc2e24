//! The parameters of a function, and which of them each argument of a call goes to.
//!
//! A load and the language server both bind arguments here, so they agree on what is a mistake.

use super::types::{self, Shape, Type};
use crate::model::suggestion;

/// Writes rows of the table of builtins.
///
/// ```text
/// /// What it does, in Markdown.
/// function "name" (
///     "required": STRING => "What it is for.",
///     "optional": BOOL | NONE + INT = False => "What it is for.",
/// ) -> "type of the result" = body;
/// ```
///
/// The first word names a constructor of [`super::Builtin`]. The types are those of [`types`]: `|`
/// adds values that Tilt takes too, and `+` adds values that only kilter takes, with a warning. The
/// default `_` is one that a Tiltfile cannot write. The name of a constant may stand for the brackets.
macro_rules! builtins {
    ($($(#[doc = $about:literal])+ $kind:ident $name:literal $params:tt $(-> $returns:literal)? $(= $body:expr)?;)*) => {
        &[$(
            $crate::tiltfile::language::Builtin::$kind($name, $crate::tiltfile::language::params!($params) $(, $body)?)
                .described(concat!($($about, "\n"),+), concat!("" $(, $returns)?))
        ),*]
    };
}

/// The brackets of one row of [`builtins`].
macro_rules! params {
    ($shared:ident) => { $shared };
    (($($name:literal: $type:ident $(| $also:ident)* $(+ $ours:ident)* $(= $default:tt)? => $about:expr),* $(,)?)) => {
        const { &[$(
            $crate::tiltfile::language::Param::new($name, concat!("" $(, stringify!($default))?)).described(
                $crate::tiltfile::language::types::$type$(.or($crate::tiltfile::language::types::$also))*,
                &[$($crate::tiltfile::language::types::$ours),*],
                $about,
            )
        ),*] }
    };
}

pub(in crate::tiltfile) use {builtins, params};

#[derive(Clone, Copy, Debug)]
pub struct Param<'a> {
    /// With its stars, if it has any.
    pub name: &'a str,
    pub form: Form,
    /// As it is written. Empty if there is none.
    pub default: &'a str,
    /// What Tilt takes.
    pub of_type: Type,
    /// The shapes that only kilter takes.
    tolerated: u16,
    pub about: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Plain,
    /// `*name` takes any further positional arguments.
    Rest,
    /// `**name` takes any further named ones.
    NamedRest,
    /// After `*`, parameters must be named. Before `/`, Tilt does not let them be.
    Mark,
}

/// Who takes a value for a parameter.
#[derive(PartialEq)]
pub enum Fit {
    Both,
    OnlyKilter,
    Neither,
}

impl<'a> Param<'a> {
    pub const fn new(name: &'a str, default: &'a str) -> Self {
        let form = match name.as_bytes() {
            [b'*' | b'/'] => Form::Mark,
            [b'*', b'*', ..] => Form::NamedRest,
            [b'*', ..] => Form::Rest,
            _ => Form::Plain,
        };
        Self { name, form, default, of_type: types::ANY, tolerated: 0, about: "" }
    }

    pub const fn described(mut self, of_type: Type, mut ours: &[Type], about: &'a str) -> Self {
        while let [first, rest @ ..] = ours {
            self.tolerated |= first.shapes;
            ours = rest;
        }
        Self { of_type, about, ..self }
    }

    pub const fn is_required(&self) -> bool {
        matches!(self.form, Form::Plain) && self.default.is_empty()
    }

    pub fn fit(&self, shape: Shape) -> Fit {
        if self.of_type.has(shape) {
            Fit::Both
        } else if (Type { name: "", shapes: self.tolerated }).has(shape) {
            Fit::OnlyKilter
        } else {
            Fit::Neither
        }
    }

    /// The error for a value that fits neither tool.
    pub fn mismatch(&self, type_name: &str) -> String {
        format!("for parameter {:?}: got {type_name}, want {}", self.name, self.of_type)
    }

    /// What [`only_in_kilter`] lists for a value that fits only kilter.
    pub fn refusal(&self, type_name: &str) -> String {
        match type_name {
            "NoneType" => format!("None for {:?}", self.name),
            _ => format!("a value of type {type_name} for {:?}", self.name),
        }
    }
}

/// The warning for a call that a team could not share.
pub fn only_in_kilter(function: &str, refusals: &[String]) -> String {
    let refusals = refusals.join(" and ");
    format!("this works in kilter but fails in Tilt, whose {function} refuses {refusals}")
}

/// Takes the arguments of one call: first the positional ones, and then the named ones.
pub struct Binder<'p> {
    params: &'p [Param<'p>],
    /// How many parameters have had a positional argument.
    filled: usize,
    named: Vec<&'p str>,
}

impl<'p> Binder<'p> {
    pub fn new(params: &'p [Param<'p>]) -> Self {
        Self { params, filled: 0, named: Vec::new() }
    }

    /// `None` if there is no room for it: see [`Self::too_many`].
    pub fn positional(&mut self) -> Option<&'p Param<'p>> {
        let param = self.params.get(self.filled)?;
        self.filled += usize::from(param.form == Form::Plain);
        matches!(param.form, Form::Plain | Form::Rest).then_some(param)
    }

    pub fn too_many(&self, count: usize) -> String {
        format!("got {count} arguments, want at most {}", self.filled)
    }

    pub fn named(&mut self, name: &str) -> Result<&'p Param<'p>, String> {
        let plain = self.params.iter().filter(|param| param.form == Form::Plain);
        match plain.clone().find(|param| param.name == name) {
            Some(param) if self.has(param) => {
                Err(format!("got multiple values for keyword argument {name:?}"))
            }
            Some(param) => {
                self.named.push(param.name);
                Ok(param)
            }
            None => self.params.iter().find(|it| it.form == Form::NamedRest).ok_or_else(|| {
                let hint = suggestion(name, plain.map(|param| param.name));
                format!("unexpected keyword argument {name:?}{hint}")
            }),
        }
    }

    pub fn has(&self, param: &Param) -> bool {
        self.named.contains(&param.name)
            || self.params[..self.filled].iter().any(|filled| filled.name == param.name)
    }

    /// Fails if a required parameter has had no argument.
    pub fn finish(&self) -> Result<(), String> {
        let missing = self.params.iter().find(|param| param.is_required() && !self.has(param));
        missing.map_or(Ok(()), |param| Err(format!("missing argument for {}", param.name)))
    }

    /// What [`only_in_kilter`] lists if an argument was named that Tilt takes only by position.
    pub fn refusal(&self) -> Option<String> {
        let is_refused = !self.named.is_empty() && self.params.last()?.name == "/";
        is_refused.then(|| "named arguments".into())
    }
}
