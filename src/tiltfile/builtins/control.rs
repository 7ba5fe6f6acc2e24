//! Printing, stopping, and running other files.

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::tiltfile::language::{Builtin, Call, Exit, repr, to_str};

pub static BUILTINS: &[Builtin] = &[
    Builtin::action("print", "| * ; sep", print),
    Builtin::action("warn", "msg", |c| {
        c.arg("msg").byte_string().map(|text| c.session().output.warn(text))
    }),
    Builtin::action("fail", "msg", |c| bail!(c.arg("msg").byte_string()?)),
    Builtin::action("exit", "| code", exit),
    Builtin::action("include", "path", |c| {
        c.session().interpreter.load(c.session(), &c.arg("path").str()?, c.site()).map(drop)
    }),
    Builtin::function("load_dynamic", "path", |c| {
        Ok(c.session()
            .interpreter
            .load(c.session(), &c.arg("path").text()?, c.site())?
            .globals(c.heap))
    }),
];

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
