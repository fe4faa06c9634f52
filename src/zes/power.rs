//! Power and energy. A card has limits, and its tiles only counters.

use super::Managed;
use crate::ffi::prelude::*;

const LEVELS: [zes_power_level_t; 2] = [ZES_POWER_LEVEL_SUSTAINED, ZES_POWER_LEVEL_PEAK];
const DEFAULT_INTERVAL_MS: u32 = 1000;

impl Api {
    pub fn zesDeviceGetCardPowerDomain(
        Managed(card): Managed,
        out: Out<zes_pwr_handle_t>,
    ) -> Result<()> {
        out.set(handles::of_permanent(&card.parts().power[0])?)
    }

    /// # Safety
    /// The extension's `defaultLimit` is null, or can be written.
    pub unsafe fn zesPowerGetProperties(
        domain: &Arc<PowerDomain>,
        out: Properties<zes_power_properties_t>,
    ) -> Result<()> {
        let (card, (onSubdevice, subdeviceId)) = (&domain.card, domain.location());
        let is_card = domain.tile.is_none();
        let usual =
            if is_card { card.node().default_power_limits(card.index)[0] as i32 } else { -1 };
        let kind = if is_card { ZES_POWER_DOMAIN_CARD } else { ZES_POWER_DOMAIN_STACK };
        out.extend(|more: &mut zes_power_domain_exp_properties_t| more.powerDomain = kind);
        out.extend(|more: &mut zes_power_ext_properties_t| {
            more.domain = kind;
            // SAFETY: the caller's contract.
            if let Some(limit) = unsafe { more.defaultLimit.as_mut() } {
                let (stype, pNext) = (limit.stype, limit.pNext);
                let usual = limit_desc(0, usual, DEFAULT_INTERVAL_MS as i32);
                *limit = zes_power_limit_ext_desc_t {
                    stype,
                    pNext,
                    limitValueLocked: (!is_card).into(),
                    ..usual
                };
            }
        });
        out.set(zes_power_properties_t {
            onSubdevice,
            subdeviceId,
            canControl: is_card.into(),
            defaultLimit: usual,
            minLimit: usual.min(0),
            maxLimit: usual,
            ..Default::default()
        })
    }

    pub fn zesPowerGetEnergyCounter(
        domain: &Arc<PowerDomain>,
        out: Out<zes_power_energy_counter_t>,
    ) -> Result<()> {
        let mut counter = zes_power_energy_counter_t::default();
        for reading in domain.readings() {
            counter.energy += (reading.microjoules as f64 * share(domain)) as u64;
            counter.timestamp = reading.time.microseconds();
        }
        out.set(counter)
    }

    /// The average is since the node started.
    pub fn zesPowerGetUsage(
        domain: &Arc<PowerDomain>,
        instant: Option<Out<u32>>,
        average: Option<Out<u32>>,
    ) -> Result<()> {
        let (mut now, mut ever) = (0., 0.);
        for reading in domain.readings() {
            now += reading.watts * 1e3;
            ever += reading.microjoules as f64
                / 1e3
                / domain.card.node().age(reading.time).as_secs_f64();
        }
        instant.map_or(Ok(()), |out| out.set((now * share(domain)).round() as u32))?;
        average.map_or(Ok(()), |out| out.set((ever * share(domain)).round() as u32))
    }

    pub fn zesPowerGetLimits(
        domain: &Arc<PowerDomain>,
        sustained: Option<Out<zes_power_sustained_limit_t>>,
        burst: Option<Out<zes_power_burst_limit_t>>,
        peak: Option<Out<zes_power_peak_limit_t>>,
    ) -> Result<()> {
        let ([power, powerAC], interval) = limits(domain)?;
        sustained.map_or(Ok(()), |out| {
            out.set(zes_power_sustained_limit_t { enabled: 1, power, interval })
        })?;
        burst.map_or(Ok(()), |out| out.set(zes_power_burst_limit_t { enabled: 0, power: -1 }))?;
        peak.map_or(Ok(()), |out| out.set(zes_power_peak_limit_t { powerAC, powerDC: -1 }))
    }

