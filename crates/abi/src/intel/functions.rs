//! The list of Intel's own functions. No loader exports them.

/// Hands a macro each function that only `zeDriverGetExtensionFunctionAddress` gives, in the form of
/// `for_each_function!`.
#[macro_export]
#[rustfmt::skip]
macro_rules! for_each_intel_function { ($then:ident) => { $then! {
    // Drivers and memory.
    fn zeIntelGetDriverVersionString(hDriver: ze_driver_handle_t, pDriverVersion: *mut c_char, pVersionSize: *mut usize) -> ze_result_t;
    fn zeIntelMemMapDeviceMemToHost(hContext: ze_context_handle_t, ptr: *const c_void, pptr: *mut *mut c_void, pNext: *mut c_void) -> ze_result_t;
    fn zexDriverGetHostPointerBaseAddress(hDriver: ze_driver_handle_t, ptr: *mut c_void, baseAddress: *mut *mut c_void) -> ze_result_t;
    fn zexDriverImportExternalPointer(hDriver: ze_driver_handle_t, ptr: *mut c_void, size: usize) -> ze_result_t;
    fn zexDriverReleaseImportedPointer(hDriver: ze_driver_handle_t, ptr: *mut c_void) -> ze_result_t;
    fn zexMemFreeRegisterCallbackExt(hContext: ze_context_handle_t, desc: *mut zex_memory_free_callback_ext_desc_t, ptr: *mut c_void) -> ze_result_t;
    fn zexMemGetIpcHandles(hContext: ze_context_handle_t, ptr: *const c_void, numIpcHandles: *mut u32, pIpcHandles: *mut ze_ipc_mem_handle_t [numIpcHandles]) -> ze_result_t;
    fn zexMemOpenIpcHandles(hContext: ze_context_handle_t, hDevice: ze_device_handle_t, numIpcHandles: u32, pIpcHandles: *mut ze_ipc_mem_handle_t [numIpcHandles], flags: ze_ipc_memory_flags_t, pptr: *mut *mut c_void) -> ze_result_t;

    // Modules and kernels.
    fn zeIntelKernelGetBinaryExp(hKernel: ze_kernel_handle_t, pSize: *mut usize, pKernelBinary: *mut u8) -> ze_result_t;
    fn zexKernelGetArgumentSize(hKernel: ze_kernel_handle_t, argIndex: u32, pArgSize: *mut u32) -> ze_result_t;
    fn zexKernelGetArgumentType(hKernel: ze_kernel_handle_t, argIndex: u32, pSize: *mut u32, pString: *mut c_char) -> ze_result_t;
    fn zexKernelGetBaseAddress(hKernel: ze_kernel_handle_t, baseAddress: *mut u64) -> ze_result_t;

    // Lists, events and graphs.
    fn zeDeviceGetPriorityLevels(hDevice: ze_device_handle_t, lowestPriority: *mut i32, highestPriority: *mut i32) -> ze_result_t;
    fn zexCommandListSetCleanupCallback(hCommandList: ze_command_list_handle_t, pfnCallback: zex_mem_graph_free_callback_fn_t, pUserData: *mut c_void, pNext: *const c_void) -> ze_result_t;
    fn zexCommandListAppendMemoryCopyWithParameters(hCommandList: ze_command_list_handle_t, dstptr: *mut c_void, srcptr: *const c_void, size: usize, pNext: *const c_void, numWaitEvents: u32, phWaitEvents: *mut ze_event_handle_t [numWaitEvents], hSignalEvent: ze_event_handle_t) -> ze_result_t;
    fn zexCommandListAppendMemoryFillWithParameters(hCommandList: ze_command_list_handle_t, ptr: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize, pNext: *const c_void, hSignalEvent: ze_event_handle_t, numWaitEvents: u32, phWaitEvents: *mut ze_event_handle_t [numWaitEvents]) -> ze_result_t;
    fn zexCommandListAppendWaitOnMemory(hCommandList: ze_command_list_handle_t, desc: *const zex_wait_on_mem_desc_t, ptr: *mut c_void, data: u32, hSignalEvent: ze_event_handle_t) -> ze_result_t;
    fn zexCommandListAppendWaitOnMemory64(hCommandList: ze_command_list_handle_t, desc: *const zex_wait_on_mem_desc_t, ptr: *mut c_void, data: u64, hSignalEvent: ze_event_handle_t) -> ze_result_t;
    fn zexCommandListAppendWriteToMemory(hCommandList: ze_command_list_handle_t, desc: *const zex_write_to_mem_desc_t, ptr: *mut c_void, data: u64) -> ze_result_t;
    fn zexCounterBasedEventCreate(hContext: ze_context_handle_t, hDevice: ze_device_handle_t, deviceAddress: *mut c_void, hostAddress: *mut c_void, completionValue: u64, desc: *const ze_event_desc_t, phEvent: *mut ze_event_handle_t) -> ze_result_t;
    fn zexCounterBasedEventCreate2(hContext: ze_context_handle_t, hDevice: ze_device_handle_t, desc: *const zex_counter_based_event_desc_t, phEvent: *mut ze_event_handle_t) -> ze_result_t;
    fn zexCounterBasedEventGetIpcHandle(hEvent: ze_event_handle_t, phIpc: *mut ze_ipc_event_counter_based_handle_t) -> ze_result_t;
    fn zexCounterBasedEventOpenIpcHandle(hContext: ze_context_handle_t, hIpc: ze_ipc_event_counter_based_handle_t, phEvent: *mut ze_event_handle_t) -> ze_result_t;
    fn zexCounterBasedEventCloseIpcHandle(hEvent: ze_event_handle_t) -> ze_result_t;
    fn zexEventGetDeviceAddress(hEvent: ze_event_handle_t, completionValue: *mut u64, deviceAddress: *mut u64) -> ze_result_t;
    fn zexDeviceGetAggregatedCopyOffloadIncrementValue(hDevice: ze_device_handle_t, incrementValue: *mut u32) -> ze_result_t;
    fn zeGraphCreateExp(hContext: ze_context_handle_t, phGraph: *mut ze_graph_handle_t, pNext: *mut c_void) -> ze_result_t;
    fn zeGraphDestroyExp(hGraph: ze_graph_handle_t) -> ze_result_t;
    fn zeGraphIsEmptyExp(hGraph: ze_graph_handle_t) -> ze_result_t;
    fn zeGraphDumpContentsExp(hGraph: ze_graph_handle_t, filePath: *const c_char, pNext: *mut c_void) -> ze_result_t;
    fn zeGraphSetDestructionCallbackExp(hGraph: ze_graph_handle_t, pfnCallback: zex_mem_graph_free_callback_fn_t, pUserData: *mut c_void, pNext: *mut c_void) -> ze_result_t;
    fn zeGraphGetIdExt(hGraph: ze_graph_handle_t, pGraphId: *mut u64) -> ze_result_t;
    fn zeGraphPauseCaptureExt(hGraph: ze_graph_handle_t) -> ze_result_t;
    fn zeGraphResumeCaptureExt(hGraph: ze_graph_handle_t) -> ze_result_t;
    fn zeGraphVisitExt(hGraph: ze_graph_handle_t, desc: *const ze_visit_ext_desc_t) -> ze_result_t;
    fn zeExecutableGraphDestroyExp(hGraph: ze_executable_graph_handle_t) -> ze_result_t;
    fn zeCommandListBeginGraphCaptureExp(hCommandList: ze_command_list_handle_t, pNext: *mut c_void) -> ze_result_t;
    fn zeCommandListBeginCaptureIntoGraphExp(hCommandList: ze_command_list_handle_t, hGraph: ze_graph_handle_t, pNext: *mut c_void) -> ze_result_t;
    fn zeCommandListEndGraphCaptureExp(hCommandList: ze_command_list_handle_t, phGraph: *mut ze_graph_handle_t, pNext: *mut c_void) -> ze_result_t;
    fn zeCommandListIsGraphCaptureEnabledExp(hCommandList: ze_command_list_handle_t) -> ze_result_t;
    fn zeCommandListGetGraphExp(hCommandList: ze_command_list_handle_t, phGraph: *mut ze_graph_handle_t) -> ze_result_t;
    fn zeCommandListInstantiateGraphExp(hGraph: ze_graph_handle_t, phExecutableGraph: *mut ze_executable_graph_handle_t, pNext: *mut c_void) -> ze_result_t;
    fn zeCommandListAppendGraphExp(hCommandList: ze_command_list_handle_t, hGraph: ze_executable_graph_handle_t, pNext: *mut c_void, hSignalEvent: ze_event_handle_t, numWaitEvents: u32, phWaitEvents: *mut ze_event_handle_t [numWaitEvents]) -> ze_result_t;
    fn zeCommandListVisitExt(hCommandList: ze_command_list_handle_t, desc: *const ze_visit_ext_desc_t) -> ze_result_t;
} } }
