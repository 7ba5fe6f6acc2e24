//! Child processes: their environment, their output, their readiness and their end.
//!
//! A [`Scope`] makes a [`Launch`], which becomes a [`Child`]. kilter never forks a command itself:
//! a small `keeper` process does, and answers for everything that the command goes on to start.
//! Output goes to a [`Sink`], and all of it has been delivered before the [`Exit`] is returned.

mod answers;
mod child;
mod contained;
mod handover;
mod host;
mod keeper;
mod launch;
mod os;
mod output;
pub mod ports;
mod probe;
mod scope;
mod terminal;

pub use child::{Child, Exit};
pub use contained::{Mark, Pipes, Transport};
pub use handover::foreground_command;
pub use host::Host;
pub use keeper::serve_if_fork_server;
pub use launch::Launch;
pub use os::{EXECUTABLE_OUTLIVES_UPGRADE, own_executable, rename_process};
pub use output::Sink;
pub use probe::probe;
pub use scope::{Canceled, Scope, TimedOut};
pub use terminal::Keyboard;

#[cfg(test)]
mod tests;
