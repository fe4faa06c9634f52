//! Power and energy.

use super::SysmanDevice;
use crate::ffi::prelude::*;

impl Api {
    pub fn zesDeviceGetCardPowerDomain(
        SysmanDevice(card): SysmanDevice,
        out: Out<zes_pwr_handle_t>,
    ) -> Result<()> {
        let domain = card.parts().power.iter().find(|domain| domain.kind == ZES_POWER_DOMAIN_CARD);
        out.set(handles::of_permanent(
            domain.ok_or_else(|| lacking("power domain of the type CARD"))?,
        )?)
    }

    /// # Safety
    /// The extension's `defaultLimit` is null, or can be written.
    pub unsafe fn zesPowerGetProperties(
        domain: &Arc<PowerDomain>,
        out: Properties<zes_power_properties_t>,
    ) -> Result<()> {
        let (onSubdevice, subdeviceId) = domain.location();
        let (canControl, is_real) = (domain.tile.is_none(), domain.card.sysman().is_real());
        let usual = domain.default_limit().map_or(-1, u32::cast_signed);
        if !is_real {
            out.extend(|more: &mut zes_power_domain_exp_properties_t| {
                more.powerDomain = domain.kind
            });
        }
        out.chain().change(|more: &mut zes_power_ext_properties_t| {
            more.domain = domain.kind;
            // SAFETY: the caller's contract.
            if let Some(limit) = unsafe { more.defaultLimit.as_mut() } {
                (limit.limit, limit.limitUnit, limit.source) =
                    (usual, ZES_LIMIT_UNIT_POWER, ZES_POWER_SOURCE_ANY);
                (limit.enabledStateLocked, limit.intervalValueLocked) = (1, is_real.into());
                limit.limitValueLocked = (is_real || !canControl).into();
                limit.level =
                    if is_real { ZES_POWER_LEVEL_UNKNOWN } else { ZES_POWER_LEVEL_SUSTAINED };
                if !is_real {
                    (limit.enabled, limit.interval) =
                        (1, domain.card.sysman().power_interval.cast_signed());
                }
            }
        });
        out.set(zes_power_properties_t {
            onSubdevice,
            subdeviceId,
            canControl: canControl.into(),
            defaultLimit: usual,
            minLimit: if is_real { -1 } else { usual.min(0) },
            maxLimit: usual,
            ..Default::default()
        })
    }

    pub fn zesPowerGetEnergyCounter(
        domain: &Arc<PowerDomain>,
        out: Out<zes_power_energy_counter_t>,
    ) -> Result<()> {
        let (energy, time) = domain.energy()?;
        out.set(zes_power_energy_counter_t { energy, timestamp: time.microseconds() })
    }

    pub fn zesPowerGetUsage(
        domain: &Arc<PowerDomain>,
        instant: Option<Out<u32>>,
        average: Option<Out<u32>>,
    ) -> Result<()> {
        let (now, so_far) = domain.usage()?;
        instant.map_or(Ok(()), |out| out.set(now))?;
        average.map_or(Ok(()), |out| out.set(so_far))
    }

    /// In this call and the next, Intel's driver knows no burst limit and no interval.
    pub fn zesPowerGetLimits(
        domain: &Arc<PowerDomain>,
        sustained: Option<Out<zes_power_sustained_limit_t>>,
        burst: Option<Out<zes_power_burst_limit_t>>,
        peak: Option<Out<zes_power_peak_limit_t>>,
    ) -> Result<()> {
        domain.limits()?;
        if let Some(out) = sustained {
            let PowerLimit { value, interval_ms, .. } = domain.limit(ZES_POWER_LEVEL_SUSTAINED)?;
            let interval =
                if domain.card.sysman().is_real() { -1 } else { interval_ms.cast_signed() };
            out.set(zes_power_sustained_limit_t {
                enabled: 1,
                power: value.cast_signed(),
                interval,
            })?;
        }
        burst.map_or(Ok(()), |out| out.set(zes_power_burst_limit_t { enabled: 0, power: -1 }))?;
        peak.map_or(Ok(()), |out| {
            let powerAC = domain.limit(ZES_POWER_LEVEL_PEAK)?.value.cast_signed();
            out.set(zes_power_peak_limit_t { powerAC, powerDC: -1 })
        })
    }

    pub fn zesPowerSetLimits(
        domain: &Arc<PowerDomain>,
        sustained: Option<&zes_power_sustained_limit_t>,
        _: Unchecked,
        peak: Option<&zes_power_peak_limit_t>,
    ) -> Result<()> {
        domain.limits()?;
        if domain.card.hides_from_caller() && (sustained.is_some() || peak.is_some()) {
            return Err(lacking("power limits to an unprivileged caller"));
        }
        if let Some(new) = sustained {
            let interval = if domain.card.sysman().is_real() { 0 } else { new.interval };
            domain.set_limit(ZES_POWER_LEVEL_SUSTAINED, new.power, interval)?;
        }
        peak.map_or(Ok(()), |new| domain.set_limit(ZES_POWER_LEVEL_PEAK, new.powerAC, 0))
    }

    pub fn zesPowerGetLimitsExt(
        domain: &Arc<PowerDomain>,
        count: Out<u32>,
        out: OutList<zes_power_limit_ext_desc_t>,
    ) -> Result<()> {
        let limits = domain.limits().or_else(|why| count.set(0).and(Err(why)))?;
        out.fill_properties(count, limits, |out, PowerLimit { level, value, unit, interval_ms }| {
            out.set(zes_power_limit_ext_desc_t {
                level,
                source: ZES_POWER_SOURCE_ANY,
                limitUnit: unit,
                enabledStateLocked: 1,
                // Intel's driver never writes this.
                enabled: if domain.card.sysman().is_real() { out.get().enabled } else { 1 },
                intervalValueLocked: (level == ZES_POWER_LEVEL_PEAK).into(),
                interval: interval_ms.cast_signed(),
                limit: value.cast_signed(),
                ..Default::default()
            })
        })
    }

    pub fn zesPowerSetLimitsExt(
        domain: &Arc<PowerDomain>,
        _: Out<u32>,
        limits: &[zes_power_limit_ext_desc_t],
    ) -> Result<()> {
        domain.limits()?;
        limits.iter().try_for_each(|new| domain.set_limit(new.level, new.limit, new.interval))
    }

    pub fn zesPowerGetLimitsExt2(domain: &Arc<PowerDomain>, out: Out<u32>) -> Result<()> {
        domain.card.ensure_imaginary(ONE_LIMIT)?;
        out.set(domain.limit(ZES_POWER_LEVEL_SUSTAINED)?.value)
    }

    pub fn zesPowerSetLimitsExt2(domain: &Arc<PowerDomain>, milliwatts: u32) -> Result<()> {
        domain.card.ensure_imaginary(ONE_LIMIT)?;
        domain.set_limit(ZES_POWER_LEVEL_SUSTAINED, milliwatts.try_into().unwrap_or(i32::MAX), 0)
    }
}

const ONE_LIMIT: &str = "power limit without a level";
