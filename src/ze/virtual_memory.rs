//! Reserved addresses and physical memory.

use super::memory_links::{self, MemoryLinks};
use crate::ffi::prelude::*;
use zemock_runtime::memory::{Placement, page_size};

impl Api {
    pub fn zeVirtualMemQueryPageSize(
        _: Arc<Context>,
        _: Option<&Arc<Device>>,
        size: usize,
        out: Out<usize>,
    ) -> Result<()> {
        out.set(page_size(size as u64) as usize)
    }

    pub fn zeVirtualMemReserve(
        context: Arc<Context>,
        hint: Address,
        size: usize,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        out.set_address(context.memory().reservations.reserve(hint, size as u64)?)
    }

    pub fn zeVirtualMemFree(context: Arc<Context>, start: Address, size: usize) -> Result<()> {
        context.memory().reservations.free(start, size as u64)
    }

    pub fn zeVirtualMemMap(
        context: Arc<Context>,
        start: Address,
        size: usize,
        physical: Arc<PhysicalMemory>,
        offset: usize,
        access: ze_memory_access_attribute_t,
    ) -> Result<()> {
        context.memory().reservations.map(start, size as u64, &physical, offset as u64, access)
    }

    pub fn zeVirtualMemUnmap(context: Arc<Context>, start: Address, size: usize) -> Result<()> {
        context.memory().reservations.unmap(start, size as u64)
    }

    pub fn zeVirtualMemSetAccessAttribute(
        context: Arc<Context>,
        start: Address,
        size: usize,
        access: ze_memory_access_attribute_t,
    ) -> Result<()> {
        context.memory().reservations.set_access(start, size as u64, access)
    }

    pub fn zeVirtualMemGetAccessAttribute(
        context: Arc<Context>,
        start: Address,
        size: usize,
        access: Out<ze_memory_access_attribute_t>,
        extent: Out<usize>,
    ) -> Result<()> {
        let (found, bytes) = context.memory().reservations.access(start, size as u64)?;
        access.set(found)?;
        extent.set(bytes as usize)
    }

    pub fn zePhysicalMemCreate(
        context: Arc<Context>,
        device: Option<&Arc<Device>>,
        desc: Desc<ze_physical_mem_desc_t>,
        out: Out<ze_physical_mem_handle_t>,
    ) -> Result<()> {
        let source = MemoryLinks::read(desc.chain, context.first_device())?.source;
        if let Some(link) = desc.chain.first() {
            let is_for_sharing = [
                ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
                ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD,
                ZE_STRUCTURE_TYPE_IPC_MEM_HANDLE_TYPE_EXT_DESC,
            ]
            .contains(&link.stype());
            card_rule!(
                is_for_sharing,
                UnsupportedEnumeration,
                "physical memory cannot have {link}"
            );
        }
        let placement = match device {
            _ if desc.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST != 0 => Placement::Host,
            Some(device) => Placement::Device(device.clone()),
            None => return Err(error!(NullHandle, "hDevice is null")),
        };
        out.set(handles::create(context.physical_memory(desc.size as u64, placement, source)?)?)
    }

    pub fn zePhysicalMemGetProperties(
        _: Arc<Context>,
        physical: Arc<PhysicalMemory>,
        out: Properties<ze_physical_mem_properties_t>,
    ) -> Result<()> {
        let PhysicalMemory(allocation) = &*physical;
        if let Some(link) = out.chain().first() {
            let unknown =
                || error!(UnsupportedEnumeration, "{link} says nothing of physical memory");
            memory_links::export(link, allocation).ok_or_else(|| unknown().as_on_a_card())??;
        }
        out.set(ze_physical_mem_properties_t {
            id: allocation.id,
            size: allocation.size,
            ..Default::default()
        })
    }

    /// The memory lasts until its last mapping ends.
    pub fn zePhysicalMemDestroy(_: Arc<Context>, physical: Owned<PhysicalMemory>) -> Result<()> {
        physical.destroy().map(drop)
    }
}
