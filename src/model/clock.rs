//! Two clocks: the wall's, which people read, and a steady one, which every wait is measured on.

use std::{ops::Add, time::Duration};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// The time since the machine started, sleep included. Unlike the wall clock it is never set, and
/// unlike `Instant` it means the same in every process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Uptime(Duration);

impl Uptime {
    pub fn now() -> Self {
        // Linux's monotonic clock stops during sleep, and macOS's goes on.
        #[cfg(target_os = "linux")]
        let clock = ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        let clock = ClockId::Monotonic;
        Self(clock_gettime(clock).try_into().unwrap_or_default())
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Uptime {
    type Output = Self;

    fn add(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(wait))
    }
}

/// One instant on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub wall: Timestamp,
    pub uptime: Uptime,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: Timestamp::now(), uptime: Uptime::now() }
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, wait: Duration) -> Self {
        let wall = self.wall.checked_add(wait).unwrap_or(Timestamp::MAX);
        Self { wall, uptime: self.uptime + wait }
    }
}
