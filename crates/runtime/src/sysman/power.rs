//! Power and energy. A card has limits, and its tiles only counters.

use std::sync::atomic::Ordering::Relaxed;

use zemock_node::HostTime;

use super::PowerDomain;
use crate::error::Result;

/// The time over which the sustained limit holds, until one is set.
pub const DEFAULT_INTERVAL_MS: u32 = 1000;
/// A tenth of what a card draws for a tile is lost on the board, and so is not in the tile's domain.
const TILE_SHARE: f64 = 0.9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PowerLevel {
    Sustained,
    Peak,
}

/// In milliwatts.
pub struct PowerLimits {
    pub sustained: u32,
    pub interval_ms: u32,
    pub peak: u32,
}

impl PowerDomain {
    /// The sustained limit that a card starts with, in milliwatts. A tile has none.
    pub fn default_limit(&self) -> Option<u32> {
        self.tile.is_none().then(|| self.card.node().default_power_limits(self.card.index)[0])
    }

    /// The microjoules so far, and when they were read.
    pub fn energy(&self) -> (u64, HostTime) {
        self.readings().fold((0, HostTime(0)), |(sum, _), reading| {
            (sum + (reading.microjoules as f64 * self.share()) as u64, reading.time)
        })
    }

    /// Milliwatts now, and on average since the node started.
    pub fn usage(&self) -> (u32, u32) {
        let (mut now, mut average) = (0., 0.);
        for reading in self.readings() {
            let seconds = self.card.node().age(reading.time).as_secs_f64();
            now += reading.watts * 1e3;
            average += reading.microjoules as f64 / 1e3 / seconds;
        }
        ((now * self.share()).round() as u32, (average * self.share()).round() as u32)
    }

    pub fn limits(&self) -> Result<PowerLimits> {
        if self.tile.is_some() {
            // Tools ask every domain.
            return Err(
                error!(UnsupportedFeature, "only the whole card has power limits").quietly()
            );
        }
        let [sustained, peak] = self.card.node().power_limits(self.card.index);
        let interval = Some(self.card.state().power_interval.load(Relaxed)).filter(|&set| set > 0);
        Ok(PowerLimits { sustained, interval_ms: interval.unwrap_or(DEFAULT_INTERVAL_MS), peak })
    }

    /// An interval that is not positive leaves the old one.
    pub fn set_limit(&self, level: PowerLevel, milliwatts: i32, interval_ms: i32) -> Result<()> {
        self.limits()?;
        self.card.ensure_privileged()?;
        ensure!(milliwatts >= 0, InvalidArgument, "the limit of {milliwatts} mW is negative");
        self.card.node().set_power_limit(self.card.index, level as usize, milliwatts as u32);
        if level == PowerLevel::Sustained && interval_ms > 0 {
            self.card.state().power_interval.store(interval_ms as u32, Relaxed);
        }
        Ok(())
    }

    fn share(&self) -> f64 {
        if self.tile.is_some() { TILE_SHARE } else { 1. }
    }
}
