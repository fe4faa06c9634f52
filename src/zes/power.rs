//! Power and energy.

use super::SysmanDevice;
use crate::ffi::prelude::*;

impl Api {
    pub fn zesDeviceGetCardPowerDomain(
        SysmanDevice(card): SysmanDevice,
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
        let (onSubdevice, subdeviceId) = domain.location();
        let is_card = domain.tile.is_none();
        let usual = domain.default_limit().map_or(-1, u32::cast_signed);
        let kind = if is_card { ZES_POWER_DOMAIN_CARD } else { ZES_POWER_DOMAIN_STACK };
        out.extend(|more: &mut zes_power_domain_exp_properties_t| more.powerDomain = kind);
        out.extend(|more: &mut zes_power_ext_properties_t| {
            more.domain = kind;
            // SAFETY: the caller's contract.
            if let Some(limit) = unsafe { more.defaultLimit.as_mut() } {
                let (stype, pNext) = (limit.stype, limit.pNext);
                let usual = limit_desc(PowerLevel::Sustained, usual, DEFAULT_INTERVAL_MS);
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
        let (energy, time) = domain.energy();
        out.set(zes_power_energy_counter_t { energy, timestamp: time.microseconds() })
    }

    pub fn zesPowerGetUsage(
        domain: &Arc<PowerDomain>,
        instant: Option<Out<u32>>,
        average: Option<Out<u32>>,
    ) -> Result<()> {
        let (now, so_far) = domain.usage();
        instant.map_or(Ok(()), |out| out.set(now))?;
        average.map_or(Ok(()), |out| out.set(so_far))
    }

    pub fn zesPowerGetLimits(
        domain: &Arc<PowerDomain>,
        sustained: Option<Out<zes_power_sustained_limit_t>>,
        burst: Option<Out<zes_power_burst_limit_t>>,
        peak: Option<Out<zes_power_peak_limit_t>>,
    ) -> Result<()> {
        let limits = domain.limits()?;
        let [power, interval, powerAC] =
            [limits.sustained, limits.interval_ms, limits.peak].map(u32::cast_signed);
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
        sustained.map_or(Ok(()), |new| {
            domain.set_limit(PowerLevel::Sustained, new.power, new.interval)
        })?;
        peak.map_or(Ok(()), |new| domain.set_limit(PowerLevel::Peak, new.powerAC, 0))
    }

    pub fn zesPowerGetLimitsExt(
        domain: &Arc<PowerDomain>,
        count: Out<u32>,
        out: OutList<zes_power_limit_ext_desc_t>,
    ) -> Result<()> {
        let PowerLimits { sustained, interval_ms, peak } = domain.limits()?;
        let limits = [(PowerLevel::Sustained, sustained, interval_ms), (PowerLevel::Peak, peak, 0)];
        out.fill_properties(count, limits, |out, (level, limit, interval)| {
            out.set(limit_desc(level, limit.cast_signed(), interval))
        })
    }

    pub fn zesPowerSetLimitsExt(
        domain: &Arc<PowerDomain>,
        _: Out<u32>,
        limits: &[zes_power_limit_ext_desc_t],
    ) -> Result<()> {
        limits.iter().try_for_each(|new| {
            let level = match new.level {
                ZES_POWER_LEVEL_SUSTAINED => PowerLevel::Sustained,
                ZES_POWER_LEVEL_PEAK => PowerLevel::Peak,
                _ => {
                    let lack = "the card has only a sustained and a peak limit";
                    return Err(error!(UnsupportedFeature, "{lack}").quietly());
                }
            };
            domain.set_limit(level, new.limit, new.interval)
        })
    }

    pub fn zesPowerGetLimitsExt2(domain: &Arc<PowerDomain>, out: Out<u32>) -> Result<()> {
        out.set(domain.limits()?.sustained)
    }

    pub fn zesPowerSetLimitsExt2(domain: &Arc<PowerDomain>, milliwatts: u32) -> Result<()> {
        domain.set_limit(PowerLevel::Sustained, milliwatts.try_into().unwrap_or(i32::MAX), 0)
    }
}

fn limit_desc(level: PowerLevel, limit: i32, interval_ms: u32) -> zes_power_limit_ext_desc_t {
    let is_peak = level == PowerLevel::Peak;
    zes_power_limit_ext_desc_t {
        level: if is_peak { ZES_POWER_LEVEL_PEAK } else { ZES_POWER_LEVEL_SUSTAINED },
        source: ZES_POWER_SOURCE_ANY,
        limitUnit: ZES_LIMIT_UNIT_POWER,
        enabledStateLocked: 1,
        enabled: 1,
        intervalValueLocked: is_peak.into(),
        interval: interval_ms.cast_signed(),
        limit,
        ..Default::default()
    }
}
