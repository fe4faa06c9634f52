//! The live allocations, by address.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use zemock_exec::Address;

use super::allocation::Allocation;
use crate::observer::Observer;

pub struct Table {
    allocations: RwLock<BTreeMap<Address, Arc<Allocation>>>,
    next_id: AtomicU64,
    pub(super) observer: Option<Arc<dyn Observer>>,
}

/// An allocation that is in the table. Dropping this takes it out, and gives back its capacity.
pub struct Published {
    allocation: Arc<Allocation>,
    /// None once it is to stay.
    table: Option<Arc<Table>>,
}

impl Table {
    pub(super) fn new(observer: Option<Arc<dyn Observer>>) -> Self {
        Self { allocations: RwLock::default(), next_id: 1.into(), observer }
    }

    pub(super) fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    pub fn publish(self: &Arc<Self>, allocation: Arc<Allocation>) -> Published {
        self.allocations.write().insert(allocation.address, allocation.clone());
        self.observer.iter().for_each(|observer| observer.allocated(&allocation));
        self.adopt(allocation)
    }

    /// Takes over an allocation that was left in the table by [`Published::keep`].
    pub fn adopt(self: &Arc<Self>, allocation: Arc<Allocation>) -> Published {
        Published { allocation, table: Some(self.clone()) }
    }

    /// The allocation that has `address` on one of its pages.
    pub fn find(&self, address: Address) -> Option<Arc<Allocation>> {
        let allocations = self.allocations.read();
        let (_, below) = allocations.range(..=address).next_back()?;
        below.maps(address).then(|| below.clone())
    }

    /// The last allocation that starts at or before `address`.
    pub(super) fn below(&self, address: Address) -> Option<Arc<Allocation>> {
        self.allocations.read().range(..=address).next_back().map(|(_, below)| below.clone())
    }

    pub(super) fn overlaps(&self, start: Address, size: u64) -> bool {
        let end = Address(start.0.saturating_add(size));
        let is_inside = self.below(start).is_some_and(|below| below.holds(start, 1));
        is_inside || self.allocations.read().range(start..end).next().is_some()
    }

    /// As for [`nearest`].
    pub(super) fn nearest(&self, address: Address) -> Option<(u64, Arc<Allocation>)> {
        let allocations = self.allocations.read();
        nearest(&allocations, address, |it| it.size).map(|(gap, found)| (gap, found.clone()))
    }
}

/// The allocation that a stray address was most likely meant for, and the bytes between the two.
pub fn nearest<T>(
    by_start: &BTreeMap<Address, T>,
    address: Address,
    size_of: impl Fn(&T) -> u64,
) -> Option<(u64, &T)> {
    /// Further away than this, a neighbour is a coincidence.
    const NEAR: u64 = 1 << 30;
    let below = by_start.range(..=address).next_back();
    let below = below.map(|(start, it)| ((address.0 - start.0).saturating_sub(size_of(it)), it));
    let above = by_start.range(address..).next().map(|(start, it)| (start.0 - address.0, it));
    below.into_iter().chain(above).min_by_key(|&(gap, _)| gap).filter(|&(gap, _)| gap < NEAR)
}

impl Published {
    /// Leaves it in the table, for the application to free by its address.
    pub fn keep(mut self) -> Address {
        self.table = None;
        self.address
    }
}

impl Deref for Published {
    type Target = Arc<Allocation>;

    fn deref(&self) -> &Arc<Allocation> {
        &self.allocation
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        if let Some(table) = &self.table {
            table.allocations.write().remove(&self.address);
            self.refund();
            table.observer.iter().for_each(|observer| observer.deallocated(&self.allocation));
        }
    }
}
