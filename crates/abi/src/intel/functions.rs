//! The list of Intel's own functions. No loader exports them.

/// Hands a macro each function that only `zeDriverGetExtensionFunctionAddress` gives, in the form of
/// `for_each_function!`.
#[macro_export]
#[rustfmt::skip]
macro_rules! for_each_intel_function { ($then:ident) => { $then! {
    // Drivers and memory.
    fn zeIntelGetDriverVersionString(hDriver: ze_driver_handle_t, pDriverVersion: *mut c_char, pVersionSize: *mut usize) -> ze_result_t;

    // Modules and kernels.

    // Lists, events and graphs.
} } }
