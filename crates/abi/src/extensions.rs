//! The extensions that zemock implements. A listed name makes clients call more, so one is here only
//! if all of it works.

use crate::*;

const V1_0: u32 = make_version(1, 0);

/// Each with its version. A topology may leave some out.
pub const EXTENSIONS: &[(&str, u32)] = &[
    // Drivers and devices.
    (ZE_BANDWIDTH_PROPERTIES_EXP_NAME, V1_0),
    (ZE_BFLOAT16_CONVERSIONS_EXT_NAME, V1_0),
    (ZE_CACHELINE_SIZE_EXT_NAME, V1_0),
    (ZE_CONTEXT_POWER_SAVING_HINT_EXP_NAME, V1_0),
    (ZE_DEVICE_IP_VERSION_EXT_NAME, V1_0),
    (ZE_DEVICE_LUID_EXT_NAME, V1_0),
    (ZE_DEVICE_MEMORY_PROPERTIES_EXT_NAME, V1_0),
    (ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME, V1_0),
    (ZE_DEVICE_VECTOR_SIZES_EXT_NAME, V1_0),
    (ZE_DRIVER_DDI_HANDLES_EXT_NAME, make_version(1, 1)),
    (ZE_EU_COUNT_EXT_NAME, V1_0),
    (ZE_FABRIC_EXP_NAME, V1_0),
    (ZE_FLOAT_ATOMICS_EXT_NAME, V1_0),
    (ZE_PCI_PROPERTIES_EXT_NAME, V1_0),
    ("ZE_intel_experimental_device_block_array_properties", V1_0),
    ("ZE_intel_experimental_device_module_dp_properties", V1_0),
    ("ZE_intel_experimental_xe_device_properties", V1_0),
    ("ZE_intel_get_driver_version_string", V1_0),
    // Memory and images.
    (ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME, V1_0),
    (ZE_IMAGE_COPY_EXT_NAME, V1_0),
    (ZE_IMAGE_MEMORY_PROPERTIES_EXP_NAME, V1_0),
    (ZE_IMAGE_QUERY_ALLOC_PROPERTIES_EXT_NAME, V1_0),
    (ZE_IMAGE_VIEW_EXT_NAME, V1_0),
    (ZE_IMAGE_VIEW_PLANAR_EXT_NAME, V1_0),
    (ZE_MEMORY_COMPRESSION_HINTS_EXT_NAME, V1_0),
    (ZE_MEMORY_FREE_POLICIES_EXT_NAME, V1_0),
    (ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, V1_0),
    (ZE_RELAXED_ALLOCATION_LIMITS_EXT_NAME, V1_0),
    (ZE_SUB_ALLOCATIONS_EXP_NAME, V1_0),
    (ZE_VIRTUAL_MEM_READONLY_PROPERTIES_EXT_NAME, V1_0),
    ("ZEX_driver_import_host_pointer", V1_0),
    ("ZEX_extension_memory_free_callback", V1_0),
    ("ZEX_mem_ipc_handles", V1_0),
    // Modules and kernels.
    (ZE_GET_KERNEL_ALLOCATION_PROPERTIES_EXP_NAME, V1_0),
    (ZE_GET_KERNEL_BINARY_EXP_NAME, V1_0),
    (ZE_GLOBAL_OFFSET_EXP_NAME, V1_0),
    (ZE_KERNEL_MAX_GROUP_SIZE_PROPERTIES_EXT_NAME, V1_0),
    (ZE_KERNEL_SCHEDULING_HINTS_EXP_NAME, V1_0),
    (ZE_LINKAGE_INSPECTION_EXT_NAME, V1_0),
    (ZE_LINKONCE_ODR_EXT_NAME, V1_0),
    (ZE_MODULE_PROGRAM_EXP_NAME, V1_0),
    (ZE_SUBGROUPS_EXT_NAME, V1_0),
    ("ZE_intel_experimental_kernel_get_program_binary", V1_0),
    // Lists, events and graphs.
    (ZE_COMMAND_LIST_CLONE_EXP_NAME, V1_0),
    (ZE_EVENT_POOL_COUNTER_BASED_EXP_NAME, V1_0),
    (ZE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_NAME, V1_0),
    (ZE_EVENT_QUERY_TIMESTAMPS_EXP_NAME, V1_0),
    (ZE_EXTERNAL_SEMAPHORES_EXTENSION_NAME, V1_0),
    (ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME, V1_0),
    (ZE_MUTABLE_COMMAND_LIST_EXP_NAME, make_version(1, 1)),
    (ZE_RECORD_REPLAY_GRAPH_EXT_NAME, V1_0),
    (ZE_SYNCHRONIZED_DISPATCH_EXP_NAME, V1_0),
    ("ZE_experimental_record_replay_graph", V1_0),
    ("ZE_extension_command_visit", V1_0),
    ("ZE_intel_experimental_command_list_memory_sync", V1_0),
    ("ZEX_counter_based_event", V1_0),
    ("ZEX_intel_experimental_queue_copy_operations_offload_hint", V1_0),
];
