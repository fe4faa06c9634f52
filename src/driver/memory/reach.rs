//! What one launch may touch.

use std::sync::Arc;

use smallvec::SmallVec;
use zemock_engine::{Access, Address, Fault, Memory, Region};

use super::{Allocation, PAGE, find, is_plain, system};
use crate::driver::Device;

pub struct Reach {
    pub device: &'static Device,
    /// What the pointer arguments led to at the append, which needs no second look-up.
    pub named: SmallVec<[Arc<Allocation>; 4]>,
}

impl Reach {
    pub fn allocation(&self, address: Address) -> Option<Arc<Allocation>> {
        self.named.iter().find(|named| named.maps(address)).cloned().or_else(|| find(address))
    }

    pub fn allows(device: &Device, allocation: &Allocation) -> bool {
        std::ptr::eq(allocation.driver, device.driver) && allocation.is_reachable_from(device)
    }
}

impl Memory for Reach {
    fn region(&self, address: Address) -> Option<Region> {
        if let Some(found) = self.allocation(address) {
            let is_open = found.access() != zemock_abi::ZE_MEMORY_ACCESS_ATTRIBUTE_NONE;
            return (is_open && Self::allows(self.device, &found)).then(|| found.region());
        }
        let shares_system_memory = self.device.properties.sharedSystemAllocCapabilities != 0;
        (shares_system_memory && is_plain(address)).then(|| system::mapping(address)).flatten()
    }

    /// oneMKL's gemm loads one step beyond its buffers and drops the values, which cards allow.
    fn forgives(&self, stray: &Fault) -> bool {
        let read = stray.address().filter(|_| stray.access() == Some(Access::Read));
        let before = read.and_then(|address| find(Address(address.0.checked_sub(PAGE)?)));
        before.is_some_and(|found| Self::allows(self.device, &found))
    }
}
