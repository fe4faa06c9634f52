//! One block of host, device or shared memory.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use zemock_engine::{Address, Region};
use zemock_node::Charge;

use super::arena::{Block, PAGE};
use crate::driver::{Device, Driver};
use crate::error::Result;

/// A device pointer is its host address with these bits set. That puts it among the kernel's
/// addresses, so a host access faults, and the fault carries the exact address.
pub const DEVICE_TAG: u64 = u64::MAX << 47;
pub const MAX_SIZE: u64 = 1 << 46;
pub const MAX_ALIGNMENT: u64 = 1 << 32;
/// The page size of device memory, and so the alignment that programs get without asking.
const DEVICE_PAGE: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub enum Placement {
    Host,
    Device(&'static Device),
    Shared(Option<&'static Device>),
}

impl Placement {
    pub fn device(self) -> Option<&'static Device> {
        match self {
            Self::Host => None,
            Self::Device(device) => Some(device),
            Self::Shared(device) => device,
        }
    }

    pub fn page_size(self) -> u64 {
        if matches!(self, Self::Host) { PAGE } else { DEVICE_PAGE }
    }
}

#[derive(Clone, Copy)]
pub struct Request {
    pub size: u64,
    pub alignment: u64,
    pub placement: Placement,
    /// May exceed `maxMemAllocSize`.
    pub relaxed: bool,
}

/// Who may free an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Application,
    Module,
    Image,
}

/// Its bytes stay mapped, and its address taken, while any command refers to it.
pub struct Allocation {
    pub id: u64,
    pub address: Address,
    /// As requested. The block is whole pages.
    pub size: u64,
    pub placement: Placement,
    pub driver: &'static Driver,
    pub owner: Owner,
    block: Block,
    charges: Mutex<Vec<Charge>>,
    is_freed: AtomicBool,
}

impl Allocation {
    /// The size and alignment are within the limits of this module.
    pub fn new(driver: &'static Driver, request: Request, owner: Owner) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let Request { size, placement, .. } = request;
        let charge = |device: &Device| {
            device.card.status()?;
            device.charge(size.next_multiple_of(PAGE))
        };
        let charges = placement.device().map(charge).transpose()?.unwrap_or_default();
        // Intel's driver accepts an alignment that is not a power of two.
        let alignment = request.alignment.next_power_of_two().max(placement.page_size());
        let block = Block::new(size, alignment).map_err(|why| {
            error!(OutOfHostMemory, "the host cannot back {size} more bytes: {why}")
        })?;
        let is_remote =
            matches!(placement, Placement::Device(device) if !device.card.facts.is_integrated());
        Ok(Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            address: Address(block.start() as u64 | if is_remote { DEVICE_TAG } else { 0 }),
            size,
            placement,
            driver,
            owner,
            block,
            charges: Mutex::new(charges),
            is_freed: false.into(),
        }))
    }

    /// Whether the bytes that were asked for include these.
    pub fn holds(&self, address: Address, size: u64) -> bool {
        let offset = address.0.wrapping_sub(self.address.0);
        offset <= self.size && size <= self.size - offset
    }

    /// Whether `address` is on one of its pages, which is all that a card could tell.
    pub fn maps(&self, address: Address) -> bool {
        address.0.wrapping_sub(self.address.0) < self.block.size()
    }

    /// Its pages.
    pub fn region(self: &Arc<Self>) -> Region {
        // SAFETY: the block lives as long as the allocation.
        unsafe {
            Region::new(self.address, self.block.size(), self.block.start(), true, self.clone())
        }
    }

    pub(super) fn host(&self, address: Address) -> *mut u8 {
        self.block.start().wrapping_add((address.0 - self.address.0) as usize)
    }

    /// Marks it freed, and says whether this was the first call to do so.
    pub fn claim(&self) -> bool {
        !self.is_freed.swap(true, Relaxed)
    }

    pub fn is_freed(&self) -> bool {
        self.is_freed.load(Relaxed)
    }

    pub(super) fn refund(&self) {
        self.charges.lock().clear();
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.placement {
            Placement::Host => "host",
            Placement::Device(_) => "device",
            Placement::Shared(_) => "shared",
        };
        write!(f, "the {kind} allocation of {} bytes at {}", self.size, self.address)
    }
}
