//! Drivers and devices, as the hierarchy and the mask present them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use once_cell::sync::OnceCell;
use zemock_abi::*;
use zemock_node::Charge;
use zemock_topology::{self as topology, Properties, QueueGroup, Topology, VisibleDriver};

use super::clock::Clock;
use super::{Card, Context, Identity, Node, Tiles, Timeout, Vertex};
use crate::error::Result;

pub struct Driver {
    pub(super) identity: Identity,
    pub facts: &'static topology::Driver,
    pub(super) visible: &'static VisibleDriver,
    pub(super) is_started: AtomicBool,
    default_context: OnceCell<Arc<Context>>,
}

impl Driver {
    pub(super) fn new(topology: &'static Topology, visible: &'static VisibleDriver) -> Self {
        Self {
            identity: Identity::new(),
            facts: &topology.drivers[visible.driver],
            visible,
            is_started: false.into(),
            default_context: OnceCell::new(),
        }
    }

    pub fn devices(&self) -> Result<Vec<&'static Device>> {
        Ok(Node::get()?.devices(&self.visible.devices))
    }

    pub fn default_context(&'static self) -> Result<&'static Arc<Context>> {
        self.default_context.get_or_try_init(|| Context::new(self, &[]))
    }

    pub fn is_default(&self, context: &Context) -> bool {
        self.default_context.get().is_some_and(|default| std::ptr::eq(&**default, context))
    }
}

pub struct Device {
    pub(super) identity: Identity,
    pub facts: &'static topology::Device,
    pub properties: Properties,
    pub card: &'static Card,
    pub driver: &'static Driver,
    pub clock: Clock,
    pub(super) vertex: OnceCell<Vertex>,
}

impl Device {
    pub(super) fn new(
        facts: &'static topology::Device,
        properties: Properties,
        card: &'static Card,
        driver: &'static Driver,
    ) -> Self {
        let clock = Clock::new(&properties);
        Self {
            identity: Identity::new(),
            facts,
            properties,
            card,
            driver,
            clock,
            vertex: OnceCell::new(),
        }
    }

    pub fn root(&self) -> Result<Option<&'static Self>> {
        Ok(Node::get()?.devices(self.facts.root.as_slice()).pop())
    }

    pub fn sub_devices(&self) -> Result<Vec<&'static Self>> {
        Ok(Node::get()?.devices(&self.facts.sub_devices))
    }

    /// Whether `other` is this device or one of its sub-devices.
    pub fn covers(&self, other: &Self) -> bool {
        self.facts.id == other.facts.id || other.facts.root == Some(self.facts.id)
    }

    pub fn queue_group(&self, ordinal: u32) -> Result<QueueGroup> {
        let groups = &self.facts.queue_groups;
        groups.get(ordinal as usize).copied().ok_or_else(|| {
            error!(
                InvalidArgument,
                "there is no queue group {ordinal}: the device has {}",
                groups.len()
            )
        })
    }

    pub fn peer_flags(&self, peer: &Self) -> ze_device_p2p_property_flags_t {
        let (live, from, to) = (self.card.live(), self.card.index, peer.card.index);
        let flags = live.topology.peer_flags(from, to);
        // With every link down, PCI still gives access.
        let mut ports = live.topology.ports_among(Some(from), None, Some(to)).peekable();
        let is_cut_off = ports.peek().is_some() && !ports.any(|port| live.is_up(port));
        if is_cut_off { flags & !ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS } else { flags }
    }

    pub fn can_access(&self, peer: &Self) -> bool {
        let flags = self.card.live().topology.peer_flags(self.card.index, peer.card.index);
        flags & ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS != 0
    }

    pub fn tiles(&self) -> Tiles {
        self.facts.tiles.iter().map(|&tile| self.card.tile(tile)).collect()
    }

    pub fn free_memory(&self) -> u64 {
        self.tiles()
            .into_iter()
            .map(|tile| self.card.live().free(tile, Some(self.card.member)))
            .sum()
    }

    /// Waits for all that has been submitted to the device so far.
    pub fn synchronize(&self) -> Result<()> {
        let streams =
            self.card.streams().into_iter().filter(|stream| self.covers(stream.site.device));
        let ends: Vec<_> = streams.map(|stream| stream.end()).collect();
        ends.into_iter().try_for_each(|end| end.wait(Timeout::FOREVER))?;
        self.card.status()
    }

    /// A handle that spans tiles spreads each allocation evenly over them.
    pub(super) fn charge(&self, bytes: u64) -> Result<Vec<Charge>> {
        let share = bytes.div_ceil(self.facts.tiles.len() as u64);
        let charges = self.tiles().into_iter().map(|tile| self.card.member.charge(tile, share));
        // Programs probe for the end of memory and recover, as they would on a card.
        charges
            .map(|charge| charge.map_err(|why| error!(OutOfDeviceMemory, "{why}").quietly()))
            .collect()
    }
}
