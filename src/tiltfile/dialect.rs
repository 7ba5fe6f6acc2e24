//! What a tool needs to read a Tiltfile as a load does, without running it.

#[cfg(test)]
pub use super::builtins::SUBJECTS;
pub use super::{
    builtins::{all as builtins, methods},
    extensions::cached_extension,
    language::{
        Binder, Builtin, Fit, Form, KEYWORDS, Param, Parsed, STACK_BYTES, Shape, SyntaxError,
        WHILE_VARIABLE, byte_order_mark, is_word, only_in_kilter, too_long_for_tilt, unescape,
    },
    paths::clean,
};
