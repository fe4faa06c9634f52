//! Drivers and devices, as the hierarchy and the affinity mask present them. A device is a whole
//! card or some of its tiles.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use zemock_abi::*;
use zemock_node::Charge;
use zemock_topology::{self as topology, Properties, QueueGroup};

use crate::card::{Card, Tiles};
use crate::clock::Clock;
use crate::error::Result;
use crate::handle_cell::{HandleCell, has_handle_cell};

/// A driver's position in the topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DriverId(pub(crate) usize);

pub struct Driver {
    pub(crate) handle: HandleCell,
    pub id: DriverId,
    /// What the topology says of it.
    pub spec: topology::Driver,
    /// Those that `zeDeviceGet` lists.
    pub devices: Vec<Arc<Device>>,
    /// An init call has asked for its kind.
    pub(crate) is_started: AtomicBool,
}

pub struct Device {
    handle: HandleCell,
    /// Its place in the hierarchy, and its queue groups.
    pub spec: topology::Device,
    pub properties: Properties,
    pub card: Arc<Card>,
    pub clock: Clock,
}

has_handle_cell!(Driver, Device);

impl Device {
    /// Fails unless it can give shared memory the atomics that `flags` ask for.
    pub fn ensure_has_atomics(&self, flags: ze_memory_atomic_attr_exp_flags_t) -> Result<()> {
        let facts = &self.properties;
        let shared =
            facts.sharedSingleDeviceAllocCapabilities | facts.sharedCrossDeviceAllocCapabilities;
        let needs = [
            (
                ZE_MEMORY_ATOMIC_ATTR_EXP_FLAG_HOST_ATOMICS,
                facts.hostAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC,
            ),
            (
                ZE_MEMORY_ATOMIC_ATTR_EXP_FLAG_DEVICE_ATOMICS,
                facts.deviceAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC,
            ),
            (
                ZE_MEMORY_ATOMIC_ATTR_EXP_FLAG_SYSTEM_ATOMICS,
                shared & ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC,
            ),
        ];
        let is_possible =
            needs.iter().all(|&(flag, capability)| flags & flag == 0 || capability != 0);
        card_rule!(
            is_possible,
            InvalidArgument,
            "the device does not have the atomics of {flags:#x}"
        );
        let known =
            ze_memory_atomic_attr_exp_flag_t::NAMES.iter().any(|(_, flag)| flags & flag != 0);
        card_rule!(known || flags == 0, InvalidArgument, "{flags:#x} names no atomics");
        Ok(())
    }

    pub(crate) fn new(spec: topology::Device, properties: Properties, card: Arc<Card>) -> Self {
        Self { handle: HandleCell::new(), clock: Clock::new(&properties), spec, properties, card }
    }

    /// Whether its driver lists one of the extensions that zemock implements.
    pub fn has_extension(&self, name: &str) -> bool {
        !self.properties.missingExtensions.contains(&name)
    }

    /// Refuses a function that zemock implements, and this device's driver does not.
    pub fn ensure_has_function(&self, name: &str) -> Result<()> {
        card_rule!(
            !self.properties.missingFunctions.contains(&name),
            UnsupportedFeature,
            "the device does not support this function"
        );
        Ok(())
    }

    pub fn driver(&self) -> DriverId {
        DriverId(self.card.spec.driver)
    }

    /// Whether `other` is this device or one of its sub-devices.
    pub fn covers(&self, other: &Self) -> bool {
        self.spec.id == other.spec.id || other.spec.root == Some(self.spec.id)
    }

    pub fn queue_group(&self, ordinal: u32) -> Result<QueueGroup> {
        let (groups, count) = (&self.spec.queue_groups, self.spec.queue_groups.len());
        groups.get(ordinal as usize).copied().ok_or_else(|| {
            error!(InvalidArgument, "there is no queue group {ordinal}: the device has {count}")
                .as_on_a_card()
        })
    }

    pub fn peer_flags(&self, peer: &Self) -> ze_device_p2p_property_flags_t {
        let (node, from, to) = (self.card.node(), self.card.index, peer.card.index);
        let flags = node.topology.peer_flags(from, to);
        // With every link down, PCI still gives access.
        let mut ports = node.topology.select_ports(Some(from), None, Some(to)).peekable();
        let is_cut_off = ports.peek().is_some() && !ports.any(|port| node.is_up(port));
        if is_cut_off { flags & !ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS } else { flags }
    }

    pub fn can_access(&self, peer: &Self) -> bool {
        let flags = self.card.node().topology.peer_flags(self.card.index, peer.card.index);
        flags & ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS != 0
    }

    pub fn tiles(&self) -> Tiles {
        self.spec.tiles.iter().map(|&tile| self.card.tile(tile)).collect()
    }

    pub fn free_memory(&self) -> u64 {
        self.tiles().into_iter().map(|tile| self.card.member.free_memory(tile)).sum()
    }

    /// Counts bytes against its capacity. A device of several tiles spreads them evenly.
    pub(crate) fn charge(&self, bytes: u64) -> Result<Vec<Charge>> {
        let share = bytes.div_ceil(self.spec.tiles.len() as u64);
        // Programs probe for the end of memory and recover, as they would on a card.
        let refused = |why| error!(OutOfDeviceMemory, "{why}").quietly();
        let charge = |tile| self.card.member.charge(tile, share).map_err(refused);
        self.tiles().into_iter().map(charge).collect()
    }
}
