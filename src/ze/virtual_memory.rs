//! Reserved addresses and physical memory.

use super::memory::{export_to, source};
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
        let placement = match device {
            _ if desc.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST != 0 => Placement::Host,
            Some(device) => Placement::Device(device.clone()),
            None => return Err(error!(NullHandle, "hDevice is null")),
        };
        out.set(handles::create(context.physical_memory(
            desc.size as u64,
            placement,
            source(&[desc.chain])?,
        )?)?)
    }

    pub fn zePhysicalMemGetProperties(
        _: Arc<Context>,
        physical: Arc<PhysicalMemory>,
        out: Properties<ze_physical_mem_properties_t>,
    ) -> Result<()> {
        let PhysicalMemory(allocation) = &*physical;
        out.extend(|request| export_to(request, allocation)).transpose()?;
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
