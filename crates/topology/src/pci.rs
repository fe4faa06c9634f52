//! Where a card sits on the PCI bus, how fast its link is, and which addresses it answers to.

use std::fmt;

use crate::notation::digits;
use crate::reader::{Entry, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    pub domain: u16,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    pub(crate) fn read(entry: Entry) -> Result<Self> {
        entry.text_as("an address such as \"0000:18:00.0\"", Self::parse)
    }

    /// The notation of lspci, where the domain is optional.
    fn parse(text: &str) -> Option<Self> {
        let (rest, function) = text.rsplit_once('.')?;
        let (rest, device) = rest.rsplit_once(':')?;
        let (domain, bus) = rest.rsplit_once(':').unwrap_or(("0", rest));
        let below = |text, limit| digits(text, 16).filter(|&number| number < limit);
        Some(Self {
            domain: below(domain, 1 << 16)? as u16,
            bus: below(bus, 1 << 8)? as u8,
            device: below(device, 32)? as u8,
            function: below(function, 8)? as u8,
        })
    }

    /// Ascending addresses for the cards that a file gives none.
    pub(crate) fn default_addresses() -> impl Iterator<Item = Self> {
        let buses = |domain| {
            (0x10..=0xf0).step_by(0x10).map(move |bus| Self { domain, bus, device: 0, function: 0 })
        };
        (0..=u16::MAX).flat_map(buses)
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

/// For each generation: millions of transfers a second, and the share of them that the line code leaves for data.
const LANES: [(i64, i64, i64); 6] = [
    (2_500, 8, 10),
    (5_000, 8, 10),
    (8_000, 128, 130),
    (16_000, 128, 130),
    (32_000, 128, 130),
    (64_000, 242, 256),
];

/// The fields of `ze_pci_speed_ext_t`, where -1 means unknown.
#[allow(non_snake_case)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PciSpeed {
    pub genVersion: i32,
    pub width: i32,
    /// Bytes per second over all lanes.
    pub maxBandwidth: i64,
}

impl PciSpeed {
    pub(crate) const UNKNOWN: Self = Self { genVersion: -1, width: -1, maxBandwidth: -1 };

    /// Millions of transfers a second on one lane, if that is known.
    pub fn transfer_rate(self) -> Option<i64> {
        Some(LANES.get(usize::try_from(self.genVersion - 1).ok()?)?.0)
    }

    pub(crate) fn read(entry: Entry) -> Result<Self> {
        let table = entry.table(&["genVersion", "width"])?;
        let generation = table.require("genVersion")?.integer(1..=LANES.len())?;
        let width = table.require("width")?.integer(1..=32)?;
        let (transfers, data, all) = LANES[generation - 1];
        let lane = transfers * 1_000_000 / 8 * data / all;
        Ok(Self { genVersion: generation as i32, width, maxBandwidth: lane * i64::from(width) })
    }
}

/// A base address register: a range of bus addresses that a card answers to. Nothing is behind them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bar {
    /// Each is 64 bits wide, and so takes two numbers.
    pub index: u32,
    pub base: u64,
    pub size: u64,
    /// Whether it is the window on the card's own memory, and not that on its registers.
    pub is_memory: bool,
}
