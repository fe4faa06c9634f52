//! The physical engine that a stream runs on, and the counters of what it has done.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use zemock_exec::EngineLocation;
use zemock_node::{EngineHealth, EngineId, EngineMeter, HostTime};
use zemock_topology::Port;

use crate::device::Device;
use crate::memory::{Allocation, Span};
use crate::observer::{CommandInfo, CommandKind};

/// A kernel's accesses are not counted, so each work-item is taken to read an element of this size
/// through each pointer argument, and to write one through the last.
const ELEMENT: u64 = 4;

#[derive(Clone)]
pub struct Engine {
    pub device: Arc<Device>,
    id: EngineId,
    computes: bool,
    /// Its own meter, and then those of the same engine on the device's other tiles.
    meters: Vec<EngineMeter>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

impl Engine {
    pub(super) fn new(device: Arc<Device>, id: EngineId) -> Self {
        let computes = device.card.node().computes(id);
        // A device of several tiles computes on all of them, but has only its first's copy engines.
        let tiles = device.tiles().into_iter().take(if computes { usize::MAX } else { 1 });
        let meters = tiles.map(|tile| device.card.member.meter(EngineId { tile, ..id })).collect();
        Self { device, id, computes, meters }
    }

    /// Where it is, as kernels are told.
    pub(crate) fn location(&self) -> EngineLocation {
        let EngineId { tile, index, .. } = self.id;
        EngineLocation {
            card: tile.card as u32,
            tile: tile.index,
            cslice: if self.computes { index } else { 0 },
        }
    }

    pub(super) fn describe(&self, kind: CommandKind) -> CommandInfo {
        CommandInfo { kind, engine: self.id, is_compute_engine: self.computes }
    }

    /// Whether an injected fault has slowed or stopped it.
    pub(super) fn health(&self) -> EngineHealth {
        self.meters[0].health()
    }

    pub(super) fn count_busy_time(&self, from: HostTime, to: HostTime) {
        self.meters.iter().for_each(|meter| meter.record_busy(from, to));
    }

    /// A fill has no source.
    pub(crate) fn count_copy(&self, from: Option<&Span>, to: &Span, bytes: u64) {
        self.meters[0].record_copy(bytes);
        if let Some(from) = from {
            self.count_traffic(from.allocations().next(), bytes, Direction::Read);
        }
        self.count_traffic(to.allocations().next(), bytes, Direction::Write);
    }

    pub(crate) fn count_launch(&self, arguments: &[Arc<Allocation>], work_items: u64) {
        self.meters[0].record_launch();
        let reads = arguments.iter().map(|it| (it, Direction::Read));
        for (allocation, direction) in
            reads.chain(arguments.last().map(|it| (it, Direction::Write)))
        {
            let bytes = work_items.saturating_mul(ELEMENT).min(allocation.size);
            self.count_traffic(Some(allocation), bytes, direction);
        }
    }

    /// Counts bytes between the engine and memory on each stretch of their way: PCI, an Xe Link, and
    /// the memory itself.
    fn count_traffic(
        &self,
        allocation: Option<&Arc<Allocation>>,
        bytes: u64,
        direction: Direction,
    ) {
        let (node, here, is_write) =
            (self.device.card.node(), self.id.tile, direction == Direction::Write);
        let over_pci = |card: usize, is_outward: bool, bytes| {
            let state = node.card(card);
            if is_outward { &state.sent } else { &state.received }.fetch_add(bytes, Relaxed);
        };
        let homes = allocation.map_or(&[][..], |allocation| &allocation.homes);
        if homes.is_empty() {
            return over_pci(here.card, is_write, bytes);
        }
        let bytes = bytes / homes.len() as u64;
        for &home in homes {
            let memory = node.tile(home);
            if is_write { &memory.written } else { &memory.read }.fetch_add(bytes, Relaxed);
            if home.card == here.card {
                continue;
            }
            let (from, to) = if is_write { (here, home) } else { (home, here) };
            let ports = node.topology.select_ports(Some(from.card), None, Some(to.card));
            let extra_hops = |port: &Port| [port.near != from, port.far != to];
            match ports.filter(|&port| node.is_up(port)).min_by_key(extra_hops) {
                Some(port) => {
                    node.port(port).sent.fetch_add(bytes, Relaxed);
                    node.port(port.opposite()).received.fetch_add(bytes, Relaxed);
                }
                None => {
                    over_pci(from.card, true, bytes);
                    over_pci(to.card, false, bytes);
                }
            }
        }
    }
}
