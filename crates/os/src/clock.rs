//! The clock for timestamps and busy times, which all processes of a host agree on.

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds on the clock that Intel's driver reports as host time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostTime(pub u64);

impl HostTime {
    pub fn now() -> Self {
        let time = clock_gettime(ClockId::MonotonicRaw);
        Self(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }

    pub fn microseconds(self) -> u64 {
        self.0 / 1000
    }
}
