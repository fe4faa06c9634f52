//! Virtual memory: reserved ranges of addresses, and physical blocks mapped into them.
//!
//! The addresses are the host's own. Host memory is mapped there for the application, while
//! device memory is not, so the host faults on it. Commands go through the physical block.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_abi::*;
use zemock_exec::Address;
use zemock_os::mapping::{self, PAGE, Protection, READ_WRITE};
use zemock_os::relocate::View;

use super::allocation::Allocation;
use super::block::{Block, DEVICE_PAGE};
use super::table::{Published, Table};
use crate::error::Result;
use crate::observer::Release;

type Access = ze_memory_access_attribute_t;

pub const HUGE_PAGE: u64 = 2 << 20;

/// Memory with no address of its own.
pub struct PhysicalMemory(pub Arc<Allocation>);

pub struct Reservations {
    table: Arc<Table>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By address.
    reserved: BTreeMap<u64, Reservation>,
    mapped: BTreeMap<u64, VirtualMapping>,
    /// Where each physical block of device memory is mapped, by its id.
    device_blocks: BTreeMap<u64, Address>,
}

#[derive(Clone, Copy)]
struct Reservation {
    size: u64,
    /// The last that was given to any part of it, which is all that Intel's driver remembers.
    access: Access,
}

/// Dropping it makes its addresses merely reserved again.
struct VirtualMapping(Published);

/// Intel's driver uses large pages for all that fills one.
pub fn page_size(size: u64) -> u64 {
    if size < HUGE_PAGE { DEVICE_PAGE } else { HUGE_PAGE }
}

impl Reservations {
    pub(super) fn new(table: Arc<Table>) -> Self {
        Self { table, state: Mutex::default() }
    }

    pub fn reserve(&self, hint: Address, size: u64) -> Result<Address> {
        card_rule!(size.is_multiple_of(PAGE), UnsupportedSize, "{size} bytes are not whole pages");
        // Every reservation starts at a large page.
        let hint = hint.0.checked_next_multiple_of(HUGE_PAGE).filter(|&hint| hint != 0);
        // Programs halve their request until it fits.
        let refused = |why| {
            error!(OutOfHostMemory, "{size} bytes of addresses are not to be had: {why}")
                .as_on_a_card()
                .quietly()
        };
        let start = mapping::reserve(hint, size.max(PAGE), HUGE_PAGE).map_err(refused)?;
        self.state
            .lock()
            .reserved
            .insert(start, Reservation { size, access: ZE_MEMORY_ACCESS_ATTRIBUTE_NONE });
        Ok(Address(start))
    }

    /// Ends a reservation, and any mappings that are left in it.
    pub fn free(&self, start: Address, size: u64) -> Result<()> {
        let mut state = self.state.lock();
        let is_reservation = state.reserved.get(&start.0).is_some_and(|it| it.size == size);
        card_rule!(
            is_reservation,
            InvalidArgument,
            "{size} bytes at {start} are not a reservation"
        );
        state.unmap(start, size)?;
        state.reserved.remove(&start.0);
        // SAFETY: the range is ours, and no command reaches memory through it.
        unsafe { mapping::unmap(start.0, size.max(PAGE)) }
            .map_err(|why| error!(OutOfHostMemory, "{why}"))
    }

    pub fn map(
        &self,
        start: Address,
        size: u64,
        physical: &PhysicalMemory,
        offset: u64,
        access: Access,
    ) -> Result<()> {
        let (PhysicalMemory(physical), mut state) = (physical, self.state.lock());
        ensure_whole_pages(start, size)?;
        let page = page_size(offset);
        card_rule!(
            offset.is_multiple_of(page),
            UnsupportedAlignment,
            "the offset {offset} is not whole pages of {page}"
        );
        if offset.checked_add(size).is_none_or(|end| end > physical.size) {
            let has = physical.size;
            let why = error!(
                InvalidArgument,
                "{size} bytes from offset {offset} leave the physical memory, which has {has}"
            );
            // Intel's driver checks only what has an offset.
            return Err(if offset > 0 { why.as_on_a_card() } else { why });
        }
        if let Some(&other) = state.device_blocks.get(&physical.id) {
            let why = error!(
                InvalidArgument,
                "the device memory is mapped at {other} already, and can have only one address"
            );
            return Err(why.as_on_a_card());
        }
        state.set_access(start, size, access)?;
        card_rule!(
            !state.mapped.contains_key(&start.0),
            InvalidArgument,
            "{start} is mapped already"
        );
        ensure!(
            state.within(start, size).next().is_none(),
            InvalidArgument,
            "some of the {size} bytes at {start} are mapped already"
        );
        let allocation = physical.mapped_at(self.table.next_id(), start, offset, size);
        set_access(&allocation, access)?;
        if physical.placement.device().is_some() {
            state.device_blocks.insert(physical.id, start);
        }
        state.mapped.insert(start.0, VirtualMapping(self.table.publish(Arc::new(allocation))));
        Ok(())
    }

    /// As in Intel's driver, a range with nothing in it is no error.
    pub fn unmap(&self, start: Address, size: u64) -> Result<()> {
        let mut state = self.state.lock();
        ensure_whole_pages(start, size)?;
        if let Some(observer) = &self.table.observer {
            state
                .within(start, size)
                .for_each(|mapping| observer.releasing(Release::Mapping(mapping)));
        }
        state.unmap(start, size)
    }

