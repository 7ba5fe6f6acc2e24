//! Tilt's dialect of Starlark, on top of the `starlark` crate ("the crate" in this module).
//!
//! An [`Embedder`] supplies the files, and [`Predeclared`] the builtins. The [`Interpreter`] has
//! each file scanned and translated into a program that the crate runs as Tilt would run the file.
//! What comes out is calls of the builtins, or an error at the user's own line and column.

mod arg;
mod builtin;
mod call;
mod collections;
mod compare;
mod elements;
mod failure;
mod format;
mod growing;
mod interpreter;
mod json;
mod methods;
mod names;
mod numbers;
mod operators;
mod positions;
mod scan;
mod sequences;
mod signature;
mod source;
mod stack;
mod strings;
mod text;
mod translate;
pub mod types;
mod unicode;
mod universe;
mod values;

pub use arg::Arg;
pub use builtin::Builtin;
pub use call::Call;
pub use collections::{ENTRIES, update};
pub use failure::{At, Exit, Site, SiteKey};
pub use format::{repr, to_str};
pub use interpreter::{Embedder, Interpreter};
pub use json::{from_json, to_json};
pub use methods::METHODS;
pub use names::unescape;
pub use scan::{KEYWORDS, WHILE_VARIABLE, is_word};
pub use signature::{Binder, Fit, Form, Param, only_in_kilter};
pub(super) use signature::{builtins, params};
pub use source::SyntaxError;
pub use stack::STACK_BYTES;
pub use text::ByteString;
pub use translate::{Parsed, byte_order_mark, too_long_for_tilt};
pub use types::Shape;
pub use universe::{BUILTINS as UNIVERSE, Predeclared, warm_up};
pub use values::{Blob, Record};
