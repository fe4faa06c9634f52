//! Power and energy. One domain of a card has its limits, and the others only counters.

use std::sync::atomic::Ordering::Relaxed;

use zemock_abi::*;
use zemock_node::HostTime;
use zemock_topology::{KernelDriver, SysmanFeature};

use super::PowerDomain;
use super::support::lacking;
use crate::error::Result;

pub struct PowerLimit {
    pub level: zes_power_level_t,
    /// Thousandths of the unit.
    pub value: u32,
    pub unit: zes_limit_unit_t,
    /// 0 for the peak limit.
    pub interval_ms: u32,
}

impl PowerDomain {
    /// The milliwatts that the driver gives as the default limit, if it knows them.
    pub fn default_limit(&self) -> Option<u32> {
        if !self.is_whole_card() {
            None
        } else if self.card.sysman().has(SysmanFeature::RatedPower) {
            Some(self.card.node().default_power_limits(self.card.index)[0])
        } else {
            // i915 has the file all the same, and it holds 0.
            (!self.card.is_under(KernelDriver::Xe)).then_some(0)
        }
    }

    /// The microjoules so far, and when they were read.
    pub fn energy(&self) -> Result<(u64, HostTime)> {
        let is_telemetry = matches!(self.kind, ZES_POWER_DOMAIN_GPU | ZES_POWER_DOMAIN_MEMORY);
        if is_telemetry && self.card.hides_from_caller() {
            return Err(error!(NotAvailable, "only root can read this domain")
                .as_on_a_card()
                .quietly());
        }
        Ok(self.readings().fold((0, HostTime(0)), |(sum, _), reading| {
            (sum + (reading.microjoules as f64 * self.share()) as u64, reading.time)
        }))
    }

    /// Milliwatts now, and on average since the node started.
    pub fn usage(&self) -> Result<(u32, u32)> {
        self.card.ensure_imaginary("reading of power but the energy counter")?;
        let (mut now, mut average) = (0., 0.);
        for reading in self.readings() {
            let seconds = self.card.node().age(reading.time).as_secs_f64();
            now += reading.watts * 1e3;
            average += reading.microjoules as f64 / 1e3 / seconds;
        }
        Ok(((now * self.share()).round() as u32, (average * self.share()).round() as u32))
    }

    /// A tile's domain has no list, not even an empty one.
    pub fn limits(&self) -> Result<Vec<PowerLimit>> {
        if self.tile.is_some() {
            return Err(lacking("power limits for a tile"));
        }
        let (support, values) =
            (self.card.sysman(), self.card.node().power_limits(self.card.index));
        let interval = Some(self.card.state().power_interval.load(Relaxed)).filter(|&set| set > 0);
        let limit = |level| {
            let (unit, interval_ms) = match level {
                ZES_POWER_LEVEL_PEAK => (support.peak_unit, 0),
                _ => (ZES_LIMIT_UNIT_POWER, interval.unwrap_or(support.power_interval)),
            };
            PowerLimit { level, value: values[place_of(level)], unit, interval_ms }
        };
        Ok(support.power_levels().filter(|_| self.is_whole_card()).map(limit).collect())
    }

    pub fn limit(&self, level: zes_power_level_t) -> Result<PowerLimit> {
        let limit = self.limits()?.into_iter().find(|limit| limit.level == level);
        limit.ok_or_else(|| lacking(&format!("limit of {}", level.name().unwrap_or("that level"))))
    }

    /// An interval that is not positive leaves the old one.
    pub fn set_limit(&self, level: zes_power_level_t, value: i32, interval_ms: i32) -> Result<()> {
        self.limit(level)?;
        self.card.ensure_privileged()?;
        ensure!(value >= 0, InvalidArgument, "the limit of {value} is negative");
        self.card.node().set_power_limit(self.card.index, place_of(level), value as u32);
        if level != ZES_POWER_LEVEL_PEAK && interval_ms > 0 {
            self.card.state().power_interval.store(interval_ms as u32, Relaxed);
        }
        Ok(())
    }

    /// Under i915 that domain is called a package.
    fn is_whole_card(&self) -> bool {
        self.tile.is_none()
            && (self.kind == ZES_POWER_DOMAIN_CARD || !self.card.is_under(KernelDriver::Xe))
    }

    /// How much of what the card draws for the domain's tiles is counted in it. The board loses a tenth.
    fn share(&self) -> f64 {
        match self.kind {
            _ if self.is_whole_card() => 1.,
            ZES_POWER_DOMAIN_GPU => 0.7,
            ZES_POWER_DOMAIN_MEMORY => 0.15,
            _ => 0.9,
        }
    }
}

/// The node keeps the limit that throttles, which is the sustained or the burst limit, and then the peak.
fn place_of(level: zes_power_level_t) -> usize {
    usize::from(level == ZES_POWER_LEVEL_PEAK)
}
