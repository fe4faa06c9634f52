//! The live allocations, by address.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use zemock_engine::Address;

use super::allocation::DEVICE_TAG;
use super::{Allocation, arena, reservation};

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
    }
}

/// The allocation that has `address` on one of its pages.
pub fn find(address: Address) -> Option<Arc<Allocation>> {
    let table = TABLE.read();
    let (_, below) = table.range(..=address).next_back()?;
    below.maps(address).then(|| below.clone())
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
    arena::extent(address.0 & !DEVICE_TAG).is_some() || reservation::contains(address)
}

/// Says where an address lies, as a clause for a message.
pub fn describe(address: Address) -> String {
    /// Further away than this, a neighbour is a coincidence.
    const NEAR: u64 = 1 << 30;
    if address.0 == 0 {
        return "it is null".into();
    }
    let table = TABLE.read();
    let below = table.range(..=address).next_back().map(|(_, below)| below);
    let above = table.range(address..).next().map(|(_, above)| above);
    if let Some(inside) = below.filter(|below| below.holds(address, 1)) {
        return format!("it is at offset {} of {inside}", address.0 - inside.address.0);
    }
    let after =
        below.map(|below| (address.0 - below.address.0 - below.size, "past the end of", below));
    let before = above.map(|above| (above.address.0 - address.0, "before", above));
    let nearest = after.into_iter().chain(before).min_by_key(|&(distance, ..)| distance);
    let nearest = nearest.filter(|&(distance, ..)| distance < NEAR);
    let nearest =
        nearest.map(|(distance, side, allocation)| format!("{distance} bytes {side} {allocation}"));
    drop(table);
    match (is_ours(address), nearest) {
        (true, Some(nearest)) => format!("it is freed or was never allocated, and is {nearest}"),
        (true, None) => "it is freed or was never allocated".into(),
        (false, Some(nearest)) => format!("it is not Level Zero memory, and is {nearest}"),
        (false, None) => "it is not Level Zero memory".into(),
    }
}
