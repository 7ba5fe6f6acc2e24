//! A Tiltfile's text in, and what an editor or `kilter check` says about it out.
//!
//! Nothing here runs a Tiltfile or a command, or fetches anything. Builtins come from the table that
//! a load binds its calls by, and the syntax tree comes from a load's own parser.
//!
//! A module imports only from the lines above its own:
//!
//! ```text
//! tokens, outline, signature
//! recover
//! file
//! workspace, cursor
//! meaning
//! problems, completion, answers
//! server, check
//! ```

mod answers;
mod check;
mod completion;
mod cursor;
mod file;
mod meaning;
mod outline;
mod problems;
mod recover;
#[cfg(test)]
mod reference;
mod server;
mod signature;
#[cfg(test)]
mod tests;
mod tokens;
mod workspace;

use anyhow::{Result, anyhow};

pub use self::{check::check, server::serve};

/// The parser recurses as deep as an expression is long, so it needs the stack that a load has.
fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(crate::tiltfile::dialect::STACK_BYTES);
        thread.spawn_scoped(scope, work)?.join().map_err(|_| anyhow!("the analysis has crashed"))?
    })
}
