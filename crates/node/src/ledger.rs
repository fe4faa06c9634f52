//! How much of each tile's memory is in use: the sum over the slots. No total is kept, so a
//! process can die at any instruction and leave nothing counted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use zemock_topology::Tile;

use crate::layout::Holding;
use crate::lock::PATIENCE;
use crate::{Live, Member, Process};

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
        self.room(tile, self.processes(own), |holding| &holding.used).max(0) as u64
    }

    /// What is left of a tile's memory by one field of these processes' holdings.
    fn room(
        &self,
        tile: Tile,
        processes: impl IntoIterator<Item = Process>,
        field: impl Fn(&Holding) -> &AtomicU64,
    ) -> i128 {
        let each = processes.into_iter().map(|process| field(process.holding(tile)).load(SeqCst));
        i128::from(self.topology.cards[tile.card].capacity) - each.map(i128::from).sum::<i128>()
    }
}

impl Member {
    /// Claims first and counts after, so of two that compete for the last bytes, one sees the other.
    /// They try again. A claim that outlasts that is a stopped process's, and counts as used.
    pub fn charge(self, tile: Tile, bytes: u64) -> Result<Charge, Shortfall> {
        let (live, holding) = (self.live(), self.0.holding(tile));
        let unclaimed = || live.room(tile, live.processes(Some(self)), |holding| &holding.claimed);
        // It takes system calls to leave out the dead.
        let fits = |more: u64| {
            live.room(tile, live.slots(), |holding| &holding.claimed) >= more.into()
                || unclaimed() >= more.into()
        };
        let mut contested_since = None;
        let free = loop {
            // Without this look, a process could be stopped with a claim that it could never have.
            if fits(bytes) {
                holding.claimed.fetch_add(bytes, SeqCst);
                if fits(0) {
                    holding.peak.fetch_max(holding.used.fetch_add(bytes, SeqCst) + bytes, Relaxed);
                    return Ok(Charge { holding, bytes });
                }
                holding.claimed.fetch_sub(bytes, SeqCst);
            }
            let free = live.free(tile, Some(self));
            if free < bytes {
                break free;
            }
            if contested_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                break unclaimed().max(0) as u64;
            }
            std::thread::yield_now();
        };
        Err(Shortfall { wanted: bytes, free, capacity: live.topology.cards[tile.card].capacity })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.holding.used.fetch_sub(self.bytes, SeqCst);
        self.holding.claimed.fetch_sub(self.bytes, SeqCst);
    }
}
