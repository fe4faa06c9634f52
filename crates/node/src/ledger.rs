//! How much of each tile's memory is in use: the sum over the slots. No total is kept, so a
//! process can die at any instruction and leave nothing counted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use zemock_topology::Tile;

use crate::layout::Holding;
use crate::{Live, Member};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{wanted} bytes are wanted of a tile that has {free} free out of {capacity}")]
pub struct Shortfall {
    pub wanted: u64,
    pub free: u64,
    pub capacity: u64,
}

/// Bytes in use on one tile, until this is dropped.
pub struct Charge {
    holding: &'static Holding,
    bytes: u64,
}

impl Live {
    pub fn free(&'static self, tile: Tile, own: Option<Member>) -> u64 {
        self.processes(own);
        self.capacity(tile).saturating_sub(self.sum(tile, |holding| &holding.used))
    }

    fn capacity(&self, tile: Tile) -> u64 {
        self.topology.cards[tile.card].capacity
    }

    fn sum(&'static self, tile: Tile, field: impl Fn(&Holding) -> &AtomicU64) -> u64 {
        self.slots().map(|process| field(process.holding(tile)).load(SeqCst)).sum()
    }
}

impl Member {
    /// Claims first and counts after, so of two that compete for the last bytes, one sees the other.
    pub fn charge(self, tile: Tile, bytes: u64) -> Result<Charge, Shortfall> {
        let (live, holding) = (self.live(), self.0.holding(tile));
        let capacity = live.capacity(tile);
        loop {
            holding.claimed.fetch_add(bytes, SeqCst);
            if live.sum(tile, |holding| &holding.claimed) <= capacity {
                holding.peak.fetch_max(holding.used.fetch_add(bytes, SeqCst) + bytes, Relaxed);
                return Ok(Charge { holding, bytes });
            }
            holding.claimed.fetch_sub(bytes, SeqCst);
            match live.free(tile, Some(self)) {
                free if free < bytes => return Err(Shortfall { wanted: bytes, free, capacity }),
                _ => std::thread::yield_now(),
            }
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.holding.used.fetch_sub(self.bytes, SeqCst);
        self.holding.claimed.fetch_sub(self.bytes, SeqCst);
    }
}
