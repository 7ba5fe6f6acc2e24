//! kilter runs a Tiltfile from the terminal. `docs/architecture.md` is the map of these modules.
//!
//! They are private, so that the compiler finds code that nothing uses. Each group below imports only
//! from itself and from the groups above it.

mod formats;
mod model;

mod chart_values;
mod support;

mod engine;

mod compose;
mod image;
mod k8s;
mod live_update;
mod logs;
mod process;
mod watch;

mod settings;
mod tiltfile;

mod handle;
mod runtime;

mod api;
mod ci;
mod init;
mod lsp;
mod mcp;
mod tui;

mod cli;

pub use tiltfile::Allocator;

/// The one executable is also kilter's fork server and its Tiltfile worker.
pub fn main() -> std::process::ExitCode {
    process::serve_if_fork_server();
    tiltfile::serve_if_worker();
    cli::main()
}

/// What `tests/fuzz.rs` needs to feed each parser.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::{
        formats::{dockerfile, go::parse_duration, jsonpath, patterns, reference, yaml},
        logs::{Source, Store, plain},
        model::{v1alpha1::Declaration, *},
        process::{Host, Scope},
        settings::read as read_settings,
        tiltfile::{Loader, compile_object},
    };
}
