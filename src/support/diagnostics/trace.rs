//! Appends kilter's `tracing` events to the file that `KILTER_LOG` names. Without the variable
//! there is no subscriber, and an event formats nothing.

use std::{
    env,
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    sync::Mutex,
};

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

pub const TRACE_VARIABLE: &str = "KILTER_LOG";

pub fn start() -> Result<()> {
    let Some(path) = env::var_os(TRACE_VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let file = (File::options().create(true).append(true).mode(0o600).open(&path))
        .with_context(|| format!("{TRACE_VARIABLE}: cannot write {}", path.display()))?;
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::DEBUG)
        .with_writer(Mutex::new(Scrubbed(file)))
        // A full disk would otherwise be reported on the UI's screen, once for each event.
        .log_internal_errors(false)
        .finish()
        // The events of libraries can quote credentials that the scrubber does not know.
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG));
    tracing::subscriber::set_global_default(subscriber)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "started");
    Ok(())
}

/// Each write is one whole event, so no secret is split between two.
struct Scrubbed(File);

impl Write for Scrubbed {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.write_all(super::scrub(&String::from_utf8_lossy(event)).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
