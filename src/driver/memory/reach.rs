//! What one launch may touch.

use std::sync::Arc;

use smallvec::SmallVec;
use zemock_engine::{Access, Address, Fault, Memory, Region};

use super::{Allocation, PAGE, find, is_plain, system, table};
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

    /// A card maps the whole of an allocation's last page, which in device memory is larger than
    /// the host's. And it lets oneMKL's gemm load one step further, which then drops the values.
    fn forgives(&self, stray: &Fault) -> bool {
        let is_read = stray.access() == Some(Access::Read);
        let Some((address, below)) = stray.address().and_then(|it| Some((it, table::below(it)?)))
        else {
            return false;
        };
        let mapped = below.size.next_multiple_of(below.placement.page_size());
        let is_in_padding = address.0 - below.address.0 < mapped + if is_read { PAGE } else { 0 };
        let is_allowed = match below.access() {
            zemock_abi::ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => true,
            zemock_abi::ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => is_read,
            _ => false,
        };
        is_in_padding && is_allowed && Self::allows(self.device, &below)
    }
}
