//! A validated topology: the drivers, cards and rules of a node.

use zemock_abi::*;

use crate::{Bar, Card, FaultRule, KernelRule, Peers, Uuid, glob_matches};

#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    /// In the file's order. Each has at least one card.
    pub drivers: Vec<Driver>,
    /// In physical order: discrete GPUs, integrated GPUs and NPUs, each by PCI address.
    pub cards: Vec<Card>,
    pub kernels: Vec<KernelRule>,
    pub faults: Vec<FaultRule>,
    /// The cards are only stand-ins, and calls go to real ones.
    pub is_hardware: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    /// `driverVersion`.
    pub version: u32,
    /// What `zeIntelGetDriverVersionString` gives.
    pub version_string: String,
    pub api: ze_api_version_t,
    pub uuid: Uuid,
    /// An NPU driver answers to the NPU's init flags, and any other to the GPU's.
    pub is_npu: bool,
}

impl Driver {
    /// The API level as a topology file gives it.
    pub fn api_text(&self) -> String {
        format!("{}.{}", self.api.0 >> 16, self.api.0 & 0xffff)
    }
}

impl Topology {
    /// The first rule that matches the name of an application's kernel.
    pub fn kernel_rule(&self, kernel: &str) -> Option<&KernelRule> {
        self.kernels.iter().find(|rule| glob_matches(&rule.pattern, kernel))
    }

    /// How many CPU sockets the node has. It is 0 if no card has one.
    pub fn sockets(&self) -> usize {
        self.cards.iter().filter_map(|card| card.socket).max().map_or(0, |last| last as usize + 1)
    }

    /// The registers of the card with this index, and a window on all of its own memory.
    pub fn bars(&self, card: usize) -> Vec<Bar> {
        let bar = |index, size, is_memory| {
            let base = (card as u64 + 1) << 48 | u64::from(index) << 46;
            Bar { index, base, size, is_memory }
        };
        let spec = &self.cards[card];
        let memory = (spec.memory * u64::from(spec.tiles)).next_power_of_two();
        let window = (!spec.is_integrated()).then(|| bar(2, memory, true));
        [bar(0, 16 << 20, false)].into_iter().chain(window).collect()
    }

    /// What a device on the card `from` may do to memory on the card `to`. Both are indices into `cards`.
    pub fn peer_flags(&self, from: usize, to: usize) -> ze_device_p2p_property_flags_t {
        let (near, far) = (&self.cards[from], &self.cards[to]);
        let link = if near.driver == far.driver { near.peers.min(far.peers) } else { Peers::None };
        match link {
            Peers::None if from != to => 0,
            Peers::Pcie if from != to => ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS,
            _ => ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS | ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS,
        }
    }
}
