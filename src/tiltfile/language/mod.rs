//! Tilt's dialect of Starlark, on top of the `starlark` crate, and the means to write builtins.

mod arg;
mod call;
mod failure;
mod format;
mod interpreter;
mod json;
mod methods;
mod size;
mod source;
mod universe;
mod values;

pub use arg::Arg;
pub use call::{Builtin, Call};
pub use failure::{At, Site, SiteKey};
pub use format::{repr, to_str};
pub use interpreter::{Exit, Interpreter};
pub use json::{from_json, to_json};
pub use universe::{Predeclared, warm_up};
pub use values::{Blob, Record};
