//! What kilter says about itself, for those who look into a bug: crash reports and a trace.
//!
//! Panics and `tracing` events come in, and files that only the user can read go out. All text
//! passes through the log store's scrubbing of secrets first.

pub mod crash;
mod trace;

use std::sync::OnceLock;

pub use trace::TRACE_VARIABLE;

type Scrubber = Box<dyn Fn(&str) -> String + Send + Sync>;

static SCRUBBER: OnceLock<Scrubber> = OnceLock::new();

/// Starts the trace, if the user has asked for one. From now on `scrub` hides the project's secrets.
pub fn start(scrub: impl Fn(&str) -> String + Send + Sync + 'static) -> anyhow::Result<()> {
    let _ = SCRUBBER.set(Box::new(scrub));
    trace::start()
}

fn scrub(text: &str) -> String {
    SCRUBBER.get().map_or_else(|| text.into(), |scrub| scrub(text))
}
