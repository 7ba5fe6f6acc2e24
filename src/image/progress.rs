//! Saying how a long transfer is going, without flooding the log.

use std::time::{Duration, Instant};

use crate::logs::Log;

const EVERY: Duration = Duration::from_secs(3);

pub struct Transfers {
    log: Log,
    last: Instant,
}

impl Transfers {
    pub fn new(log: Log) -> Self {
        Self { log, last: Instant::now() }
    }

    pub fn update(&mut self, what: &str, done: i64, total: i64) {
        if (1..total).contains(&done) && self.last.elapsed() >= EVERY {
            self.last = Instant::now();
            self.log.info(format!("  {what}: {} of {}", size(done as u64), size(total as u64)));
        }
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
