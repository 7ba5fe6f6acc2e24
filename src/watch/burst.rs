//! When one watch's burst ends: it lasts from the first event until all is quiet.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::changes::Changes;

/// The most that a long burst adds to the quiet that ends it.
const MAX_GROWTH: Duration = Duration::from_millis(200);
/// A burst ends after this long whatever goes on, unless the debounce itself is longer.
const MAX_LENGTH: Duration = Duration::from_secs(10);
/// How often a file that holds a burst up is checked, in case its closing goes unheard.
const RECHECK: Duration = Duration::from_millis(100);
const LONG_HOLD: Duration = Duration::from_secs(2);

pub struct Burst {
    debounce: Duration,
    began: Instant,
    stirred: Instant,
    held_until: Instant,
    pub was_held_long: bool,
    pub changes: Changes,
}

impl Burst {
    pub fn new(debounce: Duration, now: Instant) -> Self {
        Self {
            debounce,
            began: now,
            stirred: now,
            held_until: now,
            was_held_long: false,
            changes: Changes::default(),
        }
    }

    pub fn stir(&mut self, now: Instant) {
        (self.stirred, self.held_until) = (now, now);
    }

    /// One of its files is still being written. Says whether the wait has just become a long one.
    pub fn wait_for_writer(&mut self, now: Instant) -> bool {
        self.held_until = now + RECHECK;
        now - self.began > LONG_HOLD && !mem::replace(&mut self.was_held_long, true)
    }

    /// The longer events have kept coming, the longer a pause in them may be.
    pub fn due(&self) -> Instant {
        let quiet = self.debounce + (self.stirred - self.began).min(MAX_GROWTH);
        (self.stirred + quiet).max(self.held_until).min(self.limit())
    }

    pub fn limit(&self) -> Instant {
        self.began + MAX_LENGTH.max(self.debounce)
    }
}
