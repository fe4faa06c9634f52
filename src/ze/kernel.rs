//! Kernels and their settings.

use zemock_exec::Parameter as Declared;

use crate::ffi::prelude::*;
use zemock_runtime::memory::Placement;
use zemock_runtime::module::LaunchSettings;

const INDIRECT_ACCESS: ze_kernel_indirect_access_flags_t = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
    | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
    | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;

impl Api {
    /// # Safety
    /// The name in `desc` is null or a C string.
    pub unsafe fn zeKernelCreate(
        module: Arc<Module>,
        desc: Desc<ze_kernel_desc_t>,
        out: Out<ze_kernel_handle_t>,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        let name = unsafe { c_str(desc.pKernelName) }
            .ok_or_else(|| error!(NullPointer, "pKernelName is null"))?;
        out.set(handles::create(Kernel::new(module, &name.to_string_lossy())?)?)
    }

    pub fn zeKernelDestroy(kernel: Owned<Kernel>) -> Result<()> {
        kernel.destroy().map(drop)
    }

    /// # Safety
    /// As for [`set_argument`].
    pub unsafe fn zeKernelSetArgumentValue(
        kernel: Arc<Kernel>,
        index: u32,
        size: usize,
        value: *const c_void,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { set_argument(&kernel, &mut kernel.settings(), index as usize, size, value) }
    }

    pub fn zeKernelSetGroupSize(kernel: Arc<Kernel>, x: u32, y: u32, z: u32) -> Result<()> {
        kernel.set_group_size(&mut kernel.settings(), [x, y, z])
    }

    pub fn zeKernelSetGlobalOffsetExp(kernel: Arc<Kernel>, x: u32, y: u32, z: u32) -> Result<()> {
        kernel.settings().global_offset = [x, y, z].map(u64::from);
        Ok(())
    }

    /// As in Intel's driver, a flag that is once set stays so.
    pub fn zeKernelSetIndirectAccess(
        kernel: Arc<Kernel>,
        flags: ze_kernel_indirect_access_flags_t,
    ) -> Result<()> {
        kernel.settings().indirect_access |= flags & INDIRECT_ACCESS;
        Ok(())
    }

    pub fn zeKernelGetIndirectAccess(
        kernel: Arc<Kernel>,
        out: Out<ze_kernel_indirect_access_flags_t>,
    ) -> Result<()> {
        out.set(kernel.settings().indirect_access)
    }

    /// A preference between two uses of a cache that we do not have. A card takes any flags.
    pub fn zeKernelSetCacheConfig(_: Arc<Kernel>, _: ze_cache_config_flags_t) -> Result<()> {
        Ok(())
    }

    /// A preference among the ways to take turns, none of which changes a result. A card takes any.
    pub fn zeKernelSchedulingHintExp(
        _: Arc<Kernel>,
        _: Desc<ze_scheduling_hint_exp_desc_t>,
    ) -> Result<()> {
        Ok(())
    }

    pub fn zeKernelSuggestGroupSize(
        kernel: Arc<Kernel>,
        width: u32,
        height: u32,
        depth: u32,
        x: Out<u32>,
        y: Out<u32>,
        z: Out<u32>,
    ) -> Result<()> {
        let sizes = kernel.suggest_group_size([width, height, depth])?;
        [x, y, z].iter().zip(sizes).try_for_each(|(out, size)| out.set(size))
    }

    pub fn zeKernelSuggestMaxCooperativeGroupCount(
        kernel: Arc<Kernel>,
        out: Out<u32>,
    ) -> Result<()> {
        let settings = kernel.snapshot();
        kernel.checked_local_memory(&settings)?;
        out.set(kernel.resident_groups(&settings))
    }

    pub fn zeKernelGetProperties(
        kernel: Arc<Kernel>,
        out: Properties<ze_kernel_properties_t>,
    ) -> Result<()> {
        let (signature, largest, threads) =
            (kernel.signature(), kernel.largest_group(), kernel.threads);
        let [requiredGroupSizeX, requiredGroupSizeY, requiredGroupSizeZ] =
            signature.required_group_size.unwrap_or_default();
        let chain = out.chain();
        chain.change(|size: &mut ze_kernel_preferred_group_size_properties_t| {
            size.preferredMultiple = kernel.preferred_multiple()
        });
        chain.change(|size: &mut ze_kernel_max_group_size_properties_ext_t| {
            size.maxGroupSize = largest
        });
        chain.change(|size: &mut zex_kernel_register_file_size_exp_t| {
            size.registerFileSize = threads.registers
        });
        out.set(ze_kernel_properties_t {
            numKernelArgs: signature.parameters.len() as u32,
            requiredGroupSizeX,
            requiredGroupSizeY,
            requiredGroupSizeZ,
            requiredSubgroupSize: signature.required_sub_group_size.unwrap_or(0),
            maxSubgroupSize: threads.sub_group_size,
            maxNumSubgroups: largest / threads.sub_group_size,
            localMemSize: kernel.local_memory(&kernel.settings()).try_into().unwrap_or(u32::MAX),
            privateMemSize: kernel.footprint().private.try_into().unwrap_or(u32::MAX),
            ..Default::default()
        })
    }

