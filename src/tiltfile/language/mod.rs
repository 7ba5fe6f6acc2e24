//! Tilt's dialect of Starlark, on top of the `starlark` crate, and the means to write builtins.

mod arg;
mod call;
mod collections;
mod compare;
mod failure;
mod format;
mod growing;
mod interpreter;
mod json;
mod methods;
mod names;
mod numbers;
mod operators;
mod scan;
mod sequences;
mod source;
mod strings;
mod text;
mod translate;
mod unicode;
mod universe;
mod values;

pub use arg::Arg;
pub use call::{Builtin, Call};
pub use collections::update;
pub use failure::{At, Site, SiteKey};
pub use format::{repr, to_str};
pub use interpreter::{Exit, Interpreter};
pub use json::{from_json, to_json};
pub use text::Word;
pub use universe::{Predeclared, warm_up};
pub use values::{Blob, Record};
