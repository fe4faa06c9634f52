//! Remembers where each allocation was made and freed, so that a finding can describe it.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::{Mutex, RwLock};
use zemock_exec::Address;
use zemock_report::{AllocationDetails, Finding, Kind, Location};
use zemock_runtime::memory::nearest;
use zemock_runtime::observer::{AllocationInfo, Observer};

use crate::stack::Stack;

/// So many freed allocations are remembered. The runtime keeps their addresses out of use as long.
pub const MAX_FREED: usize = 4096;

#[derive(Default)]
pub struct Allocations {
    live: RwLock<BTreeMap<Address, AllocationRecord>>,
    /// Oldest first.
    freed: Mutex<VecDeque<AllocationRecord>>,
}

#[derive(Clone)]
pub struct AllocationRecord {
    pub info: AllocationInfo,
    pub made_at: Stack,
    freed_at: Option<Stack>,
}

impl Observer for Allocations {
    fn allocated(&self, &info: &AllocationInfo) {
        let record = AllocationRecord { info, made_at: Stack::here(), freed_at: None };
        self.live.write().insert(info.address, record);
    }

    fn deallocated(&self, info: &AllocationInfo) {
        let Some(record) = self.live.write().remove(&info.address) else { return };
        let record = AllocationRecord { freed_at: Some(Stack::here()), ..record };
        let mut freed = self.freed.lock();
        if freed.len() == MAX_FREED {
            freed.pop_front();
        }
        freed.push_back(record);
    }
}

impl Allocations {
    /// The live one that has `address` on one of its pages.
    pub fn at(&self, address: Address) -> Option<AllocationRecord> {
        containing(&self.live.read(), address).cloned()
    }

    /// The same, without the stacks.
    pub fn info_at(&self, address: Address) -> Option<AllocationInfo> {
        containing(&self.live.read(), address).map(|it| it.info)
    }

    /// Whether `address` is in a live allocation on a discrete card. This never waits or allocates.
    pub fn is_remote(&self, address: Address) -> bool {
        self.live
            .try_read()
            .is_some_and(|live| containing(&live, address).is_some_and(|it| it.info.is_remote))
    }

    /// The one that an access at `address` was most likely meant for: the one that has or had the
    /// address, or else the nearest.
    pub fn meant_for(&self, address: Address) -> Option<AllocationRecord> {
        let freed = || self.freed.lock().iter().rfind(|it| it.info.maps(address)).cloned();
        let near =
            || nearest(&self.live.read(), address, |it| it.info.size).map(|(_, it)| it.clone());
        self.at(address).or_else(freed).or_else(near)
    }

    /// What is wrong with an access that fails at `address`, and the allocation that it was meant for.
    pub fn diagnose(&self, address: Address) -> (Kind, Option<AllocationRecord>) {
        let record = self.meant_for(address);
        let is_freed = record.as_ref().is_some_and(|it| it.freed_at.is_some());
        (if is_freed { Kind::UseAfterFree } else { Kind::OutOfBounds }, record)
    }

    pub fn all_live(&self) -> Vec<AllocationRecord> {
        self.live.read().values().cloned().collect()
    }
}

fn containing(
    live: &BTreeMap<Address, AllocationRecord>,
    address: Address,
) -> Option<&AllocationRecord> {
    live.range(..=address)
        .next_back()
        .map(|(_, below)| below)
        .filter(|below| below.info.maps(address))
}

impl AllocationRecord {
    /// Where an address is, as a phrase.
    pub fn locate(&self, address: Address) -> String {
        let offset = address.0.wrapping_sub(self.info.address.0).cast_signed();
        let freed = if self.freed_at.is_some() { " that was freed" } else { "" };
        format!("at offset {offset} of an allocation of {} bytes{freed}", self.info.size)
    }
}

/// Describes an allocation in a finding, with its tile unless the finding names another.
pub fn with_allocation(record: Option<&AllocationRecord>, finding: Finding) -> Finding {
    let Some(AllocationRecord { info, made_at, freed_at }) = record else { return finding };
    let allocation = Some(AllocationDetails {
        description: info.to_string(),
        address: info.address.to_string(),
        size: info.size,
        made_at: made_at.describe(),
        freed_at: freed_at.as_ref().map(Stack::describe).unwrap_or_default(),
    });
    let home = info.home.map(|tile| Location { card: tile.card, tile: tile.index });
    Finding { allocation, device: finding.device.or(home), ..finding }
}
