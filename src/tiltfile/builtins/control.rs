//! Printing, stopping, and running other files.

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::tiltfile::language::{Builtin, Call, Exit, builtins, repr, to_str};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Writes a line to the Tiltfile's log.
    action "print" (
        "*values": ANY => "What to write.",
        "sep": STRING = " " => "What goes between the values.",
    ) = print;
    /// Writes a warning to the Tiltfile's log, and shows it on the Tiltfile's resource.
    action "warn" ("msg": STRING => "The warning.") = |c| {
        c.arg("msg").byte_string().map(|text| c.session().output.warn(text))
    };
    /// Ends the load with an error.
    action "fail" ("msg": STRING => "The error.") = |c| bail!(c.arg("msg").byte_string()?);
    /// Ends the load early, as a success. What has been declared so far runs.
    action "exit" (
        "code": ANY = None => "Something to write to the log. It does not make the load fail.",
    ) = exit;
    /// Runs another Tiltfile, whose resources join this one's. Its relative paths start in its own folder.
    ///
    /// A file runs only once, however often it is included or loaded. To use its functions, write a
    /// `load` statement instead.
    action "include" ("path": STRING => "The file, or `ext://NAME`.") = |c| {
        c.session().interpreter.load(c.session(), &c.arg("path").str()?, c.site()).map(drop)
    };
    /// Runs another file, and gives its top-level names as a dict.
    ///
    /// Unlike a `load` statement, it can stand in a function or a condition, and compute its path.
    function "load_dynamic" ("path": TEXT => "The file, or `ext://NAME`.") -> "dict" = |c| {
        Ok(c.session()
            .interpreter
            .load(c.session(), &c.arg("path").text()?, c.site())?
            .globals(c.heap))
    };
};

fn print(call: &Call) -> Result<()> {
    let separator = call.arg("sep").optional(|sep| sep.str())?;
    let text = call
        .rest
        .iter()
        .map(|value| to_str(*value, call.heap))
        .join(separator.as_deref().unwrap_or(" "));
    call.session().output.info(text);
    Ok(())
}

fn exit(call: &Call) -> Result<()> {
    if let Some(code) = call.arg("code").or_none().value {
        call.session().output.info(repr(code, call.heap));
    }
    Err(Exit.into())
}
