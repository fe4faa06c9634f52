//! Temperatures. As with Intel's driver on Linux, a sensor has no thresholds.

use crate::ffi::prelude::*;

const THRESHOLDS: &str = "thresholds for temperatures";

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
            maxTemperature: sensor.card.sysman().max_temperature.map_or(-1., f64::from),
            ..Default::default()
        })
    }

    pub fn zesTemperatureGetConfig(
        sensor: &Arc<TemperatureSensor>,
        out: Properties<zes_temp_config_t>,
    ) -> Result<()> {
        sensor.card.ensure_imaginary(THRESHOLDS)?;
        out.set(zes_temp_config_t::default())
    }

    pub fn zesTemperatureSetConfig(
        sensor: &Arc<TemperatureSensor>,
        new: &zes_temp_config_t,
    ) -> Result<()> {
        sensor.card.ensure_imaginary(THRESHOLDS)?;
        let is_off = |it: zes_temp_threshold_t| it.enableLowToHigh | it.enableHighToLow == 0;
        let is_empty = new.enableCritical == 0 && is_off(new.threshold1) && is_off(new.threshold2);
        ensure!(is_empty, UnsupportedFeature, "the sensor has no thresholds");
        sensor.card.ensure_privileged()
    }

    pub fn zesTemperatureGetState(sensor: &Arc<TemperatureSensor>, out: Out<f64>) -> Result<()> {
        sensor.card.ensure_readable()?;
        let celsius = sensor.readings().map(|reading| reading.celsius).fold(0., f64::max);
        // A card's sensors count whole degrees.
        out.set(if sensor.card.sysman().is_real() { celsius.round() } else { celsius })
    }
}
