//! The list of Intel's own functions. No loader exports them.

/// Hands a macro each function that only `zeDriverGetExtensionFunctionAddress` gives, in the form of
/// `for_each_function!`.
#[macro_export]
#[rustfmt::skip]
macro_rules! for_each_intel_function { ($then:ident) => { $then! {
    // Drivers and memory.
    fn zeIntelGetDriverVersionString(hDriver: ze_driver_handle_t, pDriverVersion: *mut c_char, pVersionSize: *mut usize) -> ze_result_t;

    // Modules and kernels.
    fn zeIntelKernelGetBinaryExp(hKernel: ze_kernel_handle_t, pSize: *mut usize, pKernelBinary: *mut u8) -> ze_result_t;
    fn zexKernelGetArgumentSize(hKernel: ze_kernel_handle_t, argIndex: u32, pArgSize: *mut u32) -> ze_result_t;
    fn zexKernelGetArgumentType(hKernel: ze_kernel_handle_t, argIndex: u32, pSize: *mut u32, pString: *mut c_char) -> ze_result_t;
    fn zexKernelGetBaseAddress(hKernel: ze_kernel_handle_t, baseAddress: *mut u64) -> ze_result_t;

    // Lists, events and graphs.
} } }
