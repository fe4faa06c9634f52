//! Accounts for each tile's memory across all processes, so that together they can run it out.
//!
//! Each process counts its own bytes, and the memory in use is their sum. No total is kept, so a
//! process can die at any instruction and leave nothing counted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use zemock_os::file_lock::STALL_TIMEOUT;
use zemock_topology::Tile;

use crate::member::{Member, Process};
use crate::node::Node;
use crate::state::MemoryCounters;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{wanted} bytes are wanted of a tile that has {free} free out of {capacity}")]
pub struct OutOfMemory {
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
    fn free_memory(&self, tile: Tile, own: Option<&Member>) -> u64 {
        self.remaining(tile, self.processes(own), |memory| &memory.used).max(0) as u64
    }

    /// What is left of a tile's memory after subtracting one counter of each process.
    fn remaining<'a>(
        &self,
        tile: Tile,
        processes: impl IntoIterator<Item = Process<'a>>,
        field: impl Fn(&MemoryCounters) -> &AtomicU64,
    ) -> i128 {
        let each =
            processes.into_iter().map(|process| field(process.memory_counters(tile)).load(SeqCst));
        i128::from(self.topology.cards[tile.card].capacity) - each.map(i128::from).sum::<i128>()
    }
}

impl Member {
    pub fn free_memory(&self, tile: Tile) -> u64 {
        self.node().free_memory(tile, Some(self))
    }

    /// Counts `bytes` as in use on a tile, if they fit.
    ///
    /// A process claims the bytes first and checks the sum after, so of two that compete for the last
    /// bytes, at least one sees the other. It then withdraws and tries again. A claim that outlasts
    /// `STALL_TIMEOUT` is a stopped process's, and counts as used.
    pub fn charge(&self, tile: Tile, bytes: u64) -> Result<Charge, OutOfMemory> {
        let (node, memory) = (self.node(), self.process().memory_counters(tile));
        let unclaimed =
            || node.remaining(tile, node.processes(Some(self)), |memory| &memory.claimed);
        // Leaving out dead processes takes system calls, so that is done only if it matters.
        let fits = |more: u64| {
            node.remaining(tile, node.slots(), |memory| &memory.claimed) >= more.into()
                || unclaimed() >= more.into()
        };
        let mut contested_since = None;
        let free = loop {
            // Without this look, a process could be stopped with a claim that it could never have.
            if fits(bytes) {
                memory.claimed.fetch_add(bytes, SeqCst);
                if fits(0) {
                    memory.peak.fetch_max(memory.used.fetch_add(bytes, SeqCst) + bytes, Relaxed);
                    return Ok(Charge { member: self.clone(), tile, bytes });
                }
                memory.claimed.fetch_sub(bytes, SeqCst);
            }
            let free = node.free_memory(tile, Some(self));
            if free < bytes {
                break free;
            }
            if contested_since.get_or_insert_with(Instant::now).elapsed() > STALL_TIMEOUT {
                break unclaimed().max(0) as u64;
            }
            std::thread::yield_now();
        };
        Err(OutOfMemory { wanted: bytes, free, capacity: node.topology.cards[tile.card].capacity })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let memory = self.member.process().memory_counters(self.tile);
        memory.used.fetch_sub(self.bytes, SeqCst);
        memory.claimed.fetch_sub(self.bytes, SeqCst);
    }
}
