//! Virtual memory: ranges of addresses, and physical blocks mapped into them.
//!
//! The addresses are the host's own. Host memory is mapped there for the application, while
//! device memory is not, so the host faults on it. Commands go through the physical block.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::mm::{ProtFlags, munmap};
use zemock_abi::*;
use zemock_engine::Address;

use super::block::Block;
use super::mapping::{self, DEVICE_PAGE, PAGE, READ_WRITE};
use super::relocate::View;
use super::{Allocation, Removal, insert};
use crate::driver::check;
use crate::error::Result;

type Access = ze_memory_access_attribute_t;

const HUGE_PAGE: u64 = 2 << 20;

/// Taken before the table of allocations.
static SPACE: Mutex<Space> =
    Mutex::new(Space { reserved: BTreeMap::new(), mapped: BTreeMap::new() });

struct Space {
    /// Sizes, by address.
    reserved: BTreeMap<u64, u64>,
    mapped: BTreeMap<u64, Mapping>,
}

struct Mapping(Removal);

/// Memory with no address of its own.
pub struct PhysicalMemory(pub Arc<Allocation>);

/// Intel's driver uses large pages for all that fills one.
pub fn page_size(size: u64) -> u64 {
    if size < HUGE_PAGE { DEVICE_PAGE } else { HUGE_PAGE }
}

pub fn reserve(hint: Address, size: u64) -> Result<Address> {
    ensure!(
        size > 0 && size.is_multiple_of(PAGE),
        UnsupportedSize,
        "{size} bytes are not whole pages"
    );
    let hint = Some(hint.0).filter(|&hint| hint != 0 && hint.is_multiple_of(PAGE));
    // Programs halve their request until it fits.
    let refused = |why| {
        error!(OutOfHostMemory, "{size} bytes of addresses are not to be had: {why}").quietly()
    };
    let start = mapping::reserve(hint, size, page_size(size)).map_err(refused)?;
    SPACE.lock().reserved.insert(start, size);
    Ok(Address(start))
}

/// Ends a reservation, and any mappings that are left in it.
pub fn release(start: Address, size: u64) -> Result<()> {
    let mut space = SPACE.lock();
    ensure!(
        space.reserved.get(&start.0) == Some(&size),
        InvalidArgument,
        "{size} bytes at {start} are not a reservation"
    );
    space.take(start, size)?;
    space.reserved.remove(&start.0);
    // SAFETY: the range is ours, and no command reaches memory through it.
    unsafe { munmap(start.0 as _, size as usize) }.map_err(|why| error!(OutOfHostMemory, "{why}"))
}

pub fn map(
    start: Address,
    size: u64,
    physical: &PhysicalMemory,
    offset: u64,
    access: Access,
) -> Result<()> {
    let (PhysicalMemory(physical), mut space) = (physical, SPACE.lock());
    space.check(start, size)?;
    let fits = offset.is_multiple_of(PAGE)
        && offset.checked_add(size).is_some_and(|end| end <= physical.size);
    ensure!(
        fits,
        InvalidArgument,
        "{size} bytes from offset {offset} are not whole pages of the physical memory, which has {}",
        physical.size
    );
    ensure!(
        space.within(start, size).next().is_none(),
        InvalidArgument,
        "some of the {size} bytes at {start} are mapped already"
    );
    let mapping = Mapping(Removal(physical.window(start, offset, size)));
    mapping.set_access(access)?;
    insert(&mapping.0.0);
    space.mapped.insert(start.0, mapping);
    Ok(())
}

/// As in Intel's driver, a range with nothing in it is no error.
pub fn unmap(start: Address, size: u64) -> Result<()> {
    let mut space = SPACE.lock();
    space.check(start, size)?;
    space.within(start, size).for_each(|Mapping(Removal(window))| check::unmapping(window));
    space.take(start, size)
}

/// Changes all the mappings that the range touches.
pub fn set_access(start: Address, size: u64, access: Access) -> Result<()> {
    let space = SPACE.lock();
    space.check(start, size)?;
    space.within(start, size).try_for_each(|mapping| mapping.set_access(access))
}

