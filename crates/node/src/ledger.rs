//! How much of each tile's memory is in use.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A tile's position among all the tiles of the node, whatever a process can see of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileId(pub usize);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{wanted} bytes are wanted of a tile that has {free} free out of {capacity}")]
pub struct Shortfall {
    pub wanted: u64,
    pub free: u64,
    pub capacity: u64,
}

struct Account {
    capacity: u64,
    used: AtomicU64,
}

pub struct Ledger(Vec<Arc<Account>>);

/// Bytes in use on one tile, until this is dropped.
pub struct Charge {
    account: Arc<Account>,
    bytes: u64,
}

impl Ledger {
    pub fn new(capacities: impl IntoIterator<Item = u64>) -> Self {
        let open = |capacity| Arc::new(Account { capacity, used: AtomicU64::new(0) });
        Self(capacities.into_iter().map(open).collect())
    }

    pub fn free(&self, tile: TileId) -> u64 {
        let account = &self.0[tile.0];
        account.capacity - account.used.load(Relaxed)
    }

    pub fn charge(&self, tile: TileId, bytes: u64) -> Result<Charge, Shortfall> {
        let account = &self.0[tile.0];
        let capacity = account.capacity;
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= capacity);
        match account.used.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(Charge { account: account.clone(), bytes }),
            Err(used) => Err(Shortfall { wanted: bytes, free: capacity - used, capacity }),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.used.fetch_sub(self.bytes, Relaxed);
    }
}
