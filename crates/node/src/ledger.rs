//! How much of each tile's memory is in use: the sum over the slots. No total is kept, so a
//! process can die at any instruction and leave nothing counted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use zemock_topology::Tile;

use crate::layout::Holding;
use crate::lock::PATIENCE;
use crate::{Member, Node, Process};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{wanted} bytes are wanted of a tile that has {free} free out of {capacity}")]
pub struct Shortfall {
    pub wanted: u64,
    pub free: u64,
    pub capacity: u64,
}

/// Bytes in use on one tile, until this is dropped.
pub struct Charge {
    member: Member,
    tile: Tile,
    bytes: u64,
}

impl Node {
    pub fn free(&self, tile: Tile, own: Option<&Member>) -> u64 {
        self.room(tile, self.processes(own), |holding| &holding.used).max(0) as u64
    }

    /// What is left of a tile's memory by one field of these processes' holdings.
    fn room<'a>(
        &self,
        tile: Tile,
        processes: impl IntoIterator<Item = Process<'a>>,
        field: impl Fn(&Holding) -> &AtomicU64,
    ) -> i128 {
        let each = processes.into_iter().map(|process| field(process.holding(tile)).load(SeqCst));
        i128::from(self.topology.cards[tile.card].capacity) - each.map(i128::from).sum::<i128>()
    }
}

impl Member {
    pub fn free_memory(&self, tile: Tile) -> u64 {
        self.node().free(tile, Some(self))
    }

    /// Claims first and counts after, so of two that compete for the last bytes, one sees the other.
    /// They try again. A claim that outlasts that is a stopped process's, and counts as used.
    pub fn charge(&self, tile: Tile, bytes: u64) -> Result<Charge, Shortfall> {
        let (node, holding) = (self.node(), self.process().holding(tile));
        let unclaimed = || node.room(tile, node.processes(Some(self)), |holding| &holding.claimed);
        // It takes system calls to leave out the dead.
        let fits = |more: u64| {
            node.room(tile, node.slots(), |holding| &holding.claimed) >= more.into()
                || unclaimed() >= more.into()
        };
        let mut contested_since = None;
        let free = loop {
            // Without this look, a process could be stopped with a claim that it could never have.
            if fits(bytes) {
                holding.claimed.fetch_add(bytes, SeqCst);
                if fits(0) {
                    holding.peak.fetch_max(holding.used.fetch_add(bytes, SeqCst) + bytes, Relaxed);
                    return Ok(Charge { member: self.clone(), tile, bytes });
                }
                holding.claimed.fetch_sub(bytes, SeqCst);
            }
            let free = node.free(tile, Some(self));
            if free < bytes {
                break free;
            }
            if contested_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                break unclaimed().max(0) as u64;
            }
            std::thread::yield_now();
        };
        Err(Shortfall { wanted: bytes, free, capacity: node.topology.cards[tile.card].capacity })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let holding = self.member.process().holding(self.tile);
        holding.used.fetch_sub(self.bytes, SeqCst);
        holding.claimed.fetch_sub(self.bytes, SeqCst);
    }
}
