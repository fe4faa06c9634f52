//! The table `sysman` of a device: what the card's monitors and controls start from.

use crate::reader::{Entry, Result};
use crate::sysman_support::SysmanSupport;

pub(crate) fn keys() -> Vec<&'static str> {
    let own = ["powerLimit", "idlePower", "minFrequency", "ecc", "privileged", "pinned"];
    own.into_iter().chain(SysmanSupport::keys()).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sysman {
    /// Watts for the whole card, at full load and at none.
    pub power_limit: u32,
    pub idle_power: u32,
    /// MHz.
    pub min_frequency: u32,
    pub has_ecc: bool,
    /// Whether callers have root's rights.
    pub is_privileged: bool,
    pub pinned: Pinned,
    pub support: SysmanSupport,
}

/// Readings that ignore the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pinned {
    /// Per cent.
    pub load: Option<u32>,
    /// Watts for the whole card.
    pub power: Option<u32>,
    /// MHz.
    pub frequency: Option<u32>,
    /// Degrees Celsius.
    pub temperature: Option<u32>,
}

impl Sysman {
    /// For a device that names no model.
    pub(crate) const DEFAULT: Self = Self {
        power_limit: 150,
        idle_power: 15,
        min_frequency: 300,
        has_ecc: false,
        is_privileged: true,
        pinned: Pinned { load: None, power: None, frequency: None, temperature: None },
        support: SysmanSupport::COMPLETE,
    };

    pub(crate) fn read(self, entry: Entry) -> Result<Self> {
        let table = entry.table(&keys())?;
        let number = |key, model, least| {
            table.read_or(key, Some(model), |entry| entry.integer(least..=100_000))
        };
        let power_limit = number("powerLimit", self.power_limit, 1)?;
        let idle_power = self.idle_power.min(power_limit);
        Ok(Self {
            power_limit,
            idle_power: table
                .read_or("idlePower", Some(idle_power), |entry| entry.integer(0..=power_limit))?,
            min_frequency: number("minFrequency", self.min_frequency, 1)?,
            has_ecc: table.read_or("ecc", Some(self.has_ecc), Entry::boolean)?,
            is_privileged: table.read_or("privileged", Some(self.is_privileged), Entry::boolean)?,
            pinned: table.read_or("pinned", Some(self.pinned), Pinned::read)?,
            support: self.support.read(&table)?,
        })
    }
}

impl Pinned {
    fn read(entry: Entry) -> Result<Self> {
        let table = entry.table(&["load", "power", "frequency", "temperature"])?;
        let number = |key, most| table.read(key, |entry| entry.integer(0..=most));
        Ok(Self {
            load: number("load", 100)?,
            power: number("power", 100_000)?,
            frequency: number("frequency", 100_000)?,
            temperature: number("temperature", 1000)?,
        })
    }
}