/// The access at `start`, and for how many bytes of the range it holds.
pub fn access(start: Address, size: u64) -> Result<(Access, u64)> {
    let space = SPACE.lock();
    space.check(start, size)?;
    let at = |address| {
        space
            .within(Address(address), 1)
            .next()
            .map_or(ZE_MEMORY_ACCESS_ATTRIBUTE_NONE, |mapping| mapping.0.0.access())
    };
    let edges = space
        .within(start, size)
        .flat_map(|Mapping(Removal(window))| [window.address.0, window.address.0 + window.size]);
    let change = edges.filter(|&edge| edge > start.0 && at(edge) != at(start.0)).min();
    Ok((at(start.0), change.map_or(size, |edge| size.min(edge - start.0))))
}

/// Hands `work` the places where the host sees a physical block, which stay the same meanwhile.
pub(super) fn with_views_of<T>(block: &Block, work: impl FnOnce(&[View]) -> T) -> T {
    let space = SPACE.lock();
    let views = space.mapped.values().filter_map(|Mapping(Removal(window))| {
        let ((its_block, offset), rights) = (window.block(), rights_of(window.access()).ok()?);
        let view = View { address: window.address.0, offset, size: window.size, rights };
        (std::ptr::eq(&**its_block, block) && !window.placement.is_remote()).then_some(view)
    });
    work(&views.collect::<Vec<_>>())
}

fn rights_of(access: Access) -> Result<ProtFlags> {
    match access {
        ZE_MEMORY_ACCESS_ATTRIBUTE_NONE => Ok(ProtFlags::empty()),
        ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => Ok(ProtFlags::READ),
        ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => Ok(READ_WRITE),
        other => Err(error!(InvalidEnumeration, "{} is not an access attribute", other.0)),
    }
}

pub(super) fn contains(address: Address) -> bool {
    SPACE.lock().holds(address, 1)
}

impl Space {
    /// Reservations that touch each other serve as one, since that is how programs grow them.
    fn holds(&self, start: Address, size: u64) -> bool {
        let end_of = |address: u64| {
            let (first, size) = self.reserved.range(..=address).next_back()?;
            Some(first + size).filter(|&end| end > address)
        };
        let mut ends = std::iter::successors(end_of(start.0), |&end| end_of(end));
        ends.any(|end| end - start.0 >= size)
    }

    fn check(&self, start: Address, size: u64) -> Result<()> {
        ensure!(
            size > 0 && size.is_multiple_of(PAGE),
            UnsupportedSize,
            "{size} bytes are not whole pages"
        );
        ensure!(
            start.0.is_multiple_of(PAGE),
            UnsupportedAlignment,
            "{start} is not the start of a page"
        );
        ensure!(
            self.holds(start, size),
            InvalidArgument,
            "{size} bytes at {start} are not reserved"
        );
        Ok(())
    }

    /// The mappings that overlap a range, last first.
    fn within(&self, start: Address, size: u64) -> impl Iterator<Item = &Mapping> {
        let below_the_end = self.mapped.range(..start.0 + size).rev().map(|(_, mapping)| mapping);
        below_the_end
            .take_while(move |Mapping(Removal(window))| window.address.0 + window.size > start.0)
    }

    /// Unmaps the mappings in a range.
    fn take(&mut self, start: Address, size: u64) -> Result<()> {
        let windows: Vec<_> = self.within(start, size).map(|mapping| mapping.0.0.clone()).collect();
        let sticks_out = |window: &&Arc<Allocation>| {
            window.address < start || window.address.0 + window.size > start.0 + size
        };
        if let Some(window) = windows.iter().find(sticks_out) {
            return Err(error!(
                InvalidArgument,
                "{size} bytes at {start} are only a part of {window}"
            ));
        }
        windows.iter().for_each(|window| _ = self.mapped.remove(&window.address.0));
        Ok(())
    }
}

impl Mapping {
    fn set_access(&self, access: Access) -> Result<()> {
        let Self(Removal(window)) = self;
        let rights = rights_of(access)?;
        if let Some(extent) = window.extent().filter(|_| !window.placement.is_remote()) {
            // SAFETY: the range is within a reservation, and is this mapping's.
            unsafe { extent.map(window.address.0, window.size, rights) }
                .map_err(|why| error!(OutOfHostMemory, "the host cannot map {window}: {why}"))?;
        }
        window.set_access(access);
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let Self(Removal(window)) = self;
        window.claim();
        // SAFETY: the range is within a reservation, and no command reaches memory through it.
        unsafe { mapping::blank(window.address.0, window.size) };
    }
}
