//! The links that allocations, images and physical memory take. Intel's driver reads them with one
//! parser, which refuses any that it does not know.

use crate::ffi::prelude::*;
use zemock_runtime::memory::{Allocation, Source};

/// The kinds of external memory that are descriptors.
pub const EXTERNAL: u32 =
    ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD | ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF;

/// Links that are read elsewhere, or that change nothing here.
const ALSO_KNOWN: [ze_structure_type_t; 10] = [
    ZE_STRUCTURE_TYPE_BINDLESS_IMAGE_EXP_DESC,
    ZE_STRUCTURE_TYPE_CUSTOM_PITCH_EXP_DESC,
    ZE_STRUCTURE_TYPE_IMAGE_DESC,
    ZE_STRUCTURE_TYPE_IMAGE_VIEW_PLANAR_EXP_DESC,
    ZE_STRUCTURE_TYPE_IMAGE_VIEW_PLANAR_EXT_DESC,
    ZE_STRUCTURE_TYPE_IPC_MEM_HANDLE_TYPE_EXT_DESC,
    ZE_STRUCTURE_TYPE_PITCHED_IMAGE_EXP_DESC,
    ZE_STRUCTURE_TYPE_RAYTRACING_MEM_ALLOC_EXT_DESC,
    ZE_STRUCTURE_TYPE_SAMPLER_DESC,
    ZE_STRUCTURE_TYPE_SRGB_EXT_DESC,
];

/// What a chain asks for.
pub struct MemoryLinks {
    pub source: Source,
    /// The size may exceed `maxMemAllocSize`.
    pub is_relaxed: bool,
}

impl MemoryLinks {
    pub fn read(chain: Chain, device: &Device) -> Result<Self> {
        let (mut source, mut is_relaxed) = (None, false);
        for link in chain.links() {
            if let Some(flags) = relaxed_flags(link, device) {
                is_relaxed = flags & ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE != 0;
                card_rule!(
                    is_relaxed,
                    InvalidArgument,
                    "the relaxed limits structure relaxes nothing"
                );
            } else if let Some(ze_external_memory_import_fd_t { flags, fd, .. }) = link.get() {
                ensure_descriptor(flags, flags.is_power_of_two())?;
                source.get_or_insert(Source::Descriptor(fd));
            } else if let Some(ze_external_memory_export_desc_t { flags, .. }) = link.get() {
                ensure_descriptor(flags, true)?;
                source.get_or_insert(Source::ForExport);
            } else if let Some(own) = link.get::<ze_external_memmap_sysmem_ext_desc_t>() {
                source.get_or_insert(Source::Borrowed(Address(own.pSystemMemory as u64)));
            } else if let Some(ze_memory_compression_hints_ext_desc_t { flags, .. }) = link.get() {
                let is_one = ze_memory_compression_hints_ext_flag_t(flags).name().is_some();
                card_rule!(
                    is_one,
                    UnsupportedEnumeration,
                    "{flags:#x} is not one compression hint"
                );
            } else {
                let is_known = ALSO_KNOWN.contains(&link.stype());
                card_rule!(is_known, UnsupportedEnumeration, "memory cannot have {link}");
            }
        }
        Ok(Self { source: source.unwrap_or(Source::Fresh), is_relaxed })
    }
}

/// The flags of a link that relaxes the limits, in a form that the device's driver knows.
pub fn relaxed_flags(link: Link, device: &Device) -> Option<u32> {
    let later = link.get().map(|it: ze_relaxed_allocation_limits_ext_desc_t| it.flags);
    let later = later.filter(|_| device.has_extension(ZE_RELAXED_ALLOCATION_LIMITS_EXT_NAME));
    link.get().map(|it: ze_relaxed_allocation_limits_exp_desc_t| it.flags).or(later)
}

fn ensure_descriptor(flags: ze_external_memory_type_flags_t, is_well_formed: bool) -> Result<()> {
    card_rule!(
        is_well_formed && flags & EXTERNAL != 0,
        UnsupportedEnumeration,
        "external memory of type {flags:#x} is neither OPAQUE_FD nor DMA_BUF"
    );
    Ok(())
}

/// Answers a link of a query, if it asks for the memory's descriptor.
pub fn export(link: Link, allocation: &Allocation) -> Option<Result<()>> {
    link.change(|request: &mut ze_external_memory_export_fd_t| {
        request.fd = runtime()?.memory().export(allocation, 0)?.descriptor;
        Ok(())
    })
}

/// Answers the links of a query about an allocation or an image. Intel's driver reads only the first.
///
/// # Safety
/// The arrays of the link have the lengths that it gives.
pub unsafe fn answer(chain: Chain, allocation: &Allocation) -> Result<()> {
    let Some(link) = chain.first() else { return Ok(()) };
    // SAFETY: the caller's contract.
    let parts = || Some(unsafe { sub_allocations(link.get()?, allocation) });
    export(link, allocation).or_else(parts).unwrap_or_else(|| {
        Err(error!(InvalidEnumeration, "{link} says nothing of an allocation").as_on_a_card())
    })
}

/// # Safety
/// As for [`answer`].
unsafe fn sub_allocations(
    link: ze_memory_sub_allocations_exp_properties_t,
    allocation: &Allocation,
) -> Result<()> {
    let parts = allocation.parts();
    card_rule!(!parts.is_empty(), UnsupportedEnumeration, "{allocation} is on no tile");
    let parameter = Parameter { name: "pCount", length: 0 };
    // SAFETY: the caller's contract, for all of this block.
    let (count, array): (Out<u32>, OutList<_>) = unsafe {
        let count = Out::decode(link.pCount, parameter)?;
        // Intel's driver takes a count of 0 to mean that there is room for all.
        let length = if count.get() == 0 { parts.len() } else { count.get() as usize };
        let room = Parameter { length, ..parameter };
        (count, Decode::decode(link.pSubAllocations, room)?)
    };
    array.fill(count, parts, |(base, size)| {
        Ok(ze_sub_allocation_t { base: base.0 as *mut c_void, size: size as usize })
    })
}
