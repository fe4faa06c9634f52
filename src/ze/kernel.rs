//! Kernels and their settings.

use crate::ffi::prelude::*;
use zemock_runtime::module::LaunchSettings;

const SCHEDULING_HINTS: u32 = ZE_SCHEDULING_HINT_EXP_FLAG_OLDEST_FIRST
    | ZE_SCHEDULING_HINT_EXP_FLAG_ROUND_ROBIN
    | ZE_SCHEDULING_HINT_EXP_FLAG_STALL_BASED_ROUND_ROBIN;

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

    pub fn zeKernelSetIndirectAccess(
        kernel: Arc<Kernel>,
        flags: ze_kernel_indirect_access_flags_t,
    ) -> Result<()> {
        kernel.settings().indirect_access = flags;
        Ok(())
    }

    pub fn zeKernelGetIndirectAccess(
        kernel: Arc<Kernel>,
        out: Out<ze_kernel_indirect_access_flags_t>,
    ) -> Result<()> {
        out.set(kernel.settings().indirect_access)
    }

    /// A preference between two uses of a cache that we do not have.
    pub fn zeKernelSetCacheConfig(_: Arc<Kernel>, flags: ze_cache_config_flags_t) -> Result<()> {
        let known = ZE_CACHE_CONFIG_FLAG_LARGE_SLM | ZE_CACHE_CONFIG_FLAG_LARGE_DATA;
        ensure!(flags & !known == 0, InvalidEnumeration, "{flags:#x} is not a cache configuration");
        Ok(())
    }

    /// A preference among the ways to take turns, none of which changes a result.
    pub fn zeKernelSchedulingHintExp(
        _: Arc<Kernel>,
        hint: Desc<ze_scheduling_hint_exp_desc_t>,
    ) -> Result<()> {
        let flags = hint.flags;
        ensure!(flags & !SCHEDULING_HINTS == 0, InvalidEnumeration, "{flags:#x} is not a hint");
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
        out.set(kernel.resident_groups(&kernel.settings()))
    }

    pub fn zeKernelGetProperties(
        kernel: Arc<Kernel>,
        out: Properties<ze_kernel_properties_t>,
    ) -> Result<()> {
        let (signature, largest) =
            (kernel.signature(), kernel.module.device.properties.maxTotalGroupSize);
        let [requiredGroupSizeX, requiredGroupSizeY, requiredGroupSizeZ] =
            signature.required_group_size.unwrap_or_default();
        out.extend(|size: &mut ze_kernel_preferred_group_size_properties_t| {
            size.preferredMultiple = kernel.sub_group_size
        });
        out.extend(|size: &mut ze_kernel_max_group_size_properties_ext_t| {
            size.maxGroupSize = largest
        });
        out.set(ze_kernel_properties_t {
            numKernelArgs: signature.parameters.len() as u32,
            requiredGroupSizeX,
            requiredGroupSizeY,
            requiredGroupSizeZ,
            requiredSubgroupSize: signature.required_sub_group_size.unwrap_or(0),
            maxSubgroupSize: kernel.sub_group_size,
            maxNumSubgroups: largest / kernel.sub_group_size,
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
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, name.cast(), Content::Text(kernel.name())) }
    }

    /// # Safety
    /// `text` is null, or points to the address of a buffer of the size that the caller gives.
    pub unsafe fn zeKernelGetSourceAttributes(
        kernel: Arc<Kernel>,
        size: Out<u32>,
        text: Option<Out<*mut c_char>>,
    ) -> Result<()> {
        let buffer = text.map(|text| text.get()).unwrap_or_default();
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, buffer.cast(), Content::Text(&kernel.attributes())) }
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
