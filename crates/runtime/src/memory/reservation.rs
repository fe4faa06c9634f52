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

const HUGE_PAGE: u64 = 2 << 20;

/// Memory with no address of its own.
pub struct PhysicalMemory(pub Arc<Allocation>);

pub struct Reservations {
    table: Arc<Table>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Sizes, by address.
    reserved: BTreeMap<u64, u64>,
    mapped: BTreeMap<u64, VirtualMapping>,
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
        ensure_whole_pages(size)?;
        let hint = Some(hint.0).filter(|&hint| hint != 0 && hint.is_multiple_of(PAGE));
        // Programs halve their request until it fits.
        let refused = |why| {
            error!(OutOfHostMemory, "{size} bytes of addresses are not to be had: {why}").quietly()
        };
        let start = mapping::reserve(hint, size, page_size(size)).map_err(refused)?;
        self.state.lock().reserved.insert(start, size);
        Ok(Address(start))
    }

    /// Ends a reservation, and any mappings that are left in it.
    pub fn free(&self, start: Address, size: u64) -> Result<()> {
        let mut state = self.state.lock();
        let is_reservation = state.reserved.get(&start.0) == Some(&size);
        ensure!(is_reservation, InvalidArgument, "{size} bytes at {start} are not a reservation");
        state.unmap(start, size)?;
        state.reserved.remove(&start.0);
        // SAFETY: the range is ours, and no command reaches memory through it.
        unsafe { mapping::unmap(start.0, size) }.map_err(|why| error!(OutOfHostMemory, "{why}"))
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
        state.ensure_reserved(start, size)?;
        let fits = offset.is_multiple_of(PAGE)
            && offset.checked_add(size).is_some_and(|end| end <= physical.size);
        ensure!(
            fits,
            InvalidArgument,
            "{size} bytes from offset {offset} are not whole pages of the physical memory, which has {}",
            physical.size
        );
        ensure!(
            state.within(start, size).next().is_none(),
            InvalidArgument,
            "some of the {size} bytes at {start} are mapped already"
        );
        let allocation = physical.mapped_at(self.table.next_id(), start, offset, size);
        set_access(&allocation, access)?;
        state.mapped.insert(start.0, VirtualMapping(self.table.publish(Arc::new(allocation))));
        Ok(())
    }

    /// As in Intel's driver, a range with nothing in it is no error.
    pub fn unmap(&self, start: Address, size: u64) -> Result<()> {
        let mut state = self.state.lock();
        state.ensure_reserved(start, size)?;
        if let Some(observer) = &self.table.observer {
            state
                .within(start, size)
                .for_each(|mapping| observer.releasing(Release::Mapping(mapping)));
        }
        state.unmap(start, size)
    }

    /// Changes all the mappings that the range touches.
    pub fn set_access(&self, start: Address, size: u64, access: Access) -> Result<()> {
        let state = self.state.lock();
        state.ensure_reserved(start, size)?;
        state.within(start, size).try_for_each(|mapping| set_access(mapping, access))
    }

    /// The access at `start`, and for how many bytes of the range it holds.
    pub fn access(&self, start: Address, size: u64) -> Result<(Access, u64)> {
        let state = self.state.lock();
        state.ensure_reserved(start, size)?;
        let at = |address| {
            let mapping = state.within(Address(address), 1).next();
            mapping.map_or(ZE_MEMORY_ACCESS_ATTRIBUTE_NONE, Allocation::access)
        };
        let edges = state.within(start, size).flat_map(|it| [it.address.0, it.address.0 + it.size]);
        let change = edges.filter(|&edge| edge > start.0 && at(edge) != at(start.0)).min();
        Ok((at(start.0), change.map_or(size, |edge| size.min(edge - start.0))))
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
        self.state.lock().is_reserved(address, 1)
    }
}

impl State {
    /// Reservations that touch each other serve as one, since that is how programs grow them.
    fn is_reserved(&self, start: Address, size: u64) -> bool {
        let end_of = |address: u64| {
            let (first, size) = self.reserved.range(..=address).next_back()?;
            Some(first + size).filter(|&end| end > address)
        };
        let mut ends = std::iter::successors(end_of(start.0), |&end| end_of(end));
        ends.any(|end| end - start.0 >= size)
    }

    fn ensure_reserved(&self, start: Address, size: u64) -> Result<()> {
        ensure_whole_pages(size)?;
        ensure!(
            start.0.is_multiple_of(PAGE),
            UnsupportedAlignment,
            "{start} is not the start of a page"
        );
        ensure!(
            self.is_reserved(start, size),
            InvalidArgument,
            "{size} bytes at {start} are not reserved"
        );
        Ok(())
    }

    /// The mappings that overlap a range, last first.
    fn within(&self, start: Address, size: u64) -> impl Iterator<Item = &Allocation> {
        let below_the_end =
            self.mapped.range(..start.0 + size).rev().map(|(_, VirtualMapping(it))| &***it);
        below_the_end.take_while(move |mapping| mapping.address.0 + mapping.size > start.0)
    }

    fn unmap(&mut self, start: Address, size: u64) -> Result<()> {
        let sticks_out =
            |it: &&Allocation| it.address < start || it.address.0 + it.size > start.0 + size;
        if let Some(mapping) = self.within(start, size).find(sticks_out) {
            return Err(error!(
                InvalidArgument,
                "{size} bytes at {start} are only a part of {mapping}"
            ));
        }
        let addresses: Vec<_> = self.within(start, size).map(|mapping| mapping.address.0).collect();
        addresses.iter().for_each(|address| _ = self.mapped.remove(address));
        Ok(())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.mapped.clear();
        for (&start, &size) in &self.reserved {
            // SAFETY: the range is ours, and no command is left.
            let _ = unsafe { mapping::unmap(start, size) };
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

fn ensure_whole_pages(size: u64) -> Result<()> {
    ensure!(
        size > 0 && size.is_multiple_of(PAGE),
        UnsupportedSize,
        "{size} bytes are not whole pages"
    );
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
        other => Err(error!(InvalidEnumeration, "{} is not an access attribute", other.0)),
    }
}
