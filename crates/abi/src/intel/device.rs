//! Intel's links for the queries of a device.

use std::ffi::c_void;

use crate::*;

pub const ZE_INTEL_DEVICE_MODULE_EXP_FLAG_DP4A: u32 = 1;
pub const ZE_INTEL_DEVICE_MODULE_EXP_FLAG_DPAS: u32 = 2;
pub const ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_STORE: u32 = 1;
pub const ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_LOAD: u32 = 2;

link!(ze_intel_device_block_array_exp_properties_t = 0x30007 { flags: u32, });
link!(zex_device_module_register_file_exp_t = 0x30010 {
    registerFileSizesCount: u32,
    registerFileSizes: *mut u32,
});
link!(ze_intel_device_module_dp_exp_properties_t = 0x30013 { flags: u32, });
link!(ze_intel_device_command_list_wait_on_memory_data_size_exp_desc_t = 0x30017 {
    cmdListWaitOnMemoryDataSizeInBytes: u32,
});
link!(zex_bfloat16_atomic_ext_properties_t = 0x30020 {
    bfloat16Flags: ze_device_fp_atomic_ext_flags_t,
});
link!(ze_intel_xe_device_exp_properties_t = 0x30021 {
    numXeStacks: u32,
    numXeRegionsPerStack: u32,
    numXeClustersPerRegion: u32,
    numXeCorePerCluster: u32,
    numExecutionEnginesPerXeCore: u32,
    maxNumHwThreadsPerExecutionEngine: u32,
    maxNumLanesPerHwThread: u32,
});
link!(ze_record_replay_graph_exp_properties_t = 0x30029 { graphFlags: u32, });

// The specification's name for this tag does not follow from that of the structure.
tagged!(ze_context_power_saving_hint_exp_desc_t = ZE_STRUCTURE_TYPE_POWER_SAVING_HINT_EXP_DESC);