    /// # Safety
    /// `name` is null, or has the size that the caller gives.
    pub unsafe fn zeKernelGetName(
        kernel: Arc<Kernel>,
        size: Out<usize>,
        name: *mut c_char,
    ) -> Result<()> {
        let (room, whole) = (if name.is_null() { 0 } else { size.get() }, kernel.name().len() + 1);
        // SAFETY: the caller's contract.
        unsafe { copy_text(kernel.name(), name, room) };
        size.set(if room == 0 { whole } else { whole.min(room) })
    }

    /// # Safety
    /// `text` is null, or points to the address of a buffer of the size that the caller gives.
    pub unsafe fn zeKernelGetSourceAttributes(
        kernel: Arc<Kernel>,
        size: Out<u32>,
        text: Option<Out<*mut c_char>>,
    ) -> Result<()> {
        let attributes = kernel.attributes();
        // Intel's driver gives the size only when there is no `text` at all.
        let Some(text) = text else { return size.set(attributes.len() as u32 + 1) };
        // SAFETY: the caller's contract.
        unsafe { copy_text(&attributes, text.get(), size.get() as usize) };
        Ok(())
    }

    /// # Safety
    /// `binary` is null, or has the size that the caller gives.
    pub unsafe fn zeKernelGetBinaryExp(
        kernel: Arc<Kernel>,
        size: Out<usize>,
        binary: *mut u8,
    ) -> Result<()> {
        if !binary.is_null() && size.get() == 0 {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, binary, Content::Bytes(&kernel.code()?)) }
    }

    /// # Safety
    /// As for `zeKernelGetBinaryExp`.
    pub unsafe fn zeIntelKernelGetBinaryExp(
        kernel: Arc<Kernel>,
        size: Out<usize>,
        binary: *mut u8,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { Self::zeKernelGetBinaryExp(kernel, size, binary) }
    }

    pub fn zeKernelGetAllocationPropertiesExp(
        kernel: Arc<Kernel>,
        count: Out<u32>,
        properties: OutList<ze_kernel_allocation_exp_properties_t>,
    ) -> Result<()> {
        let mut allocations = kernel.allocations();
        // Intel's driver keeps a lower count even if there is no array.
        if count.get() > 0 {
            allocations.truncate(count.get() as usize);
        }
        properties.fill_properties(count, allocations, |out, (index, allocation)| {
            out.set(ze_kernel_allocation_exp_properties_t {
                base: allocation.address.0,
                size: allocation.size as usize,
                r#type: match allocation.placement {
                    Placement::Host => ZE_MEMORY_TYPE_HOST,
                    Placement::Device(_) => ZE_MEMORY_TYPE_DEVICE,
                    Placement::Shared(_) | Placement::SharedByCards => ZE_MEMORY_TYPE_SHARED,
                },
                argIndex: index.unwrap_or(u32::MAX),
                ..Default::default()
            })
        })
    }

    pub fn zexKernelGetBaseAddress(kernel: Arc<Kernel>, out: Option<Out<u64>>) -> Result<()> {
        out.map_or(Ok(()), |out| out.set(kernel.base_address().0))
    }

    pub fn zexKernelGetArgumentSize(kernel: Arc<Kernel>, index: u32, out: Out<u32>) -> Result<()> {
        out.set(kernel.argument_size(index)?)
    }

    /// # Safety
    /// `text` is null, or has the size that the caller gives.
    pub unsafe fn zexKernelGetArgumentType(
        kernel: Arc<Kernel>,
        index: u32,
        size: Out<u32>,
        text: *mut c_char,
    ) -> Result<()> {
        let name = kernel.argument_type(index)?;
        // SAFETY: the caller's contract.
        unsafe { copy_text(&name, text, size.get() as usize) };
        size.set(name.len() as u32 + 1)
    }
}

/// Copies as Intel's driver does: all of a text with its terminator, or nothing.
///
/// # Safety
/// `buffer` is null, or has `room` bytes.
unsafe fn copy_text(text: &str, buffer: *mut c_char, room: usize) {
    if !buffer.is_null() && room > text.len() {
        // SAFETY: the caller's contract, and the room is enough.
        unsafe {
            buffer.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
            buffer.add(text.len()).write(0);
        }
    }
}

/// # Safety
/// `value` is null, or points to `size` bytes, and to a whole pointer or handle if the argument is one.
pub(super) unsafe fn set_argument(
    kernel: &Kernel,
    settings: &mut LaunchSettings,
    index: usize,
    size: usize,
    value: *const c_void,
) -> Result<()> {
    let declared = kernel.signature().parameters.get(index);
    let lacks_a_sampler = value.is_null() && declared == Some(&Declared::Sampler);
    ensure!(!lacks_a_sampler, NullPointer, "argument {index} is a sampler, and its value is null");
    // SAFETY: the caller's contract.
    if let Some(argument) = unsafe { super::image::argument(declared, value) }? {
        Arc::make_mut(&mut settings.arguments)[index] = argument;
        return Ok(());
    }
    let read = |length| {
        // SAFETY: the caller's contract.
        unsafe { slice(value.cast(), if value.is_null() { 0 } else { length }, "") }
            .unwrap_or_default()
    };
    kernel.set_argument(settings, index, size, read)
}
