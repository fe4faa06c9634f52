//! What the kernels of one device may touch.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use zemock_abi::*;
use zemock_exec::{Access, Address, Fault, Memory, Region};
use zemock_os::address_space;
use zemock_os::mapping::PAGE;

use super::allocation::Allocation;
use super::manager::MemoryManager;
use crate::device::Device;
use crate::observer::ExecutionObserver;

/// The address space as one device sees it.
pub struct DeviceView {
    pub device: Arc<Device>,
    pub memory: Arc<MemoryManager>,
}

impl DeviceView {
    /// Another driver's memory is out of reach, and another card's needs peer access.
    pub fn can_reach(&self, allocation: &Allocation) -> bool {
        allocation.driver == self.device.driver() && allocation.is_reachable_from(&self.device)
    }

    /// Some cards cannot send an atomic across the bus.
    fn limit(&self, region: Region, allocation: &Allocation) -> Region {
        let on_host = self.device.properties.hostAllocCapabilities;
        let has_atomics = on_host & ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC != 0;
        region.with_atomics(has_atomics || !allocation.placement.stays_on_host())
    }
}

/// The memory of one launch. As on a card, an access is checked to the page.
pub struct KernelMemory {
    pub view: Arc<DeviceView>,
    /// What the pointer arguments led to when the launch was appended. It keeps these alive.
    pub named: SmallVec<[Arc<Allocation>; 4]>,
    /// Whether the kernel may use an allocation's padding. zemock's own kernels and the host's may not.
    pub reaches_padding: bool,
}

impl KernelMemory {
    /// The same memory, with each access checked to the byte for `observer`.
    pub fn observed_by(self: Arc<Self>, observer: Arc<dyn ExecutionObserver>) -> Arc<dyn Memory> {
        Arc::new(ObservedMemory { memory: self, observer })
    }

    fn allocation(&self, address: Address) -> Option<Arc<Allocation>> {
        let named = self.named.iter().find(|named| named.maps(address));
        named.cloned().or_else(|| self.view.memory.table().find(address))
    }

    /// The pages of an allocation, or of the application's own memory.
    fn pages(&self, address: Address) -> Option<Region> {
        if let Some(found) = self.allocation(address) {
            let is_open = found.access() != ZE_MEMORY_ACCESS_ATTRIBUTE_NONE;
            return (is_open && self.view.can_reach(&found))
                .then(|| self.view.limit(found.region(), &found));
        }
        let DeviceView { device, memory } = &*self.view;
        let properties = &device.properties;
        let (pages, capabilities) = match memory.imports.range_at(device.driver(), address) {
            _ if properties.sharedSystemAllocCapabilities != 0 => {
                (0..u64::MAX, properties.sharedSystemAllocCapabilities)
            }
            Some(Range { start, end }) => {
                (start / PAGE * PAGE..end.next_multiple_of(PAGE), properties.hostAllocCapabilities)
            }
            None => return None,
        };
        let region = memory.is_system_memory(address).then(|| system_region(address, pages))??;
        Some(region.with_atomics(capabilities & ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC != 0))
    }

    fn padding(&self, address: Address) -> Option<Region> {
        let below = self.view.memory.table().below(address)?;
        let padding = below.mapped_size()..below.padded_size();
        let is_inside = padding.contains(&(address.0 - below.address.0));
        (self.reaches_padding && is_inside && self.view.can_reach(&below)).then(|| below.padding())
    }
}

impl Memory for KernelMemory {
    fn region(&self, address: Address) -> Option<Region> {
        self.pages(address).or_else(|| self.padding(address))
    }

    /// A card maps the whole of an allocation's last page, which in device memory is larger than
    /// the host's. And it lets oneMKL's gemm load one step further, which then drops the values.
    fn tolerates(&self, stray: &Fault) -> bool {
        let is_read = stray.access() == Some(Access::Read);
        let Some(address) = stray.address() else { return false };
        let Some(below) = self.view.memory.table().below(address) else { return false };
        let reach = below.padded_size() + if is_read { PAGE } else { 0 };
        let is_in_padding = address.0 - below.address.0 < reach;
        let is_allowed = match below.access() {
            ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => true,
            ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => is_read,
            _ => false,
        };
        is_in_padding && is_allowed && self.view.can_reach(&below)
    }
}

/// The readable mapping of the application's own that holds `address`, as far as it lies `within`.
fn system_region(address: Address, within: Range<u64>) -> Option<Region> {
    let mapping = address_space::mapping_at(address.0).filter(|mapping| mapping.is_readable)?;
    let start = mapping.addresses.start.max(within.start);
    let size = mapping.addresses.end.min(within.end) - start;
    // SAFETY: an application that hands a kernel its own memory keeps it mapped meanwhile.
    Some(unsafe {
        Region::new(Address(start), size, start as *mut u8, mapping.is_writable, Arc::new(()))
    })
}

struct ObservedMemory {
    memory: Arc<KernelMemory>,
    observer: Arc<dyn ExecutionObserver>,
}

impl Memory for ObservedMemory {
    fn region(&self, address: Address) -> Option<Region> {
        let pages = self.memory.pages(address)?;
        match self.memory.allocation(address) {
            Some(found) => found
                .holds(address, 1)
                .then(|| self.memory.view.limit(found.exact_region(), &found)),
            None => Some(pages),
        }
    }

    /// The launch goes on wherever it would have without an observer.
    fn tolerates(&self, stray: &Fault) -> bool {
        let allows = |pages: Region| pages.is_writable() || stray.access() == Some(Access::Read);
        let pages = stray.address().and_then(|address| self.memory.pages(address));
        let is_harmless = pages.is_some_and(allows) || self.memory.tolerates(stray);
        if is_harmless {
            self.observer.non_fatal_fault(stray.clone());
        }
        is_harmless
    }
}
