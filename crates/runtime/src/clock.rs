//! Device time. It is the host's raw monotonic clock at the device's rate, so all processes agree.

pub use zemock_node::HostTime;
use zemock_topology::Properties;

const NANOSECONDS: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Clock {
    hertz: u64,
    global_bits: u32,
    kernel_bits: u32,
}

impl Clock {
    pub fn new(properties: &Properties) -> Self {
        Self {
            hertz: properties.timerResolution,
            global_bits: properties.timestampValidBits,
            kernel_bits: properties.kernelTimestampValidBits,
        }
    }

    /// The global timer, which wraps as the card's does.
    pub fn global(self, time: HostTime) -> u64 {
        wrap(self.ticks(time), self.global_bits)
    }

    fn ticks(self, time: HostTime) -> u64 {
        time.0 / NANOSECONDS * self.hertz + time.0 % NANOSECONDS * self.hertz / NANOSECONDS
    }
}

fn wrap(ticks: u64, bits: u32) -> u64 {
    ticks & u64::MAX.checked_shr(64 - bits).unwrap_or(0)
}

/// When a command started and ended.
#[derive(Clone, Copy)]
pub struct Interval {
    /// Of the kernel timer.
    pub ticks: [u64; 2],
    /// Nanoseconds of host time.
    pub host: [u64; 2],
}

impl Interval {
    pub fn new(clock: Clock, start: HostTime, end: HostTime) -> Self {
        // No command on a card takes no time, and clients divide by the difference.
        let ticks = [clock.ticks(start), clock.ticks(end).max(clock.ticks(start) + 1)];
        Self {
            ticks: ticks.map(|ticks| wrap(ticks, clock.kernel_bits)),
            host: [start.0, end.0.max(start.0 + 1)],
        }
    }
}