    /// Like Intel's driver on Linux, this has no burst limit to set.
    pub fn zesPowerSetLimits(
        domain: &Arc<PowerDomain>,
        sustained: Option<&zes_power_sustained_limit_t>,
        _: Unchecked,
        peak: Option<&zes_power_peak_limit_t>,
    ) -> Result<()> {
        sustained.map_or(Ok(()), |new| set_limit(domain, 0, new.power, new.interval))?;
        peak.map_or(Ok(()), |new| set_limit(domain, 1, new.powerAC, 0))
    }

    pub fn zesPowerGetLimitsExt(
        domain: &Arc<PowerDomain>,
        count: Out<u32>,
        out: OutList<zes_power_limit_ext_desc_t>,
    ) -> Result<()> {
        let (limits, interval) = limits(domain)?;
        out.fill_properties(count, 0..2, |out, level| {
            out.set(limit_desc(level, limits[level], interval))
        })
    }

    pub fn zesPowerSetLimitsExt(
        domain: &Arc<PowerDomain>,
        _: Out<u32>,
        limits: &[zes_power_limit_ext_desc_t],
    ) -> Result<()> {
        limits.iter().try_for_each(|new| {
            let level = LEVELS.iter().position(|&level| level == new.level);
            let lacking =
                || error!(UnsupportedFeature, "the card has only a sustained and a peak limit");
            set_limit(domain, level.ok_or_else(|| lacking().quietly())?, new.limit, new.interval)
        })
    }

    pub fn zesPowerGetLimitsExt2(domain: &Arc<PowerDomain>, out: Out<u32>) -> Result<()> {
        out.set(limits(domain)?.0[0] as u32)
    }

    pub fn zesPowerSetLimitsExt2(domain: &Arc<PowerDomain>, milliwatts: u32) -> Result<()> {
        set_limit(domain, 0, milliwatts.try_into().unwrap_or(i32::MAX), 0)
    }
}

/// A tenth of what a card draws for a tile is lost on the board, and so is not in the tile's domain.
fn share(domain: &PowerDomain) -> f64 {
    if domain.tile.is_some() { 0.9 } else { 1. }
}

/// Milliwatts by level, and the milliseconds over which the first holds.
fn limits(domain: &PowerDomain) -> Result<([i32; 2], i32)> {
    if domain.tile.is_some() {
        // Tools ask every domain.
        return Err(error!(UnsupportedFeature, "only the whole card has power limits").quietly());
    }
    let interval = Some(domain.card.state().power_interval.load(Relaxed)).filter(|&set| set > 0);
    let limits = domain.card.node().power_limits(domain.card.index);
    Ok((limits.map(u32::cast_signed), interval.unwrap_or(DEFAULT_INTERVAL_MS) as i32))
}

fn set_limit(domain: &PowerDomain, level: usize, milliwatts: i32, interval: i32) -> Result<()> {
    limits(domain)?;
    domain.card.ensure_privileged()?;
    ensure!(milliwatts >= 0, InvalidArgument, "the limit of {milliwatts} mW is negative");
    domain.card.node().set_power_limit(domain.card.index, level, milliwatts as u32);
    if level == 0 && interval > 0 {
        domain.card.state().power_interval.store(interval as u32, Relaxed);
    }
    Ok(())
}

fn limit_desc(level: usize, limit: i32, interval: i32) -> zes_power_limit_ext_desc_t {
    zes_power_limit_ext_desc_t {
        level: LEVELS[level],
        source: ZES_POWER_SOURCE_ANY,
        limitUnit: ZES_LIMIT_UNIT_POWER,
        enabledStateLocked: 1,
        enabled: 1,
        intervalValueLocked: (level != 0).into(),
        interval: if level == 0 { interval } else { 0 },
        limit,
        ..Default::default()
    }
}
