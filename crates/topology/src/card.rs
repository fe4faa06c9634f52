//! A physical card as the topology describes it: its tiles, memory, engines and links. What a program
//! sees of it depends on the environment, and is a [`crate::Device`].

use std::fmt;

use zemock_abi::*;

use crate::reader::{Entry, Result};
use crate::{Family, KernelDriver, MatrixUnits, PciAddress, PciSpeed, Properties, Stage, Sysman};

/// One PCI device. Its tiles are all alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Card {
    /// Index into [`crate::Topology::drivers`].
    pub driver: usize,
    pub family: Family,
    pub pci: PciAddress,
    pub pci_speed: PciSpeed,
    /// The PCI base class, sub-class and programming interface, a byte each.
    pub pci_class: u32,
    /// The CPU socket that its PCI link leads to, if the topology says.
    pub socket: Option<u32>,
    pub peers: Peers,
    /// Bytes per nanosecond of one Xe Link between two tiles, or 0 if that is not known.
    pub link_bandwidth: u32,
    /// The Xe Link plane of each tile.
    pub planes: Vec<u32>,
    pub tiles: u32,
    /// Compute engines on each tile, whether exposed or not.
    pub cslices: u32,
    /// Physical bytes on each tile.
    pub memory: u64,
    /// The part of `memory` that programs can allocate.
    pub capacity: u64,
    /// Where a program learns that it has asked for more than `capacity`.
    pub out_of_memory: Stage,
    pub sysman: Sysman,
    pub matrix: MatrixUnits,
    /// Tells the card from the same one on another host. It is 0 unless the node has a name.
    pub serial: u32,
    /// The groups of a tile with all its c-slices exposed.
    pub queue_groups: Vec<QueueGroup>,
    /// The properties of one tile.
    pub properties: Properties,
}

impl Card {
    /// Whether the card's memory is the host's.
    pub fn is_integrated(&self) -> bool {
        self.properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0
    }

    /// Its lowest and highest clock in MHz.
    pub fn frequency_limits(&self) -> [u32; 2] {
        let highest = self.properties.coreClockRate.max(1);
        [self.sysman.min_frequency.min(highest), highest]
    }

    /// The driver that Linux binds to a GPU: the one that the topology names, or else the family's.
    pub fn kernel_driver(&self) -> Option<KernelDriver> {
        let usual = match self.family {
            Family::XeLp | Family::XeHpg => KernelDriver::I915,
            Family::XeHpc => KernelDriver::I915Prelim,
            Family::Xe2 => KernelDriver::Xe,
            Family::Npu => return None,
        };
        self.sysman.support.kernel_driver.or(Some(usual))
    }

    /// Intel's layout for a card without a readable chip id: its PCI identity, then its PCI address.
    pub fn uuid(&self) -> Uuid {
        let Properties { vendorId, deviceId, revision, .. } = self.properties;
        let words = [vendorId as u16, deviceId as u16, revision as u16, self.pci.domain];
        let mut bytes = [0; 16];
        bytes[..8].copy_from_slice(words.map(u16::to_le_bytes).as_flattened());
        bytes[8..11].copy_from_slice(&[self.pci.bus, self.pci.device, self.pci.function]);
        bytes[11..15].copy_from_slice(&self.serial.to_le_bytes());
        Uuid(bytes)
    }

    pub fn tile_uuid(&self, tile: u32) -> Uuid {
        let mut uuid = self.uuid();
        uuid.0[15] = tile as u8 + 1;
        uuid
    }

    /// Discrete GPUs come first, then integrated ones, then NPUs.
    pub(crate) fn rank(&self) -> (bool, bool) {
        (self.family == Family::Npu, self.is_integrated())
    }
}

/// How a card reaches other cards of its driver, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Peers {
    None,
    Pcie,
    XeLink,
}

impl Peers {
    pub(crate) fn read(entry: Entry) -> Result<Self> {
        entry.choice([("none", Self::None), ("pcie", Self::Pcie), ("xe-link", Self::XeLink)])
    }
}

/// The fields of `ze_command_queue_group_properties_t`.
#[allow(non_snake_case)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueGroup {
    pub flags: ze_command_queue_group_property_flags_t,
    pub maxMemoryFillPatternSize: usize,
    pub numQueues: u32,
    /// Whether the group has one queue for each c-slice that is exposed.
    pub(crate) follows_cslices: bool,
}

impl QueueGroup {
    pub fn computes(&self) -> bool {
        self.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0
    }

    pub(crate) fn with_cslices(self, cslices: u32) -> Self {
        Self { numQueues: if self.follows_cslices { cslices } else { self.numQueues }, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uuid(pub [u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, byte)| {
            let dash = if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
            write!(out, "{dash}{byte:02x}")
        })
    }
}
