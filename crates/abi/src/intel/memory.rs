//! Intel's flags and links for allocations.

use std::ffi::c_void;

use crate::ze_structure_type_t;

/// The pointer that is passed in becomes the allocation.
pub const ZEX_HOST_MEM_ALLOC_FLAG_USE_HOST_PTR: u32 = 1 << 30;

link!(zex_memory_free_callback_ext_desc_t = 0x30030 {
    pfnCallback: Option<unsafe extern "C" fn(*mut c_void)>,
    pUserData: *mut c_void,
});
