//! The snapshot file: an instance's state and its logs go in, and come out on any machine.
//!
//! It is gzip around lines of JSON: a [`Header`], the [`Snapshot`](crate::model::Snapshot), and an
//! [`Entry`] for each write to the log. `docs/snapshots.md` describes it for users.
//!
//! Files outlive releases. So a new field, here or anywhere in `Snapshot`, needs a default, and any
//! other change needs a new [`VERSION`]. `tests/e2e/history/v1.snapshot` must always open.

mod read;
#[cfg(test)]
mod tests;
mod write;

use std::sync::Arc;

use jiff::Timestamp;
pub use read::read;
use serde::{Deserialize, Serialize};
pub use write::{is_special, save};

use super::{Kind, Level, Source};
use crate::model::Snapshot;

const FORMAT: &str = "kilter-snapshot";
const VERSION: u32 = 1;

const MIB: usize = 1 << 20;
/// The most that a file may hold, unpacked. Half of it is for the log, and the rest is for the
/// state and for what scrubbing adds.
const LIMIT: usize = 256 * MIB;
const STATE_LIMIT: usize = 32 * MIB;

/// How things stood at one moment.
#[derive(Clone)]
pub struct Capture {
    pub state: Arc<Snapshot>,
    pub taken: Timestamp,
}

impl Capture {
    pub fn now(state: Arc<Snapshot>) -> Self {
        Self { state, taken: Timestamp::now() }
    }
}

/// Every version starts with this.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    /// The release that wrote it.
    kilter: String,
    taken: Timestamp,
}

/// Whole lines of one resource.
#[derive(Default, Serialize, Deserialize)]
struct Entry {
    resource: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    replica: String,
    time: Timestamp,
    kind: Kind,
    level: Level,
    source: Source,
    run: u32,
    stream: u32,
    text: String,
}