    /// Changes all the mappings that the range touches.
    pub fn set_access(&self, start: Address, size: u64, access: Access) -> Result<()> {
        let mut state = self.state.lock();
        state.set_access(start, size, access)?;
        state.within(start, size).try_for_each(|mapping| set_access(mapping, access))
    }

    /// The access of the reservation that holds a range, and its whole size.
    pub fn access(&self, start: Address, size: u64) -> Result<(Access, u64)> {
        self.state.lock().reserved_for(start, size).map(|it| (it.access, it.size))
    }

    /// Hands `work` the places where the host sees a physical block, which stay the same meanwhile.
    pub(super) fn with_views_of<T>(&self, block: &Block, work: impl FnOnce(&[View]) -> T) -> T {
        let state = self.state.lock();
        let views = state.mapped.values().filter_map(|VirtualMapping(mapping)| {
            let ((its_block, offset), protection) =
                (mapping.block(), protection_of(mapping.access()).ok()?);
            let view = View { address: mapping.address.0, offset, size: mapping.size, protection };
            (std::ptr::eq(&**its_block, block) && !mapping.is_remote).then_some(view)
        });
        work(&views.collect::<Vec<_>>())
    }

    pub(super) fn contains(&self, address: Address) -> bool {
        self.state.lock().reservation(address, 1).is_some()
    }
}

impl State {
    /// The one that holds all of a range.
    fn reservation(&mut self, start: Address, size: u64) -> Option<&mut Reservation> {
        let (first, found) = self.reserved.range_mut(..=start.0).next_back()?;
        (start.0 - first).checked_add(size).is_some_and(|end| end <= found.size).then_some(found)
    }

    fn reserved_for(&mut self, start: Address, size: u64) -> Result<&mut Reservation> {
        self.reservation(start, size).ok_or_else(|| {
            error!(InvalidArgument, "{size} bytes at {start} are not within one reservation")
                .as_on_a_card()
        })
    }

    fn set_access(&mut self, start: Address, size: u64, access: Access) -> Result<()> {
        let reservation = self.reserved_for(start, size)?;
        protection_of(access).map(|_| reservation.access = access)
    }

    /// The mappings that overlap a range, last first.
    fn within(&self, start: Address, size: u64) -> impl Iterator<Item = &Allocation> {
        let below_the_end = self
            .mapped
            .range(..start.0.saturating_add(size))
            .rev()
            .map(|(_, VirtualMapping(it))| &***it);
        below_the_end.take_while(move |mapping| mapping.address.0 + mapping.size > start.0)
    }

    fn unmap(&mut self, start: Address, size: u64) -> Result<()> {
        let sticks_out = |it: &&Allocation| {
            it.address < start || it.address.0 + it.size > start.0.saturating_add(size)
        };
        if let Some(mapping) = self.within(start, size).find(sticks_out) {
            return Err(error!(
                InvalidArgument,
                "{size} bytes at {start} are only a part of {mapping}"
            ));
        }
        let addresses: Vec<_> = self.within(start, size).map(|mapping| mapping.address.0).collect();
        for VirtualMapping(mapping) in
            &Vec::from_iter(addresses.iter().filter_map(|it| self.mapped.remove(it)))
        {
            self.device_blocks.remove(&mapping.physical_id());
        }
        Ok(())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.mapped.clear();
        for (&start, &Reservation { size, .. }) in &self.reserved {
            // SAFETY: the range is ours, and no command is left.
            let _ = unsafe { mapping::unmap(start, size.max(PAGE)) };
        }
    }
}

impl Drop for VirtualMapping {
    fn drop(&mut self) {
        self.0.mark_freed();
        // SAFETY: the range is within a reservation, and no command reaches memory through it.
        unsafe { mapping::make_inaccessible(self.0.address.0, self.0.size) };
    }
}

fn ensure_whole_pages(start: Address, size: u64) -> Result<()> {
    let page = page_size(size);
    let is_whole = size > 0 && size.is_multiple_of(page);
    card_rule!(is_whole, UnsupportedSize, "{size} bytes are not whole pages of {page}");
    let is_aligned = start.0.is_multiple_of(page);
    card_rule!(is_aligned, UnsupportedAlignment, "{start} is not the start of a page of {page}");
    Ok(())
}

fn set_access(mapping: &Allocation, access: Access) -> Result<()> {
    let protection = protection_of(access)?;
    if let Some(extent) = mapping.extent().filter(|_| !mapping.is_remote) {
        // SAFETY: the range is within a reservation, and is this mapping's.
        unsafe { extent.map(mapping.address.0, mapping.size, protection) }
            .map_err(|why| error!(OutOfHostMemory, "the host cannot map {mapping}: {why}"))?;
    }
    mapping.set_access(access);
    Ok(())
}

fn protection_of(access: Access) -> Result<Protection> {
    match access {
        ZE_MEMORY_ACCESS_ATTRIBUTE_NONE => Ok(Protection::empty()),
        ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => Ok(Protection::READ),
        ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => Ok(READ_WRITE),
        other => {
            Err(error!(InvalidEnumeration, "{} is not an access attribute", other.0).as_on_a_card())
        }
    }
}
