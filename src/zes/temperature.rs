//! Temperatures. As with Intel's driver on Linux, a sensor has no thresholds.

use crate::ffi::prelude::*;

const MAX_CELSIUS: f64 = 105.;

impl Api {
    pub fn zesTemperatureGetProperties(
        sensor: &Arc<TemperatureSensor>,
        out: Properties<zes_temp_properties_t>,
    ) -> Result<()> {
        let (onSubdevice, subdeviceId) = sensor.location();
        out.set(zes_temp_properties_t {
            r#type: sensor.kind,
            onSubdevice,
            subdeviceId,
            maxTemperature: MAX_CELSIUS,
            ..Default::default()
        })
    }

    pub fn zesTemperatureGetConfig(
        _: &Arc<TemperatureSensor>,
        out: Properties<zes_temp_config_t>,
    ) -> Result<()> {
        out.set(zes_temp_config_t::default())
    }

    pub fn zesTemperatureSetConfig(
        sensor: &Arc<TemperatureSensor>,
        new: &zes_temp_config_t,
    ) -> Result<()> {
        let is_off = |it: zes_temp_threshold_t| it.enableLowToHigh | it.enableHighToLow == 0;
        let is_empty = new.enableCritical == 0 && is_off(new.threshold1) && is_off(new.threshold2);
        ensure!(is_empty, UnsupportedFeature, "the sensor has no thresholds");
        sensor.card.ensure_privileged()
    }

    pub fn zesTemperatureGetState(sensor: &Arc<TemperatureSensor>, out: Out<f64>) -> Result<()> {
        out.set(sensor.readings().map(|reading| reading.celsius).fold(0., f64::max))
    }
}
