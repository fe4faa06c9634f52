//! The live allocations, by address.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use zemock_engine::Address;

use super::allocation::DEVICE_TAG;
use super::{Allocation, arena, reservation};
use crate::observe::is_checking;

static TABLE: RwLock<BTreeMap<Address, Arc<Allocation>>> = RwLock::new(BTreeMap::new());

pub fn insert(allocation: &Arc<Allocation>) {
    TABLE.write().insert(allocation.address, allocation.clone());
}

/// Takes an allocation out of the address space, and gives back its capacity, when dropped.
pub struct Removal(pub Arc<Allocation>);

impl Drop for Removal {
    fn drop(&mut self) {
        TABLE.write().remove(&self.0.address);
        self.0.refund();
        if is_checking() {
            super::trace::bury(&self.0);
        }
    }
}

/// The allocation that has `address` on one of its pages.
pub fn find(address: Address) -> Option<Arc<Allocation>> {
    let table = TABLE.read();
    let (_, below) = table.range(..=address).next_back()?;
    below.maps(address).then(|| below.clone())
}

/// The last allocation that starts at or before `address`.
pub(super) fn below(address: Address) -> Option<Arc<Allocation>> {
    TABLE.read().range(..=address).next_back().map(|(_, below)| below.clone())
}

pub(super) fn overlaps(start: Address, size: u64) -> bool {
    find(start).is_some()
        || TABLE.read().range(start..Address(start.0.saturating_add(size))).next().is_some()
}

/// Whether `address` could be the application's own memory, such as its heap or a stack.
pub fn is_plain(address: Address) -> bool {
    address.0 & DEVICE_TAG == 0 && !is_ours(address)
}

/// Whether `address` is where we put allocations, even if none is there now.
fn is_ours(address: Address) -> bool {
    arena::contains(address.0 & !DEVICE_TAG) || reservation::contains(address)
}

/// Whether a fault at `address` could be on a card's memory. This takes no lock for most that are not.
pub fn may_be_remote(address: Address) -> bool {
    address.0 & DEVICE_TAG == DEVICE_TAG
        || TABLE.try_read().is_some_and(|table| {
            let below = table.range(..=address).next_back();
            below.is_some_and(|(_, below)| below.maps(address) && below.placement.is_remote())
        })
}

pub fn all() -> Vec<Arc<Allocation>> {
    TABLE.read().values().cloned().collect()
}

/// The closest allocation, and the bytes between.
pub(super) fn nearest(address: Address) -> Option<(u64, Arc<Allocation>)> {
    /// Further away than this, a neighbour is a coincidence.
    const NEAR: u64 = 1 << 30;
    let table = TABLE.read();
    let below = table.range(..=address).next_back();
    let below =
        below.map(|(start, below)| ((address.0 - start.0).saturating_sub(below.size), below));
    let above = table.range(address..).next().map(|(start, above)| (start.0 - address.0, above));
    let (distance, nearest) =
        below.into_iter().chain(above).min_by_key(|&(distance, _)| distance)?;
    (distance < NEAR).then(|| (distance, nearest.clone()))
}

/// Says where an address lies, as a clause for a message.
pub fn describe(address: Address) -> String {
    let what =
        if is_ours(address) { "freed or was never allocated" } else { "not Level Zero memory" };
    match nearest(address) {
        _ if address.0 == 0 => "it is null".into(),
        None => format!("it is {what}"),
        Some((_, inside)) if inside.holds(address, 1) => {
            format!("it is at offset {} of {inside}", address.0 - inside.address.0)
        }
        Some((distance, nearest)) => {
            let side = if nearest.address > address { "before" } else { "past the end of" };
            format!("it is {what}, and is {distance} bytes {side} {nearest}")
        }
    }
}
