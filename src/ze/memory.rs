//! Allocating, freeing and asking about memory.

use super::memory_links::{self, MemoryLinks};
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
        // Intel's driver reads only the flags of the host's descriptor.
        let (chain, placement) = (device_desc.chain, context.shared_placement(device));
        allocate(&context, placement, chain, host_desc.flags, [size, alignment], out)
    }

    pub fn zeMemAllocDevice(
        context: Arc<Context>,
        desc: DeviceDesc,
        size: usize,
        alignment: usize,
        device: &Arc<Device>,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        allocate(&context, Placement::Device(device.clone()), desc.chain, 0, [size, alignment], out)
    }

    pub fn zeMemAllocHost(
        context: Arc<Context>,
        desc: HostDesc,
        size: usize,
        alignment: usize,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        // For host memory alone, Intel's driver looks at the size before most links.
        if desc
            .chain
            .first()
            .is_none_or(|link| memory_links::relaxed_flags(link, context.first_device()).is_none())
        {
            context.check_limits(&Request {
                is_relaxed: false,
                ..Request::unlimited(size as u64, Placement::Host)
            })?;
        }
        let own = desc.chain.find::<ze_external_memmap_sysmem_ext_desc_t>();
        let size = own.filter(|_| size > 0).map_or(size, |own| own.size as usize);
        allocate(&context, Placement::Host, desc.chain, desc.flags, [size, alignment], out)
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
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE => FreePolicy::Blocking,
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE => FreePolicy::Deferred,
            // As in Intel's driver, even both flags together.
            _ => FreePolicy::Immediate,
        };
        context.free(address, policy)
    }

    /// # Safety
    /// The callback can be called with its data from the thread that frees the memory.
    pub unsafe fn zexMemFreeRegisterCallbackExt(
        context: Arc<Context>,
        desc: Desc<zex_memory_free_callback_ext_desc_t>,
        address: Address,
    ) -> Result<()> {
        let (allocation, data) = (context.get(address)?, desc.pUserData as usize);
        let function =
            desc.pfnCallback.ok_or_else(|| error!(NullPointer, "pfnCallback is null"))?;
        // SAFETY: the caller's contract.
        *allocation.on_free.lock() =
            Some(Box::new(move || unsafe { function(data as *mut c_void) }));
        Ok(())
    }

    /// It gives the start of the allocation, wherever in that `address` is.
    pub fn zeIntelMemMapDeviceMemToHost(
        context: Arc<Context>,
        address: Address,
        out: Out<*mut c_void>,
        chain: Chain,
    ) -> Result<()> {
        card_rule!(chain.first().is_none(), UnsupportedFeature, "the call takes no link");
        out.set_address(context.memory().map_to_host(&*context.get(address)?))
    }

    pub fn zexDriverImportExternalPointer(
        driver: &Arc<Driver>,
        start: Address,
        size: usize,
    ) -> Result<()> {
        runtime()?.memory().imports.add(driver.id, start, size as u64)
    }

    pub fn zexDriverReleaseImportedPointer(driver: &Arc<Driver>, address: Address) -> Result<()> {
        runtime()?.memory().imports.release(driver.id, address)
    }

    pub fn zexDriverGetHostPointerBaseAddress(
        driver: &Arc<Driver>,
        address: Address,
        out: Option<Out<*mut c_void>>,
    ) -> Result<()> {
        let base = runtime()?.memory().imports.base(driver.id, address)?;
        out.map_or(Ok(()), |out| out.set_address(base))
    }

    /// # Safety
    /// The arrays in the chain have the lengths that their link gives.
    pub unsafe fn zeMemGetAllocProperties(
        context: Arc<Context>,
        address: Address,
        out: Properties<ze_memory_allocation_properties_t>,
        device: Option<Out<ze_device_handle_t>>,
    ) -> Result<()> {
        // An unknown pointer is no error, and only its type is written.
        let Some(found) = context.find(address) else {
            return out.set(ze_memory_allocation_properties_t {
                r#type: ZE_MEMORY_TYPE_UNKNOWN,
                ..out.get()
            });
        };
        if let Some(device) = device {
            device.set(
                found
                    .placement
                    .device()
                    .map(handles::of_permanent)
                    .transpose()?
                    .unwrap_or_default(),
            )?;
        }
        out.set(ze_memory_allocation_properties_t {
            r#type: match found.placement {
                Placement::Host => ZE_MEMORY_TYPE_HOST,
                Placement::Device(_) => ZE_MEMORY_TYPE_DEVICE,
                Placement::Shared(_) | Placement::SharedByCards => ZE_MEMORY_TYPE_SHARED,
            },
            id: found.id,
            pageSize: context.page_size_of(&found),
            ..Default::default()
        })?;
        // SAFETY: the caller's contract.
        unsafe { memory_links::answer(out.chain(), &found) }
    }

    pub fn zeMemSetAtomicAccessAttributeExp(
        context: Arc<Context>,
        device: &Arc<Device>,
        address: Address,
        _: usize,
        flags: ze_memory_atomic_attr_exp_flags_t,
    ) -> Result<()> {
        let allocation = shared_allocation(&context, address)?;
        device.ensure_has_atomics(flags)?;
        *allocation.atomics.lock() = Some(flags);
        Ok(())
    }

    pub fn zeMemGetAtomicAccessAttributeExp(
        context: Arc<Context>,
        _: &Arc<Device>,
        address: Address,
        _: usize,
        flags: Out<ze_memory_atomic_attr_exp_flags_t>,
    ) -> Result<()> {
        let declared = *shared_allocation(&context, address)?.atomics.lock();
        let unset = || error!(InvalidArgument, "no atomic attributes have been set for {address}");
        flags.set(declared.ok_or_else(|| unset().as_on_a_card())?)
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
            .as_on_a_card()
            .quietly()
        };
        let found = context.find(address).ok_or_else(unknown)?;
        base.map_or(Ok(()), |base| base.set_address(found.address))?;
        size.map_or(Ok(()), |size| size.set(found.size as usize))
    }
}

fn shared_allocation(context: &Context, address: Address) -> Result<Arc<Allocation>> {
    let found = context.find(address).filter(|found| found.placement.is_shared());
    found.ok_or_else(|| {
        error!(InvalidArgument, "{address} is not in a shared allocation").as_on_a_card()
    })
}

fn allocate(
    context: &Context,
    placement: Placement,
    chain: Chain,
    flags: ze_host_mem_alloc_flags_t,
    [size, alignment]: [usize; 2],
    out: Out<*mut c_void>,
) -> Result<()> {
    let MemoryLinks { mut source, is_relaxed } = MemoryLinks::read(chain, context.first_device())?;
    if flags & ZEX_HOST_MEM_ALLOC_FLAG_USE_HOST_PTR != 0 && !out.get().is_null() {
        source = Source::Borrowed(Address(out.get() as u64));
    }
    let (size, alignment) = (size as u64, alignment as u64);
    out.set_address(context.allocate(Request { size, alignment, placement, source, is_relaxed })?)
}
