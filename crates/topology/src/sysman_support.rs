//! Which parts of sysman a card has. Intel's driver answers by the product and by the kernel driver
//! under it, and no real card has all that zemock implements.

use zemock_abi::*;

use crate::reader::{Entry, Result, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KernelDriver {
    /// As in mainline Linux.
    I915,
    /// Intel's own release of i915, with the preliminary interfaces for data centre cards.
    I915Prelim,
    Xe,
}

/// Something that some real cards have, and others lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SysmanFeature {
    Ecc,
    MemoryBandwidth,
    MemoryHealth,
    /// The RAS category of memory errors.
    MemoryRas,
    PciCounters,
    Power,
    Ras,
    /// The default power limit.
    RatedPower,
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SysmanSupport {
    /// None for an imaginary card, which has none of the gaps that all real ones share.
    pub kernel_driver: Option<KernelDriver>,
    features: Set,
    sensors: Set,
    power_levels: Set,
    pub peak_unit: zes_limit_unit_t,
    /// The milliseconds over which a limit holds, until another time is set.
    pub power_interval: u32,
    /// Degrees Celsius.
    pub max_temperature: Option<u32>,
    /// The highest clock of the media engines in MHz, if they have their own.
    pub media_frequency: Option<u32>,
    pub bus_width: Option<u32>,
    pub channels: Option<u32>,
}

/// With this key true, a device starts from [`SysmanSupport::COMPLETE`], and not from its model.
const COMPLETE_KEY: &str = "complete";
/// The keys that say what a card has and lacks.
const SUPPORT_KEYS: [&str; 10] = [
    "kernelDriver",
    "features",
    "sensors",
    "powerLevels",
    "peakUnit",
    "powerInterval",
    "maxTemperature",
    "mediaFrequency",
    "busWidth",
    "numChannels",
];

const KERNEL_DRIVERS: [(&str, KernelDriver); 3] = [
    ("i915", KernelDriver::I915),
    ("i915-prelim", KernelDriver::I915Prelim),
    ("xe", KernelDriver::Xe),
];
const FEATURES: &[(&str, u32)] = &[
    ("ecc", SysmanFeature::Ecc as u32),
    ("memory-bandwidth", SysmanFeature::MemoryBandwidth as u32),
    ("memory-health", SysmanFeature::MemoryHealth as u32),
    ("memory-ras", SysmanFeature::MemoryRas as u32),
    ("pci-counters", SysmanFeature::PciCounters as u32),
    ("power", SysmanFeature::Power as u32),
    ("ras", SysmanFeature::Ras as u32),
    ("rated-power", SysmanFeature::RatedPower as u32),
    ("repair", SysmanFeature::Repair as u32),
];
const SENSORS: &[(&str, u32)] = &[
    ("GLOBAL", ZES_TEMP_SENSORS_GLOBAL.0),
    ("GPU", ZES_TEMP_SENSORS_GPU.0),
    ("MEMORY", ZES_TEMP_SENSORS_MEMORY.0),
    ("GPU_BOARD", ZES_TEMP_SENSORS_GPU_BOARD.0),
    ("VOLTAGE_REGULATOR", ZES_TEMP_SENSORS_VOLTAGE_REGULATOR.0),
];
const POWER_LEVELS: &[(&str, u32)] = &[
    ("SUSTAINED", ZES_POWER_LEVEL_SUSTAINED.0),
    ("BURST", ZES_POWER_LEVEL_BURST.0),
    ("PEAK", ZES_POWER_LEVEL_PEAK.0),
];
const UNITS: [(&str, zes_limit_unit_t); 2] =
    [("POWER", ZES_LIMIT_UNIT_POWER), ("CURRENT", ZES_LIMIT_UNIT_CURRENT)];

impl SysmanSupport {
    pub(crate) const COMPLETE: Self = Self {
        kernel_driver: None,
        features: Set(u32::MAX),
        sensors: Set::EMPTY
            .with(ZES_TEMP_SENSORS_GLOBAL.0)
            .with(ZES_TEMP_SENSORS_GPU.0)
            .with(ZES_TEMP_SENSORS_MEMORY.0),
        power_levels: Set::EMPTY.with(ZES_POWER_LEVEL_SUSTAINED.0).with(ZES_POWER_LEVEL_PEAK.0),
        peak_unit: ZES_LIMIT_UNIT_POWER,
        power_interval: 1000,
        max_temperature: Some(105),
        media_frequency: None,
        bus_width: None,
        channels: None,
    };

    /// Whether the card answers as Intel's driver does, with the gaps that it has on every card.
    pub fn is_real(&self) -> bool {
        self.kernel_driver.is_some()
    }

    pub fn has(&self, feature: SysmanFeature) -> bool {
        self.features.contains(feature as u32)
    }

    pub fn sensors(&self) -> impl Iterator<Item = zes_temp_sensors_t> + use<> {
        self.sensors.members().map(zes_temp_sensors_t)
    }

    pub fn power_levels(&self) -> impl Iterator<Item = zes_power_level_t> + use<> {
        self.power_levels.members().map(zes_power_level_t)
    }

    /// Whether a device takes this key of the table `sysman` from its model. `is_true` looks up a
    /// key in the device's own table.
    pub fn is_inherited(key: &str, is_true: impl Fn(&str) -> bool) -> bool {
        !(is_true(COMPLETE_KEY) && SUPPORT_KEYS.contains(&key))
    }

    pub(crate) fn keys() -> impl Iterator<Item = &'static str> {
        [COMPLETE_KEY].into_iter().chain(SUPPORT_KEYS)
    }

    /// Changes the model's support by the keys of a table `sysman`.
    pub(crate) fn read(self, table: &Table) -> Result<Self> {
        let is_complete = table.read(COMPLETE_KEY, Entry::boolean)?.unwrap_or(false);
        let base = if is_complete { Self::COMPLETE } else { self };
        let set =
            |key, base, names| table.read_or(key, Some(base), |entry| Set::read(entry, names));
        let unless_zero = |key, base| {
            table.read_or(key, Some(base), |entry| {
                entry.integer(0..=100_000).map(|number: u32| (number > 0).then_some(number))
            })
        };
        let kernel_driver = table.read("kernelDriver", |entry| entry.choice(KERNEL_DRIVERS))?;
        Ok(Self {
            kernel_driver: kernel_driver.or(base.kernel_driver),
            features: set("features", base.features, FEATURES)?,
            sensors: set("sensors", base.sensors, SENSORS)?,
            power_levels: table.read_or("powerLevels", Some(base.power_levels), power_levels)?,
            peak_unit: table
                .read_or("peakUnit", Some(base.peak_unit), |entry| entry.choice(UNITS))?,
            power_interval: table.read_or("powerInterval", Some(base.power_interval), |entry| {
                entry.integer(1..=1_000_000)
            })?,
            max_temperature: unless_zero("maxTemperature", base.max_temperature)?,
            media_frequency: unless_zero("mediaFrequency", base.media_frequency)?,
            bus_width: unless_zero("busWidth", base.bus_width)?,
            channels: unless_zero("numChannels", base.channels)?,
        })
    }
}

fn power_levels(entry: Entry) -> Result<Set> {
    let levels = Set::read(entry, POWER_LEVELS)?;
    if levels.contains(ZES_POWER_LEVEL_SUSTAINED.0) && levels.contains(ZES_POWER_LEVEL_BURST.0) {
        return Err(
            entry.error("cannot hold both SUSTAINED and BURST, since each stands for powerLimit")
        );
    }
    Ok(levels)
}

/// Of numbers below 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Set(u32);

impl Set {
    const EMPTY: Self = Self(0);

    const fn with(self, member: u32) -> Self {
        Self(self.0 | 1 << member)
    }

    fn contains(self, member: u32) -> bool {
        self.0 >> member & 1 != 0
    }

    fn members(self) -> impl Iterator<Item = u32> {
        (0..u32::BITS).filter(move |&member| self.contains(member))
    }

    fn read(entry: Entry, names: &[(&str, u32)]) -> Result<Self> {
        entry
            .items()
            .try_fold(Self::EMPTY, |set, item| Ok(set.with(item.choice(names.iter().copied())?)))
    }
}
