//! The clocks of a tile.

use zemock_topology::KernelDriver;

use crate::ffi::prelude::*;

impl Api {
    pub fn zesFrequencyGetProperties(
        domain: &Arc<FrequencyDomain>,
        out: Properties<zes_freq_properties_t>,
    ) -> Result<()> {
        let ((onSubdevice, subdeviceId), [min, max]) =
            (domain.location(), domain.limits().map(f64::from));
        out.set(zes_freq_properties_t {
            r#type: domain.kind,
            onSubdevice,
            subdeviceId,
            canControl: 1,
            min,
            max,
            ..Default::default()
        })
    }

    pub fn zesFrequencyGetAvailableClocks(
        domain: &Arc<FrequencyDomain>,
        count: Out<u32>,
        out: OutList<f64>,
    ) -> Result<()> {
        out.fill(count, domain.available_clocks(), |clock| Ok(clock.into()))
    }

    pub fn zesFrequencyGetRange(
        domain: &Arc<FrequencyDomain>,
        out: Out<zes_freq_range_t>,
    ) -> Result<()> {
        let [min, max] = domain.range().map(f64::from);
        out.set(zes_freq_range_t { min, max })
    }

    pub fn zesFrequencySetRange(
        domain: &Arc<FrequencyDomain>,
        range: &zes_freq_range_t,
    ) -> Result<()> {
        domain.set_range(range.min, range.max)
    }

    pub fn zesFrequencyGetState(
        domain: &Arc<FrequencyDomain>,
        out: Properties<zes_freq_state_t>,
    ) -> Result<()> {
        let ((request, actual), [efficient, tdp]) =
            (domain.requested_and_actual(), domain.limits());
        let knows_tdp =
            matches!(domain.card.sysman().kernel_driver, None | Some(KernelDriver::I915Prelim));
        let is_throttled = actual < request;
        out.set(zes_freq_state_t {
            currentVoltage: -1.,
            request,
            tdp: if knows_tdp { tdp.into() } else { -1. },
            efficient: efficient.into(),
            actual,
            throttleReasons: if is_throttled {
                ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP
            } else {
                0
            },
            ..Default::default()
        })
    }

    pub fn zesFrequencyGetThrottleTime(
        domain: &Arc<FrequencyDomain>,
        out: Out<zes_freq_throttle_time_t>,
    ) -> Result<()> {
        domain.card.ensure_imaginary("throttle time")?;
        let reading = domain.card.node().read_sensors(domain.first_tile());
        let is_gpu = domain.kind == ZES_FREQ_DOMAIN_GPU;
        let throttleTime = if is_gpu { reading.throttled.as_micros() as u64 } else { 0 };
        out.set(zes_freq_throttle_time_t { throttleTime, timestamp: reading.time.microseconds() })
    }
}
