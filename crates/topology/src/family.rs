//! The architectures of Intel's devices.

use crate::reader::{Entry, Result};

/// An architecture, as far as it changes how Intel's driver behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    XeLp,
    XeHpg,
    XeHpc,
    Xe2,
    Npu,
}

impl Family {
    pub(crate) fn read(entry: Entry) -> Result<Self> {
        entry.choice([
            ("xe-lp", Self::XeLp),
            ("xe-hpg", Self::XeHpg),
            ("xe-hpc", Self::XeHpc),
            ("xe2", Self::Xe2),
            ("npu", Self::Npu),
        ])
    }

    /// The PCI class that most of its devices have.
    pub(crate) fn usual_pci_class(self) -> u32 {
        const VGA_CONTROLLER: u32 = 0x03_00_00;
        const DISPLAY_CONTROLLER: u32 = 0x03_80_00;
        const PROCESSING_ACCELERATOR: u32 = 0x12_00_00;
        match self {
            Self::XeLp | Self::XeHpg | Self::Xe2 => VGA_CONTROLLER,
            Self::XeHpc => DISPLAY_CONTROLLER,
            Self::Npu => PROCESSING_ACCELERATOR,
        }
    }

    /// Whether `zesInit` succeeds after `zeInit` has run with `ZES_ENABLE_SYSMAN=1`.
    pub fn mixes_sysman_modes(self) -> bool {
        self == Self::Xe2
    }
}
