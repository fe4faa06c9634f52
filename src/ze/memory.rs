//! Allocating, freeing and asking about memory.

use crate::ffi::prelude::*;
use zemock_runtime::memory::{Allocation, Placement, Request, Source};

type DeviceDesc = Desc<ze_device_mem_alloc_desc_t>;
type HostDesc = Desc<ze_host_mem_alloc_desc_t>;

impl Api {
    pub fn zeMemAllocShared(
        context: Arc<Context>,
        device_desc: DeviceDesc,
        host_desc: HostDesc,
        size: usize,
        alignment: usize,
        device: Option<&Arc<Device>>,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        allocate(
            &context,
            Placement::Shared(device.cloned()),
            &[device_desc.chain, host_desc.chain],
            size,
            alignment,
            out,
        )
    }

    pub fn zeMemAllocDevice(
        context: Arc<Context>,
        desc: DeviceDesc,
        size: usize,
        alignment: usize,
        device: &Arc<Device>,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        allocate(&context, Placement::Device(device.clone()), &[desc.chain], size, alignment, out)
    }

    pub fn zeMemAllocHost(
        context: Arc<Context>,
        desc: HostDesc,
        size: usize,
        alignment: usize,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        allocate(&context, Placement::Host, &[desc.chain], size, alignment, out)
    }

    pub fn zeMemFree(context: Arc<Context>, address: Address) -> Result<()> {
        context.free(address, FreePolicy::Immediate)
    }

    pub fn zeMemFreeExt(
        context: Arc<Context>,
        desc: Desc<ze_memory_free_ext_desc_t>,
        address: Address,
    ) -> Result<()> {
        let policy = match desc.freePolicy {
            0 => FreePolicy::Immediate,
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE => FreePolicy::Blocking,
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE => FreePolicy::Deferred,
            other => return Err(error!(InvalidEnumeration, "{other:#x} is not one free policy")),
        };
        context.free(address, policy)
    }

    pub fn zeMemGetAllocProperties(
        context: Arc<Context>,
        address: Address,
        out: Properties<ze_memory_allocation_properties_t>,
        device: Option<Out<ze_device_handle_t>>,
    ) -> Result<()> {
        let found = context.find(address);
        if let Some(device) = device {
            let owner = found.as_ref().and_then(|found| found.placement.device());
            device.set(owner.map(handles::of_permanent).transpose()?.unwrap_or_default())?;
        }
        if let Some(found) = &found {
            out.extend(|request| export_to(request, found)).transpose()?;
        }
        // An unknown pointer is no error: its type is UNKNOWN, which is zero.
        out.set(found.map_or_else(Default::default, |found| ze_memory_allocation_properties_t {
            r#type: match found.placement {
                Placement::Host if found.is_borrowed() => ZE_MEMORY_TYPE_HOST_IMPORTED,
                Placement::Host => ZE_MEMORY_TYPE_HOST,
                Placement::Device(_) => ZE_MEMORY_TYPE_DEVICE,
                Placement::Shared(_) => ZE_MEMORY_TYPE_SHARED,
            },
            id: found.id,
            pageSize: found.placement.page_size(),
            ..Default::default()
        }))
    }

    pub fn zeMemSetAtomicAccessAttributeExp(
        context: Arc<Context>,
        device: &Arc<Device>,
        address: Address,
        _: usize,
        flags: ze_memory_atomic_attr_exp_flags_t,
    ) -> Result<()> {
        device.ensure_has_atomics(flags)?;
        shared_allocation(&context, address)?.atomics.store(flags, Relaxed);
        Ok(())
    }

    pub fn zeMemGetAtomicAccessAttributeExp(
        context: Arc<Context>,
        _: &Arc<Device>,
        address: Address,
        _: usize,
        flags: Out<ze_memory_atomic_attr_exp_flags_t>,
    ) -> Result<()> {
        flags.set(shared_allocation(&context, address)?.atomics.load(Relaxed))
    }

    pub fn zeMemGetAddressRange(
        context: Arc<Context>,
        address: Address,
        base: Option<Out<*mut c_void>>,
        size: Option<Out<usize>>,
    ) -> Result<()> {
        // Libraries ask this to tell whose a pointer is.
        let unknown = || {
            error!(
                AddressNotFound,
                "{address} is not allocated: {}",
                context.memory().describe(address)
            )
            .quietly()
        };
        let found = context.find(address).ok_or_else(unknown)?;
        base.map_or(Ok(()), |base| base.set_address(found.address))?;
        size.map_or(Ok(()), |size| size.set(found.size as usize))
    }
}

fn shared_allocation(context: &Context, address: Address) -> Result<Arc<Allocation>> {
    let found =
        context.find(address).filter(|found| matches!(found.placement, Placement::Shared(_)));
    found.ok_or_else(|| error!(InvalidArgument, "{address} is not in a shared allocation"))
}

fn allocate(
    context: &Context,
    placement: Placement,
    chains: &[Chain],
    size: usize,
    alignment: usize,
    out: Out<*mut c_void>,
) -> Result<()> {
    let mut relaxed = false;
    for chain in chains {
        let older =
            || chain.find::<ze_relaxed_allocation_limits_exp_desc_t>().map(|desc| desc.flags);
        if let Some(flags) = chain
            .find::<ze_relaxed_allocation_limits_ext_desc_t>()
            .map(|desc| desc.flags)
            .or_else(older)
        {
            relaxed = flags & ZE_RELAXED_ALLOCATION_LIMITS_EXT_FLAG_MAX_SIZE != 0;
            ensure!(relaxed, InvalidArgument, "the relaxed limits structure relaxes nothing");
        }
    }
    let (size, alignment, source) = (size as u64, alignment as u64, source(chains)?);
    out.set_address(context.allocate(Request {
        size,
        alignment,
        placement,
        source,
        is_relaxed: relaxed,
    })?)
}

/// The kinds of external memory that are descriptors.
pub(super) const EXTERNAL: u32 =
    ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD | ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF;

/// What the chains of an allocation's descriptors say about where its bytes come from.
pub(super) fn source(chains: &[Chain]) -> Result<Source> {
    for link in chains.iter().flat_map(|chain| chain.links()) {
        if let Some(import) = link.get::<ze_external_memory_import_fd_t>() {
            return check_external(import.flags).map(|()| Source::Descriptor(import.fd));
        } else if let Some(export) = link.get::<ze_external_memory_export_desc_t>() {
            return check_external(export.flags).map(|()| Source::ForExport);
        } else if let Some(own) = link.get::<ze_external_memmap_sysmem_ext_desc_t>() {
            return Ok(Source::Borrowed(Address(own.pSystemMemory as u64)));
        }
    }
    Ok(Source::Fresh)
}

/// Fills in the descriptor that a properties call is asked for.
pub(super) fn export_to(
    request: &mut ze_external_memory_export_fd_t,
    allocation: &Allocation,
) -> Result<()> {
    check_external(request.flags)?;
    request.fd = runtime()?.memory().export(allocation)?.descriptor;
    Ok(())
}

fn check_external(flags: ze_external_memory_type_flags_t) -> Result<()> {
    ensure!(
        flags != 0 && flags & !EXTERNAL == 0,
        UnsupportedEnumeration,
        "external memory of type {flags:#x} is not supported: only OPAQUE_FD and DMA_BUF are"
    );
    Ok(())
}
