//! Intel's flags, links and results for queues, lists, events and graphs.

use std::ffi::{c_char, c_void};

use crate::*;

pub const ZE_SYNCHRONIZED_DISPATCH_EXP_NAME: &str = "ZE_experimental_synchronized_dispatch";

pub const ZE_COMMAND_LIST_FLAG_ENABLE_CMD_VISITING: u32 = 1 << 6;

// The answers of the queries about graphs. The specification has since given them other values, but
// Intel's driver returns these from both forms of each function.
pub const ZEX_RESULT_QUERY_TRUE: ze_result_t = ze_result_t(0x7fff_0000);
pub const ZEX_RESULT_QUERY_FALSE: ze_result_t = ze_result_t(0x7fff_0001);
pub const ZEX_RESULT_ERROR_INVALID_GRAPH: ze_result_t = ze_result_t(0x7fff_0002);

flags!(zex_wait_on_mem_action_flag_t {
    ZEX_WAIT_ON_MEMORY_FLAG_EQUAL = 0x1,
    ZEX_WAIT_ON_MEMORY_FLAG_NOT_EQUAL = 0x2,
    ZEX_WAIT_ON_MEMORY_FLAG_GREATER_THAN = 0x4,
    ZEX_WAIT_ON_MEMORY_FLAG_GREATER_THAN_EQUAL = 0x8,
    ZEX_WAIT_ON_MEMORY_FLAG_LESSER_THAN = 0x10,
    ZEX_WAIT_ON_MEMORY_FLAG_LESSER_THAN_EQUAL = 0x20,
});
record!(
    struct zex_wait_on_mem_desc_t {
        actionFlag: u32,
        waitScope: u32,
    }
);
record!(
    struct zex_write_to_mem_desc_t {
        writeScope: u32,
    }
);

// The specification has given this tag to another structure too.
link!(ze_synchronized_dispatch_exp_desc_t = 0x20020 { flags: u32, });
link!(zex_intel_queue_copy_operations_offload_hint_exp_desc_t = 0x3001b {
    copyOffloadEnabled: ze_bool_t,
});
link!(ze_queue_priority_desc_t = 0x30028 { priority: i32, });

link!(zex_intel_event_sync_mode_exp_desc_t = 0x30016 {
    syncModeFlags: ze_event_sync_mode_flags_t,
    externalInterruptId: u32,
});
link!(zex_counter_based_event_desc_t = 0x3001c {
    flags: ze_event_counter_based_flags_t,
    signalScope: ze_event_scope_flags_t,
    waitScope: ze_event_scope_flags_t,
});
link!(zex_counter_based_event_external_sync_alloc_properties_t = 0x3001d {
    deviceAddress: *mut u64,
    hostAddress: *mut u64,
    completionValue: u64,
});
link!(zex_counter_based_event_external_storage_properties_t = 0x30027 {
    deviceAddress: *mut u64,
    incrementValue: u64,
    completionValue: u64,
});

link!(ze_record_replay_graph_exp_dump_desc_t = 0x30031 {
    mode: ze_record_replay_graph_ext_dump_mode_t,
});

pub const ZE_VISIT_EXT_DEFAULT_OP_REAPPEND: u32 = 1;
pub type ze_visit_ext_default_op_callback_t = Option<
    unsafe extern "C" fn(
        fname: *const c_char,
        userData: *mut c_void,
        numWaitEvents: *mut u32,
        phWaitEvents: *mut *mut ze_event_handle_t,
        hSignalEvent: *mut ze_event_handle_t,
    ),
>;
link!(ze_concrete_visitor_ext_desc_t = 0x30031 {
    fname: *const c_char,
    callback: *mut c_void,
});
link!(ze_visit_ext_desc_t = 0x30032 {
    userData: *mut c_void,
    hReappendTargetCmdList: ze_command_list_handle_t,
    beforeDefaultOpClb: ze_visit_ext_default_op_callback_t,
    defaultOp: u32,
    afterDefaultOpClb: ze_visit_ext_default_op_callback_t,
});
