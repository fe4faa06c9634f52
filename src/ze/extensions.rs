//! The extensions that we advertise, and the functions that are found by name. Each listed name
//! makes clients call more, so a name is here only if all of it works.

use crate::ffi::prelude::*;

const V1_0: u32 = make_version(1, 0);

pub const CORE: &[(&str, u32)] = &[
    (ZE_COMMAND_LIST_CLONE_EXP_NAME, V1_0),
    (ZE_DEVICE_IP_VERSION_EXT_NAME, V1_0),
    (ZE_DEVICE_MEMORY_PROPERTIES_EXT_NAME, V1_0),
    (ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME, V1_0),
    (ZE_DRIVER_DDI_HANDLES_EXT_NAME, make_version(1, 1)),
    (ZE_EU_COUNT_EXT_NAME, V1_0),
    (ZE_EVENT_POOL_COUNTER_BASED_EXP_NAME, V1_0),
    (ZE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_NAME, V1_0),
    (ZE_EVENT_QUERY_TIMESTAMPS_EXP_NAME, V1_0),
    (ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME, V1_0),
    (ZE_FABRIC_EXP_NAME, V1_0),
    (ZE_FLOAT_ATOMICS_EXT_NAME, V1_0),
    (ZE_GLOBAL_OFFSET_EXP_NAME, V1_0),
    (ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME, V1_0),
    (ZE_KERNEL_MAX_GROUP_SIZE_PROPERTIES_EXT_NAME, V1_0),
    (ZE_KERNEL_SCHEDULING_HINTS_EXP_NAME, V1_0),
    (ZE_LINKONCE_ODR_EXT_NAME, V1_0),
    (ZE_MEMORY_FREE_POLICIES_EXT_NAME, V1_0),
    (ZE_MODULE_PROGRAM_EXP_NAME, V1_0),
    (ZE_MUTABLE_COMMAND_LIST_EXP_NAME, make_version(1, 1)),
    (ZE_PCI_PROPERTIES_EXT_NAME, V1_0),
    (ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, V1_0),
    (ZE_RELAXED_ALLOCATION_LIMITS_EXT_NAME, V1_0),
    (ZE_SUBGROUPS_EXT_NAME, V1_0),
    (ZE_VIRTUAL_MEM_READONLY_PROPERTIES_EXT_NAME, V1_0),
    ("ZE_intel_get_driver_version_string", V1_0),
];

/// For a driver that has a device with images.
pub const IMAGES: &[(&str, u32)] = &[
    (ZE_IMAGE_COPY_EXT_NAME, V1_0),
    (ZE_IMAGE_MEMORY_PROPERTIES_EXP_NAME, V1_0),
    (ZE_IMAGE_QUERY_ALLOC_PROPERTIES_EXT_NAME, V1_0),
    (ZE_IMAGE_VIEW_EXT_NAME, V1_0),
    (ZE_IMAGE_VIEW_PLANAR_EXT_NAME, V1_0),
];

/// Clients that support old loaders ask for these by name. Being found tells them that it works.
pub fn address_of(name: &str) -> Option<*mut c_void> {
    macro_rules! among {
        ($($function:ident),*) => {
            match name {
                "zemock_api" => Some((&raw const crate::zemock_h::API).cast_mut().cast()),
                $(stringify!($function) => Some($function as _),)*
                _ => None,
            }
        };
    }
    use exports::*;
    among!(
        zeCommandListAppendHostFunction,
        zeCommandListGetNextCommandIdExp,
        zeCommandListGetNextCommandIdWithKernelsExp,
        zeCommandListImmediateAppendCommandListsExp,
        zeCommandListImmediateAppendCommandListsWithParameters,
        zeCommandListUpdateMutableCommandKernelsExp,
        zeCommandListUpdateMutableCommandSignalEventExp,
        zeCommandListUpdateMutableCommandWaitEventsExp,
        zeCommandListUpdateMutableCommandsExp,
        zeIntelGetDriverVersionString
    )
}

export! {
    fn zeIntelGetDriverVersionString(hDriver: ze_driver_handle_t, pDriverVersion: *mut c_char, pVersionSize: *mut usize) -> ze_result_t;
}

impl Api {
    /// No terminator is counted or written.
    unsafe fn zeIntelGetDriverVersionString(
        driver: &Arc<Driver>,
        text: *mut c_char,
        size: Out<usize>,
    ) -> Result<()> {
        // SAFETY: the caller's buffer has the size that it gives.
        unsafe {
            write_sized(size, text.cast(), Content::Bytes(driver.spec.version_string.as_bytes()))
        }
    }
}
