//! The clock of a tile.

use crate::ffi::prelude::*;

const STEP_MHZ: usize = 50;

impl Api {
    pub fn zesFrequencyGetProperties(
        domain: &Arc<FrequencyDomain>,
        out: Properties<zes_freq_properties_t>,
    ) -> Result<()> {
        let ((onSubdevice, subdeviceId), [min, max]) =
            (domain.location(), limits(domain).map(f64::from));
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
        let [lowest, highest] = limits(domain);
        let clocks: Vec<_> =
            (lowest..highest).step_by(STEP_MHZ).take(2048).chain([highest]).collect();
        out.fill(count, clocks, |clock| Ok(clock.into()))
    }

    pub fn zesFrequencyGetRange(
        domain: &Arc<FrequencyDomain>,
        out: Out<zes_freq_range_t>,
    ) -> Result<()> {
        let [min, max] = domain.card.node().frequency_range(domain.first_tile()).map(f64::from);
        out.set(zes_freq_range_t { min, max })
    }

    /// An end that is not positive goes back to the card's own.
    pub fn zesFrequencySetRange(
        domain: &Arc<FrequencyDomain>,
        range: &zes_freq_range_t,
    ) -> Result<()> {
        domain.card.ensure_privileged()?;
        let end = |given: f64, own| if given > 0. { given.round() as u32 } else { own };
        let (min, max) = (end(range.min, 0), end(range.max, u32::MAX));
        ensure!(min <= max, InvalidArgument, "the range from {min} to {max} MHz is empty");
        domain.card.node().set_frequency_range(domain.first_tile(), [min, max]);
        Ok(())
    }

    pub fn zesFrequencyGetState(
        domain: &Arc<FrequencyDomain>,
        out: Properties<zes_freq_state_t>,
    ) -> Result<()> {
        let (reading, [efficient, tdp]) =
            (domain.card.node().read_sensors(domain.first_tile()), limits(domain));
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

fn limits(domain: &FrequencyDomain) -> [u32; 2] {
    domain.card.node().frequency_limits(domain.first_tile())
}
