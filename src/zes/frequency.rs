//! The clock of a tile.

use crate::ffi::prelude::*;

impl Api {
    pub fn zesFrequencyGetProperties(
        domain: &Arc<FrequencyDomain>,
        out: Properties<zes_freq_properties_t>,
    ) -> Result<()> {
        let ((onSubdevice, subdeviceId), [min, max]) =
            (domain.location(), domain.limits().map(f64::from));
        let kind = ZES_FREQ_DOMAIN_GPU;
        out.set(zes_freq_properties_t {
            r#type: kind,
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
        let [min, max] = domain.card.node().frequency_range(domain.first_tile()).map(f64::from);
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
        let (reading, [efficient, tdp]) =
            (domain.card.node().read_sensors(domain.first_tile()), domain.limits());
        let is_throttled = reading.frequency < reading.requested;
        out.set(zes_freq_state_t {
            currentVoltage: -1.,
            request: reading.requested,
            tdp: tdp.into(),
            efficient: efficient.into(),
            actual: reading.frequency,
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
        let reading = domain.card.node().read_sensors(domain.first_tile());
        let throttleTime = reading.throttled.as_micros() as u64;
        out.set(zes_freq_throttle_time_t { throttleTime, timestamp: reading.time.microseconds() })
    }
}
